"""Tells prose, code and tables apart, from the text alone: a log or a plain-text page has no markup to ask."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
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
_BAR = re.compile(r"(?<!\\)\|")
_TAB = re.compile("\t")
_LIST_BORDER = re.compile("[,;]")
_LIST_HEADINGS = re.compile(r'[\w"][\w ",;-]*[\w"]\r?')
_EMPTY_CELL = "\t\t"
"""As Resiliparse writes one."""
_RULE = re.compile(r"[-=+|: \t]*")

Span = tuple[int, int]


def line_around(text: str, position: int) -> Span:
    first, last = max(0, position - _REACH), min(len(text), position + _REACH)
    end = text.find("\n", position, last)
    return max(first, text.rfind("\n", first, position) + 1), last if end < 0 else end


def is_prose(text: str, position: int) -> bool:
    start, end = line_around(text, position)
    return len(_FUNCTION_WORD.findall(text, max(start, position - 60), min(end, position + 80))) >= 2


def is_code(text: str, position: int) -> bool:
    start, end = line_around(text, position)
    return bool(_CODE.search(text[start:end])) and not is_prose(text, position)


def cells_below(text: str, start: int, end: int) -> Iterator[Span]:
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
    first_row, heading = (line_start, line_end), text[start:end]
    while text.startswith("\n", line_end):
        line_start, line_end = line_around(text, line_end + 1)
        if line_end > line_start and _RULE.fullmatch(text, line_start, line_end):
            continue
        headings, cells = _aligned(text, first_row, (line_start, line_end), border)
        if len(cells) != len(headings) or heading in text[line_start:line_end]:  # The next table, or a listing.
            return
        yield from (cell for (left, right), cell in zip(headings, cells, strict=True) if left <= start and end <= right)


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
        is_row = _is_row(text[start:end])
        if not (is_row or text.startswith(_EMPTY_CELL, start)):
            return None
        starts, first_rows = self._rows
        first_start = first_rows[bisect_right(starts, position) - 1]
        first_end = line_around(text, first_start)[1]
        left = right = 0
        if first_start < start:
            headings, cells = _aligned(text, (first_start, first_end), (start, end), _CELL_BORDER)
            column = sum(cell_end <= position for _, cell_end in cells)
            left, right = headings[column] if column < len(headings) else (0, 0)
        elif not is_row:
            return None
        return Cell(text[left:right].strip().lower(), text[first_start:first_end].lower(), text[start:end].lower())

    @cached_property
    def _rows(self) -> tuple[list[int], list[int]]:
        """Where each line starts, and where the first row of its table does."""
        starts, first_rows = [], []
        position = first_row = 0
        in_table = False
        for line in self._text.split("\n"):
            is_row = _is_row(line) or (
                in_table and bool(line.startswith(_EMPTY_CELL) or (line and _RULE.fullmatch(line)))
            )
            if not (is_row and in_table):
                first_row = position
            starts.append(position)
            first_rows.append(first_row)
            position, in_table = position + len(line) + 1, is_row
        return starts, first_rows


def _is_row(line: str) -> bool:
    line = line.strip()
    return "|" in line or "\t" in line or "  " in line


def _aligned(text: str, first_row: Span, row: Span, border: re.Pattern[str]) -> tuple[list[Span], list[Span]]:
    """The headings, and a row's cells.

    Bars may frame a row and tabs may pad it, but they also mark its empty cells. Then each one has to be counted.
    """
    headings, cells = _cells(text, *first_row, border), _cells(text, *row, border)
    mark = _BAR if _BAR.search(text, *first_row) else _TAB
    if mark is _TAB and len(cells) == len(headings):
        return headings, cells
    all_headings, all_cells = _split(text, *first_row, mark), _split(text, *row, mark)
    if not 1 < len(all_cells) <= len(all_headings):
        return headings, cells
    return all_headings[: len(all_cells)], all_cells


def _cells(text: str, start: int, end: int, border: re.Pattern[str]) -> list[Span]:
    line = text[start:end]
    return _split(text, end - len(line.lstrip(" \t|")), start + len(line.rstrip(" \t\r|")), border)


def _split(text: str, start: int, end: int, border: re.Pattern[str]) -> list[Span]:
    cells = []
    for match in border.finditer(text, start, end):
        cells.append((start, match.start()))
        start = match.end()
    return [*cells, (start, end)]
