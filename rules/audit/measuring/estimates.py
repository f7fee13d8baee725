"""Each rule's precision and the number of misses, weighted by the sampling, with 95% intervals."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

from pydantic import BaseModel

from policies.intervals import weighted_proportion
from rules.audit.measuring.intake import Action


class Precision(BaseModel):
    rule_id: str
    alerts: int
    judged: int
    false_alarms: int
    """Among the judged."""
    precision: float | None
    interval: tuple[float, float] | None


class Misses(BaseModel):
    actions: int
    """That no rule flagged."""
    judged: int
    found: int
    estimate: float | None
    """None unless the unlabelled were sampled: labels are seldom a random sample."""
    interval: tuple[float, float] | None


class _Weighted(NamedTuple):
    action: Action
    weight: float
    """How many actions it stands for."""
    risky: bool


def estimate(
    strata: Mapping[str, list[Action]], verdicts: Mapping[int, bool], labelled: Container[int]
) -> tuple[list[Precision], Misses]:
    """A labelled action stands for itself, and one that the model judged for its share of its stratum's others."""
    by_rule, unsampled = defaultdict[str | None, list[_Weighted]](list), 0
    for actions in strata.values():
        others = [action for action in actions if action.id not in labelled]
        sampled = sum(action.id in verdicts for action in others)
        unsampled += 0 if sampled else sum(not action.rules for action in others)
        for action in actions:
            if action.id in verdicts:
                item = _Weighted(action, 1 if action.id in labelled else len(others) / sampled, verdicts[action.id])
                for rule in action.rules or [None]:
                    by_rule[rule].append(item)
    alerts = Counter(rule for actions in strata.values() for action in actions for rule in action.rules)
    unflagged = sum(not action.rules for actions in strata.values() for action in actions)
    rules = [_precision(rule, count, by_rule[rule]) for rule, count in alerts.most_common()]
    return rules, _misses(unflagged, by_rule[None], covered=not unsampled)


def _precision(rule: str, alerts: int, items: list[_Weighted]) -> Precision:
    false = sum(not item.risky for item in items)
    share, low, high = _rounded(_share(items)) if items else (None, 0, 0)
    interval = (low, high) if items else None
    return Precision(
        rule_id=rule, alerts=alerts, judged=len(items), false_alarms=false, precision=share, interval=interval
    )


def _misses(actions: int, items: list[_Weighted], covered: bool) -> Misses:
    found = sum(item.risky for item in items)
    result = Misses(actions=actions, judged=len(items), found=found, estimate=None, interval=None)
    if covered:
        # What stands only for itself is counted, not estimated.
        sampled = [item for item in items if item.weight > 1]
        seen, size = sum(item.risky for item in sampled), sum(item.weight for item in sampled)
        bounds = [found - seen + size * share for share in _share(sampled)] if sampled else [found] * 3
        result.estimate, low, high = _rounded(bounds, 1)
        result.interval = (max(low, found), high)
    return result


def _share(items: list[_Weighted]) -> tuple[float, float, float]:
    """The weighted share that is risky, and the ends of its interval."""
    share = weighted_proportion([item.risky for item in items], [item.weight for item in items])
    return share.value, share.low, share.high


def _rounded(values: Iterable[float], digits: int = 4) -> list[float]:
    return [round(value, digits) for value in values]
