"""A policy: questions for a model, and rules that turn the answers and plain facts into an action."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from math import inf
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, StrictBool

from model_runtime.protocol import Decision, Locate, Strict
from policies.conditions import AnswerCheck, Condition, Fact, FactCheck, Stored, fact_check, usable
from policies.kinds import KINDS, REVIEW, RecordKind
from policies.mask_types import DEFAULT_TYPES, MaskType
from policies.sites.names import SITE_FACTS

FORMAT_VERSION = 1
NEEDS_MODEL = "needs_model"
NO_URL = "no_url"
SCREENED = "screened:"
"""Starts the gap that a screen's answer to a safety question leaves, as in `screened:harm`."""

Name = Annotated[str, Field(pattern=r"^[\w-]+$")]


class Rule(Strict):
    action: Name
    when: tuple[Condition, ...] = Field(min_length=1)
    # These three are left out of the policy's id while unset, so that stored verdicts still name their policies.
    unless: tuple[Condition, ...] = Field(default=(), exclude_if=lambda conditions: not conditions)
    """Skip the rule when any of these facts holds."""
    optional: StrictBool = Field(default=False, exclude_if=lambda optional: not optional)
    """Skip the rule when one of its questions has no answer, instead of sending the record to review."""
    reason: Name | None = Field(default=None, exclude_if=lambda reason: reason is None)
    """Given in place of the rule's name and the likeliest option."""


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
    margin: float | None
    """How far the answers are from a threshold that would change the action. None if no threshold decided."""


class _Step(NamedTuple):
    """A rule, ready to run."""

    name: str
    action: str
    facts: list[FactCheck]
    answers: list[AnswerCheck]
    exemptions: list[FactCheck]
    optional: bool
    fixed_reason: str | None

    def applies_to(self, facts: Mapping[str, Fact]) -> bool:
        # Plain loops, since `tamis redecide` spends much of its time here.
        for check in self.facts:
            if not check.holds(facts):
                return False
        for check in self.exemptions:  # noqa: SIM110
            if check.holds(facts):
                return False
        return True

    def reason(self, answers: Mapping[str, Stored], facts: Mapping[str, Fact]) -> str:
        """The rule's name, with the likeliest option of its first question or else the status: `junk:parked`."""
        if self.fixed_reason:
            return self.fixed_reason
        if self.answers:
            detail: Fact = self.answers[0].likeliest(answers[self.answers[0].question])
        else:
            detail = facts["status"] if self.facts[0].fact == "status" else None
        return self.name if detail is None else f"{self.name}:{detail}"


