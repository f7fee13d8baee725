"""Fits one head by KL divergence from target probabilities, and predicts each real record without its group."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from sklearn.model_selection import StratifiedGroupKFold
from threadpoolctl import threadpool_limits

from model_runtime.student.head import softmax
from model_runtime.student.network import Network, NetworkHead, corrected, standardised
from tamis.training.students.descent import Parameters, Schedule, forward, offsets, train

FOLDS = 5
GROUPED_EXAMPLE_WEIGHT, RARITY_POWER = 0.15, 0.35
MAX_SHARPNESS = 5
MIN_OPTION_RECORDS = 5
"""With fewer records of an option, a correction would only learn to forget it."""


class Recipe(NamedTuple):
    word_scale: float = 1
    shape_scale: float = 1
    """Like `word_scale`, beside 1 for the other counts."""
    schedule: Schedule = Schedule()
    fits_bias: bool = True
    """Whether the held-out predictions also set a bias for each option."""


class Rows(NamedTuple):
    """One row for each view of each record."""

    words: np.ndarray
    counts: np.ndarray
    shape_width: int
    """So many of the counts, the first, tell the texts' shapes."""
    recipe: Recipe
    targets: np.ndarray
    real: np.ndarray
    group: np.ndarray
    """Empty for an example that owes nothing to a real record."""
    views: np.ndarray
    """How many rows the record has."""
    has_passage: np.ndarray
    base: np.ndarray | None = None
    """The probabilities to correct."""
    gists: np.ndarray | None = None
    """With these, a careful network is tried too."""


@threadpool_limits.wrap(1, "blas")  # Threads would fight over such small products, and change their rounding.
def fit_head(rows: Rows, sure_above: np.ndarray, bias: np.ndarray) -> tuple[NetworkHead, np.ndarray]:
    """The head, and for each real row what it predicts when its networks are fitted without the row's group.

    `bias` is added to each option's logit.
    """
    quick, held_out = _fit_network(rows, rows.words, bias)
    if rows.gists is None:
        return NetworkHead(quick, None, sure_above), held_out
    careful, second = _fit_network(rows, np.hstack([rows.gists, rows.words]), bias)
    unsure = rows.has_passage[rows.real] & ~(held_out > sure_above).any(axis=1)
    combined = np.where(unsure[:, None], second, held_out)
    targets = rows.targets[rows.real]
    if cross_entropy(targets, combined) < cross_entropy(targets, held_out):
        return NetworkHead(quick, careful, sure_above), combined
    return NetworkHead(quick, None, sure_above), held_out


def cross_entropy(targets: np.ndarray, predicted: np.ndarray) -> float:
    return float(-(targets * np.log(predicted + 1e-9)).sum())


def _fit_network(rows: Rows, words: np.ndarray, bias: np.ndarray) -> tuple[Network, np.ndarray]:
    # Embeddings keep their geometry, where each count has a scale of its own.
    word_scale = rows.recipe.word_scale / (words.std(axis=0).mean() or 1)
    centre = np.concatenate([words.mean(axis=0), rows.counts.mean(axis=0)])
    count_scale = 1 / (rows.counts.std(axis=0) + 1e-3)
    count_scale[: rows.shape_width] *= rows.recipe.shape_scale
    scale = np.concatenate([np.full(words.shape[1], word_scale), count_scale], dtype=np.float32)
    inputs = standardised(np.hstack([words, rows.counts]), centre, scale)

    learnt = np.ones(rows.targets.shape[1], bool)
    if rows.base is not None:
        learnt = (rows.targets / rows.views[:, None]).sum(axis=0).round(6) >= MIN_OPTION_RECORDS
        learnt[rows.targets.sum(axis=0).argmax()] = True
    offset = offsets(rows.base, learnt, len(inputs))
    share = (rows.targets * learnt).sum(axis=1)
    targets = (rows.targets * learnt / np.maximum(share, 1e-9)[:, None]).astype(np.float32)
    weights = share * _weights(rows)

    def trained(kept: np.ndarray) -> Parameters:
        return train(inputs, targets, offset, (weights + 1e-12) * kept, words.shape[1], rows.recipe.schedule)

    real = np.flatnonzero(rows.real)
    groups = rows.group[real]
    logits = np.zeros((len(real), len(learnt)))
    for held in _folds(targets[real], groups):
        logits[held] = forward(trained(~np.isin(rows.group, groups[held])), inputs[real[held]])

    fits_bias = rows.recipe.fits_bias and rows.base is None
    sharpness, shift = _calibrate(logits, offset[real], targets[real] * share[real, None], fits_bias)
    bias = bias + shift
    hidden, hidden_bias, output, output_bias = trained(np.ones(len(inputs), bool))
    network = Network(
        centre=centre,
        scale=scale,
        hidden=np.ascontiguousarray(hidden.T, np.float16),
        hidden_bias=hidden_bias,
        output=np.ascontiguousarray(output.T * sharpness, np.float32),
        output_bias=(output_bias * sharpness + bias).astype(np.float32),
        learnt=learnt,
    )
    base = None if rows.base is None else rows.base[real]
    return network, corrected(base, logits * sharpness + bias, learnt)


def _folds(targets: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    """The rows of each fold. Groups with the rarer answers are spread out, so that every fit learns from some."""
    is_commonest = targets.argmax(axis=1) == targets.sum(axis=0).argmax()
    splitter = StratifiedGroupKFold(min(FOLDS, len(set(groups))))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        return [held for _, held in splitter.split(targets, is_commonest, groups)]


def _weights(rows: Rows) -> np.ndarray:
    """Examples are written to make up for the rare options, so those of a rare option count for more."""
    weights = np.where(rows.real, 1, GROUPED_EXAMPLE_WEIGHT)
    written = ~rows.real & (rows.group == "")
    sizes = rows.targets[written].sum(axis=0) + 1
    weights[written] = rows.targets[written] @ (sizes.max() / sizes) ** RARITY_POWER
    return weights


def _calibrate(
    logits: np.ndarray, offset: np.ndarray, targets: np.ndarray, fits_bias: bool
) -> tuple[float, np.ndarray]:
    """The factor, and the bias for each option, that bring held-out logits nearest to the targets.

    Without the bias, a small factor draws every answer toward even odds, however rare it is. Leaving a group out tilts
    a fit away from that group's labels, and a negative factor would profit from the tilt.
    """

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        predicted = softmax(offset + logits * parameters[0] + parameters[1:])
        errors = predicted * targets.sum(axis=1, keepdims=True) - targets
        slope = np.append((errors * logits).sum(), errors.sum(axis=0))
        return cross_entropy(targets, predicted) + parameters @ parameters / 2, slope + parameters

    bias_bounds = (None, None) if fits_bias else (0, 0)
    bounds = [(0, MAX_SHARPNESS)] + [bias_bounds] * targets.shape[1]
    fitted = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    return fitted[0], fitted[1:]
