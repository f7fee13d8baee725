"""The plain path, rounded wherever the fast path rounds. Its distance from float32 is what rounding alone costs."""

from dataclasses import dataclass

import torch
from torch import Tensor

from model_runtime.decider.plain import Plain
from model_runtime.decider.weights import FP8_MAX, Linear


@dataclass(frozen=True)
class Rounded(Plain):
    """The arithmetic stays float32, so that a fault in the GPU's 16-bit or FP8 products cannot excuse itself."""

    storage: torch.dtype = torch.bfloat16

    def round(self, x: Tensor) -> Tensor:
        return x.to(self.storage).float()

    def round_to_fp8(self, x: Tensor) -> Tensor:
        scales = x.abs().amax(1, keepdim=True).clamp_min(1e-12) / FP8_MAX
        return (x / scales).to(torch.float8_e4m3fn).float() * scales

    def project(self, x: Tensor, linear: Linear) -> Tensor:
        x = self.round(x) if linear.scales is None else self.round_to_fp8(x)
        return self.round(super().project(x, linear))

    def rotate(self, heads: Tensor, weight: Tensor | None, cos: Tensor, sin: Tensor) -> Tensor:
        return self.round(super().rotate(heads, weight, cos, sin))

    def attend(self, query: Tensor, key: Tensor, value: Tensor, tiles: Tensor) -> Tensor:
        return self.round(super().attend(query, key, value, tiles))

    def delta_step(
        self, state: Tensor, query: Tensor, key: Tensor, value: Tensor, decay: Tensor, strength: Tensor
    ) -> tuple[Tensor, Tensor]:
        """In flash-linear-attention's order. It rounds two terms before it subtracts them, and they may be close."""
        query, key, value, strength = map(self.round, (query, key, value, strength[..., None]))
        total = decay.cumsum(1)[..., None]
        between = (total - total.mT).tril().exp().tril()
        since_entry = total.exp()
        overlap = strength * (key @ key.mT) * between
        identity = torch.eye(overlap.shape[1], device=overlap.device)
        inverse = self.round(torch.linalg.solve_triangular(overlap, identity, upper=False, unitriangular=True))
        solved_values = self.round(inverse @ self.round(strength * value))
        solved_keys = self.round(inverse @ self.round(strength * since_entry * key))
        stored_state = self.round(state)
        written = solved_values - solved_keys @ stored_state
        out = since_entry * (query @ stored_state) + self.round((query @ key.mT) * between) @ self.round(written)
        return self.round(out), state * since_entry[:, -1:] + key.mT @ self.round(written * between[:, -1, :, None])
