"""A student settles the pages that it is sure should be dropped or retried, and the main model reads the rest."""

import math
import threading
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from model_runtime.answers import answer
from model_runtime.student.model import Student
from policies.asking import Answered, Asker
from policies.conditions import Stored
from policies.intervals import upper_bound
from policies.pages.prepare import Prepared
from policies.policy import Policy
from streams.metrics import CASCADE

SETTLING = ("drop", "retry")
TAIL = 0.05
UNSETTLED = -math.inf


class HeldOut(NamedTuple):
    """One question's probabilities, by record. NaN marks a record without a target, or a view that it lacks."""

    targets: np.ndarray
    predicted: np.ndarray
    """By record, then by each view of it, from a fit that left out its group."""


class Trial(NamedTuple):
    """For each held-out record that has every target that the rules test."""

    records: np.ndarray
    should_pass: np.ndarray
    margins: np.ndarray
    """By view: how firmly the student would settle it."""

    @property
    def least_error(self) -> float:
        return math.ceil(upper_bound(0, int(self.should_pass.sum()), TAIL) * 1e4) / 1e4

    def bar(self, error: float) -> float | None:
        """The lowest margin past which at most `error` of the pages that should pass are settled, at 95% confidence."""
        wrong = np.sort(self.margins[self.should_pass].max(axis=1, initial=UNSETTLED))[::-1]
        allowed = sum(upper_bound(errors / len(wrong), len(wrong), TAIL) <= error for errors in range(len(wrong)))
        return float(wrong[allowed - 1]) if allowed else None


def try_out(policy: Policy, held_out: Mapping[str, HeldOut]) -> Trial:
    """Uses the rules in force, so that a changed threshold needs no new fit."""
    # An optional rule that settles nothing must not cost the records that lack its target.
    rules = [rule for rule in policy.rules.values() if rule.action in SETTLING or not rule.optional]
    deciding = {condition.question for rule in rules for condition in rule.when}
    tested = {name: each for name, each in held_out.items() if name in deciding}
    if not tested:
        return Trial(np.zeros(0, int), np.zeros(0, bool), np.zeros((0, 1)))

    def margin(rows: Iterator[np.ndarray]) -> float:
        pairs = [(name, row) for name, row in zip(tested, rows, strict=True) if not np.isnan(row[0])]
        return _margin(policy, {name: vars(answer(policy.questions[name], row.tolist())) for name, row in pairs})

    records = np.flatnonzero(np.all([~np.isnan(each.targets[:, 0]) for each in tested.values()], axis=0))
    views = range(min(each.predicted.shape[1] for each in tested.values()))
    should_pass = [margin(each.targets[n] for each in tested.values()) == UNSETTLED for n in records]
    margins = [[margin(each.predicted[n, view] for each in tested.values()) for view in views] for n in records]
    return Trial(records, np.array(should_pass, bool), np.array(margins).reshape(len(records), len(views)))


def _margin(policy: Policy, answers: Mapping[str, Stored]) -> float:
    action, _, margin = policy.decide(answers, {})
    return margin if action in SETTLING and margin is not None else UNSETTLED


class Cascade:
    def __init__(self, policy: Policy, student: Student, error: float, checked_share: float) -> None:
        needed_first = sorted(policy.questions, key=lambda name: not policy.rules_needing(name))
        found = student.held_out({name: policy.questions[name] for name in needed_first})
        trial = try_out(policy, {name: HeldOut(*tables) for name, tables in found.items()})
        if not trial.should_pass.any():
            raise ValueError(f"{student.name} was fitted for none of the questions that this policy's rules test")
        if (bar := trial.bar(error)) is None:
            raise ValueError(
                f"{student.name} has {trial.should_pass.sum():,} held-out pages that should pass, too few to show an "
                f"error rate of {error:g}: fit it on more, or give --first-error {trial.least_error}"
            )
        self.name = student.name
        self.counts: Counter[str] = Counter()
        self._asked = {name: digest for name, digest in policy.digests.items() if name in found}
        """Without the questions that the student cannot answer, so that no later policy can keep a page on its word."""
        self._policy, self._bar, self._checked_share = policy, bar, checked_share
        # The bar holds only for the answers that were tried out, so no other may settle a page.
        questions = {name: policy.questions[name] for name in self._asked}
        safety = [name for name in policy.safety if name in questions]
        self._asker = Asker(policy.model_copy(update={"questions": questions, "safety": safety}), student)
        self._lock = threading.Lock()

    def ask(self, pages: Sequence[Prepared], main: Asker) -> list[Answered]:
        """Each page's answers: the student's if it settles the page, and otherwise the main model's."""
        first = self._asker.ask([page.states[:1] for page in pages])
        sure = [self._is_sure(page, answered) for page, answered in zip(pages, first, strict=True)]
        settled = [is_sure and not self._is_drawn(page.states[0]) for page, is_sure in zip(pages, sure, strict=True)]
        states = [[] if done else page.states for page, done in zip(pages, settled, strict=True)]
        second = main.ask(states, [page.images for page in pages])
        for page, is_sure, done, answered in zip(pages, sure, settled, second, strict=True):
            if is_sure and not done:
                self._count("agreed" if self._settles(page, answered) else "disagreed")
            elif page.states:
                self._count("settled" if done else "passed_on")
        return [
            own._replace(asked=self._asked) if done else theirs
            for own, theirs, done in zip(first, second, settled, strict=True)
        ]

    def summary(self) -> str:
        checked = self.counts["agreed"] + self.counts["disagreed"]
        return (
            f"{self.name} settled {self.counts['settled']:,} of {self.counts.total():,} pages that needed a model. "
            f"Of {checked:,} more that it was sure of, the main model disagreed on {self.counts['disagreed']:,}."
        )

    def _is_sure(self, page: Prepared, answered: Answered) -> bool:
        return (
            not answered.gaps and _margin(self._policy, answered.stored) > self._bar and self._settles(page, answered)
        )

    def _settles(self, page: Prepared, answered: Answered) -> bool:
        return self._policy.decide(answered.stored, page.facts).action in SETTLING

    def _is_drawn(self, state: Mapping[str, Any]) -> bool:
        """By content, so that a page gets the same verdict in any run."""
        return zlib.crc32(ascii(state).encode()) < self._checked_share * 2**32

    def _count(self, outcome: str) -> None:
        CASCADE.labels(outcome).inc()
        with self._lock:
            self.counts[outcome] += 1
