"""Follows one log as it grows, and gives its records as a scan of the whole file would."""

import codecs
import hashlib
import os
import re
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, NamedTuple

import orjson

from rules.delivery.rows import error_record, evidence_of, row_of
from rules.engine.findings import Record
from rules.engine.matching import Engine, Outcome, Scanner
from rules.monitor.scanning import is_confined, locate
from rules.monitor.watch_state import Progress
from streams.agents.events import Event
from streams.agents.reading import LogFeed, Logs
from streams.files.locations import path_text
from streams.logs import describe
from streams.messages import DeadLetter, Source

FINGERPRINT_BYTES = 64 << 10
"""How much of each end of what was read is compared, to tell a file that has grown from one that was rewritten."""
BLOCK_BYTES = 256 << 10
ERRORS_IN_A_ROW = 20
"""A file that is no log would otherwise give a record for each of its lines."""
_DOCUMENT = re.compile(rb"\s*+(?:\[|\{[ \t\r]*+\n|[^\r\n]*+\r++\{)")
"""The start of an array, of indented JSON, or of lines that end in a bare CR."""
_OBJECT = re.compile(rb'\{ *"')


class Report(NamedTuple):
    key: bytes
    """The same whenever this record is made again."""
    record: Record


class Reading(NamedTuple):
    """How to read a log: line by line, or all at once."""

    feed: Callable[[str], LogFeed]
    logs: Callable[[str], Logs]
    max_line_bytes: int


class SharedSessions:
    """The sessions that may go on in another file, as those of hooks do when their log is rotated."""

    def __init__(self, engine: Engine) -> None:
        self.scanner = Scanner(engine)
        self._fed: set[int] = set()

    def feed(self, event: Event) -> Outcome:
        """An event that is read again, in a copy or a rewritten file, must not take a second place in its session."""
        key = hash((event.session_id, event.event_id, event.timestamp, event.command, event.file_path, event.url))
        if key in self._fed:
            return self.scanner.engine.evaluate(event)
        self._fed.add(key)
        return self.scanner.feed(event)


