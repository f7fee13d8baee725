"""Finds the conditions that Tamis 0.1.0 wrote into rules, and what they let through.

A condition made a clause fire only on what looked new or dangerous, and so can silence real attacks.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rules.audit.fixes.danger_gate import lost_examples, try_dangers
from rules.audit.fixes.fix import Fix
from rules.audit.fixes.gates import LostExample, fixtures
from rules.engine.checks import failed_cases
from rules.engine.macros import TOKEN
from rules.engine.rule import Rule, parse_rule

_START = re.compile(r'(?<=\))\n    && (?=\(!\(\w+\.name in \[["\]])')
"""Each one was written in this layout, and starts with a list of the programs that its false alarms ran."""


class Condition(NamedTuple):
    """All that one rule has."""

    lets_through: list[LostExample]
    expression_without: str
    stale_tests: list[str]
    """The names of the tests that pass only with it."""


def condition_in(rule: Rule) -> Condition | None:
    """From a rule's files alone. Load it with its tests, which hold commands that the condition was made for."""
    if not rule.expr or (expression := _without_conditions(rule.expr)) == rule.expr:
        return None
    before = rule.model_copy(update={"expr": expression})
    stale = {failure.case for failure in failed_cases(before)} - {failure.case for failure in failed_cases(rule)}
    return Condition(_lost(before, rule), expression, sorted(stale))


def let_through(fix: Fix, base_text: str, new_text: str, rules: Sequence[Rule] = ()) -> list[LostExample]:
    """From a stored proposal alone. With `rules`, only what the rule in force still lets through."""
    before, after = parse_rule(base_text), parse_rule(new_text)
    in_force = next((rule for rule in rules if rule.id == fix.rule_id), after)
    before = before.model_copy(update={"exceptions": in_force.exceptions})
    return _lost(before, in_force.model_copy(update={"cases": fix.cases}))


def _lost(before: Rule, after: Rule) -> list[LostExample]:
    before, after = (rule.model_copy(update={"enabled": True}) for rule in (before, after))
    return lost_examples(try_dangers(before, after, fixtures(after, "no_match")).lost)


def _without_conditions(expression: str) -> str:
    while found := _START.search(expression):
        depth, end = 0, found.end()
        for token in TOKEN.findall(expression[end:]):
            depth += {"(": 1, ")": -1}.get(token, 0)
            end += len(token)
            if not depth:
                break
        expression = expression[: found.start()] + expression[end:]
    return expression
