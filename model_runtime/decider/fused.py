"""The forward pass's operations on a GPU: cuBLAS, flash-linear-attention's delta rule, and Triton kernels."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import triton
from fla.ops.gated_delta_rule.chunk_fwd import chunk_gated_delta_rule_fwd
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from model_runtime.decider.geometry import Geometry
from model_runtime.decider.kernels import attention, convolution, rows
from model_runtime.decider.layout import CHUNK, Layout, Segments
from model_runtime.decider.weights import DeltaNet, Linear

WARPS = 8
"""With fewer, Triton shuffles whole tiles to suit the layout of one head's weights."""


class Tuning(NamedTuple):
    """Attention's tile, and whether Hopper's copy engine loads it."""

    rows: int
    keys: int
    descriptors: bool


HOPPER = Tuning(128, 64, descriptors=True)
WIDE = Tuning(64, 64, descriptors=False)
WIDE_SHARED_BYTES = 161 * 1024
"""What it takes on sm_100. On sm_80 it takes 104 KiB, and the smaller cards have 99."""
NARROW = Tuning(64, 32, descriptors=False)
"""Fits every card from Ampere on. Eight warps cannot split 32 keys, so it computes each score twice."""


def choose_tuning(capability: tuple[int, int], shared_bytes: int) -> Tuning:
    """`shared_bytes` is the most shared memory that one block may ask for."""
    if capability[0] == 9:
        return HOPPER
    return WIDE if shared_bytes >= WIDE_SHARED_BYTES else NARROW


class Feed(NamedTuple):
    dense: Tensor | None
    """In a locate pass, with spare columns for the adapter's low-rank product."""
    codes: Tensor | None
    scales: Tensor | None


