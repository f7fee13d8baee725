"""Keeps each row of a data table on one line, whatever its cells hold, and each value in its column."""

from resiliparse.parse.html import ElementNode, HTMLTree

from streams.pages.hidden import UNSEEN
from streams.pages.text.nodes import new_element, new_text

BLOCKS_IN_CELLS = "ul, ol, dl, li, dt, dd, p, div, br, table, thead, tbody, tfoot, caption, tr, td, th"
SEPARATORS = {"li": "; ", "tr": "; ", "dt": "; ", "dd": ": ", "td": ", ", "th": ", "}
MAX_ROW_CHARS = 1_500
MAX_LABEL_CHARS = 40
MAX_SPAN = 20
MAX_SPANNED_COLUMNS = 50
"""Spans further right are ignored, so that the empty cells they call for stay few."""


class Columns:
    """Follows the cells of a table through their spans."""

    def __init__(self) -> None:
        self._rows_left: dict[int, int] = {}
        """By column, how many more rows a cell above spans."""
        self.start_row()

    def start_row(self) -> None:
        self._column = self._last_column = 0

    def advance(self, colspan: str | None, rowspan: str | None) -> int:
        """How many columns lie between the start of the last cell, or of the row, and the start of this one."""
        while self._rows_left.get(self._column):
            self._rows_left[self._column] -= 1
            self._column += 1
        distance, self._last_column = self._column - self._last_column, self._column
        columns, rows = (_span(colspan), _span(rowspan)) if self._column < MAX_SPANNED_COLUMNS else (1, 1)
        if rows > 1:
            self._rows_left.update(dict.fromkeys(range(self._column, self._column + columns), rows - 1))
        self._column += columns
        return distance


def _span(written: str | None) -> int:
    digits = (written or "")[:3]
    return min(int(digits) or 1, MAX_SPAN) if digits.isdecimal() else 1


def fill_spans(tree: HTMLTree, table: ElementNode, filler: str) -> None:
    """Add a cell wherever spans cover places, with the filler once for each."""
    columns = Columns()
    for row in _rows(table):
        columns.start_row()
        for index, cell in enumerate(row.children.values()):
            distance = columns.advance(cell.getattr("colspan"), cell.getattr("rowspan"))
            if places := distance - 1 if index else distance:
                covered = new_element(tree, "td")
                covered.append(new_text(tree, filler * places))
                row.insert_before(covered, cell)


def flatten_rows(tree: HTMLTree, table: ElementNode) -> None:
    """A table with no headers or labels may be a layout, and so may a long row. Those keep their paragraphs."""
    if table.query_selector(":is(td, th) > :is(ul, ol, dl, p, div, br, table)") is None:
        return
    rows = _rows(table)
    if not any(_has_header(row) for row in rows):
        rows = [row for row in rows if _has_label(row)] if len(rows) > 1 else []
    for row in rows:
        has_own_blocks = row.query_selector("pre, h1, h2, h3, h4, blockquote, form") is not None
        if not has_own_blocks and len(" ".join((row.text or "").split())) <= MAX_ROW_CHARS:
            for cell in row.children.values():
                _flatten(tree, cell)


def _rows(table: ElementNode) -> list[ElementNode]:
    return [row for group in table.children.values() for row in group.children.values() if row.tag == "tr"]


def _has_header(row: ElementNode) -> bool:
    cells = row.children.values()
    return len(cells) > 1 and (row.matches("thead > tr") or any(cell.tag == "th" for cell in cells[:2]))


def _has_label(row: ElementNode) -> bool:
    first = row.first_element_child
    if first is None or first.next_element_sibling is None or first.query_selector("a, img, table") is not None:
        return False
    return 0 < len((first.text or "").strip()) <= MAX_LABEL_CHARS


def _flatten(tree: HTMLTree, cell: ElementNode) -> None:
    blocks = cell.query_selector_all(BLOCKS_IN_CELLS).values()
    for block in reversed(blocks):  # Last first, so that the element before each is still as the page wrote it.
        previous = block.previous_element_sibling
        follows_item = previous is not None and previous.tag in SEPARATORS and (previous.text or "").strip()
        is_item = follows_item and (block.text or "").strip()
        separator = SEPARATORS.get(block.tag or "", " ") if is_item else " "
        inline = new_element(tree, "span")
        for name in {"hidden", "class", "style", UNSEEN}.intersection(block.attrs):
            inline[name] = block[name]
        inline.append(new_text(tree, separator), *block.child_nodes.values())
        if block.tag not in SEPARATORS:
            inline.append(new_text(tree, " "))
        block.replace_with(inline)
