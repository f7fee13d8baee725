"""Finds the parts of an expression in its text, so that one can change while macros and layout stay."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from rules.engine.macros import TOKEN

_LOOP = re.compile(r"shell_commands\s*\.\s*exists\s*\(")


class Operand(NamedTuple):
    operator: str
    """`&&`, `||`, or `,` for the whole test of a loop over the commands."""
    start: int
    end: int


def operands(expression: str) -> Iterator[Operand]:
    """At any depth."""
    loops = {found.end() - 1 for found in _LOOP.finditer(expression)}
    levels = [[("(", -1, 0)]]
    at = 0
    for piece in [*(piece for token in TOKEN.findall(expression) for piece in _split(token)), ")"]:
        start, at = at, at + len(piece)
        if piece in ("(", "["):
            levels.append([(piece, start, at)])
        elif piece in ("&&", "||", ",", "?", ":"):
            levels[-1].append((piece, start, at))
        elif piece in (")", "]"):
            marks = levels.pop()
            marks.append((piece, start, at))
            for operator, edges in (("&&", marks), ("||", [mark for mark in marks if mark[0] != "&&"])):
                yield from (Operand(operator, a[2], b[1]) for a, b in pairwise(edges) if operator in (a[0], b[0]))
            if marks[0][1] in loops:
                yield Operand(",", marks[1][2], start)


def _split(token: str) -> list[str]:
    return (
        [token] if re.search("[\"']|^//", token) else [piece for piece in re.split(r"(&&|\|\||[?:])", token) if piece]
    )
