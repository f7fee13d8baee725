"""Tells prose, code and tables apart, from the text alone: a log or a plain-text page has no markup to ask."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

_REACH = 400
"""How far a line is read to either side. Minified code is all one line, and time has to stay linear."""
_FUNCTION_WORD = re.compile(
    r"(?<!\S)(?:[Tt]he|[Tt]his|that|is|are|be|to|of|and|or|an?|you|your|can|will|when|with|der|die|und|les?|la|el|que) "
)
_CODE = re.compile(
    r"[A-Za-z_]\((?!s\)|0\d+\))[^ ]|[\w\]] ?[=!+-]= | = |(?:\);|\{) *$|=>|^\s*(?:>>>|\$ |0x|[0-9a-f]{6,8}: )"
)
_CELL_BORDER = re.compile(r" *\| *|\t+ *| {2,}")
_LIST_BORDER = re.compile("[,;]")
_LIST_HEADINGS = re.compile(r'[\w"][\w ",;-]*[\w"]\r?')
_RULE = re.compile(r"[-=+|: \t]*")


def line_around(text: str, position: int) -> tuple[int, int]:
    first, last = max(0, position - _REACH), min(len(text), position + _REACH)
    end = text.find("\n", position, last)
    return max(first, text.rfind("\n", first, position) + 1), last if end < 0 else end


def is_prose(text: str, position: int) -> bool:
    start, end = line_around(text, position)
    return len(_FUNCTION_WORD.findall(text, max(start, position - 60), min(end, position + 80))) >= 2


def is_code(text: str, position: int) -> bool:
    start, end = line_around(text, position)
    return bool(_CODE.search(text[start:end])) and not is_prose(text, position)


def cells_below(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The column under `text[start:end]`, if that is in a short heading of a table or of comma-separated values."""
    line_start, line_end = line_around(text, start)
    border = _CELL_BORDER if _CELL_BORDER.search(text[line_start:line_end].strip()) else _LIST_BORDER
    headings = _cells(text, line_start, line_end, border)
    if len(headings) < 2 or any(right - left > 32 for left, right in headings):
        return
    if border is _LIST_BORDER and not _LIST_HEADINGS.fullmatch(text, line_start, line_end):
        return
    above = line_around(text, line_start - 1) if line_start else (0, 0)
    if len(_cells(text, *above, border)) == len(headings) and not _RULE.fullmatch(text, *above):  # A later row.
        return
    column = next((index for index, (left, right) in enumerate(headings) if left <= start and end <= right), None)
    heading = text[start:end]
    while column is not None and text.startswith("\n", line_end):
        line_start, line_end = line_around(text, line_end + 1)
        if line_end > line_start and _RULE.fullmatch(text, line_start, line_end):
            continue
        cells = _cells(text, line_start, line_end, border)
        if len(cells) != len(headings) or heading in text[line_start:line_end]:  # The next table, or a listing.
            return
        yield cells[column]


class Cell(NamedTuple):
    heading: str
    """Of its column, in lower case. Empty in the first row."""
    first_row: str
    row: str


class Tables:
    """Finds the cell at a position, in rows whose cells are parted by bars, tabs or several spaces."""

    def __init__(self, text: str) -> None:
        self._text = text

    def cell_at(self, position: int) -> Cell | None:
        text = self._text
        start, end = line_around(text, position)
        if not _is_row(text[start:end]):
            return None
        starts, first_rows = self._rows
        first_start = first_rows[bisect_right(starts, position) - 1]
        first_end = line_around(text, first_start)[1]
        column = sum(right <= position for _, right in _cells(text, start, end, _CELL_BORDER))
        headings = _cells(text, first_start, first_end, _CELL_BORDER) if first_start < start else []
        left, right = next(islice(headings, column, None), (0, 0))
        return Cell(text[left:right].lower(), text[first_start:first_end].lower(), text[start:end].lower())

    @cached_property
    def _rows(self) -> tuple[list[int], list[int]]:
        """Where each line starts, and where the first row of its table does."""
        starts, first_rows = [], []
        position = first_row = 0
        in_table = False
        for line in self._text.split("\n"):
            is_row = _is_row(line) or (in_table and bool(line and _RULE.fullmatch(line)))
            if not (is_row and in_table):
                first_row = position
            starts.append(position)
            first_rows.append(first_row)
            position, in_table = position + len(line) + 1, is_row
        return starts, first_rows


def _is_row(line: str) -> bool:
    line = line.strip()
    return "|" in line or "\t" in line or "  " in line


def _cells(text: str, start: int, end: int, border: re.Pattern[str]) -> list[tuple[int, int]]:
    line = text[start:end]
    start, end = end - len(line.lstrip(" \t|")), start + len(line.rstrip(" \t\r|"))
    cells = []
    for match in border.finditer(text, start, end):
        cells.append((start, match.start()))
        start = match.end()
    return [*cells, (start, end)]
