"""Expression text to a tree, with the CEL project's own parser."""

import re
import struct
from functools import cache, lru_cache
from typing import Any, NamedTuple

from cel_expr_python import cel

LOOPS = ("exists", "all", "exists_one", "map")
_CONSTANT, _NAME, _SELECT, _CALL, _LIST, _STRUCT = range(3, 9)  # The fields of Expr in cel/expr/syntax.proto.
_HEAD = re.compile(rb"\x10[\x80-\xff]*+.(.)[\x80-\xff]*+.", re.DOTALL)
"""An Expr's id, then the tag and the length of its one other field."""


class ExpressionError(ValueError):
    """An expression is refused at load."""


class Node(NamedTuple):
    """`op` is one of these, or a function's name, with a leading dot where the first argument is its receiver.

    const (value)   variable (name)   field, has (name; object)   list (items)   dict (keys and values in turn)
    exists, all, exists_one (variable; list, test)   map (variable; list, test, result), which is `filter` too
    """

    op: str
    args: tuple["Node", ...] = ()
    value: Any = None
    type: Any = Any

    def is_variable(self, name: str | None) -> bool:
        return self.op == "variable" and self.value == name


def constant(value: Any) -> Node:
    return Node("const", (), value, type(value))


@cache
def _environment() -> Any:
    return cel.NewEnv()


def parse(text: str) -> Node:
    try:
        packed = _environment().compile(text, disable_check=True).serialize()
    except RuntimeError as error:
        raise ExpressionError(str(error).partition("\n")[0].partition(": ")[2].replace("ERROR: <input>:", "")) from None
    return _expression(dict(_fields(dict(_fields(packed))[2]))[2])  # Any.value is a ParsedExpr, whose field 2 is it.


def _fields(data: bytes) -> list[tuple[int, Any]]:
    """The parser gives its tree only as the protocol buffer of cel/expr/syntax.proto, and ships no classes for it."""
    fields: list[tuple[int, Any]] = []
    at, end = 0, len(data)
    while at < end:
        tag, number = data[at], data[at + 1]
        if tag & 7 == 1:
            fields.append((tag >> 3, struct.unpack_from("<d", data, at + 1)[0]))
            at += 9
            continue
        at += 2
        shift = 7
        while data[at - 1] > 127:
            number += (data[at] - 1) << shift  # The 1 takes back the previous byte's continuation bit.
            at += 1
            shift += 7
        if tag & 7 == 2:
            fields.append((tag >> 3, data[at : at + number]))
            at += number
        else:
            fields.append((tag >> 3, number))
    return fields


def _expression(data: bytes) -> Node:
    head = _HEAD.match(data)
    assert head
    kind, body = head[1][0] >> 3, data[head.end() :]
    if kind in (_CONSTANT, _NAME):
        return _leaf(kind, body)
    fields = _fields(body)
    if kind == _SELECT:
        return Node("has" if len(fields) == 3 else "field", (_expression(fields[0][1]),), fields[1][1].decode())
    if kind == _CALL:
        name = dict(fields)[2].decode()
        args = tuple([_expression(value) for number, value in fields if number != 2])
        if fields[0][0] != 1:
            return Node(name, args)
        return Node(f"lists.{name}", args[1:]) if args[0].is_variable("lists") else Node(f".{name}", args)
    if kind == _LIST:
        return Node("list", tuple([_expression(value) for _, value in fields]))
    if kind == _STRUCT:
        if fields and fields[0][0] == 1:
            raise ExpressionError("message literals are not supported")
        entries = [dict(_fields(entry)) for _, entry in fields]
        return Node("dict", tuple(_expression(entry[number]) for entry in entries for number in (3, 4)))
    loop = dict(fields)
    return _loop(loop[1].decode(), _expression(loop[2]), _expression(loop[6]))


@lru_cache(4096)
def _leaf(kind: int, body: bytes) -> Node:
    [(number, value)] = _fields(body)
    return Node("variable", value=value.decode()) if kind == _NAME else constant(_literal(number, value))


def _literal(kind: int, value: Any) -> Any:
    match kind:
        case 1:
            return None
        case 2:
            return bool(value)
        case 3:
            return value - (value >> 63 << 64)
        case 5:
            return value
        case 6:
            return value.decode()
    raise ExpressionError("unsigned integers and bytes are not supported")


def _loop(variable: str, items: Node, step: Node) -> Node:
    """The parser has expanded each macro into a fold, and its step tells which macro it was."""
    if step.op in ("_||_", "_&&_"):
        return Node("exists" if step.op == "_||_" else "all", (items, step.args[1]), variable)
    test, addition = step.args[:2] if step.op == "_?_:_" else (constant(True), step)
    added = addition.args[1]
    if added.op == "list":
        return Node("map", (items, test, added.args[0]), variable)
    return Node("exists_one", (items, test), variable)
