"""Each session's state, in a plain Faust table, and when it is forgotten."""

import secrets
import struct
import time
from collections.abc import Collection, Iterable, Iterator, MutableMapping
from typing import NamedTuple

from prometheus_client import Counter, Gauge

from streams.kafka.cluster import KafkaFailure

VERSION = 1
SWEEP_SECONDS = 30
_HEADER = struct.Struct(">BIqd")
_TAG_BYTES = 12

SESSIONS = Gauge("tamis_monitor_sessions", "Sessions whose state this monitor holds.")
STATE_BYTES = Gauge("tamis_monitor_state_bytes", "The size of that state.")
FORGOTTEN = Counter("tamis_monitor_forgotten_sessions", "Sessions dropped: idle, or to stay in memory.", ["cause"])
for _cause in ("idle", "memory"):
    FORGOTTEN.labels(_cause)


class _Header(NamedTuple):
    """What comes before the state in a value."""

    version: int
    partition: int
    offset: int
    written: float


class Change(NamedTuple):
    """A record for the changelog."""

    partition: int
    key: bytes
    value: bytes | None


class Sessions:
    """`data` is the table's store.

    Its key is a session's, followed by a tag that is new at each assignment. A monitor that froze and lost its
    partitions may yet write old state, and under a shared key that would replace the new owner's.
    """

    def __init__(self, data: MutableMapping[bytes, bytes], idle_seconds: float, max_bytes: int) -> None:
        self._data, self._idle_seconds, self._max_bytes = data, idle_seconds, max_bytes
        self._keys: dict[bytes, bytes] = {}
        """The key of each session's latest state."""
        self._superseded: list[bytes] = []
        self._tag = b""
        self._bytes = 0
        self._swept = time.monotonic()

    def restored(self, partitions: Collection[int]) -> None:
        """Faust keeps what was written to partitions that have since gone to another monitor."""
        for key, value in list(self._data.items()):
            if value[0] > VERSION:
                raise KafkaFailure(f"the stored state has version {value[0]}, and this Tamis reads {VERSION}")
            if self._header(key).partition not in partitions:
                del self._data[key]
        self._keys = {key[:-_TAG_BYTES]: key for key in sorted(self._data, key=lambda key: self._header(key).offset)}
        self._superseded = list(self._data.keys() - set(self._keys.values()))
        self._tag = secrets.token_hex(_TAG_BYTES // 2).encode()
        self._bytes = sum(map(len, self._data.values()))
        self._swept = time.monotonic()

    def get(self, session: bytes) -> tuple[int, bytes | None]:
        """The last offset that was applied to a session, and its state."""
        key = self._keys.get(session)
        return (self._header(key).offset, self._data[key][_HEADER.size :]) if key else (-1, None)

    def change(self, partition: int, session: bytes, offset: int, state: bytes) -> Change:
        return Change(partition, session + self._tag, _HEADER.pack(VERSION, partition, offset, time.time()) + state)

    def apply(self, changes: Iterable[Change]) -> None:
        """Call once they are in the changelog."""
        for _, key, value in changes:
            self._bytes += len(value or b"") - len(self._data.pop(key, b""))
            session = key[:-_TAG_BYTES]
            if value:
                if self._keys.get(session, key) != key:
                    self._superseded.append(self._keys[session])
                self._data[key], self._keys[session] = value, key
            elif self._keys.get(session) == key:
                del self._keys[session]
        SESSIONS.set(len(self._keys))
        STATE_BYTES.set(self._bytes)

    def deletions(self, reading_ms: int | None) -> list[Change]:
        """Idleness is measured to the time of the records being read: a backlog may hold a session's next event."""
        keys, self._superseded = self._superseded, []
        held = self._bytes - sum(len(self._data[key]) for key in keys)
        if held > self._max_bytes or time.monotonic() - self._swept > min(SWEEP_SECONDS, self._idle_seconds):
            self._swept = time.monotonic()
            idle = min(time.time(), reading_ms / 1000 if reading_ms else float("inf")) - self._idle_seconds
            # Leave room, or every batch would sort them all.
            keys += self._forgotten(idle, held - 0.9 * self._max_bytes if held > self._max_bytes else 0)
        return [Change(self._header(key).partition, key, None) for key in keys]

    def _forgotten(self, idle: float, excess: float) -> Iterator[bytes]:
        for written, key in sorted((self._header(key).written, key) for key in self._keys.values()):
            if written >= idle and excess <= 0:
                return
            FORGOTTEN.labels("idle" if written < idle else "memory").inc()
            excess -= len(self._data[key])
            yield key

    def _header(self, key: bytes) -> _Header:
        return _Header(*_HEADER.unpack_from(self._data[key]))
