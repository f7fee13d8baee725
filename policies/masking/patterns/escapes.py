"""A text as it reads once its escapes are undone, and the way back to the text as it is written."""

import html
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import lru_cache
from urllib.parse import unquote

import re2

from policies.masking.patterns import Found, scan

_LABEL_CHARS = 100
_CLUE = re2.compile(
    r"%[[:xdigit:]]{2}|&#?\w+;|\\[ux_.()+*/@-]|(?:\x1b|\\e|\\033)\["
    r"|[\x{ad}\x{200b}-\x{200f}\x{202a}-\x{202e}\x{2060}-\x{2069}\x{feff}．＠＿Ａ-Ｚａ-ｚ]"
)
_ESCAPE = re.compile(
    r"[\x1b%&\\\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff\uff01-\uff5e](?:"
    r"(?<=%)(?:0[9ADad]|[2-7][0-9A-Fa-f]|[C-Dc-d][0-9A-Fa-f]%[89ABab][0-9A-Fa-f]|[Ee][0-9A-Fa-f](?:%[89ABab][0-9A-Fa-f]){2})"
    r"|(?<=&)(?:#[0-9]{2,5}|#[xX][0-9A-Fa-f]{2,4}|amp|quot|apos|nbsp|shy|commat|period);"
    r"|(?:(?<=\x1b)|(?<=\\)(?:e|033|x1[Bb]|u001[Bb]))\[[0-9;:?]{0,40}[A-Za-z]"  # A terminal's colours.
    r"|(?<=\\)(?:u00[2-7][0-9A-Fa-f]|x[2-7][0-9A-Fa-f]|[_.()+*/@-])"  # JSON, scripts and Markdown.
    r"|(?<=[^\x1b%&\\\uff01-\uff5e])|(?<=[．＠＿Ａ-Ｚａ-ｚ]))"  # Characters that do not show, and wide ones.
)


def escaped_paragraphs(text: str) -> Iterator[tuple[int, int]]:
    """One escape should not have a whole page searched again."""
    end = 0
    for position, _ in scan(_CLUE, text):
        if position >= end:
            start = max(end, text.rfind("\n\n", end, position))
            end = text.find("\n\n", position)
            if end < 0:
                yield start, len(text)
                return
            yield start, end


@lru_cache(4096)
def _undo(escape: str) -> str:
    if escape[0] == "%":
        return unquote(escape)
    if escape[0] == "&":
        return html.unescape(escape)
    if escape[0] == "\\" and "[" not in escape:
        return escape[1] if len(escape) == 2 else chr(int(escape[2:], 16))
    return unicodedata.normalize("NFKC", escape) if escape >= "\uff01" else ""


class Unescaped:
    def __init__(
        self, text: str, start: int, end: int, escapes: re.Pattern[str] = _ESCAPE, undo: Callable[[str], str] = _undo
    ) -> None:
        # The text as pieces that are, in turn, unchanged and decoded, with where each starts before and after.
        pieces, written, read = [], [start], [0]
        for escape in escapes.finditer(text, start, end):
            for piece, stop in (text[written[-1] : escape.start()], escape.start()), (undo(escape[0]), escape.end()):
                pieces.append(piece)
                written.append(stop)
                read.append(read[-1] + len(piece))
        self.text = "".join([*pieces, text[written[-1] : end]])
        self._written, self._read = written, read

    def bears_on(self, found: Found) -> bool:
        """Whether an escape is in the span or in the words before it. The rest was judged with more of its context."""
        first, last = (bisect_right(self._read, offset) for offset in (found.start - _LABEL_CHARS, found.end))
        return max(first, 1) != last

    def as_written(self, found: Found) -> Found:
        return found._replace(start=self._place(found.start)[0], end=self._place(found.end - 1)[1])

    def _place(self, offset: int) -> tuple[int, int]:
        """What the decoded character at `offset` is written as."""
        index = bisect_right(self._read, offset) - 1
        start = self._written[index] + offset - self._read[index]
        return (self._written[index], self._written[index + 1]) if index % 2 else (start, start + 1)
