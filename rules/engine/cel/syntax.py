"""The tree of an expression."""

from typing import Any, NamedTuple

LOOPS = ("exists", "all", "exists_one", "map")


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