class Tail:
    """A reader's state is not stored, so a new tail starts at the first line. Its reports have the keys they had."""

    def __init__(self, progress: Progress, reading: Reading, shared: SharedSessions) -> None:
        self.progress, self._reading, self._shared = progress, reading, shared
        self.unfinished = False
        """The file ends in a record that may still be being written."""
        self.is_behind = False
        """The last reading stopped early, to give the other logs their turn."""
        self._restart()

    def _restart(self) -> None:
        self._feed = self._reading.feed(self.progress.path)
        self._scanner = Scanner(self._shared.scanner.engine)
        self._path_in_events = path_text(self.progress.path)
        self._offset, self._line_number, self._is_document = 0, 1, False
        self._errors_in_a_row = 0

    @property
    def is_read_by_line(self) -> bool:
        return not (self._is_document or self._feed.needs_whole_file)

    def read(self, file: BinaryIO, size: int, *, settled: bool, one_batch: bool = False) -> Iterator[list[Report]]:
        """What has been added up to `size`, in batches. In a `settled` file, a record that is cut short is an error.

        With `one_batch` it stops after the first, unless another file may hold the later steps of its sessions.
        """
        progress, self.is_behind = self.progress, False
        if not progress.scope or not continues(file, progress):
            progress.scope, progress.read_bytes, progress.fingerprint = secrets.token_hex(8), 0, _fingerprint(file, 0)
            self._offset = 0
        if not self._offset:
            self._restart()
            head = os.pread(file.fileno(), FINGERPRINT_BYTES, 0).removeprefix(codecs.BOM_UTF8)
            self._is_document = bool(_DOCUMENT.match(head) or (head.strip(b"\0 \r\n{") and not _OBJECT.search(head)))
        self._scanner.engine = self._shared.scanner.engine
        if not self._is_document:
            yield from self._added_lines(file, size, settled, one_batch)
        progress.read_bytes, progress.fingerprint = self._offset, _fingerprint(file, self._offset)
        if not self.is_read_by_line:
            yield self._whole_file(settled)

    def _added_lines(self, file: BinaryIO, size: int, settled: bool, one_batch: bool) -> Iterator[list[Report]]:
        file.seek(self._offset)
        reports: list[Report] = []
        batch_start, self.unfinished = self._offset, False
        while self._offset < size and not self._feed.needs_whole_file:
            line, has_ended = _next_line(file, self._reading.max_line_bytes)
            if not has_ended and not _is_whole(line):
                self.unfinished = not settled
                if settled and (line is None or line.strip()):
                    reports.append(self._error("the last line is cut short"))
                break
            reports += self._line(line)
            self._offset, self._line_number = file.tell(), self._line_number + has_ended
            if self._offset - batch_start > BLOCK_BYTES:
                if one_batch and self._offset < size and self.is_read_by_line and not self.progress.spans_files:
                    self.is_behind = True
                    break
                yield reports
                reports, batch_start = [], self._offset
        yield reports

    def _line(self, line: bytes | None) -> list[Report]:
        reports, problems = [], self._feed.coverage.problems
        source: Source = {"path": self._path_in_events, "line": self._line_number}
        if line is None:
            problems.append(f"the record is over the limit of {self._reading.max_line_bytes:,} bytes")
        try:
            for record in self._records(self._feed.read(line or b"", self._line_number), source):
                row = row_of(record)
                scope = "" if row.timestamp else self.progress.scope
                reports.append(Report(_key(scope, row.id, row.session, row.timestamp, row.action), record))
        except Exception as error:  # It would stop the watch at every start.
            problems.append(f"the record caused {describe(error)}")
        self._errors_in_a_row = self._errors_in_a_row + 1 if problems else 0
        if self._errors_in_a_row <= ERRORS_IN_A_ROW:
            reports += map(self._error, problems)
        elif self._errors_in_a_row == ERRORS_IN_A_ROW + 1:
            reports.append(self._error("this line is not read either; the next are not reported until one is read"))
        problems.clear()
        return reports

    def _whole_file(self, settled: bool) -> list[Report]:
        """The id of an event with no timestamp may depend on the whole document, so its place stands for it."""
        self._scanner = Scanner(self._shared.scanner.engine)
        self._path_in_events = path_text(self.progress.path)
        logs = self._reading.logs(self.progress.path)
        reports, opening, occurrences = [], None, Counter[bytes]()
        for event in logs.events():
            opening = opening or [self._path_in_events, event.content_preview, event.command, event.file_path]
            for record in self._records([event], logs.source_of(event)):
                row = row_of(record)
                if row.timestamp:
                    key = _key("", row.id, row.session, row.timestamp, row.action)
                else:
                    place = _key(opening, row.rule, row.action, event.evidence.json_pointer)
                    occurrences[place] += 1
                    key = _key(place.hex(), occurrences[place])
                reports.append(Report(key, record))
        self.unfinished = bool(logs.lost) and not settled
        if settled:
            letters = [error_record(letter) for letter in logs.dead_letters()]
            reports += [Report(_key(letter), letter) for letter in letters]
        return reports

    def _records(self, events: Iterable[Event], source: Source) -> Iterator[Record]:
        for event in events:
            if is_confined(event, self._path_in_events):
                outcome = self._scanner.feed(event)
            else:
                self.progress.spans_files = True
                locate(event, source)
                outcome = self._shared.feed(event)
            for record in outcome.records():
                for evidence in evidence_of(record):
                    if evidence.get("local_path") == self._path_in_events:
                        evidence["local_path"] = path_text(self.progress.path)  # It may have been renamed.
                yield record

    def _error(self, reason: str) -> Report:
        source: Source = {"path": path_text(self.progress.path), "line": self._line_number}
        record = error_record(DeadLetter(reasons=[reason], source=source))
        return Report(_key(self.progress.scope, self._line_number, reason), record)


def continues(file: BinaryIO, progress: Progress) -> bool:
    """Whether a file starts with the bytes that were read."""
    return _fingerprint(file, progress.read_bytes) == progress.fingerprint


def _fingerprint(file: BinaryIO, size: int) -> str:
    length = min(size, FINGERPRINT_BYTES)
    ends = os.pread(file.fileno(), length, 0) + os.pread(file.fileno(), length, size - length)
    return hashlib.sha256(ends).hexdigest()


def _next_line(file: BinaryIO, max_bytes: int) -> tuple[bytes | None, bool]:
    """The line, or None if it is too long, and whether its end has been written."""
    line = file.readline(max_bytes + 1)
    if len(line) <= max_bytes or line.endswith(b"\n"):
        return line, line.endswith(b"\n")
    while line and not line.endswith(b"\n"):
        line = file.readline(BLOCK_BYTES)
    return None, bool(line)


def _is_whole(line: bytes | None) -> bool:
    """Some writers end a line only when they start the next."""
    try:
        return line is not None and isinstance(orjson.loads(line), dict)
    except orjson.JSONDecodeError:
        return False


def _key(*parts: object) -> bytes:
    return hashlib.blake2b(orjson.dumps(parts), digest_size=16).digest()
