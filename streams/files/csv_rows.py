"""Streams the rows of a CSV or TSV file, as spreadsheets, Scrapy and pandas save it."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from streams.files.inputs import CUT_ARCHIVE, READ_ERRORS, BadFile, FileFault
from streams.messages import DeadLetter, Source

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 20
MIN_CELL_LIMIT = 64 << 20
"""In characters. A longer cell cannot be told from a quotation mark that is never closed, and ends the file."""

_EXCEL_DELIMITER = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_UNDECODED = re.compile("[\udc80-\udcff]")


class Row(NamedTuple):
    cells: dict[str, str]
    source: Source
    """`path`, and the `line` on which the row starts."""


class CsvFile:
    """`known` names the columns that the caller looks for. They are matched whatever their case and spacing.

    The header is the first line with a known column, so a title above it is passed over. Raises BadFile.
    """

    def __init__(self, stream: Any, path: str, known: Collection[str] = (), max_cell_chars: int = 0) -> None:
        self._path = path
        self._limit = max(MIN_CELL_LIMIT, 2 * max_cell_chars)
        csv.field_size_limit(max(self._limit, csv.field_size_limit()))
        is_utf16 = stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # Excel's "Unicode text".
        encoding, errors = ("utf-16", "replace") if is_utf16 else ("utf-8-sig", "surrogateescape")
        self._text = io.TextIOWrapper(stream, encoding, errors, newline="")
        self._last_line = ""
        self._lines = self._read_lines()
        self._header_line, self._delimiter, self._header = self._find_header(set(map(_plain_name, known)))
        self.columns = respell(self._header, known)
        if twice := next((name for name in known if self.columns.count(name) > 1), None):
            raise BadFile(f"the header has two columns called {twice}: rename one")

    def rows(self) -> Iterator[Row | DeadLetter]:
        """Empty rows are passed over, and so is a repeated header, which Scrapy writes when it appends to a file."""
        reader = csv.reader(self._lines, delimiter=self._delimiter, strict=True)
        while True:
            source: Source = {"path": self._path, "line": self._header_line + reader.line_num + 1}
            try:
                cells = next(reader)
            except StopIteration:
                return
            except READ_ERRORS:
                yield FileFault(reasons=[CUT_ARCHIVE], source=source)
                return
            except csv.Error as error:
                if "expected after" in str(error):
                    yield DeadLetter(reasons=['broken CSV: write a " inside a quoted cell as ""'], source=source)
                    continue
                reason = "broken CSV: a quoted cell is never closed or is too long, so nothing from here on was read"
                yield FileFault(reasons=[reason], source=source)
                return
            if any(map(str.strip, cells)) and not self._is_header(cells):
                yield self._row(cells, source)

    def _is_header(self, cells: list[str]) -> bool:
        return len(cells) == len(self._header) and _names(cells) == self._header

    def _row(self, cells: list[str], source: Source) -> Row | DeadLetter:
        counts = f"the row has {len(cells)} cells and the header has {len(self.columns)}"
        if any(map(str.strip, cells[len(self.columns) :])):
            return DeadLetter(reasons=[f"{counts}: put a cell that holds the delimiter in quotes"], source=source)
        if len(cells) < len(self.columns) and not self._last_line.endswith(("\n", "\r")):
            return FileFault(reasons=[f"the file is cut short: {counts}"], source=source)
        if any(not cell.isascii() and _UNDECODED.search(cell) for cell in cells):
            return DeadLetter(reasons=['the row is not UTF-8: save the file as "CSV UTF-8"'], source=source)
        cells += [""] * (len(self.columns) - len(cells))  # Excel leaves out the empty cells that end some rows.
        return Row(dict(zip(self.columns, cells, strict=False)), source)

    def _read_lines(self) -> Iterator[str]:
        while line := self._text.readline(self._limit):
            if len(line) == self._limit:
                raise csv.Error("the line is too long")
            self._last_line = line
            yield line

    def _find_header(self, known: Collection[str]) -> tuple[int, str, list[str]]:
        """Its line number, its delimiter and its names. Reading goes on at the line after it."""
        delimiters = DELIMITERS
        seen: list[str] = []
        first = None
        try:
            for line in islice(self._lines, MAX_TITLE_LINES):
                seen.append(line)
                if declared := _EXCEL_DELIMITER.fullmatch(line):
                    delimiters = declared[1]
                    continue
                splits = {delimiter: _names(next(csv.reader([line], delimiter=delimiter))) for delimiter in delimiters}
                delimiter = max(splits, key=lambda delimiter: len(splits[delimiter]))
                header = len(seen), delimiter, splits[delimiter]
                if any(_plain_name(name) in known for name in splits[delimiter]):
                    return header
                if not first and any(splits[delimiter]):
                    first = header
        except csv.Error:
            raise BadFile("broken CSV: a line is too long") from None
        if not first:
            raise BadFile("the CSV file has no header")
        self._lines = chain(seen[first[0] :], self._lines)
        return first


def respell(columns: Iterable[str], known: Collection[str]) -> list[str]:
    """A column that differs from a known name only in case and spacing gets that name."""
    spellings = {_plain_name(name): name for name in reversed(list(known))}
    return [name if name in known else spellings.get(_plain_name(name), name) for name in columns]


def _names(cells: list[str]) -> list[str]:
    return [cell.lstrip("\ufeff").strip() for cell in cells]


def _plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name[:200]).casefold()
