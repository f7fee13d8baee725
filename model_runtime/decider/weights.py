"""A checkpoint's tensors, arranged for the forward pass."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from model_runtime.decider.checkpoint import ADAPTER, READOUT, SPAN_HEAD, Checkpoint, LocateConfig
from model_runtime.decider.geometry import Geometry
from model_runtime.decider.locate import SpanFinder
from model_runtime.decider.vision import Tower

Precision = Literal["float32", "bfloat16", "fp8"]
FP8_MAX = 448.0


@dataclass(frozen=True, slots=True)
class Linear:
    """Projections of one input, stacked. With the locate adapter, y = x weightᵀ + (x downᵀ) upᵀ."""

    weight: Tensor
    scales: Tensor | None = None
    """One for each row of an FP8 weight."""
    down: Tensor | None = None
    up: Tensor | None = None
    wide: Tensor | None = None
    """`weight` and `up` are views of this. One product with [x, x downᵀ] applies both, and writes y only once."""
    bias: Tensor | None = None


@dataclass(frozen=True, slots=True)
class DeltaNet:
    qkvz: Linear
    gates: Linear
    """Each head's decay, then each head's write strength."""
    taps: Tensor
    decay_log: Tensor
    decay_bias: Tensor
    norm: Tensor
    out: Linear


@dataclass(frozen=True, slots=True)
class Attention:
    query: Linear
    """For each head, its query and then, in gated attention, its output gate."""
    key_value: Linear
    query_norm: Tensor | None
    key_norm: Tensor | None
    out: Linear


@dataclass(frozen=True, slots=True)
class Layer:
    mixer_norm: Tensor
    mixer: DeltaNet | Attention
    mlp_norm: Tensor
    gate_up: Linear
    down: Linear


@dataclass(frozen=True, slots=True)
class SpanHead:
    marker_id: int
    marker: Tensor
    """Stands in for the embedding of `marker_id`."""
    token: tuple[Tensor, Tensor]
    """Weight and bias of ts and te, stacked."""
    question: tuple[Tensor, Tensor]
    """Weight and bias of qs, qe, qp and the thresholds, stacked."""
    finder: SpanFinder


@dataclass(frozen=True, slots=True)
class Weights:
    geometry: Geometry
    embedding: Tensor
    frequencies: Tensor
    axes: Tensor
    """For each frequency, whether it turns with a token's time (0), row (1) or column (2)."""
    layers: list[Layer]
    norm: Tensor
    readout: Tensor
    span_head: SpanHead | None
    tower: Tower


def load_weights(checkpoint: Checkpoint, device: torch.device, precision: Precision) -> Weights:
    reader = _Reader(checkpoint, device, precision)
    g = checkpoint.geometry
    frequencies = g.frequencies()
    axes = [n % 3 if n < 3 * g.mrope_section[n % 3] else 0 for n in range(len(frequencies))]
    return Weights(
        geometry=g,
        embedding=reader.read("language_model.embed_tokens.weight", g.vocab_size, g.hidden_size, dtype=reader.dtype),
        frequencies=frequencies.to(device),
        axes=torch.tensor(axes, device=device),
        layers=[reader.layer(f"language_model.layers.{n}", kind) for n, kind in enumerate(g.layer_types)],
        norm=reader.norm("language_model.norm", g.hidden_size),
        readout=reader.read("weight", len(checkpoint.decision.codes), g.hidden_size, file=READOUT),
        span_head=reader.span_head(checkpoint.locate) if checkpoint.locate else None,
        tower=Tower(checkpoint, device, reader.dtype),
    )


