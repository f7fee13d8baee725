"""Finds the clause of a rule that causes its false alarms, and the commands that set that clause off."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rules.audit.fixes.drafts import MAX_COMMANDS, Example
from rules.audit.tightening.operands import operands
from rules.engine.matching import Engine
from rules.engine.rule import Rule
from rules.engine.shell.view import Command, Shell

_SITES = 30
_TAKEN = ("other", "each", "at", "to", "wrapper")
"""The variables of a condition and of its macros, which would hide a clause's own."""


class Alert(NamedTuple):
    example: Example
    commands: list[Command]
    """Those for which the clause holds."""
    beside: list[Command]
    """These, and what the macro BESIDE joins to them."""


class Site(NamedTuple):
    """A clause that tests the command `variable`."""

    rule: Rule
    text: str
    variable: str

    def narrowed(self, test: str) -> Engine:
        expression = (self.rule.expr or "").replace(self.text, f"({self.text}) && ({test})")
        return Engine([self.rule.model_copy(update={"expr": expression})])

    def silenced(self, test: str, examples: Sequence[Example]) -> list[Example]:
        engine = self.narrowed(test)
        return [each for each in examples if not engine.evaluate(each.event, each.shell).matches]

    def depending(self, examples: Sequence[Example]) -> list[Example]:
        """Those on which the rule fires through this clause alone."""
        silenced = self.silenced("false", examples)
        quiet = {id(each) for each in self.silenced("true", silenced)}
        return [each for each in silenced if id(each) not in quiet]

    def alerts(self, examples: Sequence[Example], **changes: str) -> list[Alert]:
        """`changes` are made to each command before it is tried."""
        probe, found = self.narrowed(f'{self.variable}.preview == "probe"'), []
        for example in examples:
            line, bound = example.shell.commands, []
            for at, command in enumerate(line[:MAX_COMMANDS]):
                marked = command._replace(preview="probe", **changes)  # type: ignore[arg-type]
                if probe.evaluate(example.event, Shell((*line[:at], marked, *line[at + 1 :]))).matches:
                    bound.append(command)
            found.append(Alert(example, bound, [each for each in line if any(_joined(each, one) for one in bound)]))
        return found


def sites(rule: Rule) -> Iterator[Site]:
    """The longest clauses first."""
    expression = rule.expr or ""
    clauses = {
        expression[each.start : each.end].strip(): each.variable
        for each in operands(expression)
        if each.variable and each.variable not in _TAKEN and each.operator != "&&"
    }
    for text in sorted(clauses, key=len, reverse=True)[:_SITES]:
        if expression.count(text) == 1 and not re.search(r"(^|\s)//", text):
            yield Site(rule, text, clauses[text])


def _joined(one: Command, other: Command) -> bool:
    is_nested = any(
        inner.parent_statement_id == outer.statement_id or outer.name in (each.name for each in inner.wrappers)
        for inner, outer in ((one, other), (other, one))
    )
    return is_nested or one.statement_id == other.statement_id or 0 < one.pipeline_id == other.pipeline_id
