"""A checked tree to nested closures. No rule text reaches Python's own compiler."""

from collections.abc import Callable, Sequence
from typing import Any

from rules.engine.cel.checker import OBJECTS, kind_of
from rules.engine.cel.functions import EvaluationError, Overload, compiled_pattern, entry
from rules.engine.cel.gates import Gates, Known
from rules.engine.cel.syntax import LOOPS, Node
from rules.engine.shell.commands import Command
from streams.agents.events import Event

Frame = list[Any]
"""What an evaluation reads and writes: the slots below, then each loop's variable followed by that command's facts."""
EVENT, COMMANDS, FACTS, PARSE_FAILED, STEPS, _FIRST_VARIABLE = range(6)
_VARIABLE_SLOTS = [None] * 80  # The parser refuses more than 32 levels.

Closure = Callable[[Frame], Any]
Scope = tuple[tuple[str, bool], ...]
"""The loop variables from the outside in, and whether each has facts beside it."""


class OutOfSteps(Exception):
    """The step budget is spent. Unlike an EvaluationError, no other operand can outweigh this."""


def new_frame(event: Event, commands: Sequence[Command], facts: Sequence[int], parse_failed: bool) -> Frame:
    return [event, commands, facts, parse_failed, 0, *_VARIABLE_SLOTS]


def _spend(frame: Frame, steps: int) -> None:
    frame[STEPS] -= steps
    if frame[STEPS] < 0:
        raise OutOfSteps


class Compiler:
    """Without `gates`, nothing is skipped."""

    def __init__(self, gates: Gates | None) -> None:
        self._gates = gates

    def compile(self, node: Node, scope: Scope = ()) -> Closure:
        op, value = node.op, node.value
        if op == "const":
            return lambda frame: value
        if op in ("variable", "shell_commands", "shell_parse_failed"):
            slot = _slot(value, scope) if op == "variable" else COMMANDS if op == "shell_commands" else PARSE_FAILED
            return lambda frame: frame[slot]
        if op == "event":
            return _event_field(value, node.type)
        if op == "field" and node.args[0].op == "variable" and node.args[0].type in OBJECTS:
            slot, index = _slot(node.args[0].value, scope), node.args[0].type._fields.index(value)
            return lambda frame: frame[slot][index]
        if op in LOOPS:
            return self._loop(node, scope)
        parts = [self.compile(each, scope) for each in node.args]
        if op == "_||_" and self._gates and scope and scope[-1][1]:
            gates = [self._gates.for_command(each, scope[-1][0]) for each in node.args]
            return _gated_or(gates, parts, _slot(scope[-1][0], scope) + 1)
        if op in ("_||_", "_&&_"):
            return _junction(parts, settles=op == "_||_")
        return _structure(node, parts) or _shortcut(node, parts) or _call(node, parts)

    def _loop(self, node: Node, scope: Scope) -> Closure:
        gates = self._gates if node.op == "exists" and node.args[0].op == "shell_commands" else None
        inner = (*scope, (node.value, gates is not None))
        slot = _slot(node.value, inner)
        test = self.compile(node.args[1], inner)
        if gates:
            return _gated_exists(gates.for_command(node.args[1], node.value), slot, test)
        items = self.compile(node.args[0], scope)
        if node.op in ("exists", "all"):
            return _quantifier(items, slot, test, settles=node.op == "exists")
        if node.op == "map":
            return _map(items, slot, test, self.compile(node.args[2], inner))
        matching = _map(items, slot, test, lambda frame: None)
        return lambda frame: len(matching(frame)) == 1


def _slot(name: str, scope: Scope) -> int:
    return _FIRST_VARIABLE + 2 * max(depth for depth, (each, _) in enumerate(scope) if each == name)


def _event_field(name: str, type_: Any) -> Closure:
    def body(frame: Frame) -> str:
        fields = vars(frame[EVENT])
        omitted = name in fields["content_omitted"] or (fields[f"{name}_bytes"] and not fields[name])
        if omitted or (name != "content" and fields[f"{name}_truncated"]):
            raise EvaluationError(f"the log does not hold the whole {name}")
        return fields[name]

    if name in ("content", "tool_input", "tool_result"):
        return body
    if kind_of(type_) is tuple:
        return lambda frame: tuple(getattr(frame[EVENT], name))
    return lambda frame: getattr(frame[EVENT], name)


def _junction(parts: list[Closure], settles: bool) -> Closure:
    """`||` or `&&`. An operand that settles the result outweighs an error in another."""

    def junction(frame: Frame) -> bool:
        problem = None
        for part in parts:
            try:
                if part(frame) is settles:
                    return settles
            except EvaluationError as error:
                problem = error
        if problem:
            raise problem
        return not settles

    return junction


