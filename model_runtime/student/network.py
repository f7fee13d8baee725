"""One question's head: a quick network, and a careful one for the states that leave the first unsure.

Each has one hidden layer, and may correct a base student's answer. A head works on one record at a time, with no BLAS
call, so an answer is the same to the last bit in any batch.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from model_runtime.student.features import Features
from model_runtime.student.head import softmax

MAX_DEVIATIONS = 6
"""Past so many standard deviations from the mean of the fit, an input counts for no more."""
LEAST_PROBABILITY = 1e-6


@dataclass(frozen=True)
class Network:
    centre: np.ndarray
    scale: np.ndarray
    hidden: np.ndarray
    """Units by inputs, in 16 bits."""
    hidden_bias: np.ndarray
    output: np.ndarray
    """Options by units."""
    output_bias: np.ndarray
    learnt: np.ndarray
    """Whether the fit could judge each option. The others keep exactly the base's probability."""

    def probabilities(self, inputs: np.ndarray, base: np.ndarray | None) -> np.ndarray:
        standard = standardised(inputs, self.centre, self.scale)
        units = np.maximum(np.einsum("ui,i->u", self._hidden, standard) + self.hidden_bias, 0)
        return corrected(base, (self.output * units).sum(axis=1) + self.output_bias, self.learnt)

    def tensors(self, prefix: str) -> dict[str, np.ndarray]:
        return {f"{prefix}/{field.name}": getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray], prefix: str) -> Self:
        return cls(*(tensors[f"{prefix}/{field.name}"] for field in fields(cls)))

    @cached_property
    def _hidden(self) -> np.ndarray:
        return self.hidden.astype(np.float32)


class NetworkHead(NamedTuple):
    quick: Network
    careful: Network | None
    """It also reads the gist, which takes the encoder's layers."""
    sure_above: np.ndarray
    """For each option, the probability past which the quick answer stands."""
    targets: np.ndarray = np.zeros(0)
    """Of each real record of the fit. With `held_out`, what a cascade sets its bar by."""
    held_out: np.ndarray = np.zeros(0)
    """What was predicted for each view of that record by a fit without its group."""

    def probabilities(
        self, features: Features, gist: Callable[[str], np.ndarray], base: np.ndarray | None = None
    ) -> np.ndarray:
        quick = self.quick.probabilities(np.concatenate([features.words, features.counts]), base)
        if self.careful is None or not features.passage or (quick > self.sure_above).any():
            return quick
        return self.careful.probabilities(
            np.concatenate([gist(features.passage), features.words, features.counts]), base
        )

    def tensors(self, prefix: str) -> dict[str, np.ndarray]:
        tensors = {f"{prefix}/{part}": getattr(self, part) for part in ("sure_above", "targets", "held_out")}
        tensors |= self.quick.tensors(f"{prefix}/quick")
        if self.careful:
            tensors |= self.careful.tensors(f"{prefix}/careful")
        return tensors

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray], prefix: str) -> Self:
        has_careful = f"{prefix}/careful/hidden" in tensors
        return cls(
            Network.from_tensors(tensors, f"{prefix}/quick"),
            Network.from_tensors(tensors, f"{prefix}/careful") if has_careful else None,
            *(tensors[f"{prefix}/{part}"] for part in ("sure_above", "targets", "held_out")),
        )


def standardised(inputs: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return np.clip((inputs - centre) * scale, -MAX_DEVIATIONS, MAX_DEVIATIONS)


def corrected(base: np.ndarray | None, logits: np.ndarray, learnt: np.ndarray) -> np.ndarray:
    """The logits move probability among the learnt options, which together keep the share that the base gave them."""
    if base is None:
        return softmax(logits.astype(float))
    moved = softmax(np.where(learnt, np.log(base + LEAST_PROBABILITY) + logits, -np.inf))
    return np.where(learnt, moved * (base * learnt).sum(axis=-1, keepdims=True), base)
