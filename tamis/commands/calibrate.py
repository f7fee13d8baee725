from pathlib import Path
from typing import Annotated

import typer
from pydantic import Field

from tamis.cli import command
from tamis.evaluation.settings import ScoringSettings

Cost = Annotated[float | None, Field(gt=0, allow_inf_nan=False)]


class CalibrateSettings(ScoringSettings):
    aim: str | None = Field(None, description='Such as "lose at most 1% of useful pages" or "miss at most 5% of junk".')
    lose_cost: Cost = Field(None, description="In place of an aim: the cost of a record that a rule wrongly acts on.")
    miss_cost: Cost = Field(None, description="The cost of a record that a rule wrongly lets pass.")
    rule: str | None = Field(None, description="The rule to tune. Default: the first that the aim speaks of.")
    confidence: float = Field(0.95, ge=0.5, lt=1, description="How sure it must be that the aim is met.")
    held_out: float = Field(0.25, ge=0.1, le=0.5, description="The share of the labels that only check the threshold.")
    ignore_groups: bool = Field(False, description="Tune for the labelled sites alone: each label counts as its own.")
    output: Path | None = Field(None, description="Write the tuned policy here.")


@command("calibrate")
def calibrate(
    settings: CalibrateSettings,
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT", help="Stored verdicts, or records.")],
) -> int:
    """Choose a threshold for an aim or for costs, check it on held-out labels, and write the policy."""
    from policies.loading import builtin_path
    from streams.files.writers import open_output
    from tamis.evaluation.aims import Aim, Costs, find_knob
    from tamis.evaluation.calibrate import Calibrator
    from tamis.evaluation.editing import edited_policy
    from tamis.evaluation.gathering import check_scoring_outputs, gather, say
    from tamis.evaluation.own_sites import ungrouped

    aim = Aim.parse(settings.aim) if settings.aim else None
    prices = list(filter(None, [settings.lose_cost, settings.miss_cost]))
    if len(prices) != (0 if aim else 2):
        raise ValueError('give either --aim, such as "lose at most 1% of useful pages", or --lose-cost and --miss-cost')
    check_scoring_outputs([settings.output], inputs, settings)  # The policy may be tuned in place.
    policy, cases, coverage, *_ = gather(inputs, settings)
    if settings.ignore_groups:
        cases = [ungrouped(case) for case in cases]
    labelled = [name for name in policy.questions if any(name in case.labels for case in cases)]
    knob = find_knob(policy, labelled, settings.rule, aim)
    calibrator = Calibrator(knob, cases, settings.held_out, aim)
    threshold, lines = calibrator.for_aim(aim, settings.confidence) if aim else calibrator.for_costs(Costs(*prices))
    say([*lines, *coverage.remarks()])
    if threshold is None:
        say(["No policy was written."])
        return 1
    text = edited_policy(settings.policy or builtin_path(policy.name), knob, threshold, settings.output)
    with open_output(settings.output, None) as output:
        output.file.write(text)
    return 1 if coverage.dead_letters else 0
