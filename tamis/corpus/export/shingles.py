"""What makes two texts alike: the Jaccard similarity of their sets of shingles, which are runs of five words."""

import unicodedata

import numpy as np
import regex
from rensa import RMinHash

SHINGLE_WORDS = 5
LEAST_WORD_SHARE = 1 / 3
SAMPLE_SIZE = 1024
"""So many of a page's lowest shingle hashes are kept to compare it. For most pages, that is all of them."""

_WORD_CHARACTER = regex.compile(r"[\p{L}\p{M}\p{N}]")
_INVISIBLE = regex.compile(r"\p{Word_Break=Format}")
"""What stands inside a word without parting it, such as a soft hyphen."""
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Yi}\p{Tibetan}\p{Javanese}\p{Balinese}"
    r"\p{Line_Break=Complex_Context}]"  # Thai, Lao, Khmer, Burmese and the Tai scripts.
)
_MARKUP = regex.compile(r"\]\([^\s()]*+\)|^[ >-]*+(?:\d{1,9}\\?\. |```+[\w+#-]*+$)", regex.MULTILINE)
"""The only words that Markdown adds to a text: a link's target, an item's number and the language of code."""
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class _Spacing(dict[int, str]):
    """A table for `str.translate` that leaves only words and spaces. That is three times as fast as a pattern."""

    def __missing__(self, code_point: int) -> str:
        character = chr(code_point)
        if _INVISIBLE.match(character):
            self[code_point] = ""
        elif not _WORD_CHARACTER.match(character):
            self[code_point] = " "
        else:
            self[code_point] = f" {character} " if _UNSPACED.match(character) else character
        return self[code_point]


_SPACING = _Spacing()


def split_words(text: str) -> list[str]:
    """Without case, punctuation or markup. In a script without spaces, each character is a word.

    A text that is mostly symbols has none, since its few words may be a footer that every page of its site has.
    """
    plain = unicodedata.normalize("NFKC", _MARKUP.sub(" ", text)).casefold()
    spaced = plain.translate(_SPACING)
    visible = len(plain) - sum(map(plain.count, " \t\n"))
    return spaced.split() if len(spaced) - spaced.count(" ") >= LEAST_WORD_SHARE * visible else []


def shingle_hashes(words: list[str]) -> np.ndarray:
    """Sorted and distinct, in 32 bits. There are none for a text of under five words."""
    count = max(0, len(words) - SHINGLE_WORDS + 1)
    word_hashes = np.array(RMinHash.hash_token_sets([words])[0], np.uint64)
    hashes = np.zeros(count, np.uint64)
    for place in range(SHINGLE_WORDS):
        hashes = (hashes + word_hashes[place : place + count]) * _MULTIPLIER
        hashes ^= hashes >> 32
    ordered = np.sort(hashes.astype(np.uint32))
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])  # np.unique takes ten times as long.


def similarity(first: np.ndarray, second: np.ndarray) -> float:
    """Of two samples. It is exact if both hold all their shingles, and else has a standard error near 0.01."""
    if ends := [sample[-1] for sample in (first, second) if len(sample) == SAMPLE_SIZE]:
        end = min(ends)  # Up to here, both samples are complete.
        first, second = first[first <= end], second[second <= end]
    shared = len(np.intersect1d(first, second, assume_unique=True))
    return shared / (len(first) + len(second) - shared)
