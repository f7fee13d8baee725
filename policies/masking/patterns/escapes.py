"""Searches text as it reads once its escapes are undone, and gives the spans in the text as it is written."""

import html
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from urllib.parse import unquote

from policies.masking.patterns import Found

_DEPTH = 3  # A URL inside a redirect inside a tracking link.
_ESCAPE = re.compile(
    r"[%&\\\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff\uff01-\uff5e](?:"
    r"(?<=%)(?:0[ADad]|[2-7][0-9A-Fa-f]|[C-Dc-d][0-9A-Fa-f]%[89ABab][0-9A-Fa-f]|[Ee][0-9A-Fa-f](?:%[89ABab][0-9A-Fa-f]){2})"
    r"|(?<=&)(?:#[0-9]{2,5}|#[xX][0-9A-Fa-f]{2,4}|amp|quot|apos|nbsp|shy|commat|period);"
    r"|(?<=\\)(?:u00[2-7][0-9A-Fa-f]|x[2-7][0-9A-Fa-f]|[_.()+*/@-])"  # JSON, scripts and Markdown.
    r"|(?<=[^%&\\\uff01-\uff5e])|(?<=[．＠＿Ａ-Ｚａ-ｚ]))"  # Characters that do not show, and wide ones.
)


def through_escapes(text: str, find: Callable[[str], Iterable[Found]], depth: int = _DEPTH) -> Iterator[Found]:
    yield from find(text)
    # The text as pieces that are, in turn, unchanged and decoded, with where each starts before and after.
    pieces, written, read = [], [0], [0]
    for escape in _ESCAPE.finditer(text) if depth else ():
        for piece, end in (text[written[-1] : escape.start()], escape.start()), (_undo(escape[0]), escape.end()):
            pieces.append(piece)
            written.append(end)
            read.append(read[-1] + len(piece))
    if not pieces:
        return

    def place(offset: int) -> tuple[int, int]:
        """What the decoded character at `offset` is written as."""
        index = bisect_right(read, offset) - 1
        start = written[index] + offset - read[index]
        return (written[index], written[index + 1]) if index % 2 else (start, start + 1)

    for found in through_escapes("".join([*pieces, text[written[-1] :]]), find, depth - 1):
        yield found._replace(start=place(found.start)[0], end=place(found.end - 1)[1])


@lru_cache(4096)
def _undo(escape: str) -> str:
    if escape[0] == "%":
        return unquote(escape)
    if escape[0] == "&":
        return html.unescape(escape)
    if escape[0] == "\\":
        return escape[1] if len(escape) == 2 else chr(int(escape[2:], 16))
    return unicodedata.normalize("NFKC", escape) if escape >= "\uff01" else ""
