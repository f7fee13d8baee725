"""Trains one network with AdamW, in numpy, so that a fit needs no torch."""

from typing import NamedTuple

import numpy as np

from model_runtime.student.head import softmax
from model_runtime.student.network import LEAST_PROBABILITY

UNITS = 64
WARM_UP_STEPS, BATCH = 20, 128
LEARNING_RATE, WEIGHT_DECAY = 3e-3, 0.1
WORD_DROPOUT, UNIT_DROPOUT, COUNT_NOISE = 0.5, 0.2, 0.2
NOISE_ROWS = 1024
"""Noise is drawn once and reused, since drawing it takes longer than a step."""

Parameters = list[np.ndarray]
"""The hidden layer, inputs by units, and its bias; the output layer, units by options, and its bias."""


class Schedule(NamedTuple):
    epochs: int = 8
    min_steps: int = 400
    members: int = 1
    """So many networks are trained from different seeds, and their logits averaged."""


def forward(parameters: Parameters, inputs: np.ndarray) -> np.ndarray:
    hidden, hidden_bias, output, output_bias = parameters
    return np.maximum(inputs @ hidden + hidden_bias, 0) @ output + output_bias


def offsets(base: np.ndarray | None, learnt: np.ndarray, rows: int) -> np.ndarray:
    """The logits that a network's own are added to."""
    start = np.zeros((rows, len(learnt))) if base is None else np.log(base + LEAST_PROBABILITY)
    return np.where(learnt, start, -np.inf).astype(np.float32)


def train(
    inputs: np.ndarray, targets: np.ndarray, offset: np.ndarray, weights: np.ndarray, words: int, schedule: Schedule
) -> Parameters:
    """The first `words` inputs are embeddings, and the rest are counts. Rows are drawn by their weights."""
    steps = max(schedule.min_steps, schedule.epochs * int(np.count_nonzero(weights)) // BATCH)
    members = [_descend(inputs, targets, offset, weights, words, steps, seed) for seed in range(schedule.members)]
    hidden, hidden_bias, output, output_bias = zip(*members, strict=True)
    # Side by side, the members' units make one wider network.
    return [np.hstack(hidden), np.hstack(hidden_bias), np.vstack(output) / len(members), np.mean(output_bias, axis=0)]


def _descend(
    inputs: np.ndarray, targets: np.ndarray, offset: np.ndarray, weights: np.ndarray, words: int, steps: int, seed: int
) -> Parameters:
    rng = np.random.default_rng(seed)
    width, options = inputs.shape[1], targets.shape[1]
    hidden = rng.standard_normal((width, UNITS), np.float32) * (0.5 / width**0.5)
    parameters = [hidden, *(np.zeros(shape, np.float32) for shape in (UNITS, (UNITS, options), options))]
    _, hidden_bias, output, output_bias = parameters
    means, squares = ([np.zeros_like(parameter) for parameter in parameters] for _ in range(2))
    kept, noise = np.ones((NOISE_ROWS, width), np.float32), np.zeros((NOISE_ROWS, width), np.float32)
    kept[:, :words] = _dropout(rng, (NOISE_ROWS, words), WORD_DROPOUT)
    noise[:, words:] = rng.normal(0, COUNT_NOISE, (NOISE_ROWS, width - words))

    for step, batch in enumerate(rng.choice(len(inputs), (steps, BATCH), p=weights / weights.sum())):
        first = rng.integers(NOISE_ROWS - BATCH)
        noisy = inputs[batch] * kept[first : first + BATCH] + noise[first : first + BATCH]
        active = _dropout(rng, (BATCH, UNITS), UNIT_DROPOUT)
        units = np.maximum(noisy @ hidden + hidden_bias, 0) * active
        errors = (softmax(units @ output + output_bias + offset[batch]) - targets[batch]) / BATCH
        unit_errors = (errors @ output.T) * (units > 0) * active
        gradients = noisy.T @ unit_errors, unit_errors.sum(axis=0), units.T @ errors, errors.sum(axis=0)

        rate = LEARNING_RATE * min(1, (step + 1) / WARM_UP_STEPS) * (1 - step / steps)
        for parameter, gradient, mean, square in zip(parameters, gradients, means, squares, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            if parameter.ndim == 2:
                parameter *= 1 - rate * WEIGHT_DECAY
            parameter -= rate * mean / (np.sqrt(square) + 1e-8)
    return parameters


def _dropout(rng: np.random.Generator, shape: tuple[int, int], share: float) -> np.ndarray:
    return (rng.random(shape, np.float32) > share).astype(np.float32) / (1 - share)
