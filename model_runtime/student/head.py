"""A head of format 1: a linear layer on the words; another, and trees, on its output and the counts; and a blend.

Such heads are read, and no longer fitted. One works on one record at a time, with no BLAS call.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from model_runtime.student.features import Features

FLOOR = 0.002
STAGES = 3


class TreeHead(NamedTuple):
    linear: np.ndarray
    """Options by words."""
    combined: np.ndarray
    """Options by inputs, then a bias."""
    limits: np.ndarray
    """The least and the greatest of each input in the fit, past which the second layer must not extrapolate."""
    roots: np.ndarray
    feature: np.ndarray
    """For each node of every tree, the input that it tests, or -1 at a leaf."""
    threshold: np.ndarray
    target: np.ndarray
    """A node's left child, with the right one next to it, or a leaf's row of `leaves`."""
    leaves: np.ndarray
    """Probabilities in 255ths."""
    blend: np.ndarray
    """The weights of the three stages, then a bias for each option."""
    targets: np.ndarray = np.zeros(0)
    """Of each real record of the fit. With `held_out`, what a cascade sets its bar by."""
    held_out: np.ndarray = np.zeros(0)
    """What was predicted for each view of that record by a fit without its group."""

    def probabilities(self, features: Features) -> np.ndarray:
        return softmax((self.blend[:STAGES, None] * self._stages(features)).sum(axis=0) + self.blend[STAGES:])

    def tensors(self, prefix: str) -> dict[str, np.ndarray]:
        return {f"{prefix}/{part}": array for part, array in self._asdict().items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray], prefix: str) -> Self:
        return cls(*(tensors[f"{prefix}/{part}"] for part in cls._fields))

    def _stages(self, features: Features) -> np.ndarray:
        """The log-probabilities of the two linear layers and of the trees."""
        by_words = softmax((self.linear * features.words).sum(axis=1))
        inputs = np.concatenate([by_words, features.counts])
        scaled = np.clip(np.concatenate([np.log(by_words + FLOOR), features.counts]), *self.limits)
        by_both = softmax((self.combined * np.append(scaled, np.ones(1))).sum(axis=1))
        nodes = self.roots
        while (inner := (tested := self.feature.take(nodes)) >= 0).any():  # Quicker than indexing.
            nodes = np.where(inner, self.target.take(nodes) + (inputs.take(tested) > self.threshold.take(nodes)), nodes)
        votes = self.leaves[self.target[nodes]].sum(axis=0)
        return np.log(np.stack([by_words, by_both, votes / votes.sum()]) + FLOOR)


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)
