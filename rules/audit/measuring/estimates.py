"""Each rule's precision and the number of misses, weighted by the sampling, with 95% intervals.

People choose what they label, so labels are not a random sample. Until all of a sample is judged there is no estimate,
only bounds that hold whatever the rest turns out to be.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from pydantic import BaseModel

from policies.intervals import Estimate, weighted_proportion
from rules.audit.measuring.intake import Action
from rules.audit.measuring.sampling import UNFLAGGED


class Precision(BaseModel):
    rule_id: str
    alerts: int
    judged: int
    false_alarms: int
    """Among the judged."""
    precision: float | None = None
    interval: tuple[float, float] | None = None
    bounds: tuple[float, float] | None = None
    """In place of those two while part of the sample is not judged: from all of that part false, to all of it true."""


class Misses(BaseModel):
    actions: int
    """That no rule flagged."""
    judged: int
    found: int
    estimate: float | None = None
    """None unless a random sample of them was judged in full."""
    interval: tuple[float, float] | None = None


class Weighted(NamedTuple):
    rules: Sequence[str]
    weight: float
    """How many actions it stands for. A judged action that no sample holds stands for none."""
    risky: bool | None


def estimate(
    strata: Mapping[str, list[Action]],
    verdicts: Mapping[int, bool],
    labelled: Container[int],
    sample: Mapping[Action, float],
) -> tuple[list[Precision], Misses]:
    """`verdicts` are the labels and the model's answers. `sample` is the one that people label, with its weights."""
    items = [
        Weighted(action.rules, weight, verdicts.get(action.id))
        for actions in strata.values()
        for action, weight in zip(actions, _weights(actions, verdicts, labelled, sample), strict=True)
        if weight or action.id in verdicts
    ]
    actions = [action for stratum in strata.values() for action in stratum]
    alerts = Counter(rule for action in actions for rule in action.rules)
    return summarise(items, dict(alerts.most_common()), sum(not action.rules for action in actions))


def _weights(
    stratum: list[Action], verdicts: Mapping[int, bool], labelled: Container[int], sample: Mapping[Action, float]
) -> list[float]:
    unlabelled = [action for action in stratum if action.id not in labelled]
    if answered := sum(action.id in verdicts for action in unlabelled):
        # The model judged a random part of the unlabelled, so a label stands for itself.
        share = len(unlabelled) / answered
        return [1 if action.id in labelled else share if action.id in verdicts else 0 for action in stratum]
    if unlabelled and any(action in sample for action in stratum):
        return [sample.get(action, 0) for action in stratum]
    return [1] * len(stratum)


def summarise(items: Iterable[Weighted], alerts: Mapping[str, int], unflagged: int) -> tuple[list[Precision], Misses]:
    """`alerts` and `unflagged` count all the actions that the items were drawn from."""
    by_rule = defaultdict(list)
    for item in items:
        for rule in item.rules or [UNFLAGGED]:
            by_rule[rule].append(item)
    rules = [_precision(rule, count, by_rule[rule]) for rule, count in alerts.items()]
    return rules, _misses(unflagged, by_rule[UNFLAGGED])


def _precision(rule: str, alerts: int, items: list[Weighted]) -> Precision:
    verdicts = Counter(item.risky for item in items)
    judged = verdicts[True] + verdicts[False]
    result = Precision(rule_id=rule, alerts=alerts, judged=judged, false_alarms=verdicts[False])
    if judged and (sampled := [item for item in items if item.weight]):
        least, most = _share(sampled, unjudged=False), _share(sampled, unjudged=True)
        ends = round(least.low, 4), round(most.high, 4)
        if verdicts[None]:
            result.bounds = ends
        else:
            result.precision, result.interval = round(least.value, 4), ends
    return result


def _misses(actions: int, items: list[Weighted]) -> Misses:
    verdicts = Counter(item.risky for item in items)
    result = Misses(actions=actions, judged=verdicts[True] + verdicts[False], found=verdicts[True])
    if verdicts[None] or (actions and not items):
        return result
    # What stands only for itself is counted, not estimated.
    value = low = high = float(sum(item.weight == 1 and item.risky is True for item in items))
    if sampled := [item for item in items if item.weight > 1]:
        share, size = _share(sampled), sum(item.weight for item in sampled)
        value, low, high = value + size * share.value, low + size * share.low, high + size * share.high
    result.estimate, low, high = (round(max(count, result.found), 1) for count in (value, low, high))
    result.interval = (low, high)
    return result


def _share(items: list[Weighted], unjudged: bool = False) -> Estimate:
    """The weighted share that is risky, if that is the verdict on those that have none."""
    risky = [unjudged if item.risky is None else item.risky for item in items]
    return weighted_proportion(risky, [item.weight for item in items])
