"""The action that a record nearly got."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from policies.conditions import Condition, Fact, Stored, usable
from policies.policy import Policy

_JUST_PAST = 1e-9


class CloseCall(NamedTuple):
    action: str
    reasons: list[str]
    distance: float


def runner_up(
    policy: Policy, answers: Mapping[str, Stored], facts: Mapping[str, Fact], gaps: Sequence[str], located: str | None
) -> CloseCall | None:
    """The first other action that comes of moving every threshold up, or every one down. None if there is none."""
    action = policy.decide(answers, facts, gaps, located).action
    distances = {
        abs(check.excess(answer))
        for question, answer in answers.items()
        if usable(answer)
        for check in policy.checks_on(question)
    }
    for distance in sorted(distances):
        for shift in (distance + _JUST_PAST, -distance - _JUST_PAST):
            outcome = _stricter(policy, shift).decide(answers, facts, gaps, located)
            if outcome.action != action:
                return CloseCall(outcome.action, outcome.reasons, distance)
    return None


def _stricter(policy: Policy, shift: float) -> Policy:
    rules = {
        name: rule.model_copy(update={"when": tuple(_harder_to_meet(condition, shift) for condition in rule.when)})
        for name, rule in policy.rules.items()
    }
    return policy.model_copy(update={"rules": rules})


def _harder_to_meet(condition: Condition, shift: float) -> Condition:
    if condition.question is None:
        return condition
    if condition.below is None:
        return condition.model_copy(update={"at_least": condition.threshold + shift})
    return condition.model_copy(update={"below": condition.threshold - shift})
