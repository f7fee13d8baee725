"""Kernels that take one token's row. Most write it as the next matrix product takes it: 16-bit, FP8 or both."""

import triton
import triton.language as tl


@triton.jit
def _emit(
    x: tl.tensor,
    row: tl.tensor,
    columns: tl.tensor,
    mask: tl.tensor,
    dense: tl.tensor,
    codes: tl.tensor,
    scales: tl.tensor,
    WIDTH: tl.constexpr,
    STRIDE: tl.constexpr,
) -> None:
    if dense is not None:
        tl.store(dense + row * STRIDE + columns, x, mask)
    if codes is not None:
        scale = tl.maximum(tl.max(tl.abs(x)), 1e-12) / 448.0
        tl.store(codes + row * WIDTH + columns, x * (1 / scale), mask)
        tl.store(scales + row, scale)


@triton.jit
def add_norm(
    hidden: tl.tensor,
    update: tl.tensor,
    weight: tl.tensor,
    dense: tl.tensor,
    codes: tl.tensor,
    scales: tl.tensor,
    EPS: tl.constexpr,
    WIDTH: tl.constexpr,
    STRIDE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    mask = columns < WIDTH
    x = tl.load(hidden + row * WIDTH + columns, mask, 0.0)
    if update is not None:
        x += tl.load(update + row * WIDTH + columns, mask, 0.0).to(tl.float32)
        tl.store(hidden + row * WIDTH + columns, x, mask)
    x *= tl.rsqrt(tl.sum(x * x) / WIDTH + EPS) * tl.load(weight + columns, mask, 0.0)
    _emit(x, row, columns, mask, dense, codes, scales, WIDTH, STRIDE)


@triton.jit
def swiglu(
    gate_up: tl.tensor,
    dense: tl.tensor,
    codes: tl.tensor,
    scales: tl.tensor,
    WIDTH: tl.constexpr,
    STRIDE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    mask = columns < WIDTH
    gate = tl.load(gate_up + row * 2 * WIDTH + columns, mask, 0.0).to(tl.float32)
    up = tl.load(gate_up + row * 2 * WIDTH + WIDTH + columns, mask, 0.0).to(tl.float32)
    _emit(gate * tl.sigmoid(gate) * up, row, columns, mask, dense, codes, scales, WIDTH, STRIDE)


@triton.jit
def gate_heads(
    mixed: tl.tensor,
    gates: tl.tensor,
    weight: tl.tensor,
    dense: tl.tensor,
    codes: tl.tensor,
    scales: tl.tensor,
    EPS: tl.constexpr,
    DIM: tl.constexpr,
    GATE_ROW: tl.constexpr,
    GATE_HEAD: tl.constexpr,
    WIDTH: tl.constexpr,
    STRIDE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Attention's sigmoid gate, if it has one, or, given a `weight`, DeltaNet's norm and SiLU gate."""
    row = tl.program_id(0).to(tl.int64)
    heads, dims = tl.arange(0, BLOCK // DIM)[:, None], tl.arange(0, DIM)[None, :]
    columns, mask = heads * DIM + dims, heads < WIDTH // DIM
    x = tl.load(mixed + row * WIDTH + columns, mask, 0.0).to(tl.float32)
    if gates is not None:
        gate = tl.load(gates + row * GATE_ROW + heads * GATE_HEAD + dims, mask, 0.0).to(tl.float32)
        if weight is not None:
            x *= tl.rsqrt(tl.sum(x * x, 1, keep_dims=True) / DIM + EPS) * tl.load(weight + dims) * gate
        x *= tl.sigmoid(gate)
    _emit(x, row, columns, mask, dense, codes, scales, WIDTH, STRIDE)


@triton.jit
def copy_from(source: tl.tensor, out: tl.tensor, first: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """`out[first:] = source[first:]`, where only the GPU knows `first`."""
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    if row >= tl.load(first):
        tl.store(out + row * WIDTH + columns, tl.load(source + row * WIDTH + columns, columns < WIDTH), columns < WIDTH)
