"""Finds the tests that cannot be true, so that they need not run.

Each command has a set of facts, as the bits of an integer: which of the rules' tests on a name it passes, and which
of its lists are not empty. A test's gate is a set of facts with this promise: **if none of them holds, the test is
false, and not an error**. `a || b` needs either's facts. `a && b` may take those of any one operand, since in CEL
false outweighs an error. All else gets the gate ALWAYS, a fact that holds for everything.
"""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import Any

import re2

from rules.cel.functions import pattern_set, utf8
from rules.cel.syntax import Node
from rules.shell.view import Command

NEVER = 0
ALWAYS = 1
_NOT_EMPTY = {"redirects": 2, "assignments": 4, "wrappers": 8}
_FIRST_NAME = 4
_CACHED_NAMES = 4096


class Gates:
    """The facts that one set of rules asks about. Get all the gates first, then the facts."""

    def __init__(self) -> None:
        self._patterns: dict[str, int] = {}
        self._set: Any = None
        self._names: dict[str, int] = {}
        self._known: dict[tuple[int, str], int] = {}

    def facts(self, command: Command) -> int:
        facts = self._names.get(command.name) or self._name_facts(command.name)
        if command.redirects:
            facts |= _NOT_EMPTY["redirects"]
        if command.assignments:
            facts |= _NOT_EMPTY["assignments"]
        if command.wrappers:
            facts |= _NOT_EMPTY["wrappers"]
        return facts

    def for_command(self, node: Node, variable: str) -> int:
        """The gate of a test, over the facts of the command that `variable` holds."""
        key = (id(node), variable)
        if key not in self._known:
            self._known[key] = _combine(
                node, lambda leaf: self._command_leaf(leaf, variable), self.for_command, variable
            )
        return self._known[key]

    def for_event(self, node: Node, known: dict[str, str]) -> int:
        """The gate of a test on events with these field values, over the facts of all an event's commands."""
        return _combine(node, lambda leaf: self._event_leaf(leaf, known), self.for_event, known)

    def _event_leaf(self, node: Node, known: dict[str, str]) -> int:
        if node.op == "exists" and node.args[0].op == "shell_commands":
            return self.for_command(node.args[1], node.value)
        subject, values = _one_of(node)
        if subject and subject.op == "event" and subject.value in known:
            return ALWAYS if known[subject.value] in values else NEVER
        return ALWAYS

    def _command_leaf(self, node: Node, variable: str) -> int:
        if node.op == "exists":
            return _NOT_EMPTY.get(_field_of(node.args[0], variable), ALWAYS)
        if node.op == ".matches" and node.args[1].op == "const" and _field_of(node.args[0], variable) == "name":
            return self._name_fact(node.args[1].value)
        subject, values = _one_of(node)
        if subject and _field_of(subject, variable) == "name":
            return self._name_fact(f"^(?:{'|'.join(map(re2.escape, values))})$")
        return ALWAYS

    def _name_fact(self, pattern: str) -> int:
        return self._patterns.setdefault(pattern, 1 << _FIRST_NAME + len(self._patterns))

    def close(self) -> None:
        self._set = pattern_set(*self._patterns) if self._patterns else None

    def _name_facts(self, name: str) -> int:
        facts = ALWAYS
        for position in (self._set and self._set.Match(utf8(name))) or ():
            facts |= 1 << _FIRST_NAME + position
        if len(self._names) >= _CACHED_NAMES:
            self._names.clear()
        if len(name) < 100:
            self._names[name] = facts
        return facts


def _combine(node: Node, leaf: Callable[[Node], int], gate: Callable[[Node, Any], int], context: Any) -> int:
    if node.op == "_||_":
        return reduce(or_, [gate(each, context) for each in node.args])
    if node.op == "_&&_":
        return min([gate(each, context) for each in node.args], key=_breadth)
    return leaf(node)


def _breadth(gate: int) -> tuple[int, int, int]:
    """A guess at how often a gate opens: a name is rarer than a redirect."""
    return gate & ALWAYS, gate % (1 << _FIRST_NAME), gate.bit_count()


def _field_of(node: Node, variable: str) -> str:
    return node.value if node.op == "field" and node.args[0][::2] == ("variable", variable) else ""


def _one_of(node: Node) -> tuple[Node | None, tuple[str, ...]]:
    """Read `x == "a"` or `x in ["a", "b"]`."""
    if node.op in ("_==_", "@in") and node.args[1].op == "const":
        subject, constant = node.args
        if (node.op, constant.type) in (("_==_", str), ("@in", tuple[str, ...])):
            return subject, constant.value if node.op == "@in" else (constant.value,)
    return None, ()
