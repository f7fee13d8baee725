"""How many records go into a batch."""

import time
from collections import deque
from collections.abc import Callable

from streams.batches import IN_FLIGHT
from streams.kafka.records import Record

SMALL = 16
TARGET_SECONDS = 5
LINGER_SECONDS = 0.1


class Batching:
    """Batches start small and grow until one takes TARGET_SECONDS from intake to result.

    So a fast model shares a transaction among many records, and a slow one leaves little to finish or to do again.
    """

    def __init__(self, max_records: int, max_bytes: int) -> None:
        self._max_records, self._max_bytes = max_records, max_bytes
        self._small = self._size = min(SMALL, max_records)

    def observe(self, records: int, seconds: float) -> None:
        affordable = int(records * TARGET_SECONDS / max(seconds, 1e-3))
        if seconds > TARGET_SECONDS or affordable > self._size:
            self._size = max(self._small, min(affordable, 2 * self._size, self._max_records))

    def reach(self, deaths: int) -> int:
        """How far past its last commit a worker may have been working, after that many deaths nearby."""
        return IN_FLIGHT * (self._small if deaths else self._max_records)

    def fill(self, waiting: deque[Record], poll: Callable[[], bool], deaths: Callable[[Record], int]) -> list[Record]:
        """`poll` adds to `waiting`, and returns False if what was taken so far is void."""
        batch: list[Record] = []
        room, size = self._max_bytes, self._size
        deadline = time.monotonic() + LINGER_SECONDS
        while len(batch) < size and room > 0:
            if not waiting:
                if time.monotonic() > deadline:
                    break
                if not poll():
                    return []
                continue
            if near := deaths(waiting[0]):
                size = self._small if near == 1 else 1
                if len(batch) >= size:
                    break
            batch.append(waiting.popleft())
            room -= len(batch[-1])
        return batch
