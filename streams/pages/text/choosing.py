"""Settles which blocks are the main text: a small network weighs trafilatura's choice against the page's structure.

trafilatura is made for articles. Alone, it leaves out most of a shop's or a forum's content.
`benchmarks/fit_blocks.py` fits the weights on WCXB's `dev/` (CC BY 4.0, Murrough Foley).
"""

from functools import cache
from pathlib import Path

import numpy as np
from lxml.html import HtmlElement
from safetensors.numpy import load_file

from streams.pages.text.blocks import HEADINGS, Block, Outline
from streams.pages.text.by_trafilatura import trafilatura_passages
from streams.pages.text.features import describe

WEIGHTS = Path(__file__).with_name("weights.safetensors")

Weights = dict[str, np.ndarray]


def main_blocks(body: HtmlElement, outline: Outline) -> list[Block]:
    if not outline.blocks:
        return []
    return choose(outline.blocks, describe(outline, trafilatura_passages(body, outline)), _weights())


def choose(blocks: list[Block], features: np.ndarray, weights: Weights) -> list[Block]:
    hidden_layer = np.maximum(features @ weights["hidden"] + weights["hidden_bias"], 0)
    probabilities = (1 + np.tanh((hidden_layer @ weights["output"] + weights["output_bias"]) / 2)) / 2
    is_voted = features[:, 0] >= 0.5
    is_allowed = is_voted | [not block.region.is_hidden for block in blocks]
    is_chosen = _best_expected_f1(probabilities * is_allowed, np.array([len(block.text) for block in blocks]))
    is_chosen = _without_holes(blocks, is_chosen, is_voted) & is_allowed
    return [block for block, wanted in zip(blocks, is_chosen, strict=True) if wanted]


def _best_expected_f1(probabilities: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The likeliest blocks, as many as give the best balance of precision and recall. So the bar suits the page."""
    order = np.argsort(-probabilities, kind="stable")
    right = (probabilities * sizes)[order].cumsum()
    f1 = 2 * right / (sizes[order].cumsum() + right[-1])
    return probabilities >= min(0.5, probabilities[order[f1.argmax()]])


def _without_holes(blocks: list[Block], is_chosen: np.ndarray, is_voted: np.ndarray) -> np.ndarray:
    """A short block adds little to F1, but a text needs its headings, its code and each item of its lists."""
    filled = is_chosen.copy()
    chosen_parents = {_parent(block) for block, wanted in zip(blocks, is_chosen, strict=True) if wanted}
    for index in np.flatnonzero(~is_chosen)[::-1]:
        block = blocks[index]
        is_next_kept = filled[index + 1 : index + 2].any()
        is_linked = block.link_chars > len(block.text) / 2
        if block.region.element.tag in HEADINGS:
            filled[index] = is_next_kept and (is_voted[index] or not is_linked)
        elif block.kind == "code":
            filled[index] = is_next_kept or is_chosen[max(0, index - 2) : index].any()
        elif is_voted[index] and not is_linked:
            filled[index] = _parent(block) in chosen_parents
    return filled


def _parent(block: Block) -> int:
    """The element that holds the block and its siblings. The items of a list count as siblings of the list."""
    region = block.region.parent or block.region
    while region.parent is not None and region.element.tag in ("ul", "ol", "li", "dl", "dd", "blockquote"):
        region = region.parent
    return region.index


@cache
def _weights() -> Weights:
    return load_file(WEIGHTS)
