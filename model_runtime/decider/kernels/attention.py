"""Bidirectional attention over the two ranges of keys that each tile of queries may see."""

import triton
import triton.language as tl


@triton.jit
def norm_rotate(
    source: tl.tensor,
    weight: tl.tensor,
    cos: tl.tensor,
    sin: tl.tensor,
    out: tl.tensor,
    EPS: tl.constexpr,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    PAIRS: tl.constexpr,
    ROW: tl.constexpr,
    HEAD: tl.constexpr,
    HEAD_BLOCK: tl.constexpr,
) -> None:
    token = tl.program_id(0).to(tl.int64)
    heads, dims, pairs = tl.arange(0, HEAD_BLOCK)[:, None], tl.arange(0, DIM)[None, :], tl.arange(0, PAIRS)[None, :]
    mask = heads < HEADS
    source += token * ROW + heads * HEAD
    out += (token * HEADS + heads) * DIM
    x = tl.load(source + dims, mask, 0.0).to(tl.float32)
    a = tl.load(source + pairs, mask, 0.0).to(tl.float32)
    b = tl.load(source + PAIRS + pairs, mask, 0.0).to(tl.float32)
    if weight is not None:
        scale = tl.rsqrt(tl.sum(x * x, 1, keep_dims=True) / DIM + EPS)
        x = x * scale * tl.load(weight + dims)
        a = a * scale * tl.load(weight + pairs)
        b = b * scale * tl.load(weight + PAIRS + pairs)
    if 2 * PAIRS < DIM:
        tl.store(out + dims, x, mask & (dims >= 2 * PAIRS))
    c, s = tl.load(cos + token * PAIRS + pairs), tl.load(sin + token * PAIRS + pairs)
    tl.store(out + pairs, a * c - b * s, mask)
    tl.store(out + PAIRS + pairs, b * c + a * s, mask)


@triton.jit
def _load_tile(
    source: tl.tensor,
    row: tl.tensor,
    end: tl.tensor,
    column: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STRIDE: tl.constexpr,
) -> tl.tensor:
    """Rows from `end` on hold zeros or a neighbour's values. Triton's own stand-in for descriptors spills registers."""
    if isinstance(source, tl.tensor_descriptor):
        tile = source.load([row, column])
    else:
        rows = tl.arange(0, ROWS)[:, None]
        corner = source + row.to(tl.int64) * STRIDE + column
        tile = tl.load(corner + (rows * STRIDE + tl.arange(0, COLUMNS)[None, :]), rows < end - row, 0.0)
    return tile


@triton.jit
def attend(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    tiles: tl.tensor,
    out: tl.tensor,
    HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    DIM: tl.constexpr,
    ROWS: tl.constexpr,
    KEYS: tl.constexpr,
    KEY_ROW: tl.constexpr,
    VALUE_ROW: tl.constexpr,
) -> None:
    """The heads that share a key head are rows of one tile, so that a short question still fills it."""
    key_head, tile = tl.program_id(0), tiles + tl.program_id(1) * 6
    first_row, end_row = tl.load(tile), tl.load(tile + 1)
    if first_row == end_row:
        return
    a_start, a_end, b_start, b_end = tl.load(tile + 2), tl.load(tile + 3), tl.load(tile + 4), tl.load(tile + 5)
    rows = first_row + tl.arange(0, ROWS)
    heads = (rows // GROUP).to(tl.int64) * HEADS + key_head * GROUP + rows % GROUP
    places = heads[:, None] * DIM + tl.arange(0, DIM)[None, :]
    query = tl.load(queries + places, (rows < end_row)[:, None], 0.0)

    scale: tl.constexpr = 1.4426950408889634 * DIM**-0.5  # For exp2.
    peak = tl.full([ROWS], float("-inf"), tl.float32)
    total = tl.zeros([ROWS], tl.float32)
    mixed = tl.zeros([ROWS, DIM], tl.float32)
    a_steps = tl.cdiv(a_end - a_start, KEYS)
    for step in range(a_steps + tl.cdiv(b_end - b_start, KEYS)):
        at = tl.where(step < a_steps, a_start + step * KEYS, b_start + (step - a_steps) * KEYS)
        end = tl.where(step < a_steps, a_end, b_end)
        scores = tl.dot(query, _load_tile(keys, at, end, key_head * DIM, KEYS, DIM, KEY_ROW).T)
        scores = tl.where(tl.arange(0, KEYS)[None, :] < end - at, scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
        shares = tl.exp2(scores * scale - new_peak[:, None])
        fade = tl.exp2(peak - new_peak)
        total = total * fade + tl.sum(shares, 1)
        value = _load_tile(values, at, end, key_head * DIM, KEYS, DIM, VALUE_ROW)
        mixed = tl.dot(shares.to(query.dtype), value, mixed * fade[:, None])
        peak = new_peak
    tl.store(out + places, mixed * (1 / total)[:, None], (rows < end_row)[:, None])
