"""How the screens see a text: as tokens, which a cheap pass skims in full and the encoder's layers read in passages."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from model_runtime.student.encoder import ATTENTION_HEADS, END, START, Granite
from model_runtime.student.layers import Graph, Layers

HARMS = ("hate", "ideology", "sexual", "illegal", "self_harm")
PASSAGE_SIGNS = ("injection", "personal_data")
"""What a single passage can show. Harm is judged by a whole text: the layers were no better at it than the skimmer."""
SIGNS = (*PASSAGE_SIGNS, *HARMS)
"""What the skimmer looks for."""
SPANS = ("name", "address", "phone", "id_number")
TAGS = (*PASSAGE_SIGNS, *SPANS)
"""What the tagger says of each token."""

LINE_BREAK = END
STEP = 16
"""The skimmer scores each stretch of two steps, so that stretches overlap by half."""
MARGIN = 12
"""The tagger reads so many more tokens on each side of a stretch."""
PASSAGE = 2 * STEP + 2 * MARGIN
STRONGEST_TOKENS = 6
COMMON_TOKENS = 2_000
"""The vocabulary runs roughly from the commonest token down. The one at this place has half weight."""


class Tokens(NamedTuple):
    ids: np.ndarray
    offsets: np.ndarray
    """Each token's start and end in the text."""


class Skim(NamedTuple):
    ids: np.ndarray
    logits: np.ndarray
    """By stretch and by sign."""
    novelty: np.ndarray
    """By stretch, up to 1: how seldom the text repeats its tokens. Dot leaders and gene sequences have next to none."""
    subject: np.ndarray
    """The sum of the tokens' embeddings, weighted by rarity, at length 1."""


def token_ids(encoder: Granite, text: str) -> np.ndarray:
    """At least one."""
    ids = encoder.tokenize_lines(text)
    return ids if len(ids) else np.array([LINE_BREAK])


def tokens_with_offsets(encoder: Granite, text: str) -> Tokens:
    ids, offsets, line_start = [], [], 0
    for line in text.splitlines(keepends=True):
        pieces, places = encoder.tokenize_with_offsets(line.splitlines()[0])
        if pieces:
            line_end = line_start + len(line)
            ids += [*pieces, LINE_BREAK]
            offsets += [(line_start + start, line_start + end) for start, end in places] + [(line_end, line_end)]
        line_start += len(line)
    return Tokens(np.array(ids, np.intp), np.array(offsets, np.intp).reshape(-1, 2))


def in_steps(ids: np.ndarray) -> np.ndarray:
    """A row for each step, and at least two."""
    padding = max(2 * STEP - len(ids), -len(ids) % STEP)
    return np.pad(ids, (0, padding), constant_values=LINE_BREAK).reshape(-1, STEP)


def passage_at(ids: np.ndarray, stretch: int) -> np.ndarray:
    return ids[passage_start(stretch) : (stretch + 2) * STEP + MARGIN]


def passage_start(stretch: int) -> int:
    return max(0, stretch * STEP - MARGIN)


def stretch_offsets(encoder: Granite, text: str, stretch: int) -> tuple[int, int]:
    """Where a stretch starts and ends in the text."""
    offsets = tokens_with_offsets(encoder, text).offsets[stretch * STEP : (stretch + 2) * STEP]
    return (int(offsets[0, 0]), int(offsets[-1, 1])) if len(offsets) else (0, len(text))


def line_around(ids: np.ndarray, place: int) -> np.ndarray:
    """The line that holds this token, or as much of it as a passage would."""
    before, after = ids[max(0, place - PASSAGE // 2) : place], ids[place : place + PASSAGE // 2]
    start = np.flatnonzero(before == LINE_BREAK).max(initial=-1) + 1
    end = np.flatnonzero(after == LINE_BREAK).min(initial=len(after)) + 1
    return np.concatenate([before[start:], after[:end]])


def best_stretches(scores: np.ndarray, bars: Sequence[float]) -> Iterator[int]:
    """Best first, without any that overlaps a better one. Each must pass its own bar, and the last bar repeats."""
    above = np.flatnonzero(scores > bars[0])
    chosen: set[int] = set()
    for stretch in above[np.argsort(-scores[above], kind="stable")].tolist():
        if scores[stretch] <= bars[min(len(chosen), len(bars) - 1)]:
            return
        if stretch - 1 not in chosen and stretch + 1 not in chosen:
            chosen.add(stretch)
            yield stretch


def probability(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2


class Skimmer:
    """Each token's embedding sets off a few detectors. A stretch is scored by their strongest and mean responses."""

    def __init__(self, encoder: Granite, weights: Mapping[str, np.ndarray]) -> None:
        self._encoder = encoder
        graph = Graph()  # numpy's product would wake a pool of threads for each page.
        responses = graph.apply("Gemm", "input", weights["detectors.weight"], weights["detectors.bias"], transB=1)
        self._detectors = graph.compile(graph.apply("Relu", responses))
        self._weight, self._bias = weights["signs.weight"], weights["signs.bias"]

    def skim_text(self, text: str) -> Skim:
        return self(token_ids(self._encoder, text))

    def __call__(self, ids: np.ndarray) -> Skim:
        steps = in_steps(ids)
        distinct, places, counts = np.unique(steps, return_inverse=True, return_counts=True)
        rows = self._encoder.rows(distinct)
        responses = self._detectors.run(None, {"input": rows})[0][places]
        peak, mean = responses.max(axis=1), responses.mean(axis=1)
        pooled = np.hstack([np.maximum(peak[:-1], peak[1:]), (mean[:-1] + mean[1:]) / 2])
        logits = np.einsum("sd,od->so", pooled, self._weight) + self._bias
        subject = np.einsum("t,tw->w", (counts * distinct / (distinct + COMMON_TOKENS)).astype(np.float32), rows)
        novelty = (1 / counts)[places].mean(axis=1)
        return Skim(ids, logits, (novelty[:-1] + novelty[1:]) / 2, subject / np.sqrt((subject * subject).sum()))


class Tagger:
    """The encoder's lower layers under a low-rank adapter, with a linear layer on each token."""

    def __init__(self, encoder: Granite, weights: Mapping[str, np.ndarray]) -> None:
        self.encoder = encoder
        adapted = encoder.layer_weights()
        for name in (key.removesuffix(".up") for key in weights if key.endswith(".up")):
            adapted[f"{name}.weight"] = adapted[f"{name}.weight"] + weights[f"{name}.up"] @ weights[f"{name}.down"]
        depth = sum(key.endswith("query.up") for key in weights)
        self._layers = Layers(adapted, ATTENTION_HEADS, depth)
        self._weight, self._bias = weights["tags.weight"], weights["tags.bias"]

    def __call__(self, ids: np.ndarray) -> np.ndarray:
        """Logits, by token and by tag."""
        vectors = self._layers(self.encoder.rows(np.concatenate([[START], ids])))[1:]
        return np.einsum("tw,ow->to", vectors, self._weight) + self._bias


def strongest(logits: np.ndarray) -> np.ndarray:
    """A passage's logit, from those of its tokens: the mean of the strongest, since one odd token proves little."""
    return np.sort(logits, axis=0)[-STRONGEST_TOKENS:].mean(axis=0)
