"""Facts about a command, as the bits of an integer: which patterns its name and its words match, and its shape."""

import re
from collections import defaultdict
from typing import Any

from rules.engine.cel.functions import pattern_set, utf8
from rules.engine.shell.commands import Command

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
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^]])*+\]|[()|]", re.S)
_HARD_TO_SPLIT = re.compile(r"\\Q|\(\?[imsU-]+\)|\^[*?{]")


class _Index(dict[str, int]):
    """`index[text]` has the bit of each pattern that the text may match, from two passes over it.

    RE2 builds its automaton as it goes, at a cost for each pattern still in play. In a set that is anchored, patterns
    drop out after a letter or two. So the alternatives that start with `^` get a set of their own.
    """

    def __init__(self) -> None:
        self.bits: dict[str, int] = {}
        self.every = 0
        self._sets: list[tuple[Any, list[int]]] = []

    def close(self) -> None:
        anchored, floating = defaultdict[str, int](int), defaultdict[str, int](int)
        for pattern, bit in self.bits.items():
            for alternative in alternatives(pattern):
                is_anchored = alternative.removeprefix("(?i)").startswith("^") and not _is_whole(pattern)
                (anchored if is_anchored else floating)[alternative] |= bit
        for bits in filter(None, (anchored, floating)):
            self._sets.append((pattern_set(*bits, anchored=bits is anchored).Match, list(bits.values())))

    def __missing__(self, text: str) -> int:
        if len(text) > _LONG_TEXT:  # Too many facts only cost time, and few of the patterns will be asked for.
            return self.every
        facts, encoded = 0, utf8(text)
        for match, bits in self._sets:
            for position in match(encoded) or ():
                facts |= bits[position]
        if len(self) >= _CACHED_TEXTS:
            self.clear()
        self[text] = facts
        return facts


def alternatives(pattern: str) -> list[str]:
    """A pattern cut at each `|` that is outside all brackets, if that is safe. Each part keeps a leading `(?i)`."""
    if _is_whole(pattern):
        return [pattern]
    body = pattern.removeprefix("(?i)")
    flags, parts, start, depth = pattern[: len(pattern) - len(body)], [], 0, 0
    for token in _TOKEN.finditer(body):
        if token[0] == "(":
            depth += 1
        elif token[0] == ")":
            depth -= 1
        elif token[0] == "|" and not depth:
            parts.append(flags + body[start : token.start()])
            start = token.end()
    return [*parts, flags + body[start:]]


def _is_whole(pattern: str) -> bool:
    return bool(_HARD_TO_SPLIT.search(pattern.removeprefix("(?i)")))


class Facts:
    """Ask for the bit of every pattern, then `close`, then get the facts of commands. Later patterns get ALWAYS."""

    def __init__(self) -> None:
        self.names, self.words = _Index(), _Index()
        self._next = SHAPES + 1
        self._is_closed = False

    def bit(self, index: _Index, pattern: str) -> int:
        if pattern not in index.bits:
            if self._is_closed:
                return ALWAYS
            index.bits[pattern] = self._next
            index.every |= self._next
            self._next <<= 1
        return index.bits[pattern]

    def close(self) -> None:
        self._is_closed = True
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
