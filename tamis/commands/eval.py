from pathlib import Path
from typing import Annotated

import typer
from pydantic import Field

from tamis.cli import command
from tamis.evaluation.settings import ScoringSettings


class EvalSettings(ScoringSettings):
    output: Path | None = Field(None, description="Write the figures here, as one line of JSON.")
    report: Path | None = Field(None, description="Write a self-contained HTML report here.")
    flips: int = Field(200, ge=0, description="Ask again about so many records, with options reordered and renamed.")


@command("eval")
def evaluate_policy(
    settings: EvalSettings,
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT", help="Stored verdicts, records, or texts with spans.")
    ],
) -> int:
    """Score a model and a policy on labelled records."""
    from streams.files.writers import open_output
    from tamis.evaluation.flips import measure_flips
    from tamis.evaluation.gathering import check_scoring_outputs, chosen_policy, gather, input_content, say
    from tamis.evaluation.scores import Evaluation, evaluate
    from tamis.evaluation.spans import SpanEvaluation, evaluate_masking, read_texts
    from tamis.evaluation.stored import read_messages
    from tamis.evaluation.summary import span_summary, summary, write_evaluation
    from tamis.models import load_model

    check_scoring_outputs([settings.output, *filter(None, [settings.report])], [*inputs, settings.policy], settings)
    evaluation: Evaluation | SpanEvaluation
    if input_content(inputs) == "spans" and not (settings.labels or settings.label_field):
        texts = read_texts((line for path in inputs for line in read_messages(path)), settings.group_field)
        evaluation = evaluate_masking(texts, chosen_policy(settings), load_model(settings))
        lines, failures = span_summary(evaluation), evaluation.unread
    else:
        policy, cases, coverage, model, states = gather(inputs, settings, settings.flips)
        evaluation = evaluate(policy, cases, coverage)
        evaluation.flips = measure_flips(model, policy, states) if model and states else []
        lines, failures = summary(evaluation), coverage.dead_letters
    with open_output(settings.output, None) as output:
        output.file.write(evaluation.model_dump_json(by_alias=True).encode() + b"\n")
        output.file.flush()
    if settings.report:
        write_evaluation(settings.report, evaluation)
    say(lines)
    return 1 if failures else 0
