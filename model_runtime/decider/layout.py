"""Pack prompts end to end, and describe the packing in tables that the forward pass reads on the device."""

from collections.abc import Collection, Sequence
from itertools import accumulate, chain, pairwise
from math import prod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from model_runtime.decider.batching import Prompt, PromptImage

CHUNK = 64
"""The delta rule takes this many tokens a step."""
WINDOW = 3
"""The convolution looks back this many tokens."""


class Segments(NamedTuple):
    """Runs of tokens that follow one another, in the form that flash-linear-attention takes."""

    bounds: Tensor
    first_chunks: Tensor
    chunks: Tensor
    """A segment's number, and the chunk's number within it."""


class Layout(NamedTuple):
    """Tables of int32. All the contexts come first, then all the blocks.

    A context that the cache holds has no tokens here. Its keys, its window and its DeltaNet state are numbered after
    the pass's own.
    """

    contexts: Segments
    blocks: Segments
    tokens: Tensor
    positions: Tensor
    """A token's time, row and column, which differ only in an image. Each block counts on from its context's end."""
    window: Tensor
    """For each token, the three before it, oldest first, or -1. A block's first tokens look back into the context."""
    tiles: Tensor
    """Start and end of some query rows, then of the two ranges of keys they see. A row is a token's head in a group."""
    parents: Tensor
    """Each block's context."""
    markers: Tensor
    """Each block's last token."""
    marker_tiles: Tensor
    """As `tiles`, for queries that were taken at the markers alone."""
    image_tokens: Tensor
    """The tokens whose embeddings come from the vision tower, in the order of the prompts and their images."""


class Capacity(NamedTuple):
    """The most that a CUDA graph holds. Its tables have fixed sizes, and their spare rows describe no work."""

    tokens: int
    prompts: int
    blocks: int


class Packed(NamedTuple):
    """A layout's tables in one tensor, so that one copy moves them."""

    values: Tensor
    shapes: list[tuple[int, ...]]

    def layout(self) -> Layout:
        places = zip(_starts(self.shapes), self.shapes, strict=False)
        tables = [self.values[start : start + prod(shape)].view(shape) for start, shape in places]
        return Layout(Segments(*tables[:3]), Segments(*tables[3:6]), *tables[6:])


class Dense(NamedTuple):
    """One prompt as a stock transformers model takes it."""

    tokens: Tensor
    positions: Tensor
    visible: Tensor
    """Whether the token of each row attends to the token of each column."""
    markers: Tensor


def dense(prompt: Prompt) -> Dense:
    """For training. It is read from the tables that the forward pass reads, so the two cannot differ."""
    layout = pack([prompt], group=1, tile_rows=prompt.length).layout()
    visible = torch.zeros(prompt.length, prompt.length, dtype=torch.bool)
    for start, end, *keys in layout.tiles.tolist():
        visible[start:end, keys[0] : keys[1]] = visible[start:end, keys[2] : keys[3]] = True
    return Dense(layout.tokens.long(), layout.positions.long(), visible, layout.markers.long())


