"""Run the fast path, and repeat each of its operations in float32 on the same inputs.

Rounding compounds over the layers until it hides a wrong kernel. Within one operation it does not.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor

from model_runtime.decider.forward import Operations
from model_runtime.decider.layout import Layout
from model_runtime.decider.plain import Plain
from model_runtime.decider.rounded import Rounded
from model_runtime.decider.weights import DeltaNet, Linear


class Errors(NamedTuple):
    """Two relative distances from float32."""

    fast: float
    rounding: float
    """Of the plain path, when it rounds as the fast one does."""


class Feeds(NamedTuple):
    """The fast path's feed may be FP8, so it is judged through the product that takes it."""

    operation: str
    fast: Any
    exact: Tensor


def row_error(expected: Tensor, actual: Tensor) -> float:
    """The root mean square of each row's relative error. A few tokens with huge activations do not decide it."""
    expected, actual = expected.flatten(1), actual.flatten(1).float()
    errors = (actual - expected).norm(dim=1) / expected.norm(dim=1).clamp_min(1e-9)
    return errors.square().mean().sqrt().item()


class Compared:
    def __init__(self, fast: Operations[Any], rounded: Rounded) -> None:
        self.locate, self.tile_rows = fast.locate, fast.tile_rows
        self.activations = fast.activations
        self.errors: list[tuple[str, Errors]] = []
        self._fast, self._rounded, self._exact = fast, rounded, Plain(rounded.geometry, fast.locate)

    def project(self, x: Feeds, linear: Linear) -> Tensor:
        result = self._fast.project(x.fast, linear)
        return self._record(f"{x.operation}+project", result, lambda plain: plain.project(x.exact, linear))

    def norm(self, hidden: Tensor, update: Tensor | None, weight: Tensor, *into: Linear) -> Feeds:
        total = hidden.clone() if update is None else hidden + update
        fast = self._fast.norm(hidden, update, weight, *into)
        self._record("residual", hidden, lambda _: total)
        return Feeds("norm", fast, self._exact.norm(total, None, weight))

    def swiglu(self, gate_up: Tensor, into: Linear) -> Feeds:
        return Feeds("swiglu", self._fast.swiglu(gate_up, into), self._exact.swiglu(gate_up.float(), into))

    def delta_rule(
        self, qkv: Tensor, gates: Tensor, mixer: DeltaNet, layout: Layout, held: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        result, states = self._fast.delta_rule(qkv, gates, mixer, layout, held)
        inputs = qkv.float(), gates.float(), mixer, layout, held
        return self._record("delta_rule", result, lambda plain: plain.delta_rule(*inputs)[0]), states

    def gated_norm(self, x: Tensor, gate: Tensor, weight: Tensor, into: Linear) -> Feeds:
        exact = self._exact.gated_norm(x.float(), gate.float(), weight, into)
        return Feeds("gated_norm", self._fast.gated_norm(x, gate, weight, into), exact)

    def rotate(self, heads: Tensor, weight: Tensor | None, cos: Tensor, sin: Tensor) -> Tensor:
        result = self._fast.rotate(heads, weight, cos, sin)
        return self._record("rotate", result, lambda plain: plain.rotate(heads.float(), weight, cos, sin))

    def attend(self, query: Tensor, key: Tensor, value: Tensor, tiles: Tensor) -> Tensor:
        result = self._fast.attend(query, key, value, tiles)
        inputs = query.float(), key.float(), value.float(), tiles
        return self._record("attend", result, lambda plain: plain.attend(*inputs))

    def gate(self, x: Tensor, gate: Tensor | None, into: Linear) -> Feeds:
        exact = self._exact.gate(x.float(), None if gate is None else gate.float(), into)
        return Feeds("gate", self._fast.gate(x, gate, into), exact)

    def _record(self, operation: str, result: Tensor, repeat: Callable[[Plain], Tensor]) -> Tensor:
        exact = repeat(self._exact)
        self.errors.append((operation, Errors(row_error(exact, result), row_error(exact, repeat(self._rounded)))))
        return result
