"""Fits one head by KL divergence from target probabilities, and predicts each real record without its group."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.model_selection import GroupKFold
from threadpoolctl import threadpool_limits

from model_runtime.student.features import Features
from model_runtime.student.head import FLOOR, STAGES, Head, blended, softmax

FOLDS = 10
INNER_FOLDS = 4
TREES, LEAVES, LEAF_ROWS, TRIED_SHARE = 100, 250, 2, 0.15
LINEAR_PENALTY, COMBINED_PENALTY = 1.0, 20.0
BIAS_PENALTY = 30.0
IDLE_SHARE = 0.1
GROUPED_EXAMPLE_WEIGHT, EXAMPLE_WEIGHT = 0.1, 0.25


class Rows(NamedTuple):
    """One row for each view of each record."""

    words: np.ndarray
    counts: np.ndarray
    targets: np.ndarray
    real: np.ndarray
    group: np.ndarray
    """Empty for an example that owes nothing to a real record."""
    family: np.ndarray
    """Rows of one family are near copies, so none may be scored by a linear layer that saw another."""

    def where(self, chosen: np.ndarray) -> "Rows":
        return Rows(*(column[chosen] for column in self))


@threadpool_limits.wrap(1, "blas")  # numpy and scipy each bring a pool, and on small products they fight.
def fit_head(rows: Rows, balance: float) -> tuple[Head, np.ndarray]:
    """The head, and for each real row what it predicts when its stages are fitted without the row's group."""
    real = rows.where(rows.real)
    stages = np.zeros((len(real.targets), STAGES, real.targets.shape[1]))
    # Fitted on real pages, the linear layer learns to tell their sources apart. Free examples have no source.
    written = _fit_linear(rows, rows.group == "") if (rows.group == "").any() else None
    for _, held in GroupKFold(min(FOLDS, len(set(real.group)))).split(stages, groups=real.group):
        head = _fit_stages(rows, ~np.isin(rows.group, real.group[held]), written, TREES)
        stages[held] = [head.stages(Features(real.words[row], real.counts[row])) for row in held]
    weighted = real.targets * (real.targets.sum(axis=0) + 1) ** -balance
    blend = _fit_blend(stages, weighted / weighted.sum(axis=1).mean())
    if blend[STAGES - 1] < IDLE_SHARE * blend[:STAGES].sum():  # Trees are most of a head's size and time.
        blend[STAGES - 1] = 0
    head = _fit_stages(rows, np.ones(len(rows.real), bool), written, TREES if blend[STAGES - 1] else 1)
    return head._replace(blend=blend), softmax(blended(blend, stages))


def _fit_stages(rows: Rows, kept: np.ndarray, written: tuple[np.ndarray, np.ndarray] | None, trees: int) -> Head:
    linear, by_words = written or _fit_linear(rows, kept)
    weights = np.where(rows.real, 1, np.where(rows.group == "", EXAMPLE_WEIGHT, GROUPED_EXAMPLE_WEIGHT))
    forest = ExtraTreesRegressor(
        trees, max_leaf_nodes=LEAVES, min_samples_leaf=LEAF_ROWS, max_features=TRIED_SHARE, random_state=0
    )
    forest.fit(np.hstack([by_words, rows.counts])[kept], rows.targets[kept], weights[kept])
    inputs = np.hstack([np.log(by_words + FLOOR), rows.counts])[kept]
    return pack(linear, *_fit_combined(inputs, rows.targets[kept] * weights[kept, None]), forest)


