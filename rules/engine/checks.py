"""Runs the tests that come with rules."""

from collections.abc import Iterator
from typing import NamedTuple

from rules.engine.matching import RULE_GAP, TIMELESS, Engine, Scanner
from rules.engine.python.gaps import OPAQUE, UNPARSED, UNTOLD
from rules.engine.rule import Rule
from rules.engine.shell.interpreters import OTHER_LANGUAGE
from rules.engine.shell.view import COMPUTED, DORMANT

_NOT_IN_NUMBAT = (COMPUTED, DORMANT, TIMELESS, OPAQUE, OTHER_LANGUAGE, UNPARSED, UNTOLD)
"""Gaps that fail no test, since a test that numbat passes has to pass here."""


class Failure(NamedTuple):
    rule_id: str
    case: str
    problem: str


def failed_cases(rule: Rule) -> Iterator[Failure]:
    """Test a rule with its exceptions, even if it is disabled. An event with a gap does not count as `no_match`."""
    if not rule.cases or not rule.expressions:
        return
    engine = Engine([rule.model_copy(update={"enabled": True})])
    for case in rule.cases:
        scanner = Scanner(engine)
        outcomes = [scanner.feed(event) for event in case.fixtures()]
        matched = any(outcome.matches for outcome in outcomes)
        gaps = [gap for outcome in outcomes for gap in outcome.gaps if not matched or gap.startswith(RULE_GAP)]
        if gaps := [gap for gap in gaps if gap not in _NOT_IN_NUMBAT]:
            yield Failure(rule.id, case.name, f"not fully analysed: {gaps[0]}")
        elif matched != (case.expect == "match"):
            yield Failure(rule.id, case.name, "matched, and should not" if matched else "did not match")
