"""Rewrites what extractors would damage: code, formulas, superscripts, ruby, notes and the cells of tables."""

from collections.abc import Iterator

from resiliparse.parse.html import ElementNode, HTMLTree

from streams.pages.hidden import UNSEEN
from streams.pages.layout import select
from streams.pages.text.code import CODE_WIDGETS, GUTTER_CELLS, is_code_block, rewrite_code
from streams.pages.text.formulas import FORMULAS, STYLED_SCRIPTS, formula_text, script_marks
from streams.pages.text.insets import free_figure, free_note, free_sections
from streams.pages.text.nodes import new_text, retag
from streams.pages.text.tables import flatten_rows

PERMALINKS = 'a[href^="#"]:is(.headerlink, .hash-link, .header-anchor, .anchor-link)'
REWRITTEN = (
    f"rt, rp, rtc, {GUTTER_CELLS}, {FORMULAS}, sup, sub, {STYLED_SCRIPTS}, pre, code, {CODE_WIDGETS}, table, "
    f'figure blockquote, aside, div[role="alert"], {PERMALINKS}'
)
EXTRA_TAGS = {"rt", "rp", "rtc", "td"}
"""Ruby readings, and the cells that hold line numbers."""
FORMULA_TAGS = {"math", "mjx-container", "span", "div", "script", "img", "mml:math", "m:math"}


def normalise(tree: HTMLTree) -> list[str]:
    """Changes the tree in place. Returns the texts that it took out, since an agent might still read them."""
    found = [(node.tag, node) for node in select(tree, REWRITTEN)]  # Most pages cost this one search.

    body = tree.body
    if body is None:
        return []

    def still_in_page(*tags: str) -> Iterator[ElementNode]:
        """Lazily, so that an element goes with the one around it."""
        return (node for tag, node in found if tag in tags and body.contains(node))

    removed = []
    for node in still_in_page(*EXTRA_TAGS):
        removed.append(node.text or "")
        node.remove()
    for node in still_in_page(*FORMULA_TAGS):
        if node.matches(FORMULAS) and (formula := formula_text(node)) is not None:
            removed.append(node.text or "")
            if formula.startswith(" $$"):
                free_figure(tree, node)
            node.replace_with(new_text(tree, formula))
    for node in still_in_page("sup", "sub", "span"):
        if node.tag == "span":
            if node.hasattr(UNSEEN) or not node.matches(STYLED_SCRIPTS):
                continue
            node = retag(tree, node, "sup" if "super" in node["style"] else "sub")
        opening, closing = script_marks(node)
        if opening:
            node.prepend(new_text(tree, opening))
            node.append(new_text(tree, closing))
    for node in still_in_page("pre", "table", "blockquote"):
        free_figure(tree, node)
    for node in still_in_page("aside", "div"):
        if node.tag == "aside" or node.getattr("role") == "alert":
            free_note(tree, node)
    for node in still_in_page("pre", "code", "div", "table", "textarea"):
        if is_code_block(node):
            removed += rewrite_code(tree, node)
    for node in still_in_page("table"):
        flatten_rows(tree, node)
    if permalinks := list(still_in_page("a")):
        free_sections(tree, permalinks)
    return removed
