"""Each session's state, in a plain Faust table, and when it is forgotten."""

import struct
import time
from collections.abc import Collection, Iterable, MutableMapping
from typing import NamedTuple

from prometheus_client import Counter, Gauge

from streams.kafka.cluster import KafkaFailure

VERSION = 1
SWEEP_SECONDS = 30
_HEADER = struct.Struct(">BIqd")
"""Before the state: the version, the partition, the last offset applied, and when."""

SESSIONS = Gauge("tamis_monitor_sessions", "Sessions whose state this monitor holds.")
STATE_BYTES = Gauge("tamis_monitor_state_bytes", "The size of that state.")
FORGOTTEN = Counter("tamis_monitor_forgotten_sessions", "Sessions dropped: idle, or to stay in memory.", ["cause"])
for _cause in ("idle", "memory"):
    FORGOTTEN.labels(_cause)


class Change(NamedTuple):
    """A record for the changelog."""

    partition: int
    key: bytes
    value: bytes | None


class Sessions:
    """`data` is the table's store."""

    def __init__(self, data: MutableMapping[bytes, bytes], idle_seconds: float, max_bytes: int) -> None:
        self._data, self._idle_seconds, self._max_bytes = data, idle_seconds, max_bytes
        self._bytes = 0
        self._swept = time.monotonic()

    def restored(self, partitions: Collection[int]) -> None:
        """Faust keeps what was written to partitions that have since gone to another monitor."""
        for key, value in list(self._data.items()):
            if value[0] > VERSION:
                raise KafkaFailure(f"the stored state has version {value[0]}, and this Tamis reads {VERSION}")
            if _HEADER.unpack_from(value)[1] not in partitions:
                del self._data[key]
        self._bytes = sum(map(len, self._data.values()))
        self._swept = time.monotonic()

    def get(self, key: bytes) -> tuple[int, bytes | None]:
        """The last offset that was applied to a session, and its state."""
        value = self._data.get(key)
        return (_HEADER.unpack_from(value)[2], value[_HEADER.size :]) if value else (-1, None)

    def change(self, partition: int, key: bytes, offset: int, state: bytes) -> Change:
        return Change(partition, key, _HEADER.pack(VERSION, partition, offset, time.time()) + state)

    def apply(self, changes: Iterable[Change]) -> None:
        for _, key, value in changes:
            self._bytes += len(value or b"") - len(self._data.pop(key, b""))
            if value:
                self._data[key] = value
        SESSIONS.set(len(self._data))
        STATE_BYTES.set(self._bytes)

    def expired(self, reading_ms: int | None) -> list[Change]:
        """Idleness is measured to the time of the records being read: a backlog may hold a session's next event."""
        full = self._bytes > self._max_bytes
        if not full and time.monotonic() - self._swept < min(SWEEP_SECONDS, self._idle_seconds):
            return []
        self._swept = time.monotonic()
        idle = min(time.time(), reading_ms / 1000 if reading_ms else float("inf")) - self._idle_seconds
        excess = self._bytes - 0.9 * self._max_bytes if full else 0  # Leave room, or every batch would sort them all.
        headers = ((_HEADER.unpack_from(value), key) for key, value in self._data.items())
        changes = []
        for written, partition, key in sorted((header[3], header[1], key) for header, key in headers):
            if written >= idle and excess <= 0:
                break
            FORGOTTEN.labels("idle" if written < idle else "memory").inc()
            excess -= len(self._data[key])
            changes.append(Change(partition, key, None))
        return changes
