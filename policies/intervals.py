"""Estimates with 95% intervals. Records that share a group are not counted as independent evidence."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel
from scipy.special import betaincinv, expit, logit, stdtrit

TAIL = 0.025
BINS = 10


class Estimate(BaseModel):
    value: float
    low: float
    high: float
    n: int

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"


class Bin(NamedTuple):
    predicted: float
    observed: Estimate


def group_codes(names: Sequence[object]) -> np.ndarray:
    codes: dict[object, int] = {}
    return np.array([codes.setdefault(name, len(codes)) for name in names], int)


def worst_case_size(groups: np.ndarray) -> float:
    """How many independent records these are worth if the members of a group always agree (Kish)."""
    return len(groups) ** 2 / float((np.bincount(groups) ** 2).sum()) if len(groups) else 0.0


def upper_bound(rate: float, size: float, tail: float) -> float:
    """Clopper and Pearson's. It is exact for a whole number of independent records."""
    return float(betaincinv(rate * size + 1, size - rate * size, 1 - tail)) if rate < 1 and size else 1.0


def lower_bound(rate: float, size: float, tail: float) -> float:
    return 1 - upper_bound(1 - rate, size, tail)


def proportion(flags: ArrayLike, groups: np.ndarray) -> Estimate | None:
    """The exact interval at an effective size (Korn and Graubard). With no spread to go by, the worst case."""
    values = np.asarray(flags, float)
    if not len(values):
        return None
    rate, size = float(values.mean()), worst_case_size(groups)
    # Only the groups that hold the rarer outcome say how it clusters.
    informative_groups = min(len(np.unique(groups[values == outcome])) for outcome in (0, 1))
    if 1e-9 < (half_width := _half_width((values - rate) / len(values), groups, informative_groups)) < np.inf:
        size = min(max(rate * (1 - rate) * (1.96 / half_width) ** 2, size), len(values))
    return Estimate(value=rate, low=lower_bound(rate, size, TAIL), high=upper_bound(rate, size, TAIL), n=len(values))


def weighted_proportion(flags: Sequence[bool], weights: Sequence[float]) -> Estimate:
    """Of a sample in which each record stands for `weights` records. The exact interval at Kish's effective size."""
    rate = float(np.average(flags, weights=weights))
    size = sum(weights) ** 2 / sum(weight**2 for weight in weights)
    return Estimate(value=rate, low=lower_bound(rate, size, TAIL), high=upper_bound(rate, size, TAIL), n=len(flags))


def mean(values: np.ndarray, groups: np.ndarray, top: float = 1) -> Estimate | None:
    """Of values between 0 and `top`."""
    if not len(values):
        return None
    value = float(values.mean())
    half_width = _half_width((values - value) / len(values), groups)
    # A sample that happens to hold no large value does not rule them out.
    unseen = top * upper_bound(0, len(np.unique(groups)), TAIL)
    return Estimate(
        value=value, low=max(0, value - half_width), high=min(top, max(value + half_width, unseen)), n=len(values)
    )


def auc(scores: np.ndarray, truth: np.ndarray, groups: np.ndarray) -> Estimate | None:
    """DeLong's variance, summed by group (Obuchowski), on the logit scale."""
    if truth.all() or not truth.any():
        return None
    placements = np.empty(len(scores))
    for side in True, False:
        own, others = scores[truth == side], np.sort(scores[truth != side])
        below = (np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")) / (2 * len(others))
        placements[truth == side] = below if side else 1 - below
    value = float(placements[truth].mean())
    half_width = _half_width((placements - value) / np.where(truth, truth.sum(), (~truth).sum()), groups)
    # So many separate pairs can all come out one way by luck, which the variance cannot show.
    separation_bound = TAIL ** (1 / min(len(np.unique(groups[truth])), len(np.unique(groups[~truth]))))
    low, high = value, value
    if 0 < value < 1:
        low, high = expit(logit(value) + np.array([-half_width, half_width]) / (value * (1 - value)))
    return Estimate(value=value, low=min(low, separation_bound), high=max(high, 1 - separation_bound), n=len(scores))


def calibration(probabilities: np.ndarray, truth: np.ndarray, groups: np.ndarray) -> tuple[Estimate | None, list[Bin]]:
    """The expected calibration error over ten equal bins, and the bins that hold records."""
    if not len(truth):
        return None, []
    places = np.clip((probabilities * BINS).astype(int), 0, BINS - 1)
    gaps = truth - probabilities
    totals = np.bincount(places, gaps, BINS)
    error = mean(np.where(totals[places] < 0, -gaps, gaps), groups)
    bins = []
    for index in np.unique(places):
        inside = places == index
        if observed := proportion(truth[inside], groups[inside]):
            bins.append(Bin(float(probabilities[inside].mean()), observed))
    if error:
        # Chance alone leaves a gap in each bin, so the estimate runs high by about this much.
        noise = np.sqrt(2 / np.pi * np.bincount(places, probabilities * (1 - probabilities)).clip(0)).sum() / len(truth)
        error.low = max(0, error.low - float(noise))
    return error, bins


def _half_width(influence: np.ndarray, groups: np.ndarray, informative_groups: float = np.inf) -> float:
    """Half the interval of an estimate whose error is the sum of `influence`."""
    totals = np.bincount(groups, influence)[np.bincount(groups) > 0]
    count = len(totals)
    if (freedom := min(count, informative_groups) - 1) < 1:
        return np.inf
    return float(stdtrit(freedom, 1 - TAIL) * np.sqrt((totals**2).sum() * count / (count - 1)))
