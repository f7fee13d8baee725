"""Follows a set of logs through growth, rotation, truncation and restarts.

It polls, since change notifications do not cross network mounts and many container volumes.
"""

import os
import stat
import time
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

from rules.delivery.rows import error_record
from rules.engine.matching import Engine
from rules.monitor.tail import Reading, Report, SharedSessions, Tail, continues
from rules.monitor.watch_state import Progress, WatchState
from streams.agents.log_files import companions
from streams.files.locations import path_text
from streams.logs import describe
from streams.messages import DeadLetter

SETTLE_SECONDS = 30
"""After this long without a change, a record that is cut short will stay so, and a removed file is let go."""
IDLE_SECONDS = 3600
"""After this long without a change, a log's reader leaves memory. The log is read again if it then grows."""
RETRY_SECONDS = 5
OPEN_FILES = 128
"""The logs that changed last stay open, so that lines added just before a removal are still read."""


class Found(NamedTuple):
    identity: str
    path: str
    size: int
    modified_ns: int

    @property
    def stamp(self) -> str:
        return f"{self.size}:{self.modified_ns}"

    @property
    def quiet_seconds(self) -> float:
        return abs(time.time() - self.modified_ns / 1e9)


def identity_of(status: os.stat_result) -> str:
    return f"{status.st_dev}:{status.st_ino}"


