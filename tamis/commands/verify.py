import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from tamis.cli import command
from tamis.settings import ModelSettings

REQUESTS = typer.Argument(metavar="[REQUESTS.jsonl]", help="Measure the drift on these. Default: built-in ones.")


@command("verify")
def verify(settings: ModelSettings, requests: Annotated[Path | None, REQUESTS] = None) -> int:
    """Check a model on this machine: known answers, and the fast path against the plain one."""
    from tamis.verify import read_requests, run_checks

    failed = []
    for check in run_checks(settings, read_requests(requests) if requests else ()):
        print(json.dumps({"check": check.name, "passed": check.passed, **check.details}), flush=True)
        # FP8 is reported to everyone, and binds only those who chose it.
        if not check.passed and (settings.dtype == "fp8" or "fp8" not in check.name):
            failed.append(check.name)
    print(f"Failed: {', '.join(failed)}." if failed else "The model passed.", file=sys.stderr)
    return 1 if failed else 0
