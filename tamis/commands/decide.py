from pathlib import Path
from typing import Annotated

import typer
from pydantic import Field

from tamis.cli import command
from tamis.settings import ModelSettings


class DecideSettings(ModelSettings):
    output: Path | None = Field(None, description="Write here: .jsonl, .jsonl.gz or .jsonl.zst.")


@command("decide")
def decide(
    settings: DecideSettings,
    requests: Annotated[str, typer.Argument(metavar="REQUESTS.jsonl", help="One request a line, or - for stdin.")],
) -> int:
    """Answer Decisions API requests: one response, or one error, for each line."""
    from tamis.decide import run_requests

    return run_requests(requests, settings, settings.output).exit_status
