"""Compare Decider's fast path with its plain one, in float32 on the same weights."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from model_runtime.decider.model import Decider, passes_of
from model_runtime.decider.plain import Plain
from model_runtime.decider.runner import Runner
from model_runtime.decider.weights import Precision
from model_runtime.known_answers import Check, sample_requests
from model_runtime.protocol import LocateAnswer, ModelError, NoulAnswer, Refusal, Request, Response

TOLERANCE: dict[Precision, float] = {"float32": 0.001, "bfloat16": 0.03, "fp8": 0.15}
"""The most that a probability may differ from the plain path's."""
LOCATE_TOLERANCE: dict[Precision, float] = {"float32": 0.001, "bfloat16": 0.1, "fp8": 0.3}
"""The same for the span head's features, relative to their size: spans come and go at the cutoff by rounding alone."""


class Drift(NamedTuple):
    questions: int
    largest: float
    mean: float
    """Over questions, of the largest difference in any of their probabilities."""
    changed_answers: int


def plain_twin(decider: Decider) -> Decider:
    weights = decider.runner.weights
    operations = [Plain(weights.geometry, locate) for locate in (False, True)]
    return replace(decider, runner=Runner(weights, operations, 2_048))


def drift(expected: Sequence[Response | Refusal], actual: Sequence[Response | Refusal]) -> Drift:
    pairs = list(zip(_probabilities(expected), _probabilities(actual), strict=True))
    errors = [float(np.abs(a - b).max()) for a, b in pairs] or [0.0]
    changed = sum(int(a.argmax() != b.argmax()) for a, b in pairs)
    return Drift(len(pairs), max(errors), sum(errors) / len(errors), changed)


def locate_features(decider: Decider, requests: Sequence[Request]) -> np.ndarray:
    passes = passes_of(decider.plan(requests))
    found = dict(decider.runner.run([prompt for each in passes if each.locate for prompt in each.prompts], locate=True))
    parts = [part.ravel() for index in sorted(found) for part in found[index] if part is not None]
    return np.concatenate([np.zeros(0), *parts])


def relative_error(expected: np.ndarray, actual: np.ndarray) -> float:
    return float(np.linalg.norm(actual - expected) / max(float(np.linalg.norm(expected)), 1e-9))


class Reference:
    """What float32 arithmetic answers on a model's weights. It outlives the model, so that FP8 can be held to it."""

    def __init__(self, decider: Decider, requests: Sequence[Request]) -> None:
        plain = plain_twin(decider)
        self._requests = requests
        self._answers = plain.decide(requests)
        self._located = locate_features(plain, requests)

    def compare(self, decider: Decider) -> Iterator[Check]:
        requests, name = self._requests, f"drift.{decider.precision}"
        # Together the requests make an eager pass, and alone they make CUDA graphs.
        ways = {"batched": decider.decide(requests), "alone": [decider.decide([each])[0] for each in requests]}
        for way, answers in ways.items():
            moved, limit = drift(self._answers, answers), TOLERANCE[decider.precision]
            yield Check(
                f"{name}.{way}", moved.questions > 0 and moved.largest <= limit, moved._asdict() | {"limit": limit}
            )
        if self._located.size:
            error = relative_error(self._located, locate_features(decider, requests))
            limit = LOCATE_TOLERANCE[decider.precision]
            yield Check(f"{name}.locate", error <= limit, {"relative_error": error, "limit": limit})


def check_fast_path(decider: Decider) -> None:
    """Refuse to run on kernels that this GPU, driver or compiler gets wrong."""
    decider = replace(decider, mode="isolated", max_tokens=32_768)
    checks = Reference(decider, sample_requests(longest=2)).compare(decider)
    if failed := [f"{check.name} {check.details}" for check in checks if not check.passed]:
        raise ModelError(
            f"the GPU's fast path disagrees with the plain one ({'; '.join(failed)}): "
            "`tamis verify` says more, and --dtype float32 runs the plain path"
        )


def _probabilities(responses: Sequence[Response | Refusal]) -> list[np.ndarray]:
    return [
        np.array([1 - found.noul, found.noul] if isinstance(found, NoulAnswer) else list(found.probabilities.values()))
        for response in responses
        if isinstance(response, Response)
        for found in response.answers.values()
        if not isinstance(found, LocateAnswer)
    ]
