"""Finders of personal data. Each takes time linear in its text, and yields spans that may overlap."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple


class Found(NamedTuple):
    start: int
    end: int
    type: str
    score: float = 1.0


class Search(NamedTuple):
    find: Callable[[str], Iterable[Found]]
    clue: str
    """An RE2 pattern that matches every text in which `find` can find something."""


def scan(pattern: Any, text: str) -> Iterator[tuple[int, int]]:
    """Where an RE2 pattern matches. Over a whole page it is several times faster than Python's own engine."""
    encoded = text.encode(errors="replace")  # One byte for a lone surrogate.
    bytes_read = end = 0
    for match in pattern.finditer(encoded):
        start_byte, end_byte = match.span()
        start = end + len(encoded[bytes_read:start_byte].decode())
        end, bytes_read = start + len(encoded[start_byte:end_byte].decode()), end_byte
        yield start, end


def words_before(text: str, position: int, chars: int) -> str:
    """In lower case. Empty inside a table of numbers, where a search for words would take most of the time."""
    before = text[max(0, position - chars) : position]
    return before.lower() if before.strip("0123456789 \t\n.,;:/|()+-") else ""
