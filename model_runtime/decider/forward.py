"""Decider's forward pass, over any set of operations.

- Prompts are packed end to end, with no padding and no masks: the layout says who sees whom.
- Attention is bidirectional. DeltaNet is causal, and each question forks its context's state and convolution window.
- Llama is the same with less: no DeltaNet layers, and attention with no norms and no gate.
- A state that the cache holds is not read again: what it left in a layer is appended to that layer's own rows.
- An image enters as its tokens' embeddings, with a row and a column in their positions. No operation knows of it.
- The residual stream is float32 in every precision.
- Decisions are read at the markers, so the last layer computes queries and its MLP nowhere else.
"""

from collections.abc import Sequence
from typing import Protocol, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from model_runtime.decider.layout import WINDOW, Layout
from model_runtime.decider.state_cache import Reuse
from model_runtime.decider.weights import Attention, DeltaNet, Linear, SpanHead, Weights

Feed = TypeVar("Feed")


class Operations(Protocol[Feed]):
    """A `Feed` is the input of the linear layers named by `into`, in whichever form they take it."""

    @property
    def locate(self) -> bool:
        """Whether `project` applies the locate adapter."""

    @property
    def tile_rows(self) -> int: ...

    @property
    def activations(self) -> torch.dtype:
        """The type of what `project` and `rotate` return."""

    def project(self, x: Feed, linear: Linear) -> Tensor: ...

    def norm(self, hidden: Tensor, update: Tensor | None, weight: Tensor, *into: Linear) -> Feed:
        """Add `update` to `hidden` in place, and normalise the sum."""

    def swiglu(self, gate_up: Tensor, into: Linear) -> Feed: ...

    def delta_rule(
        self, qkv: Tensor, gates: Tensor, mixer: DeltaNet, layout: Layout, held: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Each token's output, and each context's last state. `held` states, and their windows in `qkv`, come last."""

    def gated_norm(self, x: Tensor, gate: Tensor, weight: Tensor, into: Linear) -> Feed: ...

    def rotate(self, heads: Tensor, weight: Tensor | None, cos: Tensor, sin: Tensor) -> Tensor:
        """Normalise each head if there is a `weight`, then apply its token's rotary position."""

    def attend(self, query: Tensor, key: Tensor, value: Tensor, tiles: Tensor) -> Tensor: ...

    def gate(self, x: Tensor, gate: Tensor | None, into: Linear) -> Feed: ...


def forward(
    weights: Weights, ops: Operations[Feed], layout: Layout, images: Sequence[Tensor] = (), reuse: Reuse | None = None
) -> tuple[Tensor, ...]:
    """Return the logits at each marker or, for locate, the span head's features of each marker and of each token.

    `images` are the embeddings of the layout's image tokens.
    """
    reuse = reuse or Reuse()
    head = weights.span_head if ops.locate else None
    hidden = _embed(weights, head, layout, images)
    rotation = _rotation(weights, layout.positions)

    update = None
    for number, layer in enumerate(weights.layers):
        markers_only = layer is weights.layers[-1] and not head
        if isinstance(layer.mixer, DeltaNet):
            x = ops.norm(hidden, update, layer.mixer_norm, layer.mixer.qkvz, layer.mixer.gates)
            update = _delta_net(weights, ops, layer.mixer, x, layout, reuse, number)
            if markers_only:
                hidden, update = hidden[layout.markers], update[layout.markers]
        else:
            x = ops.norm(hidden, update, layer.mixer_norm, layer.mixer.key_value, layer.mixer.query)
            key, value = (
                ops.project(x, layer.mixer.key_value).unflatten(1, (2, -1, weights.geometry.head_dim)).unbind(1)
            )
            key = reuse.rows(number, "keys", ops.rotate(key, layer.mixer.key_norm, *rotation))
            value = reuse.rows(number, "values", value)
            if markers_only:
                hidden, rotation = hidden[layout.markers], _rotation(weights, layout.positions[layout.markers])
                x = ops.norm(hidden, None, layer.mixer_norm, layer.mixer.query)
            tiles = layout.marker_tiles if markers_only else layout.tiles
            update = _attention(weights, ops, layer.mixer, x, key, value, rotation, tiles)
        x = ops.norm(hidden, update, layer.mlp_norm, layer.gate_up)
        update = ops.project(ops.swiglu(ops.project(x, layer.gate_up), layer.down), layer.down)

    assert update is not None
    hidden = functional.rms_norm(hidden + update, weights.norm.shape, weights.norm, weights.geometry.rms_norm_eps)
    if head:
        return functional.linear(hidden[layout.markers], *head.question), functional.linear(hidden, *head.token)
    return (functional.linear(hidden, weights.readout),)


def _embed(weights: Weights, head: SpanHead | None, layout: Layout, images: Sequence[Tensor]) -> Tensor:
    if head:
        markers = layout.tokens == head.marker_id  # This id may lie past the embedding's last row.
        hidden = weights.embedding.index_select(0, layout.tokens.masked_fill(markers, 0))
        return torch.where(markers[:, None], head.marker, hidden)
    hidden = weights.embedding.index_select(0, layout.tokens).float()
    if images:
        hidden[layout.image_tokens] = torch.cat(list(images)).float()
    return hidden


def _delta_net(
    weights: Weights, ops: Operations[Feed], mixer: DeltaNet, x: Feed, layout: Layout, reuse: Reuse, layer: int
) -> Tensor:
    qkv, gate = ops.project(x, mixer.qkvz).tensor_split([-weights.geometry.value_width], 1)
    qkv = reuse.rows(layer, "window", qkv, last=WINDOW)
    mixed, states = ops.delta_rule(qkv, ops.project(x, mixer.gates), mixer, layout, reuse.recurrent_states(layer))
    reuse.record_recurrent_states(layer, states)
    return ops.project(ops.gated_norm(mixed, gate.view(mixed.shape), mixer.norm, mixer.out), mixer.out)


def _attention(
    weights: Weights,
    ops: Operations[Feed],
    mixer: Attention,
    x: Feed,
    key: Tensor,
    value: Tensor,
    rotation: tuple[Tensor, Tensor],
    tiles: Tensor,
) -> Tensor:
    heads = ops.project(x, mixer.query).unflatten(1, (weights.geometry.num_attention_heads, -1))
    query, gate = heads.chunk(2, 2) if weights.geometry.gated_attention else (heads, None)
    mixed = ops.attend(ops.rotate(query, mixer.query_norm, *rotation), key, value, tiles)
    return ops.project(ops.gate(mixed, gate, mixer.out), mixer.out)


def _rotation(weights: Weights, positions: Tensor) -> tuple[Tensor, Tensor]:
    angles = positions.index_select(1, weights.axes) * weights.frequencies
    return angles.cos(), angles.sin()
