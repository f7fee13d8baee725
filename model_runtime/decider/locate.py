"""The span head's features to spans of the state."""

import math
from collections.abc import Iterator

import numpy as np

from model_runtime.decider.checkpoint import LocateConfig
from model_runtime.protocol import Span


class SpanFinder:
    def __init__(self, config: LocateConfig, width_bias: list[float]) -> None:
        """`width_bias` includes the start and end biases, which move no ranking."""
        self._config = config
        self._cutoff = math.log(config.threshold / (1 - config.threshold))
        allowed = [width_bias[width.bit_length() - 1] for width in range(1, config.max_span + 1)]
        self._bias_by_width = np.array([-np.inf, *allowed, -np.inf], np.float32)

    def find(self, state: str, offsets: np.ndarray, tokens: np.ndarray, questions: np.ndarray) -> Iterator[list[Span]]:
        """Spans for each question. `offsets` count from the start of the state, and `tokens` has a row for each."""
        inside = (offsets[:, 1] > offsets[:, 0]) & (offsets[:, 1] > 0)
        offsets = offsets[inside].clip(0, len(state))
        as_start, as_end = np.split(tokens[inside], 2, axis=1)
        for question in questions:
            starts, ends, scores = self._candidates(as_start, as_end, question)
            best: dict[tuple[int, int], float] = {}
            for start, end, score in zip(offsets[starts, 0].tolist(), offsets[ends, 1].tolist(), scores, strict=True):
                text = state[start:end]
                if text.strip():
                    place = end - len(text.lstrip()), start + len(text.rstrip())
                    best[place] = max(score, best.get(place, 0.0))
            yield [Span(start=a, end=b, text=state[a:b], score=best[a, b]) for a, b in sorted(best)]

    def _candidates(
        self, as_start: np.ndarray, as_end: np.ndarray, question: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, list[float]]:
        """Cross the best first tokens with the best last ones, and keep the pairs that reach the threshold."""
        width = self._config.width
        start_query, end_query, pair_query = question[: 3 * width].reshape(3, width)
        start_scores, end_scores = as_start @ start_query, as_end @ end_query
        starts, ends = (np.argsort(-scores)[: self._config.proposals] for scores in (start_scores, end_scores))
        pairs = (
            (as_start[starts] * np.tanh(pair_query)) @ as_end[ends].T + start_scores[starts, None] + end_scores[ends]
        )
        logits = pairs / width**0.5 + self._bias_by_width.take(ends - starts[:, None] + 1, mode="clip") - question[-1]
        i, j = np.nonzero(logits >= self._cutoff)
        return starts[i], ends[j], (1 / (1 + np.exp(-logits[i, j]))).tolist()
