"""Scans log files, on several cores if there are many, with the same records in the same order as on one."""

import gc
import os
import signal
import threading
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from rules.engine.findings import Link, Match, Record
from rules.engine.matching import Engine, Outcome, Scanner
from rules.engine.sequences import State
from streams.agents.coverage import Coverage
from streams.agents.events import Event
from streams.agents.reading import Logs
from streams.files.locations import STDIN, path_text
from streams.messages import Source

PARALLEL_BYTES = 256 << 10
"""Less than this is scanned before other processes would have started."""
_MAX_CHUNK = 16

OpenLog = Callable[[str, Container[str]], Logs]
"""Opens one file, and those that it goes on in, but for the ones with these real paths."""


def is_confined(event: Event, path: str) -> bool:
    """Whether the event's session lies in the file that it was read from. That of a hook may go on in another."""
    return event.source_type == "artifact" and event.evidence.local_path == path


def locate(event: Event, source: Source) -> None:
    """A hook's event names no file. Its findings then point at the line that it was read from."""
    if event.source_type != "artifact" and not event.evidence.local_path:
        event.evidence.local_path, event.evidence.line = str(source["path"]), int(source.get("line", 0))


class _Flagged(NamedTuple):
    """An outcome with ids in place of its rules. The parent makes its records, so only the parent loads the masking."""

    event: Event
    matches: list[tuple[str, Sequence[Link]]]
    gaps: list[str]


class _Scanned(NamedTuple):
    """What a file gives when it is scanned alone."""

    flagged: list[_Flagged]
    coverage: list[Coverage]
    excused: Counter[str]
    read_paths: set[str]
    shared_states: dict[str | None, State]


class FileScan:
    """Once `records` has ended, `coverage` has an account of each file, and `excused` a count for each rule."""

    def __init__(self, engine: Engine, open_log: OpenLog) -> None:
        self._engine, self._open_log = engine, open_log
        self._shared = Scanner(engine)
        self._read_paths: set[str] = set()
        self.coverage: list[Coverage] = []
        self.excused: Counter[str] = Counter()

    def records(self, paths: Sequence[str], workers: int | None) -> Iterator[Record]:
        for outcome in self._outcomes(paths, workers):
            yield from outcome.records()

    def _outcomes(self, paths: Sequence[str], workers: int | None) -> Iterator[Outcome]:
        """Workers scan each file alone. One that goes on from an earlier file is scanned again here, in its turn."""
        if workers == 1 or len(paths) < 2 or not _is_worth_sharing(paths):
            for path in paths:
                yield from self._scan(path)
            return
        rules = {rule.id: rule for rule in self._engine.rules}
        with _forked(self._scan_alone, paths, workers) as results:
            for path, alone in zip(paths, results, strict=True):
                shares_session = not self._shared.states.keys().isdisjoint(alone.shared_states)
                if shares_session or not self._read_paths.isdisjoint(alone.read_paths):
                    yield from self._scan(path)
                else:
                    self._shared.states.update(alone.shared_states)
                    self._read_paths |= alone.read_paths
                    self.coverage += alone.coverage
                    self.excused.update(alone.excused)
                    for event, matches, gaps in alone.flagged:
                        yield Outcome(
                            event, [Match(rules[rule_id], event, links) for rule_id, links in matches], gaps, []
                        )

    def _scan(self, path: str) -> Iterator[Outcome]:
        logs, confined, name = self._open_log(path, self._read_paths), Scanner(self._engine), path_text(path)
        for event in logs.events():
            if is_confined(event, name):
                outcome = confined.feed(event)
            else:
                locate(event, logs.source_of(event))
                outcome = self._shared.feed(event)
            if outcome.excused:
                self.excused.update(rule.id for rule in outcome.excused)
            if outcome.matches or outcome.gaps:
                yield outcome
        self.coverage += logs.coverage
        self._read_paths |= {os.path.realpath(path), *(os.path.realpath(file.path) for file in logs.coverage)}

    def _scan_alone(self, path: str) -> _Scanned:
        scan = FileScan(self._engine, self._open_log)
        flagged = [
            _Flagged(outcome.event, [(match.rule.id, match.earlier) for match in outcome.matches], outcome.gaps)
            for outcome in scan._scan(path)
        ]
        scan._shared.states.pop(None, None)  # Events with no session leave nothing to go on from.
        return _Scanned(flagged, scan.coverage, scan.excused, scan._read_paths, scan._shared.states)


def _is_worth_sharing(paths: Sequence[str]) -> bool:
    """A pipe cannot be read twice, and its findings must not wait for its end."""
    size = 0
    for path in paths:
        if path == STDIN or not (Path(path).is_file() or Path(path).is_dir()):
            return False
        with suppress(OSError):
            size += Path(path).stat().st_size
    return size >= PARALLEL_BYTES


_scan_in_worker: Callable[[str], _Scanned]


@contextmanager
def _forked(scan: Callable[[str], _Scanned], paths: Sequence[str], workers: int | None) -> Iterator[Iterator[_Scanned]]:
    """Forked workers share the compiled rules, which a new process would take longer to load than most scans take."""
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    from streams.pool import usable_cores

    workers = min(workers or usable_cores(), len(paths))
    gc.freeze()  # A collection would write to every object, and so copy the shared memory.
    pool = ProcessPoolExecutor(workers, get_context("fork"), _start_worker, (scan,))
    try:
        yield pool.map(_work, paths, chunksize=max(1, min(_MAX_CHUNK, len(paths) // (16 * workers))))
    except BrokenProcessPool:
        raise OSError("a worker process was killed, perhaps for lack of memory: try fewer --workers") from None
    finally:
        pool.shutdown(cancel_futures=True)
        gc.unfreeze()


def _start_worker(scan: Callable[[str], _Scanned]) -> None:
    from multiprocessing import parent_process

    def end_with_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    global _scan_in_worker
    _scan_in_worker = scan
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # At once, and with no traceback.
    threading.Thread(target=end_with_parent, daemon=True).start()


def _work(path: str) -> _Scanned:
    return _scan_in_worker(path)
