"""A short block adds little to F1, but a text needs its headings, its code, its notes and whole lists and tables."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from streams.pages.text.blocks import HEADINGS, Block, Outline, Region
from streams.pages.text.features import FULL_STOPS
from streams.pages.text.insets import INSET

LISTS = {"ul", "ol", "dl", "table"}
ITEMS = {"li", "dt", "dd", "tr"}
MAX_BLOCKS_AN_ITEM = 2.5
"""A list with more in each item is a layout, such as a forum's posts with their authors and buttons."""
FILE_NAME = re.compile(r"[\w~./-]{0,80}\.\w{1,10}")


def without_holes(outline: Outline, is_chosen: np.ndarray, is_voted: np.ndarray) -> np.ndarray:
    blocks = outline.blocks
    filled = is_chosen.copy()
    chosen_parents = {_parent(blocks[index]) for index in np.flatnonzero(is_chosen).tolist()}
    for index in np.flatnonzero(is_voted & ~is_chosen).tolist():
        block = blocks[index]
        if block.region.tag not in HEADINGS and not _is_linked([block]):
            filled[index] = _parent(block) in chosen_parents
    _add_runs_on(blocks, filled)
    for unit in _units(outline):
        filled[unit.start : unit.end] = _is_wanted(unit, blocks, filled)
    _add_title(blocks, filled)
    for index in np.flatnonzero(~filled)[::-1].tolist():
        block = blocks[index]
        is_next_kept = index + 1 < len(blocks) and filled[index + 1]
        if block.region.tag in HEADINGS:
            filled[index] = is_next_kept and (is_voted[index] or not _is_linked([block]))
        elif block.kind == "code":
            filled[index] = is_next_kept or is_chosen[max(0, index - 2) : index].any()
        elif is_next_kept:
            filled[index] = _is_caption(block, blocks[index + 1])
    return filled


def _add_runs_on(blocks: list[Block], filled: np.ndarray) -> None:
    """A stray closing tag leaves the paragraphs after it outside the content, in an element around it."""
    for index in range(1, len(blocks)):
        if filled[index - 1] and not filled[index] and _is_paragraph(blocks[index]):
            around = blocks[index].region.parent
            filled[index] = around is not None and around.start < index and _is_paragraph(blocks[index - 1])


def _add_title(blocks: list[Block], filled: np.ndarray) -> None:
    """An article's own header has its title and its standfirst."""
    first = int(filled.argmax())
    for index in range(first if filled.any() else 0):
        region = blocks[index].region
        if region.tag == "h1" and (header := region.parent) is not None:
            article = next((outer for outer in _outwards(header) if outer.tag == "article"), None)
            if article is not None and article.end > first:
                filled[index] = True
                if index + 1 < header.end and _is_paragraph(blocks[index + 1]):
                    filled[index + 1] = True
                return


def _units(outline: Outline) -> list[Region]:
    """The insets, and the lists and tables that are no layout. One inside another comes first."""
    regions = [region for region in outline.regions if region.end > region.start]
    items = Counter(_list_around(region) for region in regions if region.tag in ITEMS)
    for block in outline.blocks:
        if block.kind == "table":
            items[_list_around(block.region)] += len(block.marked_lines)
    return [
        region
        for region in reversed(regions)
        if region.end - region.start <= MAX_BLOCKS_AN_ITEM * items.get(region.index, 0)
        or region.element.get(INSET) is not None
    ]


def _list_around(item: Region) -> int:
    while item.tag not in LISTS and item.parent is not None:
        item = item.parent
    return item.index if item.tag in LISTS else -1


def _is_wanted(unit: Region, blocks: list[Block], filled: np.ndarray) -> bool:
    own = blocks[unit.start : unit.end]
    kept = [block for block, wanted in zip(own, filled[unit.start : unit.end], strict=True) if wanted]
    if kept and (not _is_linked(own) or 3 * len(kept) >= len(own) or not _is_linked(kept)):
        return True
    follows_text = unit.start > 0 and filled[unit.start - 1]
    precedes_text = unit.end < len(blocks) and filled[unit.end]
    if unit.element.get(INSET) is not None:
        return bool(follows_text or precedes_text)
    is_introduced = follows_text and blocks[unit.start - 1].text.endswith((":", "："))
    return bool(is_introduced or (follows_text and precedes_text and not _is_linked(own)))


def _is_caption(block: Block, following: Block) -> bool:
    """A file's name, in one frame with its code and perhaps a button."""
    frame = block.region.parent
    if following.kind != "code" or frame is None or frame.end - frame.start > 3:
        return False
    return frame.start == block.region.start and FILE_NAME.fullmatch(block.text) is not None


def _is_paragraph(block: Block) -> bool:
    return block.region.tag == "p" and block.text[-1] in FULL_STOPS and not block.link_chars


def _is_linked(blocks: list[Block]) -> bool:
    return sum(block.link_chars for block in blocks) > sum(len(block.text) for block in blocks) / 2


def _outwards(region: Region | None) -> Iterator[Region]:
    while region is not None:
        yield region
        region = region.parent


def _parent(block: Block) -> int:
    """The element that holds the block and its siblings. The items of a list count as siblings of the list."""
    region = block.region.parent or block.region
    while region.parent is not None and region.tag in ("ul", "ol", "li", "dl", "dd", "blockquote"):
        region = region.parent
    return region.index
