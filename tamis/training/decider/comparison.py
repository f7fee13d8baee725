"""Compares a trained checkpoint with its base, on the same held-out examples."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from policies.intervals import Bin, Estimate, calibration, group_codes, proportion
from tamis.training.bootstrap import Statistic, auc_of, difference, f1_of, mean_of
from tamis.training.decider.predictions import Decided, Located, Predictions

TOLERANCE = 0.01
"""An overall figure that falls behind the base's by less than this does not make a result worse."""
MIN_GROUPS = 5
"""A question in fewer has no figures of its own. They would say little, and its name might be part of its example."""
PERCENT, DECIMAL = ".1%", ".3f"
FORMS = {"accuracy": PERCENT, "AUC": DECIMAL, "span F1": PERCENT}

Row = TypeVar("Row", Decided, Located)


class Change(NamedTuple):
    """One figure of both models."""

    base: float
    trained: float
    difference: Estimate
    """The trained model's less the base's."""
    groups: int

    @property
    def has_interval(self) -> bool:
        """Resamples of a few groups agree with each other by luck."""
        return self.groups >= MIN_GROUPS

    @property
    def surely_rose(self) -> bool:
        return self.has_interval and self.difference.low > 0

    @property
    def surely_fell(self) -> bool:
        return self.has_interval and self.difference.high < 0


class Pair(NamedTuple):
    base: Estimate | None
    trained: Estimate | None


@dataclass(frozen=True)
class DecisionFigures:
    accuracy: Change
    log_loss: Change
    against_constant: Change
    """Log loss, with one answer for every example as the base: a model may learn only how common each answer is."""
    auc: Change | None
    """For one question with two options, both of which occur."""
    calibration_error: Pair
    """Of the likeliest option's probability."""
    reliability: tuple[list[Bin], list[Bin]]
    flips: Pair
    """The share of choices that change when their options are reversed."""
    fixed: int
    broken: int
    """Answers that the base had right, and the trained model has wrong."""

    @property
    def regressions(self) -> list[str]:
        found = []
        if self.accuracy.difference.value < -TOLERANCE:
            found.append(_moved("accuracy", self.accuracy))
        if self.auc and self.auc.has_interval and self.auc.difference.value < -TOLERANCE:
            found.append(_moved("AUC", self.auc, DECIMAL))
        if self.log_loss.difference.value > TOLERANCE:
            found.append(_moved("log loss", self.log_loss, DECIMAL))
        return found

    @property
    def gains(self) -> list[str]:
        found = []
        if self.accuracy.surely_rose:
            found.append(_moved("accuracy", self.accuracy))
        if self.log_loss.surely_fell:
            found.append(_moved("log loss", self.log_loss, DECIMAL))
        return found


class Part(NamedTuple):
    """One figure on one question."""

    question: str
    figure: str
    change: Change


@dataclass(frozen=True)
class Comparison:
    decisions: DecisionFigures | None
    span_f1: Change | None
    parts: list[Part]
    """Of the decisions and then of locate, with the commonest questions first."""

    @property
    def conclusion(self) -> str:
        if self.regressions:
            return f"The result is worse than its base: {'; '.join(self.regressions)}."
        if self.gains:
            return f"The result is better than its base: {'; '.join(self.gains)}."
        if self.decisions and self.decisions.gains:
            return (
                f"The result is not shown to be better: {'; '.join(self.decisions.gains)}, "
                "but it does not clearly beat giving every example the same answer."
            )
        return "The held-out examples show no clear difference from the base."

    @property
    def regressions(self) -> list[str]:
        """How the result is worse: in an overall figure, or beyond doubt on one question or field."""
        found = self.decisions.regressions if self.decisions else []
        if self.span_f1 and self.span_f1.difference.value < -TOLERANCE:
            found.append(_moved("locate's F1", self.span_f1))
        for question, figure, change in self.parts:
            if change.surely_fell:
                found.append(_moved(f"{figure} on `{plain_name(question)}`", change, FORMS[figure]))
        return found

    @property
    def gains(self) -> list[str]:
        """The overall figures that are better beyond doubt."""
        found = self.decisions.gains if self.decisions and self.decisions.against_constant.surely_fell else []
        if self.span_f1 and self.span_f1.surely_rose:
            found.append(_moved("locate's F1", self.span_f1))
        return found


def compare(base: Predictions, trained: Predictions) -> Comparison:
    return Comparison(
        _decision_figures(base.decided, trained.decided) if base.decided else None,
        _span_f1(base.located, trained.located) if base.located else None,
        list(_parts(base, trained)),
    )


