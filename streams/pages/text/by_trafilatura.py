"""trafilatura's choice of the main text, from a tree without the parts that would only cost it time."""

import trafilatura
from lxml import etree
from lxml.html import HtmlElement
from trafilatura.settings import Document, Extractor

from streams.pages.text.blocks import Outline, Region

UNSTYLED = ("span", "b", "i", "em", "strong", "font", "u", "small", "picture", "code", "sup", "sub", "time")
SPACE_HOLDERS = ("td", "th", "tr", "body")


def trafilatura_passages(body: HtmlElement, outline: Outline) -> list[str]:
    """Changes the tree. trafilatura's fallbacks are off: they recover less than weighing the blocks does."""
    for region in _without_own_words(outline):
        region.element.drop_tree()
    etree.strip_tags(body, *UNSTYLED)
    etree.strip_attributes(body, "colspan", "rowspan")
    options = Extractor(fast=True, recall=True, comments=False)
    text = "".join(block.text for block in outline.blocks)
    # Below this many characters it keeps only paragraphs. Chinese needs a third of them, and a short page fewer.
    enough = options.min_extracted_size * len(text) // max(1, len(text.encode()))
    options.min_extracted_size = min(enough, len(text) // 2)
    document = trafilatura.bare_extraction(body.getparent(), options=options)
    return list(document.body.itertext()) if isinstance(document, Document) else []


def _without_own_words(outline: Outline) -> list[Region]:
    """The outermost elements that are empty, or hold only several links."""
    before = [0]
    for block in outline.blocks:
        before.append(before[-1] + (block.link_chars < len(block.text) - 2))
    found: list[Region] = []
    covered = set()
    for region in outline.regions[2:]:
        if region.parent is not None and region.parent.index in covered:
            covered.add(region.index)
            continue
        is_one_link = region.end - region.start == 1
        if before[region.end] == before[region.start] and not is_one_link and region.tag not in SPACE_HOLDERS:
            covered.add(region.index)
            found.append(region)
    return found
