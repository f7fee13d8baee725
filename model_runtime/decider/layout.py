"""Pack prompts end to end, and describe the packing in tables that the forward pass reads on the device."""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from model_runtime.decider.batching import Prompt

CHUNK = 64
"""The delta rule takes this many tokens a step."""


class Layout(NamedTuple):
    """Tables of int32. A row of zeros describes no work, so tables can be padded to a CUDA graph's fixed sizes."""

    tokens: Tensor
    positions: Tensor
    """Each block counts on from the end of its context."""
    window: Tensor
    """For each token, the three before it, oldest first, or -1. A block's first tokens look back into the context."""
    chunks: Tensor
    """Start and end."""
    contexts: Tensor
    """Start, end, first chunk and the prompt's number, under which the DeltaNet state is left for its blocks."""
    blocks: Tensor
    """As `contexts`."""
    tiles: Tensor
    """Start and end of some query rows, then of the two ranges of keys they see. A row is a token's head in a group."""
    markers: Tensor
    """The last token of each block."""
    marker_tiles: Tensor
    """As `tiles`, for queries that were taken at the markers alone."""


COLUMNS = [(), (), (3,), (2,), (4,), (4,), (6,), (), (6,)]


class Packed(NamedTuple):
    """A layout's tables in one tensor, so that one copy moves them."""

    values: Tensor
    rows: tuple[int, ...]

    def layout(self) -> Layout:
        starts = _starts(self.rows)
        shapes = [(rows, *columns) for rows, columns in zip(self.rows, COLUMNS, strict=True)]
        return Layout(
            *(self.values[at : at + np.prod(shape)].view(shape) for at, shape in zip(starts, shapes, strict=False))
        )


def pack(prompts: Sequence[Prompt], group: int, tile_rows: int, rows: tuple[int, ...] | None = None) -> Packed:
    """Describe `prompts`, in tables of the given numbers of `rows` or else of as many as they need."""
    tokens = np.fromiter(chain.from_iterable(part for p in prompts for part in (p.context, *p.blocks)), np.int32)
    positions = np.arange(len(tokens), dtype=np.int32)
    window = positions[:, None] + np.arange(-3, 0, dtype=np.int32)
    tables: list[list] = [[] for _ in range(6)]
    chunks, contexts, blocks, tiles, markers, marker_tiles = tables

    def add(segments: list, number: int, start: int, end: int, keys: tuple[int, int, int, int]) -> None:
        segments.append((start, end, len(chunks), number))
        chunks.extend((at, min(at + CHUNK, end)) for at in range(start, end, CHUNK))
        tiles.extend(
            (at, min(at + tile_rows, end * group), *keys) for at in range(start * group, end * group, tile_rows)
        )

    end = 0
    for number, prompt in enumerate(prompts):
        first, fork = end, end + len(prompt.context)
        add(contexts, number, first, fork, (first, first + prompt.length, 0, 0))
        positions[first:fork] -= first
        opening = window[first : min(first + 3, fork)]
        opening[opening < first] = -1
        end = fork
        for block in prompt.blocks:
            start, end = end, end + len(block)
            keys = (first, fork, start, end)
            add(blocks, number, start, end, keys)
            positions[start:end] -= first + start - fork
            opening = window[start : min(start + 3, end)]
            opening[opening < start] -= start - fork
            opening[opening < first] = -1
            marker_tiles.append((len(markers) * group, (len(markers) + 1) * group, *keys))
            markers.append(end - 1)

    arrays = [np.asarray(table, np.int32) for table in (tokens, positions, window, *tables)]
    rows = rows or tuple(map(len, arrays))
    starts = _starts(rows)
    values = np.zeros(starts[-1], np.int32)
    for start, array in zip(starts, arrays, strict=False):
        values[start : start + array.size] = array.ravel()
    return Packed(torch.from_numpy(values), rows)


def capacity(tokens: int, contexts: int, blocks: int, group: int, tile_rows: int) -> tuple[int, ...]:
    """Numbers of rows that hold any batch of `tokens` with at most so many contexts and blocks."""
    chunks, tiles = tokens // CHUNK + contexts + blocks, tokens * group // tile_rows + contexts + blocks
    return (tokens, tokens, tokens, chunks, contexts, blocks, tiles, blocks, blocks)


def _starts(rows: tuple[int, ...]) -> list[int]:
    """Each table starts on 16 bytes: Triton compiles a kernel again for a pointer that does not."""
    sizes = (count * (columns[0] if columns else 1) for count, columns in zip(rows, COLUMNS, strict=True))
    return list(accumulate((-(-size // 4) * 4 for size in sizes), initial=0))
