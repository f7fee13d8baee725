"""An evaluation in words: a few lines for a terminal, and the HTML report."""

from collections.abc import Iterator
from pathlib import Path

from policies.conditions import Stored
from policies.intervals import Estimate
from policies.masking.text import mask
from policies.report import write_report
from tamis.evaluation.scores import Evaluation
from tamis.evaluation.spans import SpanEvaluation
from tamis.evaluation.stored import distribution

SHOWN_CHARS = 500


def remarks(evaluation: Evaluation) -> list[str]:
    """What the figures leave out, or may overstate."""
    lines = evaluation.coverage.remarks()
    for name, scores in evaluation.questions.items():
        if scores.unanswered:
            never = f" ({scores.not_asked:,} never asked, as when a fact settles the action)" * bool(scores.not_asked)
            lines.append(
                f"Labelled records with no answer to {name}, left out of its figures: {scores.unanswered:,}{never}"
            )
    return lines


def summary(evaluation: Evaluation) -> Iterator[str]:
    coverage = evaluation.coverage
    yield f"Scored {coverage.scored:,} records in {coverage.groups:,} groups, with 95% intervals: {evaluation.policy}."
    for name, scores in evaluation.questions.items():
        answered = scores.labelled - scores.unanswered
        yield f"{name}: {answered:,} of {scores.labelled:,} answered, accuracy {_share(scores.accuracy)}"
        for test in scores.tests:
            yield f"  {test.condition}  {', '.join(test.rules)}"
            area = f"{test.auc.value:.3f} ({test.auc.low:.3f} to {test.auc.high:.3f})" if test.auc else "none"
            yield f"    precision {_share(test.precision)}, recall {_share(test.recall)}, AUC {area}"
    for flips in evaluation.flips:
        if flips.question is None:
            yield f"Actions that flip, {flips.change}: {flips.flipped or f'not measured, since {flips.not_measured}'}"
    yield from remarks(evaluation)


def span_summary(evaluation: SpanEvaluation) -> Iterator[str]:
    yield f"Scored {evaluation.texts:,} texts in {evaluation.groups:,} groups, with 95% intervals: {evaluation.finder}."
    yield f"  {'':<14}{'Labelled':>8}  {'Precision':<26}{'Recall':<26}{'F1':<26}Masked in full"
    for name, rates in evaluation.types.items():
        cells = "".join(f"{_share(each):<26}" for each in (rates.precision, rates.recall, rates.f1, rates.masked))
        yield f"  {name:<14}{rates.labelled:>8,}  {cells}".rstrip()
    yield from span_remarks(evaluation)


def span_remarks(evaluation: SpanEvaluation) -> list[str]:
    counts = {
        f"Spans that are not personal on their own, left out ({', '.join(evaluation.not_scored)})": (
            evaluation.not_scored.total()
        ),
        "Texts that locate failed on, scored on the patterns alone": evaluation.unread,
    }
    return [f"{text}: {count:,}" for text, count in counts.items() if count]


def write_evaluation(path: Path, evaluation: Evaluation | SpanEvaluation) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(evaluation, SpanEvaluation):
        write_report(path, "spans.html", "tamis.evaluation", **vars(evaluation), remarks=span_remarks(evaluation))
    else:
        write_report(
            path,
            "eval.html",
            "tamis.evaluation",
            **vars(evaluation),
            remarks=remarks(evaluation),
            excerpt=_excerpt,
            top=_top,
        )


def _share(estimate: Estimate | None) -> str:
    return str(estimate or "none")


def _excerpt(text: str) -> str:
    """Masked before it is cut, since no pattern knows the start of a secret."""
    masked = " ".join(mask(text).split())
    return masked[:SHOWN_CHARS] + "…" * (len(masked) > SHOWN_CHARS)


def _top(answer: Stored) -> list[tuple[str, float]]:
    return sorted(distribution(answer).items(), key=lambda option: -option[1])[:3]
