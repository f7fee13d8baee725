"""Finds the other mentions of what locate found, which a model that reads a passage at a time often misses."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from policies.masking.patterns import Found

_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"%[0-9A-F]{{2}}|([{_UNSPACED}]|[^\W_{_UNSPACED}]+)")
"""Group 1 is a word, or a character of a script without spaces. A URL's escapes only part words."""
MARKER = re.compile(r"\[[A-Z_]+\]")
MAX_WORDS, MAX_GAP_CHARS, LEAST_SURNAME_CHARS = 16, 3, 3

Words = tuple[str, ...]


def repeats(text: str, found: Sequence[Found]) -> Iterator[Found]:
    """The same words in any case and with any punctuation between them, as in a heading or a link's target.

    Each part of an address counts by itself, with or without its number. So does each word of a full name, where it
    has a capital.
    """
    phrases: dict[Words, Found] = {}
    for span in found:
        value = MARKER.sub(",", text[span.start : span.end])
        for part in [value, *re.split(r"[,\n]", value), *re.split(r"[,\n\d]", value)]:
            if 1 < len(words := _words(part)) <= MAX_WORDS:
                phrases[words] = span
        if span.type == "name" and len(words := _words(value)) > 1:
            phrases |= {(word,): span for word in words if len(word) >= LEAST_SURNAME_CHARS}
    lengths = defaultdict(set)
    for words in phrases:
        lengths[words[0]].add(len(words))

    matches = [match for match in WORD.finditer(text) if match[1]]
    folded = [match[1].casefold() for match in matches]
    for first, word in enumerate(folded):
        for length in lengths.get(word, ()):
            original, run = phrases.get(tuple(folded[first : first + length])), matches[first : first + length]
            if original and _is_mention(run):
                yield original._replace(start=run[0].start(), end=run[-1].end())


def _words(text: str) -> Words:
    return tuple(word.casefold() for word in WORD.findall(text) if word)


def _is_mention(run: list[re.Match[str]]) -> bool:
    if len(run) == 1:
        return not run[0][1].islower()
    return all(after.start() - before.end() <= MAX_GAP_CHARS for before, after in pairwise(run))
