from pathlib import Path
from typing import Annotated

import typer
from pydantic import Field

from tamis.cli import command
from tamis.settings import Settings


class RedecideSettings(Settings):
    policy: Path | None = Field(None, description="The changed policy. Default: the built-in one of the verdicts.")
    output: Path | None = Field(None, description="Write here: .jsonl, .jsonl.gz, .jsonl.zst or .parquet.")
    workers: int | None = Field(None, gt=0, description="Processes for a large input. Default: one a core, up to 4.")
    only_changed: bool = Field(False, description="Write only the verdicts whose action changed.")


@command("redecide")
def redecide(
    settings: RedecideSettings,
    verdicts: Annotated[list[str], typer.Argument(metavar="VERDICTS", help="JSON Lines, Parquet, or - for stdin.")],
) -> int:
    """Apply a changed policy to stored verdicts, with no model, and show what changed."""
    from tamis.redecide import run_redecide

    return run_redecide(verdicts, settings.policy, settings.output, settings.only_changed, settings.workers)
