"""Describes each block by numbers that hold in any language: its shape, its neighbours and the elements around it."""

import re
from collections import Counter
from functools import lru_cache

import numpy as np

from streams.pages.text.blocks import HEADINGS, Block, Outline

# Tags, and words of class names, ids and roles.
ROLES = [
    "main",
    "article articlebody entry story prose markdown",
    "content body text rte richtext wysiwyg",
    "post message thread topic answer question reply cooked bbwrapper",
    "comment comments respond disqus",
    "product products pdp",
    "description details specs specifications features overview summary",
    "card cards item tile grid listing results collection",
    "related recommended recommendations similar popular trending recent latest more upsell teaser",
    "aside sidebar widget rail complementary",
    "footer contentinfo copyright legal disclaimer",
    "header masthead topbar announcement banner",
    "nav navigation navbar menu breadcrumb breadcrumbs pagination pager toc dropdown submenu",
    "form newsletter subscribe signup login search",
    "cookie cookies consent gdpr modal popup dialog drawer overlay cart tooltip",
    "share sharing social ad ads advert advertisement promo sponsored cta",
    "author byline bio meta date tags user username signature profile stats",
    "review reviews rating testimonial testimonials",
    "faq faqs accordion tab tabs collapse",
    "filter filters facet facets sort toolbar actions btn button",
    "figure figcaption caption credit gallery image",
    "carousel slider swiper slide slick",
    "hero intro title heading headline",
    "price pricing",
    "blockquote quote",
    "ul ol dl",
    "table",
]
ROLE_OF_WORD = {word: role for role, words in enumerate(ROLES) for word in words.split()}
WORD = re.compile(r"[A-Z]?[a-z]+")
TAG_GROUPS = [{"h1"}, {"h2"}, HEADINGS - {"h1", "h2"}, {"p"}, {"li", "dt", "dd"}, {"td", "th", "table"}]
GROUP_OF_TAG = {tag: group for group, tags in enumerate(TAG_GROUPS) for tag in tags}
FULL_STOPS = frozenset('.!?。！？।؟"”')
PRICE = re.compile(r"[$€£¥₹]\s?\d|\d\s?[€円元₽]")
ANCESTORS = (1, 2, 3, 5)
"""Which of the ever wider elements around a block describe it."""
WINDOWS = (4, 16)
EDGE_CHARS = 30
NAME_CHARS = 200


def describe(outline: Outline, passages: list[str]) -> np.ndarray:
    """A row for each block. The first column is the share of it that is in the passages that trafilatura chose."""
    blocks = outline.blocks
    size = np.array([len(block.text.encode()) for block in blocks], np.float32)
    repeats = Counter(block.text for block in blocks)
    shares = np.column_stack(
        [
            _votes(blocks, passages),
            [min(1, block.link_chars / len(block.text)) for block in blocks],
            [block.text[-1] in FULL_STOPS for block in blocks],
            [repeats[block.text] > 1 for block in blocks],
            [block.region.is_hidden for block in blocks],
            [PRICE.search(block.text, 0, 100) is not None for block in blocks],
            np.log1p(size) / 6,
        ]
    ).astype(np.float32)
    tags = np.array([GROUP_OF_TAG.get(block.region.tag, len(TAG_GROUPS)) for block in blocks])
    own = np.column_stack(
        [
            shares,
            np.eye(len(TAG_GROUPS) + 1)[tags],
            [block.kind == "code" for block in blocks],
            [block.kind == "table" for block in blocks],
            [block.text.endswith(("...", "…", "…]")) for block in blocks],
        ]
    )
    totals = np.vstack([np.zeros(shares.shape[1] + 1), np.column_stack([size, shares * size[:, None]]).cumsum(axis=0)])
    padded = np.pad(own, ((1, 1), (0, 0)))
    columns = [
        own,
        padded[:-2],
        padded[2:],
        _places(totals, tags),
        _roles(outline, totals[:, 0]),
        *(_summary(totals, starts, ends) for starts, ends in _surroundings(outline)),
    ]
    return np.column_stack(columns).astype(np.float32)


