from typing import Annotated

import typer

from tamis.cli import command
from tamis.evaluation.settings import EvalSettings


@command("eval")
def evaluate(
    settings: EvalSettings,
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT", help="Stored verdicts, records, or texts with spans.")
    ],
) -> int:
    """Score a model and a policy on labelled records."""
    from tamis.evaluation.gathering import run_eval

    return run_eval(inputs, settings)