def pack(
    prompts: Sequence[Prompt], group: int, tile_rows: int, capacity: Capacity | None = None, held: Collection[int] = ()
) -> Packed:
    """`held` has the numbers of the prompts whose contexts the cache holds."""
    if capacity:
        # Filler is a real sequence: kernels load past a segment's end, and what lies there must be finite.
        prompts = [*prompts, Prompt([0] * (capacity.tokens - sum(prompt.length for prompt in prompts)), [])]
    elif len(held) == len(prompts):
        prompts = [*prompts, Prompt([0], [])]  # The kernels take no empty table of contexts' chunks.
    parts = [[] if number in held else prompt.context for number, prompt in enumerate(prompts)]
    parts += [block for prompt in prompts for block in prompt.blocks]
    bounds = list(accumulate(map(len, parts), initial=0))
    indices = np.arange(bounds[-1], dtype=np.int32)
    positions = np.stack([indices] * 3, 1)
    window = indices[:, None] + np.arange(-WINDOW, 0, dtype=np.int32)
    image_tokens = [indices[:0]]
    tiles: list[tuple[int, ...]] = []
    marker_tiles: list[tuple[int, ...]] = []
    parents: list[int] = []

    def add(start: int, end: int, position: int, after: range, keys: tuple[int, ...]) -> None:
        positions[start:end] += position - start
        earlier = [-1, -1, -1, *after[-WINDOW:], start, start + 1][-5:]
        for token in range(min(WINDOW, end - start)):
            window[start + token] = earlier[token : token + WINDOW]
        rows = range(start * group, end * group, tile_rows)
        tiles.extend((row, min(row + tile_rows, rows.stop), *keys) for row in rows)

    block = parent_slots = len(prompts)
    key_rows = window_rows = bounds[-1]
    for number, (prompt, (first, fork)) in enumerate(zip(prompts, pairwise(bounds), strict=False)):
        own = bounds[block : block + len(prompt.blocks) + 1]
        if number in held:
            parent, first, fork = parent_slots, key_rows, key_rows + len(prompt.context)
            after = range(window_rows, window_rows + WINDOW)
            parent_slots, key_rows, window_rows = parent + 1, fork, after.stop
        else:
            parent, after = number, range(first, fork)
            add(first, fork, 0, range(0), (first, fork, own[0], own[0] if prompt.cached else own[-1]))
            for image in prompt.images:
                _place_image(image, positions[first:fork])
                image_tokens.append(indices[first + image.start :][: image.tokens])
        position = len(prompt.context) - sum(image.unused_positions for image in prompt.images)
        for start, end in pairwise(own):
            add(start, end, position, after, (first, fork, start, end))
            row = len(marker_tiles) * group
            marker_tiles.append((row, row + group, first, fork, start, end))
            parents.append(parent)
        block += len(prompt.blocks)

    contexts, blocks = (capacity.prompts + 1, capacity.blocks) if capacity else (0, 0)
    tables = [
        *_segments(bounds[: len(prompts) + 1], contexts, bounds[-1]),
        *_segments(bounds[len(prompts) :], blocks, bounds[-1]),
        np.fromiter(chain.from_iterable(parts), np.int32),
        positions,
        window,
        _padded(tiles, contexts and bounds[-1] * group // tile_rows + contexts + blocks, 0),
        _padded(parents, blocks, 0),
        _padded([end - 1 for end in bounds[len(prompts) + 1 :]], blocks, 0),
        _padded(marker_tiles, blocks, 0),
        np.concatenate(image_tokens),
    ]
    shapes = [table.shape for table in tables]
    starts = _starts(shapes)
    values = np.zeros(starts[-1], np.int32)
    for start, table in zip(starts, tables, strict=False):
        values[start : start + table.size] = table.ravel()
    return Packed(torch.from_numpy(values), shapes)


def _place_image(image: PromptImage, context: np.ndarray) -> None:
    """Give an image's tokens their rows and columns, and move back the positions of what follows."""
    end = image.start + image.tokens
    context[image.start : end] = context[image.start] + np.indices((1, image.rows, image.columns)).reshape(3, -1).T
    context[end:] -= image.unused_positions


def _segments(bounds: list[int], slots: int, tokens: int) -> list[np.ndarray]:
    counts = [-((start - end) // CHUNK) for start, end in pairwise(bounds)]
    first_chunks = list(accumulate(counts, initial=0))
    chunks = [(segment, chunk) for segment, count in enumerate(counts) for chunk in range(count)]
    return [
        _padded(bounds, slots + 1, bounds[-1]),
        _padded(first_chunks, slots + 1, first_chunks[-1]),
        _padded(chunks, slots and tokens // CHUNK + slots, -1),
    ]


def _padded(rows: Sequence[object], size: int, filler: int) -> np.ndarray:
    table = np.array(rows, np.int32)
    return np.concatenate([table, np.full((max(size - len(table), 0), *table.shape[1:]), filler, np.int32)])


def _starts(shapes: list[tuple[int, ...]]) -> list[int]:
    """Each table starts on 16 bytes: Triton compiles a kernel again for a pointer that does not."""
    return list(accumulate((-(-prod(shape) // 4) * 4 for shape in shapes), initial=0))
