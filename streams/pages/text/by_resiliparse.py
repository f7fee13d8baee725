"""Resiliparse's choice of the main text, kept from its ways of losing words."""

import re

from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.html import ElementNode, HTMLTree

from streams.pages.layout import select
from streams.pages.text.blocks import SOFT_HYPHEN
from streams.pages.text.nodes import retag
from streams.pages.text.tables import fill_spans

SHALLOW_LISTS = "body > ul, body > * > ul, body > * > * > ul"
"""Resiliparse takes each of these for a menu, even if it has no link, and so any list with many links."""
SKIPPED_WORDS = ":is(p, li, td, dd) > :is(button, time, label), :is(h2, h3, h4, h5, dt) > button"
BEHIND_DIALOG = 'body > [aria-hidden="true"]'
SPANS = '[rowspan]:not([rowspan="1"]), [colspan]:not([colspan="1"], :last-child)'
AT_RISK = f"{SHALLOW_LISTS}, p + ul, table, {SKIPPED_WORDS}, {BEHIND_DIALOG}"
LONE_CHARACTER = re.compile(
    r">\s{0,40}+(?:[\u0800-\u1fff\u2044\u20a0-\u20bf\u2200-\u22ff\u3001-\ud7ff\uff01-\uffef]|&(?:[lgn]e|minus|euro|frasl);)(?=\s{0,40}+<)"
)
"""It takes any text of one three-byte character for an icon: a Chinese word in bold, say, or a minus sign."""
PADDING = "\ufdd0"
COVERED_CELL = "\ufdd1\ufdd1"
BETWEEN_COVERED_CELLS = re.compile(f"{COVERED_CELL}(?={COVERED_CELL})")


def resiliparse_text(tree: HTMLTree, html: str) -> str:
    """Changes the tree, which must be without its hidden elements."""
    for node in select(tree, AT_RISK):
        if node.tag == "ul":
            if node.query_selector("a") is None or _is_introduced(node):
                retag(tree, node, "ol")
        elif node.tag == "table":
            if node.query_selector("th") is not None and node.query_selector(SPANS) is not None:
                fill_spans(tree, node, COVERED_CELL)
        elif node.tag in ("button", "time", "label"):
            if _is_in_sentence(node):
                retag(tree, node, "span")
        elif node.query_selector("main, article, h1") is not None:
            node["aria-hidden"] = "false"
    if tree.body is not None and LONE_CHARACTER.search(html):
        tree = HTMLTree.parse(LONE_CHARACTER.sub(rf"\g<0>{PADDING}", tree.body.html))
    text = extract_plain_text(tree, main_content=True, list_bullets=False, alt_texts=False)
    text = BETWEEN_COVERED_CELLS.sub("\t\t", text).replace(COVERED_CELL, "")
    return text.replace(PADDING, "").replace(SOFT_HYPHEN, "").strip()


def _is_introduced(items: ElementNode) -> bool:
    previous = items.previous_element_sibling
    return previous is not None and previous.tag == "p" and (previous.text or "").rstrip().endswith((":", "："))


def _is_in_sentence(node: ElementNode) -> bool:
    """Or is a heading's whole text, as in an accordion."""
    sides = [side for side in (node.prev, node.next) if side is not None and (side.text or "").strip()]
    if not sides:
        return node.matches(":not(p, li, td, dd) > button")
    return len(sides) == 2 or node.tag == "time"
