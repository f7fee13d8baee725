"""DeltaNet's causal convolution, whose window follows each question back into its context."""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["count"])
def convolve(
    source: tl.tensor,
    window: tl.tensor,
    taps: tl.tensor,
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    count: tl.tensor,
    ROW: tl.constexpr,
    KEY_HEADS: tl.constexpr,
    VALUE_HEADS: tl.constexpr,
    DIM: tl.constexpr,
    TOKENS: tl.constexpr,
) -> None:
    """Then SiLU, and unit length for queries and keys."""
    head, dims = tl.program_id(0), tl.arange(0, DIM)[None, :]
    tokens = tl.minimum(tl.program_id(1) * TOKENS + tl.arange(0, TOKENS), count - 1).to(tl.int64)[:, None]
    channels, width = head * DIM + dims, (2 * KEY_HEADS + VALUE_HEADS) * DIM
    x = tl.load(source + tokens * ROW + channels).to(tl.float32) * tl.load(taps + 3 * width + channels)
    for tap in tl.static_range(3):
        earlier = tl.load(window + tokens * 3 + tap).to(tl.int64)
        seen = tl.load(source + earlier * ROW + channels, earlier >= 0, 0.0)
        x += seen.to(tl.float32) * tl.load(taps + tap * width + channels)
    x *= tl.sigmoid(x)
    if head < 2 * KEY_HEADS:
        unit = x * tl.rsqrt(tl.sum(x * x, 1, keep_dims=True) + 1e-6)
        places = (tokens * KEY_HEADS + head % KEY_HEADS) * DIM + dims
        if head < KEY_HEADS:
            tl.store(queries + places, unit)
        else:
            tl.store(keys + places, unit)
    else:
        tl.store(values + (tokens * VALUE_HEADS + head - 2 * KEY_HEADS) * DIM + dims, x)