def _votes(blocks: list[Block], passages: list[str]) -> list[float]:
    """trafilatura spaces and cuts text in its own way, so a line or a cell counts if its start or its end is there."""
    keys = ["".join(passage.split()) for passage in passages]
    edges = {key[:EDGE_CHARS] for key in keys} | {key[-EDGE_CHARS:] for key in keys}

    def share(block: Block) -> float:
        pieces = [block.text] if block.kind == "code" else block.text.replace(" | ", "\n").split("\n")
        found = 0
        for piece in pieces:
            key = "".join(piece.split()) if block.kind == "code" else piece.replace(" ", "")
            edges_found = (key[:EDGE_CHARS] in edges) + (key[-EDGE_CHARS:] in edges)
            found += edges_found >= (2 if block.region.is_hidden else 1)  # Only a vote lets a hidden block in.
        return found / len(pieces)

    return [share(block) for block in blocks]


def _places(totals: np.ndarray, tags: np.ndarray) -> np.ndarray:
    """How much of the page and of trafilatura's text comes before the block, and how far the first h1 is."""
    counted = totals[:, :2]
    from_title = totals[:-1, 0] - totals[np.argmax(tags == 0), 0]
    return np.column_stack(
        [counted[:-1] / (counted[-1] + 1), np.arcsinh(from_title / 100) / 5, np.full(len(tags), (tags == 0).any())]
    )


def _roles(outline: Outline, bytes_before: np.ndarray) -> np.ndarray:
    """A name counts for less, the more of the page its element holds: `has-sidebar` is often on all of it."""
    roles = np.zeros((len(outline.blocks), len(ROLES)), np.float32)
    before = bytes_before.tolist()
    for region in outline.regions[2:]:
        if region.end > region.start:
            element = region.element
            names = f"{region.tag} {element.get('class', '')} {element.get('id', '')} {element.get('role', '')}"
            for role in _roles_named(names[:NAME_CHARS]):
                share = (before[region.end] - before[region.start]) / before[-1]
                roles[region.start : region.end, role] = 1 - 0.8 * share
    return roles


@lru_cache(4096)
def _roles_named(names: str) -> frozenset[int]:
    return frozenset(ROLE_OF_WORD[word] for word in map(str.lower, WORD.findall(names)) if word in ROLE_OF_WORD)


def _surroundings(outline: Outline) -> list[tuple[np.ndarray, np.ndarray]]:
    """Ranges of blocks for each block: the elements around it, the blocks before and after it, and the page."""
    count = len(outline.blocks)
    starts, ends = np.array([(region.start, region.end) for region in outline.regions]).T
    lengths = (ends - starts).tolist()
    wider = [0]
    for region in outline.regions[1:]:
        parent = region.parent or region
        wider.append(wider[parent.index] if lengths[parent.index] == lengths[region.index] else parent.index)
    parents = np.array(wider)
    around = np.array([block.region.index for block in outline.blocks])
    around = np.where(ends[around] - starts[around] > 1, around, parents[around])
    ranges = []
    for level in range(1, max(ANCESTORS) + 1):
        if level in ANCESTORS:
            ranges.append((starts[around], ends[around]))
        around = parents[around]
    place = np.arange(count)
    for width in WINDOWS:
        ranges += [(np.maximum(place - width, 0), place), (place + 1, np.minimum(place + 1 + width, count))]
    return [*ranges, (np.zeros(count, int), np.full(count, count))]


def _summary(totals: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    sums = totals[ends] - totals[starts]
    size = sums[:, :1]
    return np.column_stack(
        [sums[:, 1:] / (size + 1), np.log1p(size) / 10, size / totals[-1, 0], np.log1p(ends - starts) / 5]
    )
