"""The gated delta rule in three kernels: convolve, solve each chunk on its own, then scan the chunks in order.

With S the state on entering a chunk and e each token's decay since then, let R = V − e (K S). Then the chunk's output
is e (Q S) + read R, and the state on leaving is e[-1] S + Kᵀ (write R). `read` and `write` do not depend on S, so all
chunks find them at once, and the scan keeps S in registers from a sequence's first token to its last.
"""

import triton
import triton.language as tl

from model_runtime.decider.kernels.tiles import load_tile


@triton.jit(do_not_specialize=["count"])
def convolve(
    source: tl.tensor,
    window: tl.tensor,
    taps: tl.tensor,
    out: tl.tensor,
    count: tl.tensor,
    ROW: tl.constexpr,
    CHANNELS: tl.constexpr,
    KEY_HEADS: tl.constexpr,
    DIM: tl.constexpr,
    TOKENS: tl.constexpr,
) -> None:
    """The causal convolution and SiLU, then unit length for queries and keys."""
    head = tl.program_id(0)
    tokens = tl.minimum(tl.program_id(1) * TOKENS + tl.arange(0, TOKENS), count - 1).to(tl.int64)[:, None]
    channels = head * DIM + tl.arange(0, DIM)[None, :]
    x = tl.load(source + tokens * ROW + channels).to(tl.float32) * tl.load(taps + 3 * CHANNELS + channels)
    for tap in tl.static_range(3):
        earlier = tl.load(window + tokens * 3 + tap).to(tl.int64)
        seen = tl.load(source + earlier * ROW + channels, earlier >= 0, 0.0)
        x += seen.to(tl.float32) * tl.load(taps + tap * CHANNELS + channels)
    x *= tl.sigmoid(x)
    if head < 2 * KEY_HEADS:
        x *= tl.rsqrt(tl.sum(x * x, 1, keep_dims=True) + 1e-6) * tl.where(head < KEY_HEADS, DIM**-0.5, 1.0)
    tl.store(out + tokens * CHANNELS + channels, x)


@triton.jit
def solve(
    qk: tl.tensor,
    gates: tl.tensor,
    decay_rate: tl.tensor,
    decay_bias: tl.tensor,
    chunks: tl.tensor,
    matrices: tl.tensor,
    decays: tl.tensor,
    CHANNELS: tl.constexpr,
    KEY_HEADS: tl.constexpr,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    CHUNK: tl.constexpr,
    SOLVE_IN: tl.constexpr,
) -> None:
    """Tokens past a chunk's end get no decay and no strength, so whatever is loaded there counts for nothing."""
    head, chunk = tl.program_id(0), tl.program_id(1)
    start, end = tl.load(chunks + 2 * chunk), tl.load(chunks + 2 * chunk + 1)
    if start == end:
        return
    steps = tl.arange(0, CHUNK)
    i, j, live = steps[:, None], steps[None, :], steps < end - start
    gates += (start + steps) * 2 * HEADS + head
    raw = tl.load(gates, live, 0.0).to(tl.float32) + tl.load(decay_bias + head)
    tail = tl.exp(-tl.abs(raw))
    softplus = tl.maximum(raw, 0.0) + tl.where(tail < 1e-2, tail * (1 - tail * (0.5 - tail / 3)), tl.log(1 + tail))
    decay = tl.where(live, tl.load(decay_rate + head) * softplus, 0.0)
    strength = tl.where(live, tl.sigmoid(tl.load(gates + HEADS, live, 0.0).to(tl.float32)), 0.0)
    total = tl.cumsum(decay)
    between = tl.where(i >= j, tl.exp(tl.minimum(total[:, None] - total[None, :], 0.0)), 0.0)

    key_head = head // (HEADS // KEY_HEADS)
    query = load_tile(qk, start, end, key_head * DIM, CHUNK, DIM, CHANNELS)
    key = load_tile(qk, start, end, (KEY_HEADS + key_head) * DIM, CHUNK, DIM, CHANNELS)
    seen = (tl.dot(query, key.T) * between).to(SOLVE_IN)
    overlap = (tl.dot(key, key.T) * between * -strength[:, None]).to(SOLVE_IN)

    # Invert the unit triangle by doubling the size of its solved diagonal blocks. Unlike a power series this never
    # grows large, even when every key is the same, so float16 keeps three more bits than the result is stored with.
    inverse = tl.where(i == j, 1.0, tl.where((i ^ j) == 1, overlap.to(tl.float32), 0.0))
    for level in tl.static_range(1, 6):
        solved = inverse.to(SOLVE_IN)
        corner = tl.where((i ^ j) >> level == 1, overlap, 0.0).to(SOLVE_IN)
        inverse = tl.dot(tl.dot(solved, corner).to(SOLVE_IN), solved, inverse)

    slot = chunk.to(tl.int64) * HEADS + head
    matrices += slot * 2 * CHUNK * CHUNK + i * CHUNK + j
    tl.store(matrices, tl.dot(seen, inverse.to(SOLVE_IN)) * strength[None, :])
    until_exit = tl.exp(tl.minimum(tl.min(total) - total, 0.0))
    tl.store(matrices + CHUNK * CHUNK, inverse * until_exit[:, None] * strength[None, :])
    tl.store(decays + slot * CHUNK + steps, tl.exp(total))