class Follower:
    """`list_logs` gives the paths to follow now. `own_files` the identities of our outputs."""

    def __init__(
        self,
        list_logs: Callable[[], Collection[str]],
        reading: Reading,
        engine: Engine,
        state: WatchState,
        own_files: Callable[[], Collection[str]],
    ) -> None:
        self._list_logs, self._reading, self._state, self._own_files = list_logs, reading, state, own_files
        self._shared = SharedSessions(engine)
        self._progress = state.files()
        self._tails: dict[str, Tail] = {}
        self._open: OrderedDict[str, BinaryIO] = OrderedDict()
        self._failed_at: dict[str, float] = {}
        self._absent_since: dict[str, float] = {}
        self._is_first_poll = True
        self.file_count = 0

    @property
    def is_behind(self) -> bool:
        """Whether the next poll has more to read. After the first poll, a long log is read a batch at a time."""
        return any(tail.is_behind for tail in self._tails.values())

    def use(self, engine: Engine) -> None:
        self._shared.scanner.engine = engine

    def poll(self) -> Iterator[list[Report]]:
        """The reports of what has changed, in batches. A file's progress is stored once its last batch is taken."""
        listed = self._listed()
        self.file_count = len(listed)
        departed = [identity for identity in self._progress if identity not in listed]
        predecessors = {self._progress[identity].path: identity for identity in departed}
        for identity in departed:
            yield from self._read_departed(identity)
        # The oldest first: a session's earlier steps are in the file that was rotated.
        for found in sorted(filter(self._is_due, listed.values()), key=lambda found: (found.modified_ns, found.path)):
            try:
                yield from self._read_listed(found, predecessors.get(found.path))
            except FileNotFoundError:
                pass  # It has just been renamed or removed. The next poll will tell.
            except OSError as error:
                yield self._failure(found, error.strerror or type(error).__name__)
            except Exception as error:  # One log must not stop the watch of the others.
                yield self._failure(found, f"the log caused {describe(error)}")
            self._release_if_idle(found)
        for identity in self._tails.keys() & listed.keys():
            self._release_if_idle(listed[identity])
        self._is_first_poll = False

    def close(self) -> None:
        for identity in list(self._tails):
            self._release(identity)

    def _listed(self) -> dict[str, Found]:
        listed: dict[str, Found] = {}
        for path in self._list_logs():
            try:
                status = os.stat(path)  # noqa: PTH116  Making a Path would take longer than the call.
            except OSError:
                continue
            found = _with_companions(Found(identity_of(status), path, status.st_size, status.st_mtime_ns))
            if not stat.S_ISFIFO(status.st_mode):
                listed.setdefault(found.identity, found)
        for identity in self._own_files():
            listed.pop(identity, None)
        return listed

    def _is_due(self, found: Found) -> bool:
        if found.identity in self._failed_at:
            return time.monotonic() - self._failed_at[found.identity] > RETRY_SECONDS
        progress, tail = self._progress.get(found.identity), self._tails.get(found.identity)
        if not progress or (progress.stamp, progress.path) != (found.stamp, found.path):
            return True
        if tail:
            return tail.unfinished and found.quiet_seconds > SETTLE_SECONDS
        # After a restart, sessions that may go on are read again now, and not while a finding waits.
        return progress.spans_files or found.quiet_seconds < IDLE_SECONDS

    def _read_listed(self, found: Found, predecessor: str | None) -> Iterator[list[Report]]:
        """`predecessor` is the file that had this path until now."""
        file = Path(found.path).open("rb")  # noqa: SIM115  It stays open.
        if identity_of(os.fstat(file.fileno())) != found.identity:
            file.close()
            return
        self._hold(found.identity, file)
        self._absent_since.pop(found.identity, None)
        if found.identity not in self._progress:
            self._progress[found.identity] = self._first_progress(found, file, predecessor)
        progress = self._progress[found.identity]
        if progress.stamp != found.stamp and progress.stamp.startswith(f"{found.size}:"):
            self._tails.pop(found.identity, None)  # Written to without growing: the change may be anywhere.
        progress.path = found.path
        if found.identity not in self._tails:
            self._tails[found.identity] = Tail(progress, self._reading, self._shared)
        tail, settled = self._tails[found.identity], found.quiet_seconds > SETTLE_SECONDS
        for reports in tail.read(file, found.size, settled=settled, one_batch=not self._is_first_poll):
            if reports:
                self._state.save(progress)  # Their keys depend on its scope.
            yield reports
        progress.stamp = "" if tail.is_behind else found.stamp
        self._state.save(progress)
        self._failed_at.pop(found.identity, None)

    def _first_progress(self, found: Found, file: BinaryIO, predecessor: str | None) -> Progress:
        """A writer may replace a log with a longer copy, whose earlier records are then not new."""
        earlier = self._progress.get(predecessor or "")
        if earlier and earlier.read_bytes < found.size and continues(file, earlier):
            return replace(earlier, identity=found.identity)
        return Progress(found.identity, found.path)

    def _read_departed(self, identity: str) -> Iterator[list[Report]]:
        """A writer that has the file open goes on writing to it, wherever it now is."""
        absent_since = self._absent_since.setdefault(identity, time.monotonic())
        is_over = time.monotonic() - absent_since > SETTLE_SECONDS
        file, tail = self._open.get(identity), self._tails.get(identity)
        if file and tail and tail.is_read_by_line:
            status = os.fstat(file.fileno())
            found = Found(identity, tail.progress.path, status.st_size, status.st_mtime_ns)
            is_over = is_over and found.quiet_seconds > SETTLE_SECONDS
            if found.stamp != tail.progress.stamp or (is_over and tail.unfinished):
                yield from tail.read(file, found.size, settled=is_over)
                tail.progress.stamp = found.stamp
        if is_over:
            self._release(identity)
            del self._progress[identity], self._absent_since[identity]
            self._state.forget(identity)

    def _failure(self, found: Found, reason: str) -> list[Report]:
        """It is tried again after a while, and reported once."""
        self._release(found.identity)  # It may have taken lines whose reports were never given.
        is_known = found.identity in self._failed_at
        self._failed_at[found.identity] = time.monotonic()
        if is_known:
            return []
        letter = DeadLetter(reasons=[reason], source={"path": path_text(found.path)})
        return [Report(os.urandom(16), error_record(letter))]

    def _hold(self, identity: str, file: BinaryIO) -> None:
        if earlier := self._open.pop(identity, None):
            earlier.close()
        self._open[identity] = file
        if len(self._open) > OPEN_FILES:
            self._open.popitem(last=False)[1].close()

    def _release_if_idle(self, found: Found) -> None:
        tail = self._tails.get(found.identity)
        if tail and found.quiet_seconds > IDLE_SECONDS and not (tail.progress.spans_files or tail.is_behind):
            self._release(found.identity)

    def _release(self, identity: str) -> None:
        self._tails.pop(identity, None)
        if file := self._open.pop(identity, None):
            file.close()


def _with_companions(found: Found) -> Found:
    """Some logs change in other files: SQLite's write-ahead log, and the parts of one of OpenCode's sessions."""
    if found.path.endswith(".db"):
        others = [f"{found.path}-wal"]
    elif found.path.endswith(".json") and found.quiet_seconds < IDLE_SECONDS:
        others = companions(found.path)
    else:
        return found
    for path in others:
        with suppress(OSError):
            if (status := Path(path).stat()).st_size:
                modified_ns = max(found.modified_ns, status.st_mtime_ns)
                found = found._replace(size=found.size + status.st_size, modified_ns=modified_ns)
    return found
