"""Attention and DeltaNet with gradients, over the runtime's packed layout."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import sdpa_kernel

from model_runtime.decider.geometry import Geometry
from model_runtime.decider.layout import CHUNK, Layout
from model_runtime.decider.plain import Plain
from model_runtime.decider.vision import ATTENTION_BACKENDS

CLOSED_BIAS = -6.0
"""Added to the scores of later tokens as warming starts. It leaves attention almost causal."""


class Sight(NamedTuple):
    """Who attends to whom. In `order`, each prompt's tokens lie together: its context, then its blocks."""

    order: Tensor
    inverse: Tensor
    lengths: list[int]
    dtype: torch.dtype
    biases: list[Tensor | None]
    """For each prompt, what is added to its scores. None where every token sees every other."""


def sight_of(layout: Layout, openness: float, dtype: torch.dtype, device: torch.device) -> Sight:
    """`layout` is on the host, with one tile a segment. `openness` runs from 0, causal, to 1, as served."""
    tiles = {start: (end, ranges) for start, end, *ranges in layout.tiles.tolist()}
    segments = [[start] for start in layout.contexts.bounds.tolist()[:-1]]
    for start, parent in zip(layout.blocks.bounds.tolist(), layout.parents.tolist(), strict=False):
        segments[parent].append(start)

    orders = []
    biases: list[Tensor | None] = []
    for starts in segments:
        tokens = torch.cat([torch.arange(start, tiles[start][0]) for start in starts])
        seen = torch.stack([_within(tokens, *tiles[start][1]) for start in starts])
        orders.append(tokens)
        if openness == 1 and seen.all():
            biases.append(None)
            continue
        sizes = torch.tensor([tiles[start][0] - start for start in starts], device=device)
        bias = torch.where(seen, 0, -math.inf).to(device, dtype).repeat_interleave(sizes, 0)
        if openness < 1:
            bias += torch.full_like(bias, CLOSED_BIAS * (1 - openness)).triu_(1)
        biases.append(bias)
    order = torch.cat(orders).to(device)
    return Sight(order, order.argsort(), [len(tokens) for tokens in orders], dtype, biases)


def _within(tokens: Tensor, start: int, end: int, other_start: int, other_end: int) -> Tensor:
    return ((start <= tokens) & (tokens < end)) | ((other_start <= tokens) & (tokens < other_end))


def attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, sight: Sight, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    """An attention function for transformers. Its tensors are 1 x heads x tokens x head size."""

    def by_prompt(heads: Tensor) -> Sequence[Tensor]:
        rows = heads[0].transpose(0, 1).to(sight.dtype).index_select(0, sight.order)
        # CUDA's one kernel that takes a bias does not take grouped heads.
        rows = rows.repeat_interleave(query.shape[1] // heads.shape[1], 1)
        return [part.transpose(0, 1)[None] for part in rows.split(sight.lengths)]

    with torch.autocast(query.device.type, enabled=False), sdpa_kernel(ATTENTION_BACKENDS):
        mixed = [
            functional.scaled_dot_product_attention(*inputs, scale=scaling)[0].transpose(0, 1)
            for inputs in zip(by_prompt(query), by_prompt(key), by_prompt(value), sight.biases, strict=True)
        ]
    return torch.cat(mixed).index_select(0, sight.inverse)[None], None


class ForkedDeltaNet(nn.Module):
    """transformers' Gated DeltaNet layer, in which each block goes on from its context's state and window."""

    def __init__(self, layer: Any, geometry: Geometry) -> None:
        super().__init__()
        self.geometry = geometry
        self.in_proj_qkv, self.in_proj_z = layer.in_proj_qkv, layer.in_proj_z
        self.in_proj_a, self.in_proj_b = layer.in_proj_a, layer.in_proj_b
        self.conv1d, self.A_log, self.dt_bias = layer.conv1d, layer.A_log, layer.dt_bias
        self.norm, self.out_proj = layer.norm, layer.out_proj

    def forward(self, hidden_states: Tensor, layout: Layout, **_: Any) -> Tensor:
        g, x = self.geometry, hidden_states[0]
        qkv = self.in_proj_qkv(x)
        padded, taps = functional.pad(qkv, (0, 0, 0, 1)), self.conv1d.weight[:, 0].T.float()
        convolved = qkv * taps[3]
        for tap in range(3):  # Row -1 is the zeros before a sequence's start.
            convolved = convolved + padded[layout.window[:, tap]] * taps[tap]
        qk, value = functional.silu(convolved).tensor_split([2 * g.key_width], 1)
        qk = qk.unflatten(1, (2, -1, g.linear_key_head_dim))
        query, key = (qk * torch.rsqrt(qk.square().sum(-1, keepdim=True) + 1e-6)).to(qkv.dtype).unbind(1)
        value = value.unflatten(1, (g.linear_num_value_heads, -1)).to(qkv.dtype)
        decay = -self.A_log.float().exp() * functional.softplus(self.in_proj_a(x).float() + self.dt_bias)
        inputs = query, key, value, decay, self.in_proj_b(x).sigmoid()

        scan = scan_with_kernel if x.is_cuda and qkv.dtype != torch.float32 else partial(scan_plainly, g)
        fork = int(layout.blocks.bounds[0])
        contexts, states = scan([tensor[:fork] for tensor in inputs], layout.contexts.bounds, None)
        blocks, _states = scan(
            [tensor[fork:] for tensor in inputs], layout.blocks.bounds - fork, states[layout.parents]
        )
        mixed = torch.cat([contexts, blocks])
        return self.out_proj(self.norm(mixed, self.in_proj_z(x).view(mixed.shape)).flatten(1))[None]


def scan_plainly(g: Geometry, inputs: list[Tensor], bounds: Tensor, states: Tensor | None) -> tuple[Tensor, Tensor]:
    """The runtime's delta rule, in float32, from each segment's state. Returns the outputs and the last states."""
    query, key, value, decay, strength = (tensor.float().transpose(0, 1) for tensor in inputs)
    query, key = (heads.repeat_interleave(len(value) // len(heads), 0) for heads in (query, key))
    inputs = [query * g.linear_key_head_dim**-0.5, key, value, decay, strength]
    if states is None:
        states = value.new_zeros(len(bounds) - 1, len(value), g.linear_key_head_dim, g.linear_value_head_dim)
    lengths = [end - start for start, end in pairwise(bounds.tolist())]
    plain, outputs, last_states = Plain(g, locate=False), [], []
    with torch.autocast(value.device.type, enabled=False):
        for state, *segment in zip(states, *(tensor.split(lengths, 1) for tensor in inputs), strict=True):
            for chunk in zip(*(tensor.split(CHUNK, 1) for tensor in segment), strict=True):
                mixed, state = plain.delta_step(state, *chunk)
                outputs.append(mixed)
            last_states.append(state)
    return torch.cat(outputs, 1).transpose(0, 1), torch.stack(last_states)


def scan_with_kernel(inputs: list[Tensor], bounds: Tensor, states: Tensor | None) -> tuple[Tensor, Tensor]:
    """As `scan_plainly`, by flash-linear-attention, whose gradients pass through both states."""
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule  # It exists on Linux only.

    query, key, value, decay, strength = (tensor[None] for tensor in inputs)
    mixed, last_states = chunk_gated_delta_rule(
        query,
        key,
        value,
        g=decay,
        beta=strength,
        initial_state=states,
        output_final_state=True,
        cu_seqlens=bounds.long(),
    )
    return mixed[0], last_states
