"""Rewrites what extractors would damage: code, formulas, superscripts, ruby and the cells of tables."""

from collections.abc import Iterator

from resiliparse.parse.html import ElementNode, HTMLTree

from streams.pages.layout import select
from streams.pages.text.code import CODE_WIDGETS, GUTTER_CELLS, is_code_block, rewrite_code
from streams.pages.text.formulas import FORMULAS, formula_text, script_marks
from streams.pages.text.nodes import new_text
from streams.pages.text.tables import flatten_rows

REWRITTEN = f"rt, rp, rtc, {GUTTER_CELLS}, {FORMULAS}, sup, sub, pre, code, {CODE_WIDGETS}, table"
EXTRA_TAGS = {"rt", "rp", "rtc", "td"}
"""Ruby readings, and the cells that hold line numbers."""
FORMULA_TAGS = {"math", "mjx-container", "span", "div", "script", "img"}


def normalise(tree: HTMLTree) -> list[str]:
    """Changes the tree in place. Returns the texts that it took out, since an agent might still read them."""
    found = [(node.tag, node) for node in select(tree, REWRITTEN)]  # Most pages cost this one search.

    def still_in_page(*tags: str) -> Iterator[ElementNode]:
        """Lazily, so that an element goes with the one around it."""
        return (node for tag, node in found if tag in tags and node.closest("body") is not None)

    removed = []
    for node in still_in_page(*EXTRA_TAGS):
        removed.append(node.text or "")
        node.remove()
    for node in still_in_page(*FORMULA_TAGS):
        if node.matches(FORMULAS) and (formula := formula_text(node)) is not None:
            removed.append(node.text or "")
            node.replace_with(new_text(tree, formula))
    for node in still_in_page("sup", "sub"):
        opening, closing = script_marks(node)
        if opening:
            node.prepend(new_text(tree, opening))
            node.append(new_text(tree, closing))
    for node in still_in_page("pre", "code", "div", "table"):
        if is_code_block(node):
            removed += rewrite_code(tree, node)
    for node in still_in_page("table"):
        flatten_rows(tree, node)
    return removed