def pack(linear: np.ndarray, combined: np.ndarray, limits: np.ndarray, forest: ExtraTreesRegressor) -> Head:
    """Under `max_leaf_nodes`, scikit-learn numbers a node's two children one after the other."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    leaf = np.concatenate([tree.children_left < 0 for tree in trees])
    left = np.concatenate([tree.children_left + root for tree, root in zip(trees, roots, strict=True)])
    return Head(
        linear=np.ascontiguousarray(linear, np.float32),
        combined=np.ascontiguousarray(combined, np.float32),
        limits=limits.astype(np.float32),
        roots=roots.astype(np.int32),
        feature=np.where(leaf, -1, np.concatenate([tree.feature for tree in trees])).astype(np.int16),
        threshold=np.concatenate([tree.threshold for tree in trees]).astype(np.float16),
        target=np.where(leaf, leaf.cumsum() - 1, left).astype(np.int32),
        leaves=np.round(np.concatenate([tree.value[:, :, 0] for tree in trees])[leaf] * 255).astype(np.uint8),
        blend=np.zeros(STAGES + len(linear)),
    )


def _fit_linear(rows: Rows, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights, and each row's probabilities from weights that never saw it, for the trees to learn from."""

    def fit(chosen: np.ndarray) -> np.ndarray:
        return _fit_layer(rows.words[chosen, :-1], rows.targets[chosen], centre, spread, LINEAR_PENALTY)

    # Embeddings share a large common part, which would drown the rest. The last column is the constant 1.
    centre = rows.words[kept, :-1].mean(axis=0)
    spread = rows.words[kept, :-1].std(axis=0).mean() * len(centre) ** 0.5 or 1
    fold = np.array([zlib.crc32(family.encode()) % INNER_FOLDS for family in rows.family])
    linear = fit(kept)
    logits = rows.words @ linear.T
    for number in range(INNER_FOLDS):
        seen = (fold == number) & np.isin(rows.family, rows.family[kept])
        logits[seen] = rows.words[seen] @ fit(kept & (fold != number)).T
    return linear, softmax(logits)


def _fit_combined(inputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Trees know only the regions that they have seen. A linear layer carries a trend over to an unseen source."""
    weights = _fit_layer(inputs, targets, inputs.mean(axis=0), inputs.std(axis=0) + 1e-3, COMBINED_PENALTY)
    return weights, np.stack([inputs.min(axis=0), inputs.max(axis=0)])


def _fit_layer(
    inputs: np.ndarray, targets: np.ndarray, centre: np.ndarray, spread: np.ndarray | float, penalty: float
) -> np.ndarray:
    """Options by inputs, then a bias. Fitted on standardised inputs, and returned for raw ones."""
    standard = np.hstack([(inputs - centre) / spread, np.ones((len(inputs), 1))], dtype=np.float32)
    options = targets.shape[1]
    fitted = _minimise_kl(
        lambda weights: standard @ weights.reshape(options, -1).T.astype(np.float32),
        lambda slope: (slope.T.astype(np.float32) @ standard).ravel(),
        targets,
        np.tile([*[penalty] * len(centre), 1.0], options),
    ).reshape(options, -1)
    weights = fitted[:, :-1] / spread
    return np.column_stack([weights, fitted[:, -1] - weights @ centre])


def _fit_blend(stages: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Leaving a group out tilts a fit away from that group's labels. A negative weight would profit from it."""
    return _minimise_kl(
        lambda blend: blended(blend, stages),
        lambda slope: np.concatenate([np.einsum("rso,ro->s", stages, slope), slope.sum(axis=0)]),
        targets,
        np.array([1.0] * STAGES + [BIAS_PENALTY] * targets.shape[1]),
        [(0, None)] * STAGES + [(None, None)] * targets.shape[1],
    )


def _minimise_kl(
    forward: Callable[[np.ndarray], np.ndarray],
    backward: Callable[[np.ndarray], np.ndarray],
    targets: np.ndarray,
    penalty: np.ndarray,
    bounds: list | None = None,
) -> np.ndarray:
    """The parameters whose logits are nearest to the targets. Cross-entropy differs from KL by a constant."""

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        predicted = softmax(forward(parameters).astype(float))
        value = -(targets * np.log(predicted + 1e-300)).sum() + (penalty * parameters**2).sum() / 2
        slope = predicted * targets.sum(axis=1, keepdims=True) - targets
        return value, backward(slope) + penalty * parameters

    return minimize(loss, np.zeros(len(penalty)), jac=True, bounds=bounds, method="L-BFGS-B", options={"maxiter": 60}).x
