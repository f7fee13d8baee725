"""Tell a fault in Decider's fast path from rounding.

How far rounding moves an answer depends on the weights and on the depth, so no fixed limit suits every checkpoint. The
fast path's distance from float32 is judged against that of a plain path which rounds in the same places.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from model_runtime.decider.compared import Compared, Errors
from model_runtime.decider.forward import Operations
from model_runtime.decider.model import Decider, Pass, by_images_in_hand, passes_of
from model_runtime.decider.plain import Plain
from model_runtime.decider.rounded import Rounded
from model_runtime.decider.runner import Features, Runner
from model_runtime.decider.weights import Precision
from model_runtime.known_answers import KNOWN, Check, known_images, sample_requests
from model_runtime.protocol import ModelError, Request

MARGIN = 3
"""A sound path may be this many times as far from float32 as the rounded plain path is, plus the slack."""
SLACK: dict[Precision, float] = {"float32": 0.001, "bfloat16": 0.005, "fp8": 0.02}
"""For what the rounded path leaves out: the order of sums, and the short accumulator of FP8 products."""
COMPARED_LAYERS = 8
"""Later layers launch the same kernels. These hold two attention layers, the second of which reads only the markers."""
PLAIN_BATCH_TOKENS = 2_048


class Drift(NamedTuple):
    questions: int
    largest: float
    mean: float
    """Over questions, of the largest difference in any of their probabilities."""
    changed_answers: int


class Decisions(NamedTuple):
    logits: np.ndarray
    """A row for each question. Unlike a probability near 0 or 1, it shows every error."""
    probabilities: list[np.ndarray]


def decisions(decider: Decider, requests: Sequence[Request], alone: bool = False) -> Decisions:
    """Together the requests make an eager pass, and `alone` they make CUDA graphs."""
    rows, questions = [], []
    for run in by_images_in_hand(requests):
        passes = [planned for planned in passes_of(decider.plan(run)) if not planned.locate]
        groups = [[planned] for planned in passes] if alone else [passes]
        rows += [row for group in groups for found in _run(decider, group, locate=False) for row in found.markers]
        questions += [planned.request.questions[name] for planned in passes for name in planned.questions]
    probabilities = [decider.probabilities(question, row) for question, row in zip(questions, rows, strict=True)]
    return Decisions(np.array(rows), probabilities)


def locate_features(decider: Decider, requests: Sequence[Request]) -> np.ndarray:
    """The span head's features. Spans themselves come and go at the cutoff by rounding alone."""
    texts = [request for request in requests if not request.images]
    passes = [planned for planned in passes_of(decider.plan(texts)) if planned.locate]
    parts = [part.ravel() for found in _run(decider, passes, locate=True) for part in found if part is not None]
    return np.concatenate([np.zeros(0), *parts])


def drift(expected: Decisions, actual: Decisions) -> Drift:
    pairs = list(zip(expected.probabilities, actual.probabilities, strict=True))
    errors = [float(np.abs(a - b).max()) for a, b in pairs] or [0.0]
    changed = sum(int(a.argmax() != b.argmax()) for a, b in pairs)
    return Drift(len(pairs), max(errors), sum(errors) / len(errors), changed)


def relative_error(expected: np.ndarray, actual: np.ndarray) -> float:
    return float(np.linalg.norm(actual - expected) / max(float(np.linalg.norm(expected)), 1e-9))


def plain_twin(decider: Decider) -> Decider:
    """Float32 arithmetic on the same weights."""
    return _twin(decider, [Plain(decider.checkpoint.geometry, locate) for locate in decider.runner.operations])


def check_drift(decider: Decider, requests: Sequence[Request]) -> Iterator[Check]:
    if decider.precision != "float32":
        yield check_operations(decider, requests)
    yield from check_whole_model(decider, requests)