@dataclass(frozen=True)
class Fused:
    geometry: Geometry
    locate: bool
    tuning: Tuning
    dtype: torch.dtype = torch.bfloat16

    @property
    def tile_rows(self) -> int:
        return self.tuning.rows

    @property
    def activations(self) -> torch.dtype:
        return self.dtype

    def project(self, x: Feed, linear: Linear) -> Tensor:
        y = self._multiply(x, linear)
        return y if linear.bias is None else y.add_(linear.bias)

    def _multiply(self, x: Feed, linear: Linear) -> Tensor:
        dense: Any = x.dense
        width = linear.weight.shape[1]
        if linear.scales is not None:
            assert x.codes is not None and x.scales is not None
            y = torch._scaled_mm(
                x.codes, linear.weight.T, x.scales, linear.scales.T, out_dtype=self.dtype, use_fast_accum=True
            )
            if self.locate and linear.down is not None and linear.up is not None:
                y.addmm_(dense[:, :width] @ linear.down.T, linear.up.T)
            return y
        if self.locate and linear.down is not None and linear.wide is not None:
            dense = dense[:, : linear.wide.shape[1]]
            torch.mm(dense[:, :width], linear.down.T, out=dense[:, width:])
            return dense @ linear.wide.T
        return dense @ linear.weight.T

    def norm(self, hidden: Tensor, update: Tensor | None, weight: Tensor, *into: Linear) -> Feed:
        return self._feed(rows.add_norm, into, hidden, update, weight, EPS=self.geometry.rms_norm_eps)

    def swiglu(self, gate_up: Tensor, into: Linear) -> Feed:
        return self._feed(rows.swiglu, (into,), gate_up)

    def gated_norm(self, x: Tensor, gate: Tensor | None, weight: Tensor | None, into: Linear) -> Feed:
        row, head = (0, 0) if gate is None else gate.stride()[:2]
        shape = {"DIM": x.shape[2], "GATE_ROW": row, "GATE_HEAD": head}
        return self._feed(rows.gate_heads, (into,), x, gate, weight, EPS=self.geometry.rms_norm_eps, **shape)

    def gate(self, x: Tensor, gate: Tensor | None, into: Linear) -> Feed:
        return self.gated_norm(x, gate, None, into)

    def delta_rule(
        self, qkv: Tensor, gates: Tensor, mixer: DeltaNet, layout: Layout, held: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        g, count = self.geometry, len(gates)
        key_heads, heads, dim = g.linear_num_key_heads, g.linear_num_value_heads, g.linear_key_head_dim
        query, key, value = (qkv.new_empty(1, count, size, dim) for size in (key_heads, key_heads, heads))
        convolution.convolve[2 * key_heads + heads, triton.cdiv(count, 32)](
            *(qkv, layout.window, mixer.taps, query, key, value, count),
            ROW=qkv.stride(0),
            KEY_HEADS=key_heads,
            VALUE_HEADS=heads,
            DIM=dim,
            TOKENS=32,
            num_warps=WARPS,
        )
        decay, strength = gates[None, :, :heads].contiguous(), gates[None, :, heads:].sigmoid()

        def scan(segments: Segments, states: Tensor | None) -> tuple[Tensor, Tensor]:
            # The library's public function builds the chunk tables anew in every layer, and waits for the GPU to do so.
            _, mixed, _, states, *_ = chunk_gated_delta_rule_fwd(
                *(query, key, value, decay, strength, dim**-0.5),
                initial_state=states,
                output_final_state=states is None,
                cu_seqlens=segments.bounds,
                chunk_indices=segments.chunks,
                chunk_offsets=segments.first_chunks,
                use_gate_in_kernel=True,
                A_log=mixer.decay_log,
                dt_bias=mixer.decay_bias,
                chunk_size=CHUNK,
                use_graph=True,
            )
            return mixed[0], states

        mixed, states = scan(layout.contexts, None)
        forks = states if held is None else torch.cat([states, held])
        forked, _ = scan(layout.blocks, forks.index_select(0, layout.parents))
        width = heads * dim
        rows.copy_from[(count,)](forked, mixed, layout.blocks.bounds, WIDTH=width, BLOCK=triton.next_power_of_2(width))
        return mixed, states

    def rotate(self, heads: Tensor, weight: Tensor | None, cos: Tensor, sin: Tensor) -> Tensor:
        out = heads.new_empty(heads.shape)
        attention.norm_rotate[(len(heads),)](
            *(heads, weight, cos, sin, out),
            EPS=self.geometry.rms_norm_eps,
            HEADS=heads.shape[1],
            DIM=heads.shape[2],
            PAIRS=cos.shape[1],
            ROW=heads.stride(0),
            HEAD=heads.stride(1),
            HEAD_BLOCK=triton.next_power_of_2(heads.shape[1]),
        )
        return out

    def attend(self, query: Tensor, key: Tensor, value: Tensor, tiles: Tensor) -> Tensor:
        tuning, (_, heads, dim) = self.tuning, query.shape
        sources: list[Any] = [key.flatten(1), value.flatten(1)]
        if tuning.descriptors:
            sources = [TensorDescriptor.from_tensor(source, [tuning.keys, dim]) for source in sources]
        out = torch.empty_like(query)
        attention.attend[key.shape[1], len(tiles)](
            *(query, *sources, tiles, out),
            HEADS=heads,
            GROUP=self.geometry.group,
            DIM=dim,
            ROWS=tuning.rows,
            KEYS=tuning.keys,
            KEY_ROW=key.stride(0),
            VALUE_ROW=value.stride(0),
            num_warps=WARPS,
            num_stages=2,
        )
        return out

    def _feed(self, kernel: Any, into: tuple[Linear, ...], source: Tensor, *more: Tensor | None, **shape: Any) -> Feed:
        count, width = len(source), into[0].weight.shape[1]
        spare = max((len(linear.down) for linear in into if self.locate and linear.down is not None), default=0)
        dense = codes = scales = None
        if self.locate or any(linear.scales is None for linear in into):
            dense = source.new_empty(count, width + spare, dtype=self.dtype)
        if any(linear.scales is not None for linear in into):
            codes = source.new_empty(count, width, dtype=torch.float8_e4m3fn)
            scales = source.new_empty(count, 1, dtype=torch.float32)
        block = triton.next_power_of_2(width)
        shape |= {"WIDTH": width, "STRIDE": width + spare, "BLOCK": block, "num_warps": max(WARPS, block // 1024)}
        kernel[(count,)](source, *more, dense, codes, scales, **shape)
        return Feed(dense, codes, scales)
