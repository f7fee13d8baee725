"""The temperature, and the loss by which merge weights are compared."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

TEMPERATURES = 0.05, 20.0


class Scored(NamedTuple):
    """One held-out question."""

    logits: np.ndarray
    target: np.ndarray


def cross_entropy(questions: Sequence[Scored], temperature: float) -> float:
    return float(np.mean([-target @ log_softmax(logits / temperature) for logits, target in questions]))


def fit_temperature(questions: Sequence[Scored]) -> float:
    """Labels are smoothed as in Platt scaling: a few questions, all answered rightly, do not show certainty."""
    doubt = 2 / (len(questions) + 2)
    smoothed = [
        Scored(logits, (1 - doubt) * target + doubt / len(target) if target.max() == 1 else target)
        for logits, target in questions
    ]
    best = minimize_scalar(
        lambda logarithm: cross_entropy(smoothed, math.exp(logarithm)), bounds=np.log(TEMPERATURES), method="bounded"
    )
    return math.exp(best.x)