class _Reader:
    def __init__(self, checkpoint: Checkpoint, device: torch.device, precision: Precision) -> None:
        self.checkpoint = checkpoint
        self.device = device
        self.fp8 = precision == "fp8"
        self.dtype = torch.float32 if precision == "float32" else torch.bfloat16

    def read(self, name: str, *shape: int, file: str | None = None, dtype: torch.dtype = torch.float32) -> Tensor:
        return self.checkpoint.tensor(name, shape, file).to(self.device).to(dtype)

    def norm(self, name: str, size: int) -> Tensor:
        return self.checkpoint.geometry.norm_offset + self.read(f"{name}.weight", size)

    def linear(self, parent: str, inputs: int, exact: bool = False, biased: bool = False, **outputs: int) -> Linear:
        parts = {f"{parent}.{name}": rows for name, rows in outputs.items()}
        weight = torch.cat([self.read(f"{name}.weight", n, inputs, dtype=self.dtype) for name, n in parts.items()])
        down = up = bias = None
        if biased:
            bias = torch.cat([self.read(f"{name}.bias", n, dtype=self.dtype) for name, n in parts.items()])
        if locate := self.checkpoint.locate:
            downs = [self.read(f"{name}.lora_a", locate.rank, inputs, file=ADAPTER) for name in parts]
            ups = [self.read(f"{name}.lora_b", n, locate.rank, file=ADAPTER) for name, n in parts.items()]
            down = torch.cat(downs).to(self.dtype)
            up = (torch.block_diag(*ups) * (locate.alpha / locate.rank)).to(self.dtype)
        if self.fp8 and not exact:
            scales = weight.abs().amax(1, keepdim=True).float().clamp_min(1e-12) / FP8_MAX
            return Linear((weight / scales).to(torch.float8_e4m3fn), scales, down, up, bias=bias)
        if up is None:
            return Linear(weight, bias=bias)
        wide = torch.cat([weight, up], 1)
        return Linear(wide[:, :inputs], None, down, wide[:, inputs:], wide, bias)

    def layer(self, name: str, kind: str) -> Layer:
        g = self.checkpoint.geometry
        hidden, inner = g.hidden_size, g.intermediate_size
        linear = kind == "linear_attention"
        return Layer(
            mixer_norm=self.norm(f"{name}.input_layernorm", hidden),
            mixer=self.delta_net(f"{name}.linear_attn") if linear else self.attention(f"{name}.self_attn"),
            mlp_norm=self.norm(f"{name}.post_attention_layernorm", hidden),
            gate_up=self.linear(f"{name}.mlp", hidden, biased=g.mlp_bias, gate_proj=inner, up_proj=inner),
            down=self.linear(f"{name}.mlp", inner, biased=g.mlp_bias, down_proj=hidden),
        )

    def delta_net(self, name: str) -> DeltaNet:
        g = self.checkpoint.geometry
        channels, heads = 2 * g.key_width + g.value_width, g.linear_num_value_heads
        return DeltaNet(
            qkvz=self.linear(name, g.hidden_size, in_proj_qkv=channels, in_proj_z=g.value_width),
            # An error in a decay compounds along the whole sequence, so the gates never go to FP8.
            gates=self.linear(name, g.hidden_size, exact=True, in_proj_a=heads, in_proj_b=heads),
            taps=self.read(f"{name}.conv1d.weight", channels, 1, g.linear_conv_kernel_dim)[:, 0].T.contiguous(),
            decay_log=self.read(f"{name}.A_log", heads),
            decay_bias=self.read(f"{name}.dt_bias", heads),
            norm=self.read(f"{name}.norm.weight", g.linear_value_head_dim),
            out=self.linear(name, g.value_width, out_proj=g.hidden_size),
        )

    def attention(self, name: str) -> Attention:
        g = self.checkpoint.geometry
        queries, keys = g.num_attention_heads * g.head_dim, g.num_key_value_heads * g.head_dim
        gated, biased = g.gated_attention, g.attention_bias
        return Attention(
            query=self.linear(name, g.hidden_size, biased=biased, q_proj=2 * queries if gated else queries),
            key_value=self.linear(name, g.hidden_size, biased=biased, k_proj=keys, v_proj=keys),
            query_norm=self.norm(f"{name}.q_norm", g.head_dim) if gated else None,
            key_norm=self.norm(f"{name}.k_norm", g.head_dim) if gated else None,
            out=self.linear(name, queries, biased=biased, o_proj=g.hidden_size),
        )

    def span_head(self, locate: LocateConfig) -> SpanHead:
        hidden, width = self.checkpoint.geometry.hidden_size, locate.width

        def stack(**rows: int) -> tuple[Tensor, Tensor]:
            weights = [self.read(f"{name}.weight", n, hidden, file=SPAN_HEAD) for name, n in rows.items()]
            biases = [self.read(f"{name}.bias", n, file=SPAN_HEAD) for name, n in rows.items()]
            return torch.cat(weights), torch.cat(biases)

        bias = sum(self.checkpoint.tensor(name, (), SPAN_HEAD).float() for name in ("start_bias", "end_bias"))
        width_bias = self.checkpoint.tensor("width_bias.weight", (32, 1), SPAN_HEAD)[:, 0].float()
        return SpanHead(
            marker_id=locate.marker_id,
            marker=self.read("language_model.embed_tokens.locate", hidden, file=ADAPTER),
            token=stack(ts=width, te=width),
            question=stack(qs=width, qe=width, qp=width, thresholds=3),
            finder=SpanFinder(locate, (width_bias + bias).tolist()),
        )
