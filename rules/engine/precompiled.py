"""The checked trees of the catalog's expressions, stored so that a scan starts without parsing them.

An expression that is not in the file is parsed as any other, so a stale file costs only time. After a change to the
catalog or the macros, `python -m rules.engine.precompile` writes it again.
"""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import orjson

from rules.engine.cel.checker import OBJECTS, checked, list_of, signature
from rules.engine.cel.functions import FUNCTIONS
from rules.engine.cel.syntax import Node
from rules.engine.macros import DEFINITIONS, expand

FILE = Path(__file__).with_name("precompiled.json")
_TYPES = {kind.__name__: kind for kind in (Any, bool, dict, float, int, str, type(None), *OBJECTS)}


def stored_tree(expression: str) -> Node | None:
    position = _contents()["roots"].get(_key(expression))
    return None if position is None else _nodes()[position]


def encode(expressions: Iterable[str]) -> bytes:
    """A table with one row for each distinct node: its op, the rows of its arguments, its value and its type."""
    rows: dict[bytes, int] = {}

    def row_of(node: Node) -> int:
        value = None if node.op in FUNCTIONS else node.value
        row = orjson.dumps([node.op, list(map(row_of, node.args)), value, _type_name(node.type)])
        return rows.setdefault(row, len(rows))

    roots = {_key(expression): row_of(checked(expand(expression))) for expression in expressions}
    return b'{"roots":%b,"nodes":[%b]}\n' % (orjson.dumps(roots), b",".join(rows))


@cache
def _contents() -> dict[str, Any]:
    return orjson.loads(FILE.read_bytes())


@cache
def _nodes() -> list[Node]:
    nodes: list[Node] = []
    for op, rows, value, type_name in _contents()["nodes"]:
        args = tuple([nodes[row] for row in rows])
        if op in FUNCTIONS:
            value = signature(op, *[argument.type for argument in args])[0]
        elif type(value) is list:
            value = _tupled(value)
        nodes.append(tuple.__new__(Node, (op, args, value, _type(type_name))))
    return nodes


def _key(expression: str) -> str:
    return hashlib.sha256(_macros_digest() + expression.encode(errors="replace")).hexdigest()[:32]


@cache
def _macros_digest() -> bytes:
    return hashlib.sha256(DEFINITIONS.read_bytes()).digest()


def _type_name(type_: Any) -> str:
    return f"[{_type_name(type_.__args__[0])}" if hasattr(type_, "__args__") else type_.__name__


@cache
def _type(name: str) -> Any:
    return list_of(_type(name[1:])) if name.startswith("[") else _TYPES[name]


def _tupled(value: Any) -> Any:
    return tuple(map(_tupled, value)) if type(value) is list else value