@triton.jit
def scan(
    qk: tl.tensor,
    values: tl.tensor,
    matrices: tl.tensor,
    decays: tl.tensor,
    segments: tl.tensor,
    states: tl.tensor,
    out: tl.tensor,
    FORK: tl.constexpr,
    CHANNELS: tl.constexpr,
    KEY_HEADS: tl.constexpr,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    CHUNK: tl.constexpr,
    PART: tl.constexpr,
    STAGES: tl.constexpr,
) -> None:
    """Run contexts and leave their states, or FORK blocks from those. A program takes PART of a head's values.

    Everything is transposed, so that the state is the left factor of its products and never leaves the registers.
    """
    column, segment = tl.program_id(0) * PART, segments + tl.program_id(1) * 4
    start, end = tl.load(segment), tl.load(segment + 1)
    if start == end:
        return
    head = column // DIM
    key_head = head // (HEADS // KEY_HEADS)
    steps, columns = tl.arange(0, CHUNK), column + tl.arange(0, PART)
    states += (tl.load(segment + 3).to(tl.int64) * HEADS * DIM + columns[:, None]) * DIM + tl.arange(0, DIM)[None, :]
    state = tl.load(states) if FORK else tl.zeros([PART, DIM], tl.float32)
    first_chunk = tl.load(segment + 2)

    for step in tl.range(tl.cdiv(end - start, CHUNK), num_stages=STAGES):
        at, slot = start + step * CHUNK, (first_chunk + step) * HEADS + head
        query = load_tile(qk, at, end, key_head * DIM, CHUNK, DIM, CHANNELS)
        key = load_tile(qk, at, end, (KEY_HEADS + key_head) * DIM, CHUNK, DIM, CHANNELS)
        value = load_tile(values, at, end, 2 * KEY_HEADS * DIM + column, CHUNK, PART, CHANNELS)
        solved = slot * 2 * CHUNK
        read = load_tile(matrices, solved, solved + CHUNK, 0, CHUNK, CHUNK, CHUNK)
        write = load_tile(matrices, solved + CHUNK, solved + 2 * CHUNK, 0, CHUNK, CHUNK, CHUNK)
        since_entry = tl.load(decays + slot * CHUNK + steps)[None, :]

        held = state.to(key.dtype)
        surprise = (value.T.to(tl.float32) - tl.dot(held, key.T) * since_entry).to(key.dtype)
        mixed = tl.dot(surprise, read.T, tl.dot(held, query.T) * since_entry)
        state = tl.dot(tl.dot(surprise, write.T).to(key.dtype), key, state * tl.min(since_entry))
        tokens = (at + steps)[:, None]
        tl.store(out + tokens.to(tl.int64) * HEADS * DIM + columns[None, :], mixed.to(key.dtype).T, tokens < end)
    if not FORK:
        tl.store(states, state)
