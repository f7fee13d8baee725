"""The forward pass's operations in torch: what a CPU runs, and what the Triton kernels are checked against."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from model_runtime.decider.geometry import Geometry
from model_runtime.decider.layout import CHUNK, Layout
from model_runtime.decider.weights import DeltaNet, Linear


@dataclass(frozen=True)
class Plain:
    geometry: Geometry
    locate: bool
    dtype: torch.dtype = torch.float32
    """Of the matrix products, however the weights are stored. All else is float32."""
    tile_rows: int = 8192

    @property
    def activations(self) -> torch.dtype:
        return torch.float32

    def project(self, x: Tensor, linear: Linear) -> Tensor:
        x = x.to(self.dtype)
        y = (x @ linear.weight.to(self.dtype).T).float()
        if linear.scales is not None:
            y *= linear.scales.T
        if linear.bias is not None:
            y += linear.bias
        if self.locate and linear.down is not None and linear.up is not None:
            y += x @ linear.down.to(self.dtype).T @ linear.up.to(self.dtype).T
        return y

    def norm(self, hidden: Tensor, update: Tensor | None, weight: Tensor, *into: Linear) -> Tensor:
        if update is not None:
            hidden += update
        return self._rms_norm(hidden, weight)

    def swiglu(self, gate_up: Tensor, into: Linear) -> Tensor:
        gate, up = gate_up.chunk(2, 1)
        return functional.silu(gate).mul_(up)

    def delta_rule(
        self, qkv: Tensor, gates: Tensor, mixer: DeltaNet, layout: Layout, held: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        g = self.geometry
        heads = g.linear_num_value_heads
        padded = functional.pad(qkv, (0, 0, 0, 1))  # Row -1 is the zeros before a sequence's start.
        convolved = qkv[: len(gates)] * mixer.taps[3]
        for tap in range(3):
            convolved.addcmul_(padded[layout.window[:, tap]], mixer.taps[tap])
        qk, value = functional.silu(convolved, inplace=True).tensor_split([2 * g.key_width], 1)
        qk = qk.unflatten(1, (2, -1, g.linear_key_head_dim))
        qk = qk * torch.rsqrt(qk.square().sum(-1, keepdim=True) + 1e-6)
        query, key = qk.repeat_interleave(heads // g.linear_num_key_heads, 2).unbind(1)
        decay = -mixer.decay_log.exp() * functional.softplus(gates[:, :heads] + mixer.decay_bias)
        value = value.unflatten(1, (heads, -1))
        inputs = query * g.linear_key_head_dim**-0.5, key, value, decay, gates[:, heads:].sigmoid()
        out = torch.empty_like(value)

        def scan(start: int, end: int, state: Tensor) -> Tensor:
            for at in range(start, end, CHUNK):
                chunk = slice(at, min(at + CHUNK, end))
                mixed, state = self.delta_step(state, *(x[chunk].transpose(0, 1) for x in inputs))
                out[chunk] = mixed.transpose(0, 1)
            return state

        empty = qkv.new_zeros(heads, g.linear_key_head_dim, g.linear_value_head_dim)
        states = [scan(start, end, empty) for start, end in pairwise(layout.contexts.bounds.tolist())]
        forks = states if held is None else [*states, *held]
        for (start, end), parent in zip(pairwise(layout.blocks.bounds.tolist()), layout.parents.tolist(), strict=True):
            scan(start, end, forks[parent])
        return out, torch.stack(states)

    def delta_step(
        self, state: Tensor, query: Tensor, key: Tensor, value: Tensor, decay: Tensor, strength: Tensor
    ) -> tuple[Tensor, Tensor]:
        """S ← e^decay S; S ← S + k (strength (v − Sᵀk))ᵀ; o = Sᵀq, for a chunk of tokens. Heads come first."""
        total = decay.cumsum(1)[..., None]
        between = (total - total.mT).tril().exp().tril()
        since_entry = total.exp()
        overlap = strength[..., None] * (key @ key.mT) * between
        surprise = strength[..., None] * (value - since_entry * (key @ state))
        written = torch.linalg.solve_triangular(overlap, surprise, upper=False, unitriangular=True)
        out = since_entry * (query @ state) + ((query @ key.mT) * between) @ written
        return out, state * since_entry[:, -1:] + (key * between[:, -1, :, None]).mT @ written

    def gated_norm(self, x: Tensor, gate: Tensor, weight: Tensor, into: Linear) -> Tensor:
        return (self._rms_norm(x, weight) * functional.silu(gate)).flatten(1)

    def rotate(self, heads: Tensor, weight: Tensor | None, cos: Tensor, sin: Tensor) -> Tensor:
        if weight is not None:
            heads = self._rms_norm(heads, weight)
        a, b, rest = heads.tensor_split([cos.shape[1], 2 * cos.shape[1]], 2)
        cos, sin = cos[:, None], sin[:, None]
        return torch.cat([a * cos - b * sin, b * cos + a * sin, rest], 2)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, tiles: Tensor) -> Tensor:
        group = self.geometry.group
        rows = query.unflatten(1, (-1, group)).transpose(0, 1).flatten(1, 2)[None]
        out = torch.empty_like(rows)
        for start, end, a, b, c, d in tiles.tolist():
            keys, values = (torch.cat([x[a:b], x[c:d]]).transpose(0, 1)[None] for x in (key, value))
            out[:, :, start:end] = functional.scaled_dot_product_attention(rows[:, :, start:end], keys, values)
        return out[0].unflatten(1, (-1, group)).transpose(0, 1).flatten(1, 2)

    def gate(self, x: Tensor, gate: Tensor | None, into: Linear) -> Tensor:
        return (x if gate is None else x * gate.sigmoid()).flatten(1)

    def _rms_norm(self, x: Tensor, weight: Tensor) -> Tensor:
        return functional.rms_norm(x, weight.shape, weight, self.geometry.rms_norm_eps)
