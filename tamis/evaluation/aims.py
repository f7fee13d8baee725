"""What a user asks of a threshold, and which threshold of the policy that is."""

import re
from collections.abc import Collection, Sequence
from math import inf
from typing import NamedTuple, Self

from model_runtime.answers import option_keys
from model_runtime.protocol import Score
from policies.conditions import AnswerCheck
from policies.policy import Policy
from tamis.evaluation.cases import Case
from tamis.evaluation.scores import describe, positives

_AIM = re.compile(
    r"(lose|miss) (?:at most|no more than) (\d+(?:\.\d+)?) ?%(?: of (?:the )?([\w-]+)(?: \w+)?)?\.?", re.I
)
_BEYOND = 1e6


class Aim(NamedTuple):
    error: str
    """`lose`: the rule acts where the label says that it should not. `miss`: the reverse."""
    rate: float
    of: str | None

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _AIM.fullmatch(" ".join(text.split()))
        if not match or not 0.0001 <= float(match[2]) < 100:
            raise ValueError('--aim: write "lose at most 1% of useful pages" or "miss at most 5% of junk"')
        return cls(match[1].lower(), float(match[2]) / 100, match[3])


class Costs(NamedTuple):
    lose: float
    miss: float


class Knob:
    """A rule's first condition on an answer, with its exact copies in rules that act alike."""

    def __init__(self, policy: Policy, rule: str) -> None:
        self.policy, self.rule = policy, rule
        condition = next(each for each in policy.rules[rule].when if each.question)
        self.check = AnswerCheck(condition)
        self.key = "at_least" if self.check.rising else "below"
        question = policy.questions[self.check.question]
        self.description = f"{describe(question, self.check)} of {self.check.question}"
        self.positives = positives(question, self.check)
        self.negatives = [key for key in option_keys(question) if key not in self.positives]
        self.top = len(question.criteria) - 1 if isinstance(question, Score) and not self.check.named else 1
        self.rules = {
            name: each
            for name, each in policy.rules.items()
            if any(test.question == condition.question for test in each.when)
        }
        # An earlier rule on the same question takes some of this one's records, as `wall` does from `junk`.
        own, earlier = policy.rules[rule].action, list(self.rules.values())[: list(self.rules).index(rule)]
        stopping = [each.action for each in earlier if each.action not in (policy.otherwise, policy.clean_action)]
        self.actions = list(dict.fromkeys([own, *(stopping if own != policy.clean_action else ())]))
        self.places = [
            (name, index)
            for name, each in self.rules.items()
            for index, test in enumerate(each.when)
            if test == condition and each.action in self.actions
        ]

    def policy_at(self, threshold: float) -> Policy:
        rules = dict(self.policy.rules)
        for name, index in self.places:
            when = list(rules[name].when)
            when[index] = when[index].model_copy(update={self.key: threshold})
            rules[name] = rules[name].model_copy(update={"when": tuple(when)})
        return self.policy.model_copy(update={"rules": rules})

    def scores(self, cases: Sequence[Case]) -> list[float]:
        """Higher is nearer to being acted on. Infinite if the rules on this question do the same at any threshold."""
        never, always = (self._alone(self.check.sign * end) for end in (_BEYOND, -_BEYOND))
        scores = []
        for case in cases:
            acts = [
                each.decide(case.answers, case.verdict.facts or {}).action in self.actions for each in (never, always)
            ]
            value = self.check.sign * self.check.value(case.answers[self.check.question])
            scores.append(inf if acts[0] else value if acts[1] else -inf)
        return scores

    def shadowed(self, threshold: float) -> list[str]:
        """Later rules that only hold where this one now does."""
        names = list(self.rules)
        later = names[names.index(self.rule) + 1 :] if len(self.rules[self.rule].when) == 1 else []
        return [
            name
            for name in later
            for check in (AnswerCheck(each) for each in self.rules[name].when if each.question)
            if (check.measure, check.sign) == (self.check.measure, self.check.sign)
            and check.sign * (check.threshold - threshold) >= 0
            and self.rules[name].action != self.actions[0]
        ]

    def _alone(self, threshold: float) -> Policy:
        rules = {name: rule for name, rule in self.policy_at(threshold).rules.items() if name in self.rules}
        return self.policy.model_copy(update={"rules": rules, "safety": (), "locate": None})


def find_knob(policy: Policy, labelled: Collection[str], rule: str | None, aim: Aim | None) -> Knob:
    """The rule that is named, or else the first with one condition that separates what the aim speaks of."""
    knobs = [Knob(policy, name) for name, each in policy.rules.items() if any(test.question for test in each.when)]
    knobs = [knob for knob in knobs if knob.check.question in labelled and knob.positives and knob.negatives]
    knobs = [knob for knob in knobs if knob.actions[0] != policy.otherwise]
    if not knobs:
        raise ValueError(f"no rule has a threshold on a question that has labels ({', '.join(labelled)})")
    names = ", ".join(knob.rule for knob in knobs)
    if rule and not (knobs := [knob for knob in knobs if knob.rule == rule]):
        raise ValueError(f"--rule: these labels can tune {names}")
    if aim and aim.of:
        sides = {knob: knob.negatives if aim.error == "lose" else knob.positives for knob in knobs}
        knobs = (
            [knob for knob in knobs if aim.error == "miss" and knob.rule == aim.of]
            or [knob for knob in knobs if sides[knob] == [aim.of]]
            or [knob for knob in knobs if aim.of in sides[knob]]
        )
        if not knobs:
            known = dict.fromkeys(
                key for knob, side in sides.items() for key in [*side, *[knob.rule] * (aim.error == "miss")]
            )
            raise ValueError(f"--aim: {aim.of} is not something to {aim.error}: choose from {', '.join(known)}")
    if len({knob.check.question for knob in knobs}) > 1:
        raise ValueError(f"say which threshold to tune with --rule: {names}")
    return min(knobs, key=lambda knob: len(policy.rules[knob.rule].when))
