import logging
import os
import sys
from typing import Annotated

import typer

from tamis.cli import command
from tamis.notices import to_stderr
from tamis.training.decider.settings import TrainSettings


@command("train decider")
def train_decider(
    settings: TrainSettings,
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="EXAMPLES", help="Requests with `targets`, as JSON Lines. With --policy, records."),
    ] = None,
) -> int:
    """Train a Decider checkpoint, compare it with its base, and write its folder and card."""
    from tamis.training.decider.job import run_training

    is_main = os.environ.get("RANK", "0") == "0"  # Under `accelerate launch`, the others would only repeat it.
    progress = logging.getLogger("tamis.training")
    progress.setLevel(logging.INFO if is_main else logging.ERROR)
    progress.addHandler(handler := logging.StreamHandler(sys.stderr))
    try:
        result = run_training(inputs or [], settings, progress.warning)
    finally:
        progress.removeHandler(handler)
    if result is None:
        return 0
    print(result.card, end="")
    to_stderr(f"Wrote {settings.output}. {result.comparison.conclusion}")
    return 1 if result.is_worse else 0
