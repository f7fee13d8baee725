"""Load part of a matrix, by Hopper's copy engine or through pointers."""

import triton
import triton.language as tl


@triton.jit
def load_tile(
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
