"""The span head's features to spans of the state."""

import numpy as np

from model_runtime.decider.checkpoint import LocateConfig
from model_runtime.protocol import Span


def find_spans(
    state: str,
    offsets: np.ndarray,
    tokens: np.ndarray,
    question: np.ndarray,
    width_bias: np.ndarray,
    config: LocateConfig,
) -> list[Span]:
    """`offsets` and `tokens` have a row for each token of the context; offsets count from the start of the state."""
    inside = (offsets[:, 1] > offsets[:, 0]) & (offsets[:, 1] > 0)
    offsets = offsets[inside].clip(0, len(state))
    as_start, as_end = np.split(tokens[inside], 2, axis=1)
    start_query, end_query, pair_query, thresholds = np.split(question, config.width * np.arange(1, 4))

    start_scores, end_scores = as_start @ start_query, as_end @ end_query
    starts, ends = (np.argsort(-scores, kind="stable")[: config.proposals] for scores in (start_scores, end_scores))
    pairs = (as_start[starts] * np.tanh(pair_query)) @ as_end[ends].T + start_scores[starts, None] + end_scores[ends]
    widths = ends - starts[:, None] + 1
    i, j = np.nonzero((widths >= 1) & (widths <= config.max_span))
    logits = pairs[i, j] / config.width**0.5 + width_bias[np.log2(widths[i, j]).astype(int)] - thresholds[2]
    scores = np.exp(-np.logaddexp(0, -logits))
    kept = scores >= config.threshold

    best: dict[tuple[int, int], float] = {}
    candidates = offsets[starts[i[kept]], 0], offsets[ends[j[kept]], 1], scores[kept]
    for start, end, score in zip(*(column.tolist() for column in candidates), strict=True):
        text = state[start:end]
        if text.strip():
            place = end - len(text.lstrip()), start + len(text.rstrip())
            best[place] = max(score, best.get(place, 0.0))
    return [Span(start=start, end=end, text=state[start:end], score=best[start, end]) for start, end in sorted(best)]
