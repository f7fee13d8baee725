"""Keeps each row of a data table on one line, whatever its cells hold."""

from resiliparse.parse.html import ElementNode, HTMLTree

from streams.pages.hidden import UNSEEN
from streams.pages.text.nodes import new_element, new_text

BLOCKS_IN_CELLS = "ul, ol, dl, li, dt, dd, p, div, br, table, thead, tbody, tfoot, caption, tr, td, th"
SEPARATORS = {"li": "; ", "tr": "; ", "dt": "; ", "dd": ": ", "td": ", ", "th": ", "}
MAX_ROW_CHARS = 1_500
MAX_LABEL_CHARS = 40


def flatten_rows(tree: HTMLTree, table: ElementNode) -> None:
    """A table with no headers or labels may be a layout, and so may a long row. Those keep their paragraphs."""
    if table.query_selector(":is(td, th) > :is(ul, ol, dl, p, div, br, table)") is None:
        return
    rows = [row for group in table.children.values() for row in group.children.values() if row.tag == "tr"]
    if not any(_has_header(row) for row in rows):
        rows = [row for row in rows if _has_label(row)] if len(rows) > 1 else []
    for row in rows:
        has_own_blocks = row.query_selector("pre, h1, h2, h3, h4, blockquote, form") is not None
        if not has_own_blocks and len(" ".join((row.text or "").split())) <= MAX_ROW_CHARS:
            for cell in row.children.values():
                _flatten(tree, cell)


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