def check_operations(decider: Decider, requests: Sequence[Request]) -> Check:
    """Reports the operation that is furthest over its limit, or else nearest to it."""
    weights, precision = decider.runner.weights, decider.precision
    compared = [Compared(fast, _rounded(decider, locate)) for locate, fast in decider.runner.operations.items()]
    first_layers = replace(weights, layers=weights.layers[:COMPARED_LAYERS])
    replace(decider, runner=Runner(first_layers, compared, PLAIN_BATCH_TOKENS)).decide(requests)
    measured = [pair for operations in compared for pair in operations.errors]
    if not measured:
        return Check(f"drift.{precision}.operations", False, {"questions": 0})
    operation, errors = max(measured, key=lambda pair: pair[1].fast / _limit(pair[1], precision))
    return _judge("operations", precision, errors, operation=operation)


def check_whole_model(decider: Decider, requests: Sequence[Request]) -> Iterator[Check]:
    precision, plain, rounded = decider.precision, plain_twin(decider), _rounded_twin(decider)
    # In cached mode, the second run reads the states that the first one kept. The plain path keeps none.
    yield from _check_logits(decider, requests, {"batched": False, "alone": True})

    located = locate_features(plain, requests)
    if located.size:
        errors = Errors(*(relative_error(located, locate_features(path, requests)) for path in (decider, rounded)))
        yield _judge("locate", precision, errors)


def check_images(decider: Decider) -> Iterator[Check]:
    """Images and text in one pass. Every path reads the same tower, so this judges what follows it."""
    requests = [known.request() for known in (*known_images(), KNOWN[0])]
    return _check_logits(decider, requests, {"images": False})


def check_fast_path(decider: Decider) -> None:
    """Refuse to run on kernels that this GPU, driver or compiler gets wrong."""
    decider = replace(decider, mode="cached" if decider.mode == "cached" else "isolated", max_tokens=32_768)
    for check in check_drift(decider, sample_requests(longest=2)):
        if not check.passed:
            raise ModelError(
                f"the GPU's fast path disagrees with the plain one by more than rounding ({check.name} "
                f"{check.details}): `tamis verify` says more, and --dtype float32 runs the plain path"
            )


def _check_logits(decider: Decider, requests: Sequence[Request], alone: dict[str, bool]) -> Iterator[Check]:
    """`alone` says for each check, by name, whether the requests run one at a time."""
    expected = decisions(plain_twin(decider), requests)
    rounding = relative_error(expected.logits, decisions(_rounded_twin(decider), requests).logits)
    for name, one_at_a_time in alone.items():
        actual = decisions(decider, requests, one_at_a_time)
        errors = Errors(relative_error(expected.logits, actual.logits), rounding)
        check = _judge(name, decider.precision, errors, **drift(expected, actual)._asdict())
        yield check._replace(passed=check.passed and bool(actual.probabilities))


def _limit(errors: Errors, precision: Precision) -> float:
    return MARGIN * errors.rounding + SLACK[precision]


def _judge(name: str, precision: Precision, errors: Errors, **details: object) -> Check:
    limit = _limit(errors, precision)
    figures = {"relative_error": errors.fast, "rounding": errors.rounding, "limit": limit}
    return Check(f"drift.{precision}.{name}", errors.fast <= limit, details | figures)


def _rounded(decider: Decider, locate: bool) -> Rounded:
    return Rounded(decider.checkpoint.geometry, locate, storage=decider.runner.weights.embedding.dtype)


def _rounded_twin(decider: Decider) -> Decider:
    return _twin(decider, [_rounded(decider, locate) for locate in decider.runner.operations])


def _twin(decider: Decider, operations: Sequence[Operations[Any]]) -> Decider:
    return replace(decider, runner=Runner(decider.runner.weights, operations, PLAIN_BATCH_TOKENS))


def _run(decider: Decider, passes: Sequence[Pass], locate: bool) -> list[Features]:
    found = dict(decider.runner.run([prompt for planned in passes for prompt in planned.prompts], locate))
    return [found[index] for index in sorted(found)]
