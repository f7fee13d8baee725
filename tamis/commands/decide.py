from pathlib import Path
from typing import Annotated

import typer
from pydantic import Field

from tamis.cli import command
from tamis.settings import ModelSettings


class DecideSettings(ModelSettings):
    policy: Path | None = Field(None, description="Read any JSON records in place of requests, and give verdicts.")
    output: Path | None = Field(
        None, description="Write here: .jsonl, .jsonl.gz, .jsonl.zst or, for verdicts, .parquet."
    )


@command("decide")
def decide(
    settings: DecideSettings,
    requests: Annotated[
        str, typer.Argument(metavar="REQUESTS.jsonl", help="One request or record a line, or - for stdin.")
    ],
) -> int:
    """Answer Decisions API requests, or run a policy over any JSON records: one result for each line."""
    from tamis.decide import run_records, run_requests

    if settings.policy:
        return run_records(requests, settings, settings.output, settings.policy).exit_status
    return run_requests(requests, settings, settings.output).exit_status
