"""Rewrites what extractors would damage: code, formulas, superscripts, ruby and the cells of tables."""

from collections.abc import Iterator

from resiliparse.parse.html import ElementNode, HTMLTree

from streams.pages.layout import select
from streams.pages.text.code import CODE_WIDGETS, GUTTER_CELLS, is_code_block, rewrite_code
from streams.pages.text.formulas import FORMULAS, formula_text, script_marks
from streams.pages.text.nodes import new_text
from streams.pages.text.tables import flatten_rows

EXTRAS = f"rt, rp, rtc, {GUTTER_CELLS}"
"""Ruby readings and line numbers."""
SCRIPTS = "sup, sub"
CODE = f"pre, code, {CODE_WIDGETS}"
TABLES = "table"


def normalise(tree: HTMLTree) -> list[str]:
    """Changes the tree in place. Returns the texts that it took out, since an agent might still read them."""
    found = select(tree, ", ".join([EXTRAS, FORMULAS, SCRIPTS, CODE, TABLES]))  # Most pages cost this one search.
    removed = []
    for node in _still_in_page(found, EXTRAS):
        removed.append(node.text or "")
        node.remove()
    for node in _still_in_page(found, FORMULAS):
        if (formula := formula_text(node)) is not None:
            removed.append(node.text or "")
            node.replace_with(new_text(tree, formula))
    for node in _still_in_page(found, SCRIPTS):
        opening, closing = script_marks(node)
        if opening:
            node.prepend(new_text(tree, opening))
            node.append(new_text(tree, closing))
    for node in _still_in_page(found, CODE):
        if is_code_block(node):
            removed += rewrite_code(tree, node)
    for node in _still_in_page(found, TABLES):
        flatten_rows(tree, node)
    return removed


def _still_in_page(nodes: list[ElementNode], selector: str) -> Iterator[ElementNode]:
    """Lazily, so that an element goes with the one around it."""
    return (node for node in nodes if node.matches(selector) and node.closest("body") is not None)
