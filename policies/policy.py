"""A policy: questions for a model, and rules that turn the answers and plain facts into an action."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from model_runtime.protocol import Decision, Locate, Strict
from policies.conditions import Condition, Fact, Stored, usable
from policies.kinds import KINDS, REVIEW

FORMAT_VERSION = 1
NEEDS_MODEL = "needs_model"

Name = Annotated[str, Field(pattern=r"^[\w-]+$")]


class Rule(Strict):
    action: Name
    when: tuple[Condition, ...] = Field(min_length=1)


class Reading(Strict):
    """How a record that is too long for one request is cut up."""

    window_bytes: int = Field(20_000, ge=1_000)
    overlap_chars: int = Field(400, ge=0)
    max_windows: int = Field(64, ge=1)


class Locating(Strict):
    when: Condition
    questions: dict[Name, Locate] = Field(min_length=1)


class Outcome(NamedTuple):
    action: str
    reasons: list[str]


class Policy(Strict):
    """Build one with `policies.loading.load_policy`, which checks that its parts agree."""

    version: Literal[1]
    name: Name
    records: str = "json"
    questions: dict[Name, Annotated[Decision, Field(discriminator="type")]] = Field(min_length=1)
    safety: tuple[str, ...] = ()
    reading: Reading = Reading()
    locate: Locating | None = None
    rules: dict[Name, Rule] = Field(default_factory=dict)
    otherwise: Name

    @cached_property
    def id(self) -> str:
        """Changes with anything that can change a verdict, and not with comments or layout."""
        return f"{self.name}@{_digest(self.model_dump(mode='json'))[:6]}"

    @cached_property
    def digests(self) -> dict[str, str]:
        """For each question, a digest of its wording and of whether it is asked of the whole record."""
        return {
            name: _digest([question.model_dump(mode="json"), name in self.safety])[:8]
            for name, question in self.questions.items()
        }

    @cached_property
    def locate_digest(self) -> str | None:
        """Stands for the locate questions in a verdict whose record they were run on."""
        return _digest(self.locate.model_dump(mode="json")["questions"])[:8] if self.locate else None

    @cached_property
    def clean_action(self) -> str:
        return KINDS[self.records].clean or self.otherwise

    def conditions_on(self, question: str) -> Iterator[Condition]:
        """In the order of the rules, with the condition for locate last."""
        for rule in self.rules.values():
            yield from (condition for condition in rule.when if condition.question == question)
        if self.locate and self.locate.when.question == question:
            yield self.locate.when

    def settled_by(self, facts: Mapping[str, Fact]) -> bool:
        """Whether no answer could change the action, so that the model need not be asked."""
        for rule in self.rules.values():
            if all(test.holds_for(facts.get(test.fact)) for test in rule.when if test.fact):
                return rule.action != self.clean_action and all(test.fact for test in rule.when)
        return False

    def wants_locate(self, answers: Mapping[str, Stored]) -> bool:
        if self.locate is None:
            return False
        test = self.locate.when
        answer = answers.get(test.question or "")
        return answer is not None and usable(answer) and test.passes(test.measure(answer))

    def severity(self, question: str, answer: Stored) -> tuple[list[bool], float]:
        """Orders the answers of a record's windows: by the earliest condition met, then by nearness to one."""
        values = [(test, test.measure(answer)) for test in self.conditions_on(question)]
        nearest = max((value - test.threshold) * (1 if test.below is None else -1) for test, value in values)
        return [test.passes(value) for test, value in values], nearest

    def margin(self, answers: Mapping[str, Stored], facts: Mapping[str, Fact], action: str) -> float | None:
        """How far the answers are from a threshold that would change the action. None if only facts decided."""
        margins = []
        for rule in self.rules.values():
            tests = [test for test in rule.when if test.question]
            possible = all(test.holds_for(facts.get(test.fact)) for test in rule.when if test.fact)
            if not possible or any(test.question not in answers for test in tests):
                continue
            values = [(test, test.measure(answers[str(test.question)])) for test in tests]
            failing = [abs(value - test.threshold) for test, value in values if not test.passes(value)]
            if not failing:
                margins += [abs(value - test.threshold) for test, value in values]
                break
            if rule.action != action:
                margins.append(max(failing))
        return round(min(margins), 4) if margins else None

    def decide(
        self,
        answers: Mapping[str, Stored],
        facts: Mapping[str, Fact],
        gaps: Sequence[str] = (),
        located: str | None = None,
    ) -> Outcome:
        """The action for a record, from nothing but what its verdict stores.

        `gaps` are the reasons why the record was not checked in full, and `located` is the `locate_digest` under
        which locate ran. No rule can call a record clean that has a gap, lacks an answer or still needs locate.
        """
        good = {name: answer for name, answer in answers.items() if usable(answer)}
        action, reasons, missing = self._apply_rules(good, facts)
        gaps = [*gaps, *(f"invalid_answer:{name}" for name in answers if name not in good)]
        clean = action == self.clean_action
        if clean and self.locate and located != self.locate_digest and self.wants_locate(good):
            return Outcome(REVIEW, [str(self.locate.when.question), NEEDS_MODEL, *gaps])
        if missing:
            return Outcome(REVIEW, [NEEDS_MODEL, *(f"unanswered:{name}" for name in missing), *gaps])
        if not clean:
            return Outcome(action, reasons + gaps)
        if gaps:
            return Outcome(REVIEW, gaps)
        if unchecked := [f"unanswered:{name}" for name in self.safety if name not in good]:
            return Outcome(KINDS[self.records].unchecked, reasons + unchecked)
        return Outcome(action, reasons)

    def _apply_rules(
        self, answers: Mapping[str, Stored], facts: Mapping[str, Fact]
    ) -> tuple[str, list[str], list[str]]:
        """The action, its reasons, and the unanswered questions, safety aside, that could have given another."""
        action = None
        reasons = []
        undecided: list[tuple[str, str]] = []
        for name, rule in self.rules.items():
            if action and rule.action != action:
                continue
            lacking = []
            for test in rule.when:
                if test.fact:
                    if not test.holds_for(facts.get(test.fact)):
                        break
                elif (answer := answers.get(test.question or "")) is None:
                    lacking.append(str(test.question))
                elif not test.passes(test.measure(answer)):
                    break
            else:
                if lacking:
                    undecided += [(rule.action, question) for question in lacking if question not in self.safety]
                    continue
                if not action or rule.when[0].fact != "status":  # One status is one reason.
                    reasons.append(_reason(name, rule.when[0], answers, facts))
                action = rule.action
        action = action or self.otherwise
        return action, reasons, list(dict.fromkeys(question for other, question in undecided if other != action))


def _reason(rule: str, test: Condition, answers: Mapping[str, Stored], facts: Mapping[str, Fact]) -> str:
    """The rule's name, with the status or the likeliest option that met its first condition: `junk:parked`."""
    if test.fact == "status":
        return f"{rule}:{facts['status']}"
    if test.question and test.below is None and (test.any_of or test.none_of):
        options = test.options(answers[test.question])
        return f"{rule}:{max(options, key=options.__getitem__)}" if options else rule
    return rule


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
