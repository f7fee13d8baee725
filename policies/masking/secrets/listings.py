"""Files as tools show them, with a margin of line numbers, paths or a diff's signs between a name and its value."""

import re
from collections.abc import Iterator
from functools import partial

import re2

from policies.masking.patterns import Found, Search, scan
from policies.masking.patterns.escapes import Unescaped
from policies.masking.searching import Searches

MARGIN = re.compile(
    r"^(?: {0,8}\d{1,6}(?:[\t→]| ?\||[:-](?!\d))"  # cat -n, grep -n
    r"|(?=[\w-]{0,200}+[./])[\w./-]{1,200}?(?P<sign>[:-])\d{1,6}(?P=sign)"  # grep -rn
    r"|\+|-(?=  |- |\w+:))",  # diff
    re.M,
)
_CLUE = r"\n(?: *\d+(?:[\t→]| ?\||[:-])[ \t]*(?:- )?[A-Za-z\"'<-]|\S+[:-]\d+[:-](?:\D|$)|\+[^\d+]|-[ -] )"
_LINES = re2.compile(r"(?m)(?:^(?:[ +\d-]|\S+[:-]\d+[:-]).*(?:\n|\z)){2,}")
"""Those that may have a margin. The rest of a page is not searched again."""


def in_listings(searches: Searches) -> Search:
    """What `searches` find once the margins are gone."""
    return Search(partial(_find, searches), _CLUE)


def _find(searches: Searches, text: str) -> Iterator[Found]:
    for start, end in scan(_LINES, text):
        if MARGIN.search(text, start, end):
            listing = Unescaped(text, start, end, MARGIN, _without_margin)
            yield from map(listing.as_written, searches.find(listing.text))


def _without_margin(margin: str) -> str:
    """A diff's unchanged lines start with a blank, and the indentation has to match theirs."""
    return " " if margin in ("+", "-") else ""