def plain_name(name: str) -> str:
    """With nothing that Markdown or a terminal would act on."""
    return re.sub(r"[^\w .:/@+-]", "_", name)[:100]


def _moved(title: str, change: Change, form: str = PERCENT) -> str:
    verb = "rose" if change.trained > change.base else "fell"
    return f"{title} {verb} from {change.base:{form}} to {change.trained:{form}}"


def _parts(base: Predictions, trained: Predictions) -> Iterator[Part]:
    for question, before, after in _by_question(base.decided, trained.decided):
        yield Part(question, "accuracy", _accuracy(before, after))
        if auc := _auc(before, after):
            yield Part(question, "AUC", auc)
    for field, found_before, found_after in _by_question(base.located, trained.located):
        yield Part(field, "span F1", _span_f1(found_before, found_after))


def _by_question(base: Sequence[Row], trained: Sequence[Row]) -> Iterator[tuple[str, list[Row], list[Row]]]:
    """The commonest first. A lone question has the overall figures, so it is not given again."""
    indices = defaultdict(list)
    for index, row in enumerate(base):
        indices[row.question].append(index)
    for name in sorted(indices, key=lambda name: (-len(indices[name]), name)):
        if len(indices) > 1 and len({base[index].group for index in indices[name]}) >= MIN_GROUPS:
            yield name, [base[index] for index in indices[name]], [trained[index] for index in indices[name]]


def _change(statistics: Sequence[Statistic], rows: Sequence[Decided | Located]) -> Change:
    before, after = statistics
    weights, groups = np.ones(len(rows)), [row.group for row in rows]
    return Change(before(weights), after(weights), difference(before, after, groups), len(set(groups)))


def _span_f1(base: Sequence[Located], trained: Sequence[Located]) -> Change:
    return _change([f1_of(np.array([row.counts for row in rows])) for rows in (base, trained)], base)


def _decision_figures(base: Sequence[Decided], trained: Sequence[Decided]) -> DecisionFigures:
    was_right, is_right = (np.array([row.is_right for row in rows]) for rows in (base, trained))
    (base_error, base_bins), (trained_error, trained_bins) = _calibration(base), _calibration(trained)
    return DecisionFigures(
        accuracy=_accuracy(base, trained),
        log_loss=_log_loss(base, trained),
        against_constant=_log_loss(_constant_answers(base), trained),
        auc=_auc(base, trained),
        calibration_error=Pair(base_error, trained_error),
        reliability=(base_bins, trained_bins),
        flips=Pair(_flips(base), _flips(trained)),
        fixed=int((is_right & ~was_right).sum()),
        broken=int((was_right & ~is_right).sum()),
    )


def _accuracy(base: Sequence[Decided], trained: Sequence[Decided]) -> Change:
    return _change([mean_of(np.array([row.is_right for row in rows])) for rows in (base, trained)], base)


def _log_loss(base: Sequence[Decided], trained: Sequence[Decided]) -> Change:
    return _change([mean_of(np.array([row.loss for row in rows])) for rows in (base, trained)], base)


def _constant_answers(rows: Sequence[Decided]) -> list[Decided]:
    """Each question's mean target. A rare question's would give its answers away, so there all options are equal."""
    targets = defaultdict(list)
    for row in rows:
        targets[row.question, len(row.target)].append(row.target)
    answers = {
        (question, options): np.mean(own, 0) if len(own) >= MIN_GROUPS else np.full(options, 1 / options)
        for (question, options), own in targets.items()
    }
    return [row._replace(probabilities=answers[row.question, len(row.target)]) for row in rows]


def _auc(base: Sequence[Decided], trained: Sequence[Decided]) -> Change | None:
    if any(len(row.target) != 2 or row.question != base[0].question for row in base):
        return None
    truth = np.array([row.target[1] > 0.5 for row in base])
    if truth.all() or not truth.any():
        return None
    scores = [np.array([row.probabilities[1] for row in rows]) for rows in (base, trained)]
    groups = np.array([row.group for row in base])
    with_rarer_answer = min(len(set(groups[truth])), len(set(groups[~truth])))
    return _change([auc_of(own, truth) for own in scores], base)._replace(groups=with_rarer_answer)


def _calibration(rows: Sequence[Decided]) -> tuple[Estimate | None, list[Bin]]:
    confidence = np.array([row.probabilities.max() for row in rows])
    deserved = np.array([row.target[row.probabilities.argmax()] for row in rows])
    return calibration(confidence, deserved, group_codes([row.group for row in rows]))


def _flips(rows: Sequence[Decided]) -> Estimate | None:
    tried = [row for row in rows if row.flipped is not None]
    return proportion([bool(row.flipped) for row in tried], group_codes([row.group for row in tried]))
