"""Finders of personal data and secrets. Each takes time linear in its text, and yields spans that may overlap."""

from typing import NamedTuple


class Found(NamedTuple):
    start: int
    end: int
    type: str
    score: float = 1.0


def words_before(text: str, position: int, chars: int) -> str:
    """In lower case. Empty inside a table of numbers, where a search for words would take most of the time."""
    before = text[max(0, position - chars) : position]
    return before.lower() if before.strip("0123456789 \t\n.,;:/|()+-") else ""
