"""Group questions into sequences, and sequences into batches, by their token counts."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

MAX_BLOCKS = 256
"""Bounds the memory of one sequence, which cannot be halved like a batch."""


@dataclass(frozen=True, eq=False)
class PromptImage:
    """A decoded image, and its tokens in the context: from `start` on, row by row."""

    start: int
    rows: int
    columns: int
    pixels: np.ndarray = field(repr=False)
    """Height x width x RGB, in bytes."""

    @property
    def tokens(self) -> int:
        return self.rows * self.columns

    @property
    def unused_positions(self) -> int:
        """What follows an image counts on from its longer side."""
        return self.tokens - max(self.rows, self.columns)

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(repr(self).encode() + self.pixels.tobytes()).digest()


class Prompt(NamedTuple):
    """One sequence: a context, then question blocks. The context sees every block; a block, the context and itself."""

    context: list[int]
    blocks: list[list[int]]
    images: tuple[PromptImage, ...] = ()
    cached: bool = False
    """The context sees only itself, so that what it leaves in each layer serves any question."""

    @property
    def length(self) -> int:
        return len(self.context) + sum(map(len, self.blocks))

    @property
    def cost(self) -> int:
        """Its memory, in tokens: a block's copy of the DeltaNet state weighs about as much as 24 of them."""
        return self.length + 24 * len(self.blocks)

    def state_key(self) -> bytes:
        """Equal for prompts with the same context and images, whatever their questions."""
        tokens = hashlib.sha256(np.array(self.context, np.int32).tobytes()).digest()
        return b"".join([tokens, *(image.digest for image in self.images)])


def split(prompt: Prompt, max_tokens: int) -> list[Prompt]:
    """Halve the questions until each group fits beside the context, as the vendor does: the grouping moves answers."""
    if len(prompt.blocks) == 1 or (prompt.length <= max_tokens and len(prompt.blocks) <= MAX_BLOCKS):
        return [prompt]
    half = len(prompt.blocks) // 2
    halves = prompt.blocks[:half], prompt.blocks[half:]
    return [part for blocks in halves for part in split(prompt._replace(blocks=blocks), max_tokens)]


def batches(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Yield indices, longest first so that a kernel's slowest programs start first. An oversized one goes alone."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    shortest = 0
    while shortest < len(order):
        batch = [order.pop()]
        room = budget - lengths[batch[0]]
        while shortest < len(order) and lengths[order[-1]] <= room:
            room -= lengths[order[-1]]
            batch.append(order.pop())
        while shortest < len(order) and lengths[order[shortest]] <= room:
            room -= lengths[order[shortest]]
            batch.append(order[shortest])
            shortest += 1
        yield batch
