"""Writes a main text as Markdown. The words are the plain text's, and the page's blocks give them their form."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple
from urllib.parse import quote

from lxml.html import HtmlElement

from streams.pages.metadata import web_url
from streams.pages.records import Markdown
from streams.pages.text.blocks import CELL, CODE, CONTROLS, END, HEADINGS, LABEL, LINK, Block, Region

# While the Markdown is written, whatever it adds to the plain text stands between these.
ADDED, ADDED_END = "\x0e", "\x0f"
ADDITION = re.compile(f"{ADDED}([^{ADDED_END}]*+){ADDED_END}")
SPACING = re.compile(r"[\s|\x00-\x0f]+")
"""Where the two formats differ, apart from markup. A table's cells have bars or tabs between them."""
CONTENT = re.compile(r"[^\s|\x00-\x0f]")

INLINE = re.compile(f"{LINK}([^{LABEL}]*+){LABEL}([^{END}]*+){END}?|{CODE}([^{CODE}{END}]*+){CODE}?")
CODE_SPAN = re.compile(f"{CODE}([^{CODE}]*+){CODE}?")
INNER_MARKS = re.compile(f"{LINK}[^{LABEL}]*+{LABEL}|[{END}{LABEL}]")
FORMULA = r"\$\$[^$`]{1,2000}+\$\$|\$(?!\s)[^$`]{1,500}+(?<!\s)\$(?!\d)|\\\([^`]{1,200}?\\\)|\\\[[^`]{1,500}?\\\]"
SPECIAL = re.compile(rf"({FORMULA})|[*`\[\]]|\\(?=\W|_|$)|(?<!\w)_|_(?!\w)|<(?=[A-Za-z/!?])|&(?=#?\w{{1,32}};)|~(?=~)")
TAG_OR_LINK = re.compile(r"(?<=<)(?=[A-Za-z/!?])|(?<=\])(?=[(:])")
BLOCK_START = re.compile(r"^(?:\d{1,9}(?=[.)](?: |$))|(?=#{1,6}(?: |$)|>|[-+](?: |$)|[-=]+$))")
LINE_START = re.compile(r"^[ >\d.-]*\Z", re.MULTILINE)
BACKTICKS = re.compile(r"`+")
MAX_NESTING = 8
TARGET_CHARS_PER_CHAR = 20
"""A long base URL, repeated in many links, must not multiply the size of a verdict."""


class Line(NamedTuple):
    block: Block
    number: int


def write_markdown(text: str, blocks: list[Block], base_url: str | None) -> Markdown:
    """A line of `text` that is in no block, as when it came from the page's JSON, becomes a paragraph."""
    writer = _Writer(base_url, 10_000 + TARGET_CHARS_PER_CHAR * len(text))
    for _, run in groupby(_aligned(text, blocks), key=lambda line: id(line.block) if isinstance(line, Line) else None):
        lines = list(run)
        if isinstance(lines[0], Line):
            writer.add_block(lines[0].block, [line.number for line in lines if isinstance(line, Line)])
        else:
            for line in lines:
                writer.add_paragraph(str(line))
    written, markup, length = [], [], 0
    for index, piece in enumerate(ADDITION.split("".join(writer.parts).lstrip("\n"))):
        if index % 2:
            markup.append((length, length + len(piece)))
        written.append(piece)
        length += len(piece)
    return Markdown("".join(written), markup)


