"""Cuts a page into paragraphs, headings, list items, tables and code, each with its place in the tree."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from lxml import etree
from lxml.html import HtmlElement
from resiliparse.parse.html import HTMLTree

from streams.pages.hidden import UNSEEN
from streams.pages.metadata import MAX_URL_CHARS
from streams.pages.text.tables import Columns

# Control characters mark up a line: LINK target LABEL words END, CODE words CODE, and CELL between cells.
LINK, LABEL, END, CODE, CELL, BREAK = "\x01", "\x02", "\x03", "\x04", "\x05", "\x06"
CONTROLS = re.compile("[\x00-\x08\x0b-\x0f]")
CONTROLS_AS_SPACES = bytes(32 if CONTROLS.match(chr(byte)) else byte for byte in range(256))
SOFT_HYPHEN = "\xad"
INLINE_MARKUP = re.compile(f"{LINK}[^{LABEL}]*+{LABEL}|[{END}{CODE}]")
LINK_LABEL = re.compile(f"{LABEL}([^{END}]*+)")

HEADINGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})
BLOCK_TAGS = HEADINGS | {
    *("address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "dialog", "div"),
    *("dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "header", "hgroup", "hr", "legend", "li"),
    *("main", "menu", "nav", "ol", "p", "pre", "section", "summary", "table", "td", "th", "tr", "ul"),
}
ROW_TAGS = {"tr", "td", "th"}
TAGS_THAT_BREAK_A_ROW = tuple(BLOCK_TAGS - {"td", "th"})
NOT_TEXT = (
    *("script", "style", "svg", "noscript", "template", "select", "textarea", "iframe", "object", "canvas"),
    *("video", "audio", "img", "input", "link", "meta", "source", "nav"),
)

Kind = Literal["prose", "code", "table"]


@dataclass(slots=True)
class Region:
    """A block-level element. It holds `blocks[start:end]`."""

    element: HtmlElement
    tag: str
    parent: "Region | None"
    is_hidden: bool
    index: int
    start: int
    end: int = 0


@dataclass(slots=True)
class Block:
    kind: Kind
    region: Region
    marked_lines: list[str]
    text: str
    link_chars: int


class Outline(NamedTuple):
    blocks: list[Block]
    regions: list[Region]
    """In the page's order. The first stands around the body."""


def parse_body(tree: HTMLTree) -> HtmlElement:
    """The page as lxml holds it, which is quicker to walk, and is what trafilatura reads."""
    parser = etree.HTMLParser(
        remove_comments=True, remove_pis=True, huge_tree=True, collect_ids=False, encoding="utf-8"
    )
    parser.set_element_class_lookup(etree.ElementDefaultClassLookup(HtmlElement))  # lxml.html's own is in Python.
    html = tree.body.html if tree.body is not None and tree.body.tag == "body" else "<body>"  # Or it is a frameset.
    body = etree.fromstring(html.replace(SOFT_HYPHEN, "").encode().translate(CONTROLS_AS_SPACES), parser).body
    etree.strip_elements(body, *NOT_TEXT, with_tail=False)
    return body


def read_outline(body: HtmlElement) -> Outline:
    reader = _Reader(body)
    walk = etree.iterwalk(body, events=("start", "end"))
    for event, element in walk:
        if event == "end":
            reader.leave(element)
        elif not reader.enter(element):
            walk.skip_subtree()
    reader.regions[0].end = len(reader.blocks)
    return Outline(reader.blocks, reader.regions)


def plain_line(marked: str) -> str:
    line = " ".join((marked if marked.isprintable() else INLINE_MARKUP.sub("", marked)).split())
    return " | ".join(map(str.strip, line.split(CELL))).strip() if CELL in line else line


