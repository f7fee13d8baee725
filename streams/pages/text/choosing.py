"""Settles which blocks are the main text: a small network weighs trafilatura's choice against the page's structure.

trafilatura is made for articles. Alone, it leaves out most of a shop's or a forum's content.
`benchmarks/fit_blocks.py` fits the weights on WCXB's `dev/` (CC BY 4.0, Murrough Foley).
"""

from functools import cache
from pathlib import Path

import numpy as np
from lxml.html import HtmlElement
from safetensors.numpy import load_file

from streams.pages.hidden import BLANK_CHARS
from streams.pages.text.blocks import Block, Outline
from streams.pages.text.by_trafilatura import trafilatura_passages
from streams.pages.text.features import describe
from streams.pages.text.holes import without_holes

WEIGHTS = Path(__file__).with_name("weights.safetensors")

Weights = dict[str, np.ndarray]


def main_blocks(body: HtmlElement, outline: Outline) -> list[Block]:
    if not outline.blocks:
        return []
    return choose(outline, describe(outline, trafilatura_passages(body, outline)), _weights())


def choose(outline: Outline, features: np.ndarray, weights: Weights) -> list[Block]:
    blocks = outline.blocks
    hidden_layer = np.maximum(features @ weights["hidden"] + weights["hidden_bias"], 0)
    probabilities = (1 + np.tanh((hidden_layer @ weights["output"] + weights["output_bias"]) / 2)) / 2
    is_voted = features[:, 0] >= 0.5
    sizes = np.array([len(block.text.encode()) for block in blocks])
    is_allowed = np.array([not block.region.is_hidden for block in blocks])
    if sizes[is_voted & is_allowed].sum() < BLANK_CHARS and sizes[is_voted & ~is_allowed].sum() > 5 * BLANK_CHARS:
        is_allowed |= is_voted  # The whole content waits for a script to reveal it.
    is_chosen = _best_expected_f1(probabilities * is_allowed, sizes)
    is_chosen = without_holes(outline, is_chosen, is_voted) & is_allowed
    return [block for block, wanted in zip(blocks, is_chosen, strict=True) if wanted]


def _best_expected_f1(probabilities: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The likeliest blocks, as many as give the best balance of precision and recall. So the bar suits the page."""
    order = np.argsort(-probabilities, kind="stable")
    right = (probabilities * sizes)[order].cumsum()
    f1 = 2 * right / (sizes[order].cumsum() + right[-1])
    return probabilities >= min(0.5, probabilities[order[f1.argmax()]])


@cache
def _weights() -> Weights:
    return load_file(WEIGHTS)