def _gated_or(gates: list[Known], parts: list[Closure], facts_slot: int) -> Closure:
    gated = [(gate.by_name, gate.by_word, part) for gate, part in zip(gates, parts, strict=True)]

    def gated_or(frame: Frame) -> bool:
        problem, facts = None, frame[facts_slot]
        for by_name, by_word, part in gated:
            try:
                if by_name & facts and by_word & facts and part(frame):
                    return True
            except EvaluationError as error:
                problem = error
        if problem:
            raise problem
        return False

    return gated_or


def _quantifier(items: Closure, slot: int, test: Closure, settles: bool) -> Closure:
    def quantifier(frame: Frame) -> bool:
        problem, values = None, items(frame)
        _spend(frame, len(values))
        for frame[slot] in values:
            try:
                if test(frame) is settles:
                    return settles
            except EvaluationError as error:
                problem = error
        if problem:
            raise problem
        return not settles

    return quantifier


def _gated_exists(gate: Known, slot: int, test: Closure) -> Closure:
    by_name, by_word = gate.by_name, gate.by_word

    def gated_exists(frame: Frame) -> bool:
        problem, commands = None, frame[COMMANDS]
        _spend(frame, len(commands))
        for position, facts in enumerate(frame[FACTS]):
            if by_name & facts and by_word & facts:
                frame[slot], frame[slot + 1] = commands[position], facts
                try:
                    if test(frame):
                        return True
                except EvaluationError as error:
                    problem = error
        if problem:
            raise problem
        return False

    return gated_exists


def _map(items: Closure, slot: int, test: Closure, result: Closure) -> Closure:
    def map_(frame: Frame) -> tuple[Any, ...]:
        values, results = items(frame), []
        _spend(frame, len(values))
        for frame[slot] in values:
            if test(frame):
                results.append(result(frame))
        return tuple(results)

    return map_


def _structure(node: Node, parts: list[Closure]) -> Closure | None:
    """The nodes that are not function calls."""
    name = node.value
    match node.op, parts:
        case "list", _:
            return lambda frame: tuple([part(frame) for part in parts])
        case "dict", _:
            return lambda frame: {parts[i](frame): parts[i + 1](frame) for i in range(0, len(parts), 2)}
        case "_?_:_", [test, then, otherwise]:
            return lambda frame: then(frame) if test(frame) else otherwise(frame)
        case "field", [owner] if node.args[0].type in OBJECTS:
            return lambda frame: getattr(owner(frame), name)
        case "field", [owner]:
            return lambda frame: entry(_entries(owner(frame)), name)
        case "has", [owner]:
            return lambda frame: _has(owner(frame), name)
        case "boolean", [value]:
            return lambda frame: _expect(value(frame), bool)
        case "items", [value]:
            return lambda frame: tuple(_expect(value(frame), tuple, dict))
    return None


def _expect(value: Any, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise EvaluationError("a value has the wrong type")
    return value


def _entries(owner: Any) -> dict[Any, Any]:
    return owner._asdict() if type(owner) in OBJECTS else _expect(owner, dict)


def _has(owner: Any, name: str) -> bool:
    return name in owner if type(owner) is dict else bool(entry(_entries(owner), name))


def _shortcut(node: Node, parts: list[Closure]) -> Closure | None:
    """Quicker forms of the calls that make up most of a rule."""
    if len(parts) != 2 or node.args[0].type not in (str, int):
        return None
    left, right = parts
    kind, second = node.args[0].type, node.args[1]
    if second.op != "const":
        same = node.op == "_==_" and second.type is kind
        return (lambda frame: left(frame) == right(frame)) if same else None
    constant = second.value
    if node.op == ".matches":
        pattern = compiled_pattern(constant)

        def matches(frame: Frame) -> bool:
            text = left(frame)
            if len(text) > 256:
                _spend(frame, len(text) >> 8)
            return pattern[text]

        return matches
    if node.op == "@in" and second.type.__args__[0] is kind:
        members = frozenset(constant)
        return lambda frame: left(frame) in members
    if second.type is not kind:
        return None
    return {
        "_==_": lambda frame: left(frame) == constant,
        "_!=_": lambda frame: left(frame) != constant,
        "_>_": lambda frame: left(frame) > constant,
    }.get(node.op)


def _call(node: Node, parts: list[Closure]) -> Closure:
    overloads: list[Overload] = node.value
    function, cost = overloads[0].function, overloads[0].cost

    def dispatch(frame: Frame) -> Any:
        values = [part(frame) for part in parts]
        for overload in overloads:
            if all(want in (Any, type(value)) for want, value in zip(overload.parameters, values, strict=True)):
                _spend(frame, overload.cost(*values) if overload.cost else 0)
                return overload.function(*values)
        raise EvaluationError("a value has the wrong type")

    if any(each.type is Any for each in node.args):
        return dispatch
    if cost:

        def costly(frame: Frame) -> Any:
            values = [part(frame) for part in parts]
            _spend(frame, cost(*values))
            return function(*values)

        return costly
    first, last = parts[0], parts[-1]
    if len(parts) == 1:
        return lambda frame: function(first(frame))
    return lambda frame: function(first(frame), last(frame))
