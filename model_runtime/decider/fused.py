"""The forward pass's operations on a GPU: cuBLAS for the matrix products, and Triton kernels for all between them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from model_runtime.decider.checkpoint import Geometry
from model_runtime.decider.kernels import attention, delta, rows
from model_runtime.decider.layout import CHUNK, Layout
from model_runtime.decider.weights import DeltaNet, Linear


class Tuning(NamedTuple):
    attention_rows: int
    attention_keys: int
    attention_warps: int
    attention_stages: int
    scan_part: int
    scan_warps: int
    scan_stages: int
    descriptors: bool


HOPPER = Tuning(128, 64, 8, 2, 64, 4, 2, descriptors=True)
PORTABLE = Tuning(64, 32, 8, 2, 64, 8, 2, descriptors=False)
"""Fits the 99 KiB of shared memory of the smallest cards from Ampere on."""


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
        return self.tuning.attention_rows

    def project(self, x: Feed, linear: Linear) -> Tensor:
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

    def gated_norm(self, x: Tensor, gate: Tensor, weight: Tensor | None, into: Linear) -> Feed:
        shape = {"DIM": x.shape[2], "GATE_ROW": gate.stride(0), "GATE_HEAD": gate.stride(1)}
        return self._feed(rows.gate_heads, (into,), x, gate, weight, EPS=self.geometry.rms_norm_eps, **shape)

    def gate(self, x: Tensor, gate: Tensor, into: Linear) -> Feed:
        return self.gated_norm(x, gate, None, into)

    def delta_rule(self, qkv: Tensor, gates: Tensor, mixer: DeltaNet, layout: Layout) -> Tensor:
        g, tuning = self.geometry, self.tuning
        (count, channels), heads, dim = qkv.shape, g.linear_num_value_heads, g.linear_key_head_dim
        shape = {"CHANNELS": channels, "KEY_HEADS": g.linear_num_key_heads, "DIM": dim}
        convolved = qkv.new_empty(qkv.shape)
        delta.convolve[channels // dim, triton.cdiv(count, 32)](
            qkv, layout.window, mixer.taps, convolved, count, ROW=qkv.stride(0), TOKENS=32, num_warps=8, **shape
        )

        shape |= {"HEADS": heads, "CHUNK": CHUNK}
        qk = self._tiles(convolved, CHUNK, dim)
        matrices = qkv.new_empty(len(layout.chunks) * heads * 2 * CHUNK, CHUNK)
        decays = qkv.new_empty(len(layout.chunks), heads, CHUNK, dtype=torch.float32)
        solve_in = tl.float32 if self.dtype == torch.float32 else tl.float16
        delta.solve[heads, len(layout.chunks)](
            qk, gates, mixer.decay_rate, mixer.decay_bias, layout.chunks, matrices, decays, SOLVE_IN=solve_in, **shape
        )

        part = min(tuning.scan_part, dim)
        values = self._tiles(convolved, CHUNK, part)
        solved = self._tiles(matrices, CHUNK, CHUNK)
        states = qkv.new_empty(len(layout.contexts), heads, dim, dim, dtype=torch.float32)
        out = qkv.new_empty(count, heads, dim)
        shape |= {"PART": part, "STAGES": tuning.scan_stages, "num_warps": tuning.scan_warps}
        for fork, segments in (False, layout.contexts), (True, layout.blocks):
            grid = heads * dim // part, len(segments)
            delta.scan[grid](qk, values, solved, decays, segments, states, out, FORK=fork, **shape)
        return out

    def rotate(self, heads: Tensor, weight: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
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
        keys, values = (self._tiles(x.flatten(1), tuning.attention_keys, dim) for x in (key, value))
        out = torch.empty_like(query)
        attention.attend[key.shape[1], len(tiles)](
            *(query, keys, values, tiles, out),
            HEADS=heads,
            GROUP=self.geometry.group,
            DIM=dim,
            ROWS=tuning.attention_rows,
            KEYS=tuning.attention_keys,
            KEY_ROW=key.stride(0),
            VALUE_ROW=value.stride(0),
            num_warps=tuning.attention_warps,
            num_stages=tuning.attention_stages,
        )
        return out

    def _tiles(self, matrix: Tensor, *block: int) -> Tensor | TensorDescriptor:
        return TensorDescriptor.from_tensor(matrix, list(block)) if self.tuning.descriptors else matrix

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
        # With under eight warps, Triton shuffles whole tiles to suit the layout of one head's weights.
        shape |= {"WIDTH": width, "STRIDE": width + spare, "BLOCK": block, "num_warps": max(8, block // 1024)}
        kernel[(count,)](source, *more, dense, codes, scales, **shape)
        return Feed(dense, codes, scales)
