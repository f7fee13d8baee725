"""Checks an expression's fields, types and patterns at load, and gives each node its type."""

from functools import lru_cache
from types import GenericAlias, NoneType
from typing import Any, get_type_hints

from rules.engine.cel.functions import FUNCTIONS, SAME, EvaluationError, Overload, compiled_pattern
from rules.engine.cel.syntax import LOOPS, ExpressionError, Node, constant
from rules.engine.shell.commands import Argument, Assignment, Command, Redirect, Wrapper
from streams.agents.events import Event

_HIDDEN = {"schema_version", "record_type", "event_id", "evidence", "endpoint", "run_id", "case_id"}
_HIDDEN |= {"message_index", "images"}
_EVENT_TYPES: dict[Any, Any] = {int: int, bool: bool, list[str]: tuple[str, ...], int | None: Any, bool | None: Any}
EVENT_FIELDS = {
    name: _EVENT_TYPES.get(field.annotation, str) for name, field in Event.model_fields.items() if name not in _HIDDEN
}
OBJECTS = {kind: get_type_hints(kind) for kind in (Command, Argument, Assignment, Redirect, Wrapper)}
_GLOBALS = {"shell_commands": tuple[Command, ...], "shell_parse_failed": bool}
_NAMES = {Any: "dyn", str: "string", float: "double", tuple: "list", dict: "map", NoneType: "null"}

Scope = dict[str, Any]


def checked(text: str) -> Node:
    """The typed tree of a condition. `event.x` becomes the op `event`, and a global variable an op of its name."""
    from rules.engine.cel.parser import parse  # Slow to import, and the catalog is stored as trees.

    return _boolean(parse(text), {})


def kind_of(type_: Any) -> Any:
    """The class of a type's values."""
    return tuple if type(type_) is GenericAlias else type_


def _element(type_: Any) -> Any:
    return type_.__args__[0] if type(type_) is GenericAlias else Any


def list_of(type_: Any) -> Any:
    return GenericAlias(tuple, (type_, ...))


def _common(types: list[Any]) -> Any:
    return types[0] if types and all(each == types[0] for each in types) else Any


def _name(node: Node) -> str:
    kind = kind_of(node.type)
    return _NAMES.get(kind) or kind.__name__.lower()


def _boolean(node: Node, scope: Scope) -> Node:
    node = _check(node, scope)
    if node.type is Any:
        return Node("boolean", (node,), type=bool)
    if node.type is not bool:
        raise ExpressionError(f"expected a condition, found a value of type {_name(node)}")
    return node


def _check(node: Node, scope: Scope) -> Node:
    op, args, value, _ = node
    if op == "const":
        return node
    if op == "variable":
        return _variable(value, scope)
    if op in ("_&&_", "_||_"):
        parts = [_boolean(each, scope) for each in args]
        return Node(op, tuple([inner for p in parts for inner in (p.args if p.op == op else (p,))]), None, bool)
    if op in ("field", "has", "_[_]") and args[0].is_variable("event") and "event" not in scope:
        if op == "_[_]" and args[1].op != "const":
            raise ExpressionError("a field of event must be named literally")
        name = str(args[1].value) if op == "_[_]" else value
        type_ = _field_type("event", EVENT_FIELDS, name)
        return constant(True) if op == "has" else Node("event", (), name, type_)
    if op in LOOPS:
        return _loop(node, scope)
    if op == "_?_:_":
        branches = [_check(each, scope) for each in args[1:]]
        return Node(op, (_boolean(args[0], scope), *branches), None, _common([each.type for each in branches]))
    args = tuple([_check(each, scope) for each in args])
    if op in ("field", "has"):
        owner = args[0].type
        type_ = Any if owner in (Any, dict) else _field_type(_name(args[0]), OBJECTS.get(owner, {}), value)
        return Node(op, args, value, bool if op == "has" else type_)
    if op == "list":
        type_ = list_of(_common([each.type for each in args]))
        if all(each.op == "const" for each in args):
            return Node("const", (), tuple([each.value for each in args]), type_)
        return Node(op, args, None, type_)
    if op == "dict":
        if not all(key.type in (str, int) for key in args[::2]):  # To Python, true would be the key 1.
            raise ExpressionError("a map's keys must be strings or integers")
        return Node(op, args, None, dict)
    return _call(op, args)


def _variable(name: str, scope: Scope) -> Node:
    if name in scope:
        return Node("variable", (), name, scope[name])
    if name in _GLOBALS:
        return Node(name, type=_GLOBALS[name])
    raise ExpressionError("event must be followed by a field" if name == "event" else f"unknown name {name}")


def _field_type(owner: str, fields: dict[str, Any], name: str) -> Any:
    if name not in fields:
        from difflib import get_close_matches

        hint = "".join(f"; did you mean {close}?" for close in get_close_matches(name, fields, 1))
        raise ExpressionError(f"{owner} has no field {name}{hint}")
    return fields[name]


def _loop(node: Node, scope: Scope) -> Node:
    items = _check(node.args[0], scope)
    if kind_of(items.type) not in (tuple, dict, Any):
        raise ExpressionError(f"cannot loop over a value of type {_name(items)}")
    if kind_of(items.type) is not tuple:
        items = Node("items", (items,), type=list_of(Any))
    inner = scope | {node.value: _element(items.type)}
    test = _boolean(node.args[1], inner)
    if node.op != "map":
        return Node(node.op, (items, test), node.value, bool)
    result = _check(node.args[2], inner)
    return Node("map", (items, test, result), node.value, list_of(result.type))


def _call(op: str, args: tuple[Node, ...]) -> Node:
    """The node's value is the overloads that may apply: just one, unless a type is known only at run time."""
    if op not in FUNCTIONS:
        raise ExpressionError(f"the function {op.lstrip('.')} is not supported")
    overloads, result = signature(op, *[each.type for each in args])
    if not overloads:
        raise ExpressionError(f"{op.strip('._@')} does not apply to {' and '.join(map(_name, args)) or 'nothing'}")
    if op == "_+_" and result is str and args[0].op == args[1].op == "const":
        return constant(args[0].value + args[1].value)
    if op.endswith("matches") and args[1].op == "const":
        try:
            compiled_pattern(args[1].value)[""]
        except EvaluationError:
            raise ExpressionError(f"invalid regular expression {args[1].value!r}") from None
    return Node(".matches" if op == "matches" else op, args, overloads, result)


@lru_cache(1024)
def signature(op: str, *types: Any) -> tuple[list[Overload], Any]:
    """The overloads that take arguments of these types, and the type of the result."""
    kinds = list(map(kind_of, types))
    overloads = [
        overload
        for overload in FUNCTIONS[op]
        if len(overload.parameters) == len(kinds)
        and all(want is kind or Any in (want, kind) for want, kind in zip(overload.parameters, kinds, strict=True))
    ]
    if op in ("_==_", "_!=_", "@in"):
        compared = {kinds[0], kind_of(_element(types[1])) if op == "@in" else kinds[1]}
        if len(compared) > 1 and not compared & {Any, NoneType} and compared != {int, float}:
            overloads = []
    result = _common([overload.result for overload in overloads])
    if result is SAME:
        result = _common(list(types)) if op == "_+_" else types[0]
    elif op == "_[_]":
        result = _element(types[0])
    return overloads, result