class Policy(Strict):
    """Build one with `policies.loading.load_policy`, which checks that its parts agree."""

    version: Literal[1]
    name: Name
    records: str = "json"
    fields: tuple[str, ...] = ()
    questions: dict[Name, Annotated[Decision, Field(discriminator="type")]] = Field(min_length=1)
    safety: tuple[str, ...] = ()
    reading: Reading = Reading()
    mask: tuple[MaskType, ...] = Field(default=DEFAULT_TYPES, exclude_if=lambda types: set(types) == set(DEFAULT_TYPES))
    """What the patterns mask. The default is left out of the policy's id, like a rule's unset keys."""
    locate: Locating | None = None
    rules: dict[Name, Rule] = Field(default_factory=dict)
    otherwise: Name

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Pydantic's own copy would carry the cached id over to a policy with other thresholds."""
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | dict(update or {}))

    @cached_property
    def id(self) -> str:
        """Changes with anything that can change a verdict, and not with comments or layout."""
        return f"{self.name}@{_digest(self.model_dump(mode='json'))[:6]}"

    @cached_property
    def digests(self) -> dict[str, str]:
        """For each question, a digest of its wording and of which parts of the record it is asked of."""
        return {
            name: _digest([question.model_dump(mode="json"), name in self.safety, *self.fields])[:8]
            for name, question in self.questions.items()
        }

    @cached_property
    def window_digests(self) -> dict[str, str]:
        """For each safety question, a digest of what makes one window's answer worse than another's.

        While all its conditions measure the same thing, their thresholds make no difference to that.
        """
        digests = {}
        for name in self.safety:
            checks = self.checks_on(name)
            measures = list({(check.measure, check.sign) for check in checks})
            order = measures if len(measures) == 1 else [(check.measure, check.sign, check.offset) for check in checks]
            digests[f"{name}:worst"] = _digest(order)[:8]
        return digests

    def asked(self, windows: int) -> dict[str, str]:
        """What a verdict stores as `asked`, when the model read so many windows."""
        if not windows:
            return {}
        return self.digests | self.window_digests if windows > 1 else self.digests

    @cached_property
    def locate_digest(self) -> str | None:
        """Stands for the locate questions in a verdict whose record they were run on."""
        return _digest(self.locate.model_dump(mode="json")["questions"])[:8] if self.locate else None

    @cached_property
    def kind(self) -> RecordKind:
        return KINDS[self.records]

    @cached_property
    def clean_action(self) -> str:
        return self.kind.clean or self.otherwise

    @cached_property
    def _steps(self) -> list[_Step]:
        return [
            _Step(
                name,
                rule.action,
                [fact_check(condition) for condition in rule.when if condition.fact],
                [AnswerCheck(condition) for condition in rule.when if condition.question],
                [fact_check(condition) for condition in rule.unless],
                rule.optional,
                rule.reason,
            )
            for name, rule in self.rules.items()
        ]

    @cached_property
    def _measures(self) -> list[AnswerCheck]:
        return list({check.measure: check for step in self._steps for check in step.answers}.values())

    @cached_property
    def _locate_check(self) -> AnswerCheck | None:
        return AnswerCheck(self.locate.when) if self.locate else None

    def checks_on(self, question: str) -> list[AnswerCheck]:
        """In the order of the rules, with the one for locate last."""
        checks = [*(check for step in self._steps for check in step.answers), self._locate_check]
        return [check for check in checks if check and check.question == question]

    def rules_needing(self, question: str) -> list[str]:
        """The rules that test a question and are not optional."""
        required = (step for step in self._steps if not step.optional)
        return [step.name for step in required if any(check.question == question for check in step.answers)]

    def settled_by(self, facts: Mapping[str, Fact]) -> bool:
        """Whether no answer could change the action, so that the model need not be asked."""
        for step in self._steps:
            if step.applies_to(facts):
                return step.action != self.clean_action and not step.answers
        return False

    @cached_property
    def tested_site_facts(self) -> set[str]:
        checks = (check for step in self._steps for check in (*step.facts, *step.exemptions))
        return {check.fact for check in checks if check.fact in SITE_FACTS}

    @cached_property
    def _stops_sites(self) -> bool:
        stopping = (step for step in self._steps if step.action != self.clean_action)
        return any(check.fact in SITE_FACTS for step in stopping for check in step.facts)

    def blocks(self, fetch_facts: Mapping[str, Fact]) -> bool:
        """Whether a rule drops the page for where it is from, so that its content need not even be extracted."""
        if not self._stops_sites:
            return False
        for step in self._steps:
            needs_content = any(check.fact not in fetch_facts for check in (*step.facts, *step.exemptions))
            could_apply = all(check.holds(fetch_facts) for check in step.facts if check.fact in fetch_facts)
            if could_apply and needs_content and step.action == self.clean_action:
                return False
            if step.applies_to(fetch_facts):
                by_site = any(check.fact in SITE_FACTS for check in step.facts)
                return by_site and step.action == "drop" and not step.answers and not needs_content
        return False

    def stopping_questions(self, answers: Mapping[str, Stored]) -> list[str]:
        """The safety questions whose answers meet a threshold of a rule that stops a record."""
        checks = (check for step in self._steps if step.action != self.clean_action for check in step.answers)
        met = {
            check.question
            for check in checks
            if check.question in self.safety
            and check.question in answers
            and check.excess(answers[check.question]) >= 0
        }
        return [name for name in self.safety if name in met]

    def wants_locate(self, answers: Mapping[str, Stored]) -> bool:
        check = self._locate_check
        return check is not None and check.question in answers and check.excess(answers[check.question]) >= 0

    def severity(self, question: str, answer: Stored) -> tuple[list[bool], float]:
        """Orders the answers of a record's windows: by the earliest condition met, then by nearness to one."""
        excesses = [check.excess(answer) for check in self.checks_on(question)]
        return [excess >= 0 for excess in excesses], max(excesses)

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
        A record that passes, and whose only gaps come from screens, gets the kind's unchecked action.
        """
        screened = {gap.removeprefix(SCREENED) for gap in gaps if gap.startswith(SCREENED)}
        gaps = without_screens(gaps)
        if invalid := [name for name, answer in answers.items() if not usable(answer)]:
            answers = {name: answer for name, answer in answers.items() if name not in invalid}
            gaps = [*gaps, *(f"invalid_answer:{name}" for name in invalid)]
        (action, reasons, margin), missing = self._apply_rules(answers, facts)
        if missing:
            needed = [f"unanswered:{name}" for name in dict.fromkeys(missing)]
            return Outcome(REVIEW, [NEEDS_MODEL, *needed, *gaps], None)
        if action != self.clean_action:
            return Outcome(action, list(dict.fromkeys([*reasons, *gaps])), margin)
        if self.locate and self.wants_locate(answers) and located != self.locate_digest:
            return Outcome(REVIEW, [str(self.locate.when.question), NEEDS_MODEL, *gaps], None)
        if self._stops_sites and facts.get("host") is None:
            gaps = [*gaps, NO_URL]
        if gaps:
            return Outcome(REVIEW, list(gaps), None)
        unchecked = [
            f"{SCREENED}{name}" if name in answers else f"unanswered:{name}"
            for name in self.safety
            if name in screened or name not in answers
        ]
        if unchecked:
            return Outcome(self.kind.unchecked, reasons + unchecked, margin)
        return Outcome(action, reasons, margin)

    def _apply_rules(self, answers: Mapping[str, Stored], facts: Mapping[str, Fact]) -> tuple[Outcome, list[str]]:
        """What the rules say, and the unanswered questions, safety aside, that could have given another action."""
        values = {
            check.measure: check.value(answers[check.question]) for check in self._measures if check.question in answers
        }
        action, margin = None, inf
        reasons = []
        undecided: list[tuple[str, str]] = []
        misses: list[tuple[str, float]] = []
        for step in self._steps:
            given = step.action
            if (action and (given != action or not step.answers)) or not step.applies_to(facts):
                continue
            weakest, answered = inf, True
            for check in step.answers:
                if check.measure not in values:
                    answered = False
                elif (excess := check.sign * values[check.measure] + check.offset) < weakest:
                    weakest = excess
            if step.optional and not answered:
                continue
            if weakest < 0:
                misses.append((given, -weakest))
            elif not answered:
                undecided += [(given, check.question) for check in step.answers if check.question not in answers]
            else:
                action, margin = given, margin if action else weakest
                reasons.append(step.reason(answers, facts))
        action = action or self.otherwise
        for given, distance in misses:
            if distance < margin and given != action:
                margin = distance
        missing = [name for given, name in undecided if given != action and name not in self.safety]
        return Outcome(action, reasons, None if margin == inf else round(margin, 4)), missing


def without_screens(gaps: Sequence[str]) -> list[str]:
    return [gap for gap in gaps if not gap.startswith(SCREENED)]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
