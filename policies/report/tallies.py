"""Summaries of a stream of records that stay small however long it runs."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import count
from typing import Generic, NamedTuple, TypeVar

Item = TypeVar("Item")

OTHER = "(other)"
BINS = 20


class Breakdown:
    """Counts by label, each split by a group such as the action. Labels past the limit count as one."""

    def __init__(self, max_labels: int = 300) -> None:
        self._max_labels = max_labels
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, label: str, group: str) -> None:
        full = label not in self._counts and len(self._counts) >= self._max_labels
        self._counts[OTHER if full else label][group] += 1

    def rows(self, limit: int) -> list[tuple[str, Counter[str]]]:
        """The commonest labels, then all the rest as one."""
        rows = sorted(self._counts.items(), key=lambda row: (row[0] == OTHER, -row[1].total(), row[0]))
        if len(rows) > limit:
            rows[limit - 1 :] = [(OTHER, sum((groups for _, groups in rows[limit - 1 :]), Counter()))]
        return rows


class Histogram:
    """Values from 0 to `top` in equal bins, each split by a group."""

    def __init__(self, top: float = 1) -> None:
        self.top = top
        self.bins: list[Counter[str]] = [Counter() for _ in range(BINS)]

    def add(self, value: float, group: str) -> None:
        index = int(value / self.top * BINS + 1e-9)
        self.bins[max(0, min(index, BINS - 1))][group] += 1


class Threshold(NamedTuple):
    """A line on a histogram."""

    value: float
    rules: list[str]


class Lowest(Generic[Item]):
    """The items with the lowest keys. Of equal ones, the earliest stay."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._heap: list[tuple[float, int, Item]] = []
        self._order = count()

    def add(self, key: float, make: Callable[[], Item]) -> None:
        if len(self._heap) < self._size:
            heapq.heappush(self._heap, (-key, -next(self._order), make()))
        elif -key > self._heap[0][0]:
            heapq.heapreplace(self._heap, (-key, -next(self._order), make()))

    def items(self) -> list[Item]:
        return [item for _, _, item in sorted(self._heap, reverse=True)]
