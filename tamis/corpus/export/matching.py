"""Decides which pages are near duplicates, from the best page to the worst.

A page is removed only for a page that is kept and that it resembles itself, so a chain of small edits cannot join
two distinct pages. It is compared with a few pages at most, so the time stays linear however full a bucket is.
"""

import os
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

import numpy as np

from tamis.corpus.export.shingles import similarity

BUCKET_PAGES = 8
"""A bucket holds the last so many kept pages that fell into it."""
MAX_COMPARISONS = 8
_SIZES = struct.Struct("II")


class PageStore:
    """The shingle sample and the name of every page, in a file. A page's offset there is its key, which is never 0.

    They are not in DuckDB, whose joins on such wide rows run out of memory where those on numbers spill.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._file.write(bytes(_SIZES.size))

    def append(self, samples: Iterable[bytes], names: Iterable[bytes]) -> list[int]:
        keys = []
        for sample, name in zip(samples, names, strict=True):
            keys.append(self._file.tell())
            self._file.write(_SIZES.pack(len(sample), len(name)) + sample + name)
        self._file.flush()
        return keys

    def sample(self, key: int) -> np.ndarray:
        sample_bytes, _ = self._sizes(key)
        return np.frombuffer(os.pread(self._file.fileno(), sample_bytes, key + _SIZES.size), np.uint32)

    def name(self, key: int) -> bytes:
        sample_bytes, name_bytes = self._sizes(key)
        return os.pread(self._file.fileno(), name_bytes, key + _SIZES.size + sample_bytes)

    def _sizes(self, key: int) -> tuple[int, ...]:
        return _SIZES.unpack(os.pread(self._file.fileno(), _SIZES.size, key))


class Buckets:
    """The keys of the kept pages in each numbered bucket, the latest first, in a file."""

    _BYTES = BUCKET_PAGES * array("q").itemsize

    def __init__(self, file: BinaryIO) -> None:
        self._descriptor = file.fileno()

    def __getitem__(self, bucket: int) -> list[int]:
        slots = array("q", os.pread(self._descriptor, self._BYTES, bucket * self._BYTES))
        return [key for key in slots if key]

    def __setitem__(self, bucket: int, keys: list[int]) -> None:
        os.pwrite(self._descriptor, array("q", keys[:BUCKET_PAGES]), bucket * self._BYTES)


def near_duplicates(
    pages: Iterable[tuple[int, Sequence[int]]], store: PageStore, buckets: Buckets, threshold: float
) -> Iterator[tuple[int, int, float]]:
    """Each page to remove, the page that is kept for it, and their similarity.

    `pages` has each page's key and the numbers of its buckets, the best page first.
    """
    for page, numbers in pages:
        contents = [buckets[number] for number in numbers]
        sample = store.sample(page)
        for kept in _likeliest(contents):
            if (found := similarity(sample, store.sample(kept))) >= threshold:
                yield page, kept, found
                break
        else:
            for number, keys in zip(numbers, contents, strict=True):
                buckets[number] = [page, *keys]


def _likeliest(contents: list[list[int]]) -> list[int]:
    """Sharing a full bucket says little, since the pages of a template do."""
    weights: dict[int, float] = defaultdict(float)
    for keys in contents:
        for key in keys:
            weights[key] += 1 / len(keys)
    return sorted(weights, key=weights.__getitem__, reverse=True)[:MAX_COMPARISONS]
