from typing import Annotated

import typer

from tamis.cli import command
from tamis.evaluation.settings import CalibrateSettings


@command("calibrate")
def calibrate(
    settings: CalibrateSettings,
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT", help="Stored verdicts, or records.")],
) -> int:
    """Choose a threshold for an aim or for costs, check it on held-out labels, and write the policy."""
    from tamis.evaluation.gathering import run_calibrate

    return run_calibrate(inputs, settings)
