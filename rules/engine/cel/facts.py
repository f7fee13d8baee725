"""Facts about a command, as the bits of an integer: which patterns its name and its words match, and its shape."""

from typing import Any

from rules.engine.cel.functions import pattern_set, utf8
from rules.engine.shell.view import Command

ALWAYS = 1
NOT_EMPTY = {"redirects": 1 << 1, "assignments": 1 << 2, "wrappers": 1 << 3}
FEWER_WORDS_THAN = (0, 1 << 4, 1 << 5, 1 << 6)
"""By the number of words. No command has fewer than 0."""
RECURSIVE = 1 << 7
SHAPES = (1 << 8) - 1
"""All of the bits above. The patterns take the higher ones."""
_BY_SIZE = [ALWAYS | sum(FEWER_WORDS_THAN[size + 1 :]) for size in range(len(FEWER_WORDS_THAN) - 1)]
_CACHED_TEXTS = 1 << 15
_LONG_TEXT = 300


class _Index(dict[str, int]):
    """`index[text]` has the bit of each pattern that the text may match, from one pass over it."""

    def __init__(self) -> None:
        self.bits: dict[str, int] = {}
        self.every = 0
        self._ordered: list[int] = []
        self._set: Any = None

    def close(self) -> None:
        self._ordered = list(self.bits.values())
        self._set = pattern_set(*self.bits) if self.bits else None

    def __missing__(self, text: str) -> int:
        if len(text) > _LONG_TEXT:  # Too many facts only cost time, and few of the patterns will be asked for.
            return self.every
        facts = 0
        for position in (self._set and self._set.Match(utf8(text))) or ():
            facts |= self._ordered[position]
        if len(self) >= _CACHED_TEXTS:
            self.clear()
        self[text] = facts
        return facts


class Facts:
    """Ask for the bit of every pattern, then `close`, then get the facts of commands."""

    def __init__(self) -> None:
        self.names, self.words = _Index(), _Index()
        self._next = SHAPES + 1

    def bit(self, index: _Index, pattern: str) -> int:
        if pattern not in index.bits:
            index.bits[pattern] = self._next
            index.every |= self._next
            self._next <<= 1
        return index.bits[pattern]

    def close(self) -> None:
        self.names.close()
        self.words.close()

    def of(self, command: Command) -> int:
        """A word is one of `argv`, or a redirect's target."""
        argv, words = command.argv, self.words
        facts = self.names[command.name] | (_BY_SIZE[len(argv)] if len(argv) < len(_BY_SIZE) else ALWAYS)
        for word in argv:
            facts |= words[word]
        for redirect in command.redirects:
            facts |= NOT_EMPTY["redirects"] | words[redirect.target]
        if command.assignments:
            facts |= NOT_EMPTY["assignments"]
        if command.wrappers:
            facts |= NOT_EMPTY["wrappers"]
        return facts | RECURSIVE if command.recursive else facts
