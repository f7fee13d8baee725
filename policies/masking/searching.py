"""Runs the searches that a text has a clue for. Most texts have few, so one pass takes the place of many."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import re2

from policies.masking.patterns import Found, Search
from policies.masking.patterns.escapes import Unescaped, escaped_paragraphs

_DEPTH = 3  # A URL inside a redirect inside a tracking link.


class Searches:
    """Their clues are one automaton. Keep it small: one that outgrows RE2's cache is thirty times slower."""

    def __init__(self, *searches: Search) -> None:
        self.searches = searches

    def find(self, text: str) -> Iterator[Found]:
        for index in sorted(self._clues.Match(text.encode(errors="replace")) or ()):
            yield from self.searches[index].find(text)

    @cached_property
    def _clues(self) -> re2.Set:
        clues = re2.Set.SearchSet()
        for search in self.searches:
            clues.Add(search.clue)
        clues.Compile()
        return clues


def search(text: str, groups: Sequence[Searches], depth: int = _DEPTH) -> Iterator[Found]:
    """The spans in the text as it is written, and as it reads once its escapes are undone."""
    for group in groups:
        yield from group.find(text)
    for start, end in escaped_paragraphs(text) if depth else ():
        unescaped = Unescaped(text, start, end)
        if unescaped.text != text[start:end]:
            spans = search(unescaped.text, groups, depth - 1)
            yield from (unescaped.as_written(span) for span in spans if unescaped.bears_on(span))
