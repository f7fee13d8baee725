"""Finds the loops over a command's words that are false, and not an error, unless some word matches a pattern."""

from collections.abc import Callable
from typing import NamedTuple

import re2

from rules.engine.cel.syntax import Node
from rules.engine.shell.commands import Command


class Sieve(NamedTuple):
    command: str
    """The variable that holds the command."""
    patterns: tuple[str, ...]
    spare: int = 0
    """The promise holds only for a command with at least this many words."""


def sieve_for(loop: Node) -> Sieve | None:
    """Recognises `exists` over `c.argv` or `c.arguments`, a slice to their end, their positions, or `c.redirects`."""
    items, test, variable = *loop.args, loop.value
    if items.op == "field" and items.value == "redirects" and items.args[0].op == "variable":
        command, spare = items.args[0].value, 0
        patterns = _needed(test, lambda word: field_of(word, variable) == "target")
    elif items.op == "lists.range":
        size, spare = _split(items.args[0], "_-_")
        command = _sized(size)
        # Positions stop `spare` short of the end, so a look that far ahead is never out of range.
        patterns = _needed(test, lambda word: 0 <= _offset(word, command, variable) <= spare)
    else:
        spare = 0
        if items.op == ".slice" and items.args[1].op == "const" and items.args[1].type is int:
            spare, whole = items.args[1].value, _sized(items.args[2]) == _owner(items.args[0])
            items = items.args[0] if whole else items
        command = _owner(items)
        patterns = _needed(test, lambda word: word.is_variable(variable) or field_of(word, variable) == "value")
    return Sieve(command, patterns, spare) if command and command != variable and patterns and spare >= 0 else None


def field_of(node: Node, variable: str | None) -> str:
    """The field that a node reads from a variable, or nothing."""
    return node.value if node.op == "field" and node.args[0].is_variable(variable) else ""


def as_pattern(node: Node) -> str | None:
    """`x.matches("a")`, `x == "a"` or `x in ["a", "b"]` as a pattern that a string `x` matches when the test holds."""
    if len(node.args) != 2 or node.args[0].type is not str or node.args[1].op != "const":
        return None
    constant = node.args[1]
    if (node.op, constant.type) in (("_==_", str), ("@in", tuple[str, ...])):
        return f"^(?:{'|'.join(map(re2.escape, constant.value if node.op == '@in' else [constant.value]))})$"
    return constant.value if node.op == ".matches" else None


def _needed(test: Node, is_word: Callable[[Node], bool]) -> tuple[str, ...]:
    """Patterns of which one must match the word, or none if that cannot be said."""
    if test.op in ("_&&_", "_||_"):
        each = [_needed(operand, is_word) for operand in test.args]
        if test.op == "_&&_":
            return max(each, key=lambda patterns: min(map(len, patterns), default=0))  # Longer is likely rarer.
        return sum(each, ()) if all(each) else ()
    return (pattern,) if (pattern := as_pattern(test)) and is_word(test.args[0]) else ()


def _owner(words: Node) -> str:
    """`c`, of `c.argv` or `c.arguments`."""
    if words.op == "field" and words.value in ("argv", "arguments") and words.args[0].type is Command:
        return words.args[0].value if words.args[0].op == "variable" else ""
    return ""


def _sized(size: Node) -> str:
    return _owner(size.args[0]) if size.op in (".size", "size") else ""


def _split(node: Node, op: str) -> tuple[Node, int]:
    """Split `x - 1` or `x + 1` into `x` and the constant."""
    if node.op == op and node.args[1].op == "const" and node.args[1].type is int:
        return node.args[0], node.args[1].value
    return node, 0


def _offset(word: Node, command: str, position: str) -> int:
    """The `k` of `c.argv[i + k]` or `c.arguments[i + k].value`, or else -1."""
    if word.op == "field" and word.value == "value":
        word = word.args[0]
    if word.op != "_[_]" or _owner(word.args[0]) != command:
        return -1
    index, offset = _split(word.args[1], "_+_")
    return offset if index.is_variable(position) else -1
