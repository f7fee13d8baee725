"""A trained checkpoint's card. It holds figures and the names of common questions, and no example's text."""

from collections.abc import Iterator
from typing import NamedTuple

from model_runtime.decider.checkpoint import Checkpoint
from policies.intervals import Bin
from tamis.training.charts import Chart, Series, smoothed, write_charts
from tamis.training.decider.comparison import (
    DECIMAL,
    FORMS,
    PERCENT,
    Change,
    Comparison,
    DecisionFigures,
    Pair,
    plain_name,
)
from tamis.training.decider.settings import TrainSettings
from tamis.training.decider.sources import Gathered
from tamis.training.decider.trainer import Trained

CARD, CURVES = "README.md", "curves.svg"
FEW_GROUPS = 30
PARTS_SHOWN = 60
"""Rows of single questions. Those that fell are shown in any case."""


class Provenance(NamedTuple):
    base: str
    teacher: str | None
    credits: str


def write_card(
    trained: Trained, comparison: Comparison, gathered: Gathered, settings: TrainSettings, provenance: Provenance
) -> str:
    sections = [
        f"# {plain_name(settings.output.resolve().name)}",
        f"A Decider checkpoint, trained from `{plain_name(provenance.base)}`. Load it with `--model FOLDER`.",
        f"**{comparison.conclusion}**",
        "## Against the base",
        *_comparison(comparison, gathered),
        *_cautions(trained, settings),
        f"![The curves of training and of calibration]({CURVES})",
        *_locate(trained, comparison),
        "## Training",
        _table(["", ""], _recipe(trained, gathered, settings, provenance)),
        provenance.credits.strip(),
    ]
    card = "\n\n".join(filter(None, sections)) + "\n"
    (trained.folder / CARD).write_text(card, "utf-8")
    write_charts(trained.folder / CURVES, list(_charts(trained, comparison)))
    return card


def _comparison(comparison: Comparison, gathered: Gathered) -> Iterator[str]:
    examples = gathered.splits.evaluation
    groups = len({example.group for example in examples})
    caution = " So few groups show little." if groups < FEW_GROUPS else ""
    yield (
        f"On {len(examples):,} examples in {groups:,} groups, which played no part in training. "
        f"The intervals are of 95%, by group.{caution}"
    )
    overall = list(_decision_rows(comparison.decisions)) if comparison.decisions else []
    if comparison.span_f1:
        overall.append(["Locate's span F1", *_cells(comparison.span_f1, PERCENT)])
    yield _table(["", "Base", "Trained", "Difference"], overall)
    if figures := comparison.decisions:
        yield (
            f"Of {figures.accuracy.difference.n:,} answers, {figures.fixed:,} went from wrong to right, "
            f"and {figures.broken:,} from right to wrong. "
            f"The same answer for every example would have a log loss of {figures.against_constant.base:.3f}."
        )

    rows = [
        [f"`{plain_name(question)}`", f"{change.difference.n:,}", figure, *_cells(change, FORMS[figure])]
        for number, (question, figure, change) in enumerate(comparison.parts)
        if number < PARTS_SHOWN or change.surely_fell
    ]
    if rows:
        yield _table(["Question", "Examples", "Figure", "Base", "Trained", "Difference"], rows)


def _cautions(trained: Trained, settings: TrainSettings) -> Iterator[str]:
    if trained.base_is_converted:
        yield "The base was measured as an untrained Decider, which is weaker than the generative model that it was."
    if settings.teacher or settings.verdicts:
        yield "An example without a label is scored against another model's answer: that is agreement, and not truth."


def _locate(trained: Trained, comparison: Comparison) -> Iterator[str]:
    yield "## Locate"
    yield trained.locate
    if not comparison.span_f1 and Checkpoint(trained.folder).locate:
        yield "No held-out example has spans, so locate was not measured."


def _decision_rows(figures: DecisionFigures) -> Iterator[list[str]]:
    yield ["Accuracy", *_cells(figures.accuracy, PERCENT)]
    if figures.auc:
        yield ["AUC", *_cells(figures.auc, DECIMAL)]
    yield ["Log loss", *_cells(figures.log_loss, DECIMAL)]
    yield ["Calibration error", *_estimates(figures.calibration_error)]
    if figures.flips.trained:
        yield ["Choices that flip when their options are reversed", *_estimates(figures.flips)]


def _cells(change: Change, form: str) -> list[str]:
    estimate = change.difference
    interval = f"{estimate.low:+{form}} to {estimate.high:+{form}}" if change.has_interval else "too few groups to tell"
    return [f"{change.base:{form}}", f"{change.trained:{form}}", f"{estimate.value:+{form}} ({interval})"]


def _estimates(pair: Pair) -> list[str]:
    return [str(pair.base), str(pair.trained), ""]


def _recipe(trained: Trained, gathered: Gathered, settings: TrainSettings, provenance: Provenance) -> list[list[str]]:
    training, development, _ = gathered.splits
    method = f"LoRA of rank {settings.lora_rank}" if settings.method == "lora" else "Full fine-tuning"
    runs = f", the average of {settings.runs} runs" if settings.runs > 1 else ""
    steps = " and ".join(f"{len(curve):,} for {stage}" for stage, curve in trained.curves.items())
    rows = {
        "Examples": f"{len(training):,} to train on, {len(development):,} for the merge weight and the temperature",
        "Removed for overlap with held-out ones": f"{gathered.removed:,}",
        "Teacher": provenance.teacher and f"`{plain_name(provenance.teacher)}`",
        "Decisions": trained.merge_weight and f"{method}{runs}, merged with a weight of {trained.merge_weight:g}",
        "Steps": f"{steps}, of {settings.batch_size} examples, from seed {settings.seed}",
        "Temperature": f"{trained.temperature:.3f}",
        "Cached state": Checkpoint(trained.folder).decision.cached and "Trained for it",
        "Speed": f"{trained.tokens_per_second:,.0f} tokens a second",
    }
    return [[title, value] for title, value in rows.items() if isinstance(value, str)]


def _charts(trained: Trained, comparison: Comparison) -> Iterator[Chart]:
    for stage, curve in trained.curves.items():
        losses = Series(stage, smoothed([(point.step, point.loss) for point in curve]))
        yield Chart(f"Training: {stage}", "Step", "Loss", [losses])
    if len(trained.merge_losses) > 1:
        best = min(trained.merge_losses.values())
        losses = Series("", [(weight, loss - best) for weight, loss in sorted(trained.merge_losses.items())])
        yield Chart("The choice of the merge weight", "Weight", "Held-out loss above the best", [losses], dots=True)
    if comparison.decisions:
        before, after = comparison.decisions.reliability
        series = [Series("Trained", _reliability(after)), Series("Base", _reliability(before), is_reference=True)]
        yield Chart("Calibration", "Probability of the answer given", "Share right", series, dots=True, diagonal=True)


def _reliability(bins: list[Bin]) -> list[tuple[float, float]]:
    return [(predicted, observed.value) for predicted, observed in bins]


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
