"""Content that extractors take for boilerplate by its tag or its id: figures, callouts, footnotes and sections."""

import re

from resiliparse.parse.html import ElementNode, HTMLTree

from streams.pages.layout import select
from streams.pages.text.nodes import retag

INSET = "data-inset"
"""The attribute that marks an element which belongs to the text around it."""
ANCHORED_SECTIONS = "section[id], div.section[id], h2[id], h3[id], h4[id]"
NOTE_NAME = re.compile(
    r"\b(?:(?:foot|end|side)?notes?|tip|hint|warning|caution|danger|important|callout|admonition)\b", re.IGNORECASE
)


def free_figure(tree: HTMLTree, content: ElementNode) -> None:
    """A figure that holds code, a table, a quotation or a formula is no picture."""
    if (figure := content.closest("figure")) is not None:
        for caption in figure.query_selector_all("figcaption").values():
            retag(tree, caption, "div")
        retag(tree, figure, "div")[INSET] = ""


def free_note(tree: HTMLTree, node: ElementNode) -> None:
    """An aside is a note if its name says so, and an alert if it stands among the paragraphs of the content."""
    if node.tag == "aside":
        is_note = bool(NOTE_NAME.search(f"{node.class_name} {node.getattr('role')}"))
    else:
        neighbours = (node.previous_element_sibling, node.next_element_sibling)
        is_in_prose = any(neighbour is not None and neighbour.tag == "p" for neighbour in neighbours)
        is_note = is_in_prose and node.closest("main, article") is not None and node.closest("form") is None
    if is_note:
        retag(tree, node, "div")[INSET] = ""


def free_sections(tree: HTMLTree, permalinks: list[ElementNode]) -> None:
    """A manual makes its ids from its headings, so a section on cookies would pass for a cookie notice."""
    targets = {link["href"].removeprefix("#") for link in permalinks}
    for link in permalinks:
        if len((link.text or "").strip()) <= 1:  # A sign such as ¶, where some themes link the heading's words.
            link.remove()
    for section in select(tree, ANCHORED_SECTIONS):
        if section["id"] in targets:
            section[INSET] = ""
        section["id"] = ""