def same_words(text: str, markdown: Markdown, spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Where each span of the plain text is in its Markdown."""
    if not spans:
        return []
    in_text = [match.start() for match in CONTENT.finditer(text)]
    starts = [0, *(end for _, end in markdown.markup)]
    ends = [*(start for start, _ in markdown.markup), len(markdown.text)]
    in_markdown = [
        match.start()
        for start, end in zip(starts, ends, strict=True)
        for match in CONTENT.finditer(markdown.text, start, end)
    ]
    ranks = [(bisect_left(in_text, start), bisect_left(in_text, end)) for start, end in spans]
    return [(in_markdown[first], in_markdown[after - 1] + 1) if first < after else (0, 0) for first, after in ranks]


def link_targets(markdown: Markdown) -> Iterator[tuple[int, str]]:
    """Each with its offset."""
    for start, end in markdown.markup:
        if markdown.text.startswith("](", start, end):
            yield start + 2, markdown.text[start + 2 : end - 1]


def link_makers(markdown: Markdown, spans: list[tuple[int, int]]) -> list[int]:
    """Where masks for the spans need a backslash: `[EMAIL](office)` is a link, and `[EMAIL]: a` defines one."""
    text = markdown.text
    code_edges = [start for start, end in markdown.markup if "`" in text[start:end]]
    places = set()
    for start, end in spans:
        is_in_code = bisect_left(code_edges, start) % 2 == 1
        is_definition = text.startswith(":", end) and LINE_START.search(text, max(0, start - 40), start)
        if not is_in_code and (is_definition or text.startswith("(", end)):
            places.add(end)
    return sorted(places)


def _aligned(text: str, blocks: list[Block]) -> list[Line | str]:
    """The line of a block for each line of the text. A heading is often in the page twice, once in its contents."""
    lines: list[Line] = []
    places = defaultdict(list)
    for block in blocks:
        for number, line in enumerate(block.text.split("\n")):
            if key := SPACING.sub("", line):
                places[key].append(len(lines))
                lines.append(Line(block, number))

    wanted = [(line, places.get(key, [])) for line in text.split("\n") if (key := SPACING.sub("", line))]
    found: list[int | None] = []
    cursor = len(lines)
    for _, candidates in reversed(wanted):  # From the end, so that each line is the nearest one before the next.
        place = candidates[bisect_left(candidates, cursor) - 1] if candidates else None
        cursor = cursor if place is None else place
        found.append(place)
    found.reverse()
    for index, (_, candidates) in enumerate(wanted[1:], start=1):  # One that goes on from the last is surer still.
        if (previous := found[index - 1]) is not None and candidates:
            nearest = candidates[min(bisect_left(candidates, previous + 1), len(candidates) - 1)]
            if nearest == previous + 1 and lines[nearest].block is lines[previous].block:
                found[index] = nearest
    return [line if place is None else lines[place] for (line, _), place in zip(wanted, found, strict=True)]


class _Writer:
    def __init__(self, base_url: str | None, target_chars: int) -> None:
        self.parts: list[str] = []
        self._base_url = base_url
        self._target_chars = target_chars
        self._items: Counter[int] = Counter()
        """By list, the items written so far."""
        self._indents: dict[int, int] = {}
        self._previous: list[Region] = []

    def add_paragraph(self, line: str) -> None:
        self._add([_escape_start(_escape(" ".join(CONTROLS.sub(" ", line).split())))], [])

    def add_block(self, block: Block, numbers: list[int]) -> None:
        tag = block.region.tag
        marked = [block.marked_lines[number] for number in numbers]
        if block.kind == "code":
            lines = _fenced(block, numbers)
        elif block.kind == "table":
            lines = self._table(marked)
        elif tag in HEADINGS:
            lines = [_added("#" * int(tag[1]) + " ") + " ".join(map(self._inline, marked))]
        else:
            lines = [_escape_start(self._inline(line)) for line in marked]
            lines = [f"{line}  " for line in lines[:-1]] + lines[-1:]
        self._add(lines, _containers(block.region))

    def _add(self, lines: list[str], containers: list[Region]) -> None:
        opens_item = any(region.tag == "li" and region.index not in self._indents for region in containers)
        goes_on = bool(containers and self._previous) and containers[0].parent is self._previous[0].parent
        if not (opens_item and goes_on):
            shared = [region for region, other in zip(containers, self._previous, strict=False) if region is other]
            self.parts.append("\n" + _added("".join(map(self._prefix, shared)).rstrip()) if self.parts else "")
        for line in lines:
            self.parts.append("\n" + _added("".join(map(self._prefix, containers))) + line)
        self._previous = containers

    def _prefix(self, region: Region) -> str:
        """A list item has its marker on its first line, and is indented by as much after that."""
        if region.tag == "blockquote":
            return "> "
        if region.index in self._indents:
            return " " * self._indents[region.index]
        marker = "- "
        if region.parent is not None and region.parent.tag == "ol":
            marker = f"{_item_number(region.parent.element, self._items[region.parent.index])}. "
            self._items[region.parent.index] += 1
        self._indents[region.index] = len(marker)
        return marker

    def _table(self, marked_rows: list[str]) -> list[str]:
        escaped_bar = _added("\\") + "|"
        rows = [[self._inline(cell).replace("|", escaped_bar) for cell in row.split(CELL)] for row in marked_rows]
        width = max(map(len, rows))
        rows[0] += [""] * (width - len(rows[0]))
        rows.insert(1, [_added("---")] * width)
        return [f"| {' | '.join(row)} |" for row in rows]

    def _inline(self, marked: str) -> str:
        line = " ".join("".join(self._inline_pieces(marked)).split())
        return line.replace("!" + _added("["), _added("\\") + "!" + _added("["))  # Or the link would be an image.

    def _inline_pieces(self, marked: str) -> Iterator[str]:
        pieces = INLINE.split(marked)
        yield _escape(pieces[0])
        for index in range(1, len(pieces), 4):
            target, label, code, after = pieces[index : index + 4]
            yield _code_span(code) if target is None else self._link(target, label)
            yield _escape(after)

    def _link(self, reference: str, label: str) -> str:
        pieces = CODE_SPAN.split(label)
        words = "".join(_code_span(piece) if index % 2 else _escape(piece) for index, piece in enumerate(pieces))
        leaves_page = not reference.strip().startswith("#")
        target = web_url(reference, self._base_url) if leaves_page and self._target_chars > 0 else None
        if not target or not words.strip():
            return words
        self._target_chars -= len(target)
        target = re.sub(r"[\s()<>\\`|\x00-\x1f]", lambda match: quote(match[0]), target)
        return _around(words, "[", f"]({target})")


def _item_number(items: HtmlElement, items_before: int) -> int:
    start = items.get("start", "")[:6]
    if items.get("reversed") is None:
        return (int(start) if start.isdecimal() else 1) + items_before
    if not start.isdecimal():
        items.set("start", start := str(len(items.findall("li"))))  # So that it is counted once.
    return max(0, int(start) - items_before)


def _containers(region: Region | None) -> list[Region]:
    found = []
    while region is not None:
        if region.tag in ("li", "blockquote"):
            found.append(region)
        region = region.parent
    return found[::-1][:MAX_NESTING]


def _fenced(block: Block, numbers: list[int]) -> list[str]:
    """Lines with no content of their own, blank ones above all, are not numbered, and stay with the line after."""
    lines = []
    for number in numbers:
        first = number
        while first > 0 and not CONTENT.search(block.marked_lines[first - 1]):
            first -= 1
        lines += block.marked_lines[first : number + 1]
    fence = "`" * max(3, _longest_backticks("\n".join(lines)) + 1)
    language = re.sub(r"[^\w+#-]", "", block.region.element.get("data-language", "")[:20])
    return [_added(fence + language), *lines, _added(fence)]


def _code_span(code: str) -> str:
    code = INNER_MARKS.sub("", code)
    ticks = "`" * (_longest_backticks(code) + 1)
    space = " " if "`" in code else ""
    return _around(code, ticks + space, space + ticks) if code.strip() else code


def _longest_backticks(code: str) -> int:
    return max(map(len, BACKTICKS.findall(code)), default=0)


def _around(words: str, opening: str, closing: str) -> str:
    before, after = " " if words[0].isspace() else "", " " if words[-1].isspace() else ""
    return f"{before}{_added(opening)}{words.strip()}{_added(closing)}{after}"


def _escape(words: str) -> str:
    """A backslash would change a formula, where a space does no harm."""
    words = words.replace(END, "")
    return SPECIAL.sub(lambda match: TAG_OR_LINK.sub(" ", match[0]) if match[1] else _added("\\") + match[0], words)


def _escape_start(line: str) -> str:
    return BLOCK_START.sub(lambda match: match[0] + _added("\\"), line, count=1)


def _added(markup: str) -> str:
    return f"{ADDED}{markup}{ADDED_END}" if markup else ""
