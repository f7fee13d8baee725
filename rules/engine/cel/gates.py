"""Finds the tests that cannot be true, so that they need not run.

A gate is a set of facts with this promise: **if none of them holds, the test is false, and not an error**. It is found
by evaluating the test as if no fact held, and noting the facts that this used. `a && b` needs only one operand to be
known false, since in CEL false outweighs an error. That leaves a choice, so each test gets two gates, one leaning on
names and one on words, and runs only if both open. A test whose value stays unknown gets ALWAYS.
"""

from typing import Any, NamedTuple

from rules.engine.cel.facts import ALWAYS, FEWER_WORDS_THAN, NOT_EMPTY, RECURSIVE, SHAPES, Facts
from rules.engine.cel.functions import EvaluationError
from rules.engine.cel.sieves import as_pattern, field_of, sieve_for
from rules.engine.cel.syntax import Node

_SHORT = 8
_FOLDED = {"!_", "_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_", "_+_", "_-_", "@in", ".size", ".reverse", "lists.range"}


class Known(NamedTuple):
    """A node has this value unless a fact of `by_name` and a fact of `by_word` both hold."""

    value: Any
    by_name: int = 0
    by_word: int = 0
    rarity: int = 1 << 30
    """The length of the shortest pattern in `by_word`, as a guess at how seldom it opens."""

    def relying_on(self, other: "Known") -> "Known":
        rarity = min(self.rarity, other.rarity)
        return Known(self.value, self.by_name | other.by_name, self.by_word | other.by_word, rarity)


OPEN = Known(False, ALWAYS, ALWAYS, -1)


class _Given(NamedTuple):
    """The variable that holds the command, or else the event's known fields; and the loop variables' values."""

    command: str | None
    event: dict[str, Any]
    variables: dict[str, Known]


class Gates:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._known: dict[tuple[int, str | None], Known | None] = {}
        self._prepared: set[int] = set()

    def prepare(self, node: Node) -> None:
        """Ask for the facts that each loop over the commands will rely on."""
        if id(node) not in self._prepared:
            self._prepared.add(id(node))
            if node.op == "exists" and node.args[0].op == "shell_commands":
                self.for_command(node.args[1], node.value)
            for argument in node.args:
                if argument.args:
                    self.prepare(argument)

    def for_command(self, node: Node, variable: str) -> Known:
        """The gates of a test, over the facts of the command that `variable` holds."""
        return _gates(self._value(node, _Given(variable, {}, {})))

    def for_event(self, node: Node, fields: dict[str, Any]) -> Known:
        """The gates of a test on events with these field values, over the facts of all an event's commands."""
        return _gates(self._value(node, _Given(None, fields, {})))

    def _value(self, node: Node, given: _Given) -> Known | None:
        if given.command is None or given.variables or not node.args:
            return self._find(node, given)
        key = (id(node), given.command)
        if key not in self._known:
            self._known[key] = self._find(node, given)
        return self._known[key]

    def _find(self, node: Node, given: _Given) -> Known | None:
        op, args = node.op, node.args
        if op == "const":
            return Known(node.value)
        if op == "variable":
            return given.variables.get(node.value)
        if op == "event":
            return Known(given.event[node.value]) if node.value in given.event else None
        if fact := NOT_EMPTY.get(field_of(node, given.command)):
            return Known((), fact, fact, 0)
        if field_of(node, given.command) == "recursive":
            return Known(False, RECURSIVE, RECURSIVE, 0)
        if len(args) == 2 and field_of(args[0], given.command) == "name" and (pattern := as_pattern(node)):
            fact = self._facts.bit(self._facts.names, pattern)
            return Known(False, fact, fact, 1)
        if op in ("_&&_", "_||_"):
            return self._junction(node, given)
        if op == "_?_:_":
            test = self._value(args[0], given)
            branch = test and self._value(args[1 if test.value else 2], given)
            return branch.relying_on(test) if test and branch else None
        if op in ("exists", "map"):
            return self._sieve(node, given) or self._loop(node, given)
        return self._fold(node, given) if op in _FOLDED or op == "list" else None

    def _junction(self, node: Node, given: _Given) -> Known | None:
        settles = node.op == "_||_"
        operands = []
        for argument in node.args:
            known = self._value(argument, given)
            if known and known.value is settles and not known.by_name:
                return known  # It relies on no fact, so no other operand can do better.
            operands.append(known)
        if settling := [each for each in operands if each and each.value is settles]:
            by_word = max(settling, key=lambda each: each.rarity)
            return by_word._replace(by_name=min((each.by_name for each in settling), key=self._breadth))
        result: Known | None = Known(not settles)
        for each in operands:
            result = result and each and result.relying_on(each)
        return result

    def _breadth(self, gate: int) -> tuple[int, bool, int]:
        return gate & ALWAYS, bool(gate & (self._facts.words.every | SHAPES)), gate.bit_count()

    def _sieve(self, node: Node, given: _Given) -> Known | None:
        sieve = sieve_for(node) if given.command and node.op == "exists" else None
        if not sieve or sieve.command != given.command or sieve.spare >= len(FEWER_WORDS_THAN):
            return None
        gate = FEWER_WORDS_THAN[sieve.spare]
        for pattern in sieve.patterns:
            gate |= self._facts.bit(self._facts.words, pattern)
        return Known(False, gate, gate, min(map(len, sieve.patterns)))

    def _loop(self, node: Node, given: _Given) -> Known | None:
        if node.op == "exists" and node.args[0].op == "shell_commands" and given.command is None:
            return self.for_command(node.args[1], node.value)
        items = self._value(node.args[0], given)
        if not items or len(items.value) > _SHORT or len(given.variables) > 1 or node.value == given.command:
            return None
        result = items._replace(value=False if node.op == "exists" else ())
        for item in items.value:
            test = self._value(node.args[1], given._replace(variables=given.variables | {node.value: Known(item)}))
            if not test or test.value is not False:
                return None
            result = result.relying_on(test)
        return result

    def _fold(self, node: Node, given: _Given) -> Known | None:
        values, result = [], Known(None)
        for arg in node.args:
            if not (known := self._value(arg, given)) or (arg.type is Any and node.op != "list"):
                return None
            values.append(known.value)
            result = result.relying_on(known)
        if node.op == "lists.range" and values[0] > _SHORT:
            return None
        try:
            return result._replace(value=tuple(values) if node.op == "list" else node.value[0].function(*values))
        except EvaluationError:
            return None


def _gates(known: Known | None) -> Known:
    return known if known and known.value is False else OPEN
