"""Resiliparse's choice of the main text, kept from two of its ways of losing words."""

import re

from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.html import ElementNode, HTMLTree

from streams.pages.layout import select
from streams.pages.text.nodes import new_element

SHALLOW_LISTS = "body > ul, body > * > ul, body > * > * > ul"
"""Resiliparse takes each of these for a menu, even if it has no link."""
LONE_CHARACTER = re.compile(
    r">\s{0,40}+(?:[\u0800-\u1fff\u20a0-\u20bf\u2200-\u22ff\u3001-\ud7ff\uff01-\uffef]|&(?:[lgn]e|minus|euro);)(?=\s{0,40}+<)"
)
"""It takes any text of one three-byte character for an icon: a Chinese word in bold, say, or a minus sign."""
PADDING = "\ufdd0"


def resiliparse_text(tree: HTMLTree, html: str) -> str:
    for items in select(tree, SHALLOW_LISTS):
        if items.query_selector("a") is None:
            _nest(tree, items, 3)
    if tree.body is not None and LONE_CHARACTER.search(html):
        tree = HTMLTree.parse(LONE_CHARACTER.sub(rf"\g<0>{PADDING}", tree.body.html))
    text = extract_plain_text(tree, main_content=True, list_bullets=False, alt_texts=False)
    return text.replace(PADDING, "").strip()


def _nest(tree: HTMLTree, node: ElementNode, levels: int) -> None:
    for _ in range(levels):
        wrapper = new_element(tree, "span")
        node.replace_with(wrapper)
        wrapper.append(node)
