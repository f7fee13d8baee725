"""Finds the record that kills a worker, across the worker's deaths.

A dead worker can report nothing, so a live one stores with each committed offset what the next owner of the partition
should believe if it is never heard from again. A worker that gives a partition up in good order takes that back.
After one death batches stay small, after two each record runs alone, and a record that twice ran alone in a worker
that died is dead-lettered.
"""

import re
from typing import NamedTuple, Self

FORMAT = 1
_STORED = re.compile(r"tamis/(\d+)(?: deaths=(\d+) until=(\d+) alone=(\d+))?")


class Suspicion(NamedTuple):
    deaths: int = 0
    until: int = 0
    """The deaths may be due to any record before this offset."""
    alone: int = 0
    """Deaths while the record at the committed offset ran alone."""

    @classmethod
    def parse(cls, metadata: str | None) -> Self:
        if not (found := _STORED.match(metadata or "")):
            return cls()
        if int(found[1]) > FORMAT:
            raise ValueError("this group's offsets were committed by a newer Tamis: upgrade this worker")
        return cls(*(int(count or 0) for count in found.groups()[1:]))

    def __str__(self) -> str:
        return f"tamis/{FORMAT} deaths={self.deaths} until={self.until} alone={self.alone}"

    def deaths_near(self, offset: int) -> int:
        return self.deaths if offset < self.until else 0

    def after_progress(self, offset: int) -> "Suspicion":
        return self._replace(alone=0) if offset < self.until else Suspicion()

    def after_death(self, until: int, *, alone: bool) -> "Suspicion":
        return Suspicion(self.deaths + 1, until, self.alone + alone)

    @property
    def condemns(self) -> bool:
        return self.alone >= 2
