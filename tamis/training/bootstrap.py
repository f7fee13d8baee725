"""Bootstrap intervals that draw whole groups, for figures and for differences between two models on the same rows."""

from collections.abc import Callable, Sequence

import numpy as np

from policies.intervals import TAIL, Estimate, group_codes

RESAMPLES = 1_000

Statistic = Callable[[np.ndarray], float]
"""A figure from the weight of each row. It may be NaN, if a resample lacks the rows that it needs."""


def bootstrap(statistic: Statistic, groups: Sequence[str]) -> Estimate:
    """With a 95% percentile interval. `groups` has each row's group, and the same groups give the same resamples."""
    codes = group_codes(groups)
    count, rng = codes.max() + 1, np.random.default_rng(0)
    draws = [statistic(rng.multinomial(count, np.full(count, 1 / count))[codes]) for _ in range(RESAMPLES)]
    low, high = np.nanquantile(draws, [TAIL, 1 - TAIL])
    return Estimate(value=statistic(np.ones(len(codes))), low=low, high=high, n=len(codes))


def difference(before: Statistic, after: Statistic, groups: Sequence[str]) -> Estimate:
    return bootstrap(lambda weights: after(weights) - before(weights), groups)


def mean_of(values: np.ndarray) -> Statistic:
    return lambda weights: float(np.average(values, weights=weights))


def auc_of(scores: np.ndarray, truth: np.ndarray) -> Statistic:
    levels, ranks = np.unique(scores, return_inverse=True)

    def auc(weights: np.ndarray) -> float:
        positive, negative = (np.bincount(ranks[side], weights[side], len(levels)) for side in (truth, ~truth))
        pairs = positive.sum() * negative.sum()
        return float(positive @ (negative.cumsum() - negative / 2) / pairs) if pairs else np.nan

    return auc


def f1_of(counts: np.ndarray) -> Statistic:
    """Each row counts its matched, labelled and found spans. To find nothing where there is nothing is right."""

    def f1(weights: np.ndarray) -> float:
        matched, labelled, found = weights @ counts
        return float(2 * matched / (labelled + found)) if labelled + found else 1.0

    return f1
