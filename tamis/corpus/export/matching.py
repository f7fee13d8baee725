"""Decides which pages are near duplicates, from the best page to the worst.

A page is removed only for a page that is kept and that it resembles itself, so a chain of small edits cannot join
two distinct pages. It is compared with a few pages at most, so the time stays linear however full a bucket is.
"""

import os
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

import numpy as np

from tamis.corpus.export.shingles import similarity

BUCKET_PAGES = 8
"""A bucket holds the last so many kept pages that fell into it."""
MAX_COMPARISONS = 8
_SIZE_BYTES = 4


class Samples:
    """The shingle samples of all pages, in a file. A page's offset there is its key, which is never 0."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._file.write(bytes(_SIZE_BYTES))

    def append(self, samples: Iterable[bytes]) -> list[int]:
        keys = []
        for sample in samples:
            keys.append(self._file.tell())
            self._file.write(len(sample).to_bytes(_SIZE_BYTES) + sample)
        self._file.flush()
        return keys

    def __getitem__(self, key: int) -> np.ndarray:
        size = int.from_bytes(os.pread(self._file.fileno(), _SIZE_BYTES, key))
        return np.frombuffer(os.pread(self._file.fileno(), size, key + _SIZE_BYTES), np.uint32)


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
    pages: Iterable[tuple[int, Sequence[int]]], samples: Samples, buckets: Buckets, threshold: float
) -> Iterator[tuple[int, int, float]]:
    """Each page to remove, the page that is kept for it, and their similarity.

    `pages` has each page's key and the numbers of its buckets, the best page first.
    """
    for page, numbers in pages:
        contents = [buckets[number] for number in numbers]
        candidates = Counter(key for keys in contents for key in keys)
        sample = samples[page]
        for kept, _ in candidates.most_common(MAX_COMPARISONS):
            if (found := similarity(sample, samples[kept])) >= threshold:
                yield page, kept, found
                break
        else:
            for number, keys in zip(numbers, contents, strict=True):
                buckets[number] = [page, *keys]