class _Reader:
    def __init__(self, body: HtmlElement) -> None:
        self.blocks: list[Block] = []
        self._region = Region(body, "body", None, False, 0, 0)
        self.regions = [self._region]
        self._parts: list[str] = []
        self._link: HtmlElement | None = None
        self._code: HtmlElement | None = None
        self._row: HtmlElement | None = None
        """The row that is being read as one line."""
        self._rows: list[str] = []
        self._columns = Columns()

    def enter(self, element: HtmlElement) -> bool:
        """False if the element's content is not to be walked."""
        tag = element.tag
        if (tag not in BLOCK_TAGS or tag in ROW_TAGS) and element.get(UNSEEN) is not None:
            return False
        if tag in BLOCK_TAGS:
            if self._row is not None:
                self._start_cell(element)
            elif tag == "tr" and next(element.iterdescendants(TAGS_THAT_BREAK_A_ROW), None) is None:
                self._start_row(element)
                return True
            else:
                self._open(element, tag)
                if tag == "pre":
                    self._add_code(element)
                    return False
        elif tag == "br":
            self._parts.append(BREAK if self._row is None and self._link is None and self._code is None else " ")
        elif tag == "button":
            self._parts.append(" ")
        elif tag == "a" and self._link is None and self._code is None and element.get("href") is not None:
            self._link = element
            self._parts.append(self._link_start())
        elif tag == "code" and self._code is None:
            self._code = element
            self._parts.append(CODE)
        if (text := element.text) and (self._parts or not text.isspace()):
            self._parts.append(text)
        return True

    def leave(self, element: HtmlElement) -> None:
        if element is self._region.element:
            self._close()
        elif element is self._link:
            self._link = None
            self._parts.append(END)
        elif element is self._code:
            self._code = None
            self._parts.append(CODE)
        elif element is self._row:
            self._rows.append("".join(self._parts))
            self._row, self._parts = None, []
        if (tail := element.tail) and (self._parts or not tail.isspace()):
            self._parts.append(tail)

    def _open(self, element: HtmlElement, tag: str) -> None:
        self._flush()
        is_hidden = self._region.is_hidden or (element.get(UNSEEN) is not None and tag != "body")
        self._region = Region(element, tag, self._region, is_hidden, len(self.regions), len(self.blocks))
        self.regions.append(self._region)

    def _close(self) -> None:
        self._flush()
        self._region.end = len(self.blocks)
        self._region = self._region.parent or self._region

    def _link_start(self) -> str:
        return "" if self._link is None else f"{LINK}{self._link.get('href')[: MAX_URL_CHARS + 1]}{LABEL}"

    def _flush(self) -> None:
        if self._rows:
            self._add("table" if any(CELL in row for row in self._rows) else "prose", self._rows)
            self._rows, self._columns = [], Columns()
        if self._parts:
            self._flush_prose()

    def _flush_prose(self) -> None:
        """A link or a `<code>` around several blocks is closed in each, and opened again in the next."""
        marked = "".join(self._parts)
        self._parts = []
        if self._code is not None:
            marked += CODE
        if self._link is not None:
            marked += END
            self._parts.append(self._link_start())
        if self._code is not None:
            self._parts.append(CODE)
        if marked and not marked.isspace():
            self._add("prose", marked.split(BREAK))

    def _add(self, kind: Kind, marked_lines: list[str]) -> None:
        kept, lines, link_chars = [], [], 0
        for marked in marked_lines:
            line = plain_line(marked)
            if line.strip("| "):
                kept.append(marked)
                lines.append(line)
                if LINK in marked:
                    link_chars += len(" ".join(" ".join(LINK_LABEL.findall(marked)).split()))
        if lines:
            self.blocks.append(Block(kind, self._region, kept, "\n".join(lines), link_chars))

    def _add_code(self, element: HtmlElement) -> None:
        for line_break in element.iter("br"):
            line_break.text = "\n"
        lines = [line.rstrip() for line in "".join(element.itertext()).split("\n")]
        if text := "\n".join(lines).strip("\n"):
            link_chars = sum(len(link.text or "") for link in element.iter("a"))
            self.blocks.append(Block("code", self._region, text.split("\n"), text, link_chars))

    def _start_row(self, row: HtmlElement) -> None:
        if self._link is None:
            self._flush_prose()
        self._link = None  # One around a whole table is left out.
        self._row, self._parts = row, []
        self._columns.start_row()

    def _start_cell(self, cell: HtmlElement) -> None:
        """Empty cells stand for those that a span covers, so that each value stays under its heading."""
        self._parts.append(CELL * self._columns.advance(cell.get("colspan"), cell.get("rowspan")))
