"""Chooses a rule's threshold on most of the labels, and checks it on the rest."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from itertools import compress, count
from math import ceil, log
from typing import NamedTuple

import numpy as np

from policies.intervals import group_codes, lower_bound, proportion, upper_bound, worst_case_size
from tamis.evaluation.aims import Aim, Costs, Knob
from tamis.evaluation.cases import Case
from tamis.evaluation.own_sites import group_name, own_sites, ungrouped

MIN_FOR_COSTS = 30
"""Independent labels on each side. With fewer, the cheapest threshold mostly follows chance."""


class Calibration(NamedTuple):
    threshold: float | None
    """None if the labels support no threshold."""
    lines: list[str]


class Sample(NamedTuple):
    scores: np.ndarray
    """The rules act on a record if its score is above the cut."""
    groups: np.ndarray
    held: np.ndarray

    def where(self, chosen: np.ndarray) -> "Sample":
        return Sample(*(column[chosen] for column in self))

    def acted(self, cuts: np.ndarray) -> np.ndarray:
        """How many are acted on at each cut."""
        return len(self.scores) - np.searchsorted(np.sort(self.scores), cuts)


class Calibrator:
    def __init__(self, knob: Knob, cases: Sequence[Case], held_out: float, aim: Aim | None = None) -> None:
        self.knob, self.held_out = knob, held_out
        name = knob.check.question
        self._labelled = [case for case in cases if name in case.labels]
        cases = [case for case in self._labelled if name in case.answers]
        self._unanswered = len(self._labelled) - len(cases)
        self._sides = {"lose": knob.negatives, "miss": knob.positives}
        if aim and aim.of in self._sides[aim.error]:
            self._sides[aim.error] = [aim.of]
        inside = {
            error: np.array([case.labels[name] in keys for case in cases], bool) for error, keys in self._sides.items()
        }
        self._own_sites = own_sites(cases) if knob.policy.records == "pages" else {}
        elsewhere = np.array([case.group not in self._own_sites for case in cases], bool)
        cases = [ungrouped(case) if case.group in self._own_sites else case for case in cases]
        self._largest_groups = {
            error: Counter(case.group for case in compress(cases, rows)).most_common(1)
            for error, rows in inside.items()
        }
        held = _hold_out(cases, inside[aim.error if aim else "miss"], held_out)
        self._all = Sample(np.array(knob.scores(cases), float), group_codes([case.group for case in cases]), held)
        self._fit = {error: self._all.where(rows & ~held) for error, rows in inside.items()}
        self._held = {error: self._all.where(rows & held) for error, rows in inside.items()}
        self._elsewhere = {error: self._all.where(rows & elsewhere) for error, rows in inside.items()}

    def for_aim(self, aim: Aim, confidence: float) -> Calibration:
        """The loosest threshold whose error has an upper confidence bound within the aim.

        The error moves one way with the threshold, so trying them all costs no confidence.
        """
        fit, held, tail = self._fit[aim.error], self._held[aim.error], 1 - confidence
        size, total = worst_case_size(fit.groups), len(fit.scores) + len(held.scores)
        goal = f"{aim.error} at most {aim.rate * 100:g}% of the records {self._named(aim.error)}"
        lines = [*self._heading(), f"Aim: {goal}, with {confidence * 100:g}% confidence."]
        if (best := upper_bound(0, size, tail)) > aim.rate:
            choosing = ceil(log(tail) / log(1 - aim.rate))
            needed = next(n for n in count(choosing) if n - int(n * self.held_out) >= choosing)
            worth = worst_case_size(np.concatenate([fit.groups, held.groups]))
            grouped = f", which their groups make worth {worth:,.0f}" if worth < total - 0.5 else ""
            lines.append(
                f"Too few labels: there are {total:,} of these{grouped}, and it takes {needed:,} independent ones."
            )
            if best < 0.5:
                lines.append(f"These can support an aim of {ceil(best * 1000) / 10:g}%.")
            return Calibration(None, [*lines, *self._advice(aim.error, needed)])
        cuts = self._cuts()
        rates = self._errors(aim.error, fit, cuts) / len(fit.scores)
        bounds = {rate: upper_bound(rate, size, tail) for rate in set(rates[rates <= aim.rate].tolist())}
        allowed = np.flatnonzero([bounds.get(rate, 1) <= aim.rate for rate in rates.tolist()])
        if not len(allowed):
            return Calibration(None, [*lines, "No threshold meets the aim: too many are wrong at every one."])
        chosen = allowed[0 if aim.error == "lose" else -1]
        threshold = abs(float(cuts[chosen]))
        lines += self._table(threshold)
        lines.append(f"By the labels that chose it, the true share is at most {bounds[rates[chosen]]:.2%}.")
        wrong = int(self._errors(aim.error, held, cuts[[chosen]])[0])
        check = f"{wrong:,} of {len(held.scores):,} held-out labels are wrong"
        if lower_bound(wrong / max(1, len(held.scores)), worst_case_size(held.groups), tail) > aim.rate:
            return Calibration(None, [*lines, f"The check failed: {check}, which is clearly over the aim."])
        return Calibration(threshold, [*lines, f"{check}, which does not contradict that.", *self._effects(threshold)])

    def for_costs(self, costs: Costs) -> Calibration:
        """The cheapest threshold, unless the present one does as well on the held-out labels."""
        lines = [
            *self._heading(),
            f"Costs: {costs.lose:g} for a record that is lost, {costs.miss:g} for one that is missed.",
        ]
        for error in self._sides:
            worth = worst_case_size(np.concatenate([self._fit[error].groups, self._held[error].groups]))
            if worth < MIN_FOR_COSTS:
                lack = f"{worth:,.0f} independent records are {self._named(error)}, and it takes {MIN_FOR_COSTS}"
                return Calibration(None, [*lines, f"Too few labels: {lack}.", *self._advice(error, MIN_FOR_COSTS)])

        def cost(part: dict[str, Sample], cuts: np.ndarray) -> np.ndarray:
            total = sum(price * self._errors(error, part[error], cuts) for error, price in costs._asdict().items())
            return np.asarray(total) / max(1, sum(len(sample.scores) for sample in part.values()))

        cuts, present = self._cuts(), self.knob.check.threshold
        fitted = cost(self._fit, cuts)
        cheapest = cuts[np.isclose(fitted, fitted.min(), rtol=1e-9, atol=0)]
        threshold = abs(float(cheapest[len(cheapest) // 2]))
        before, after = cost(self._held, np.array([self._cut(present), self._cut(threshold)]))
        lines += [
            *self._table(threshold),
            f"A held-out record costs {before:.4g} at {present:g}, and {after:.4g} at {threshold:g}.",
        ]
        if after >= before:
            return Calibration(present, [*lines, f"That is no gain, so the threshold stays at {present:g}."])
        return Calibration(threshold, [*lines, *self._effects(threshold)])

    def _advice(self, error: str, needed: int) -> list[str]:
        total = len(self._fit[error].scores) + len(self._held[error].scores)
        group, size = next(iter(self._largest_groups[error]), ("", 0))
        if size <= 1:
            return [f"Label at least {max(1, needed - total):,} more records that are {self._named(error)}."]
        return [
            f"Records of one group may all be right or wrong together, and {group_name(group)} has {size:,} of these.",
            "For a threshold that holds on new groups, label a few records in each of many more groups. "
            "If it is for these groups alone, give --ignore-groups.",
        ]

    def _named(self, error: str) -> str:
        keys = self._sides[error]
        others = [key for key in (*self.knob.negatives, *self.knob.positives) if key not in keys]
        return f"not labelled {' or '.join(others)}" if len(others) < len(keys) else f"labelled {' or '.join(keys)}"

    def _cuts(self) -> np.ndarray:
        """A short number inside each gap between the scores of the labels that choose, in rising order."""
        ends = sorted(self.knob.check.sign * end for end in (0, self.knob.top))
        edges = np.unique(np.append(self._all.scores[~self._all.held], ends).clip(ends[0], ends[1]))
        wide = np.diff(edges) > 1e-9
        low, high = edges[:-1][wide], edges[1:][wide]
        cuts = (low + high) / 2
        for digits in range(10, 0, -1):
            short = ((low + high) / 2).round(digits)
            cuts = np.where((short > low + 1e-10) & (short < high - 1e-10), short, cuts)
        return cuts

    def _cut(self, threshold: float) -> float:
        return self.knob.check.sign * (threshold - 1e-12)

    @staticmethod
    def _errors(error: str, sample: Sample, cuts: np.ndarray) -> np.ndarray:
        return sample.acted(cuts) if error == "lose" else len(sample.scores) - sample.acted(cuts)

    def _heading(self) -> list[str]:
        knob = self.knob
        rules = " and ".join(dict.fromkeys(rule for rule, _ in knob.places))
        lines = [f"Tuning {knob.description} in {rules}. The records that it acts on get {' or '.join(knob.actions)}."]
        if self._own_sites:
            sites = ", ".join(f"{group_name(group)} ({size:,})" for group, size in self._own_sites.items())
            lines.append(
                f"Of {len(self._all.scores):,} labels, many are from {sites}. Each of those pages counts as a label of "
                "its own, so the result is for a crawl with this mix of sites, and not for other sites."
            )
        if self._unanswered:
            lines.append(f"Labelled records with no answer to {knob.check.question}, left out: {self._unanswered:,}")
        return lines

    def _table(self, threshold: float) -> list[str]:
        lines = [f"  {'Labels':<10}{'Threshold':<12}{'Lost (95% interval)':<38}Missed"]
        for title, part in ("choosing", self._fit), ("held out", self._held):
            for each in self.knob.check.threshold, threshold:
                cells = []
                for error, sample in part.items():
                    wrong = (sample.scores >= self._cut(each)) == (error == "lose")
                    cells.append(f"{wrong.sum():,}/{len(wrong):,}  {proportion(wrong, sample.groups) or ''}")
                lines.append(f"  {title:<10}{each:<12.10g}{cells[0]:<38}{cells[1]}")
        return lines

    def _effects(self, threshold: float) -> list[str]:
        """What the whole policy does at the new threshold, which rules on other questions have a part in."""
        knob, policy = self.knob, self.knob.policy_at(threshold)
        lines = [f"The threshold goes from {knob.check.threshold:.10g} to {threshold:.10g}."]
        if self._own_sites and any(len(sample.scores) for sample in self._elsewhere.values()):
            cut = np.array([self._cut(threshold)])
            lost, missed = (
                f"{self._errors(error, sample, cut)[0]:,} of {len(sample.scores):,}"
                for error, sample in self._elsewhere.items()
            )
            lines.append(f"On the other sites alone, it loses {lost} and misses {missed}.")
        cases = [case for case in self._labelled if case.labels[knob.check.question] in self._sides["lose"]]
        outcomes = [policy.decide(case.answers, case.verdict.facts or {}) for case in cases]
        others = Counter(
            rule
            for action, reasons, _ in outcomes
            if action in knob.actions and (rule := [*reasons, "otherwise"][0].partition(":")[0]) not in knob.rules
        )
        if others:
            causes = ", ".join(f"{rule} {size:,}" for rule, size in others.most_common())
            lines.append(f"Not counted: other rules act alike on {others.total():,} of {len(cases):,} ({causes}).")
        return lines + [f"The rule {rule} can no longer give its action." for rule in knob.shadowed(threshold)]


def _hold_out(cases: Sequence[Case], marked: np.ndarray, share: float) -> np.ndarray:
    """Whole groups, by a hash of their names. Those with a marked record, and the others, each give up that share."""
    having = {case.group for case, mark in zip(cases, marked, strict=True) if mark}
    held = set()
    for groups in having, {case.group for case in cases} - having:
        shuffled = sorted(groups, key=lambda name: hashlib.sha256(ascii(name).encode()).digest())
        held.update(shuffled[: int(len(groups) * share)])
    return np.array([case.group in held for case in cases], bool)
