"""Reads log files and folders as events or sessions, recognising the format record by record."""

import os
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from streams.agents.coverage import Coverage
from streams.agents.events import Event
from streams.agents.formats.atif import Atif
from streams.agents.formats.chat import Chat
from streams.agents.formats.claude_code import ClaudeCode
from streams.agents.formats.codex import Codex
from streams.agents.formats.commands import Commands
from streams.agents.formats.dialogue import Dialogue
from streams.agents.formats.numbat import Numbat
from streams.agents.formats.openhands import OpenHands
from streams.agents.formats.otel import OpenTelemetry
from streams.agents.opt_outs import OPTED_OUT, Exclusions, id_key, ids_in, opt_outs_in_broken, opts_out
from streams.agents.sessions import Session
from streams.agents.tools import tool_map as parse_tool_map
from streams.agents.transcript import LogFile, Reader, Reference
from streams.agents.values import digest, loads, string
from streams.files.folders import check_inputs, list_files
from streams.files.inputs import STDIN, AnyPath, path_text
from streams.files.lines import read_lines
from streams.messages import BadRecord, DeadLetter, Source

# The first that recognises a record reads it, so those that know it by one common key come last.
READERS: dict[str, type[Reader]] = {
    reader.name: reader
    for reader in (OpenTelemetry, Atif, OpenHands, Dialogue, ClaudeCode, Chat, Numbat, Codex, Commands)
}
MAX_LOG_RECORD_BYTES = 64 << 20
_LOG_NAME = re.compile(r"\.(json|jsonl|ndjson|eval)([.-][\d-]+)?(\.gz|\.zstd?|\.bz2|\.xz)?$", re.IGNORECASE)
_INSPECT = 'Inspect logs are not read: write each sample\'s messages as one line of {"id": …, "messages": […]}'


class Logs:
    """Some logs. Each call of `events` or `sessions` reads them anew, and leaves its account in `coverage`."""

    def __init__(
        self,
        paths: Iterable[AnyPath],
        format: str | None = None,
        tool_map: Iterable[str] = (),
        max_bytes: int = MAX_LOG_RECORD_BYTES,
    ) -> None:
        if format and format not in READERS:
            raise ValueError(f"the log formats are {', '.join(sorted(READERS))}")
        self.paths = log_files(paths)
        self.format, self.tools, self.max_bytes = format, parse_tool_map(tool_map), max_bytes
        self.coverage: list[Coverage] = []
        self._source: Source = {}

    @property
    def lost(self) -> int:
        """How many records and files could not be read."""
        return sum(file.lost for file in self.coverage)

    def events(self) -> Iterator[Event]:
        """An opt-out that came with no event, or after its session's last, gets an event of its own at the end."""
        exclusions, tagged = Exclusions(), set()
        for file in self._read(exclusions):
            for session, event in file:
                if OPTED_OUT in event.tags:
                    tagged.add(id_key(session.id))
                yield event
        yield from (_opt_out_event(key) for key in exclusions.ids() if key not in tagged)

    def source_of(self, event: Event) -> Source:
        """The place of the event that was just read. The evidence in one of numbat's is about another file."""
        here = event.evidence.local_path == self._source["path"]
        return self._source | {"line": event.evidence.line} if here else self._source

    def dead_letters(self) -> list[DeadLetter]:
        """One for each file with records that could not be read."""
        return [DeadLetter(reasons=file.causes(), source={"path": file.path}) for file in self.coverage if file.lost]

    def sessions(self, exclusions: Exclusions | None = None) -> Iterator[Session]:
        """In order of their first event, each as soon as no later record of its file can add to it.

        `exclusions` learns who opted out and which session stems from which. It is complete only after the last one.
        """
        for file in self._read(exclusions or Exclusions()):
            waiting: deque[Session] = deque()
            for session, event in file:
                if not session.events:
                    while waiting and waiting[0].complete:
                        yield waiting.popleft()
                    waiting.append(session)
                session.events.append(event)
            yield from waiting

    def _read(self, exclusions: Exclusions) -> Iterator[Iterator[tuple[Session, Event]]]:
        self.coverage = []
        seen: Counter[str] = Counter()
        queue = deque[tuple[str, Reference | None]]((path, None) for path in self.paths)
        visited = set()
        while queue:
            path, origin = queue.popleft()
            if (real := os.path.realpath(path)) not in visited:
                visited.add(real)
                log = LogFile(Coverage(path_text(path)), self.tools, seen, exclusions, origin)
                self.coverage.append(log.coverage)
                yield self._read_file(path, log)
                queue.extendleft(reversed(_referenced(path, log)))

    def _read_file(self, path: str, log: LogFile) -> Iterator[tuple[Session, Event]]:
        coverage, readers = log.coverage, dict[str, Reader]()
        if path.endswith(".eval"):
            coverage.problem(_INSPECT)
            return
        try:
            for item in read_lines(path, self.max_bytes):
                self._source = log.source = item.source
                try:
                    if isinstance(item, DeadLetter):
                        raise BadRecord(item.reasons[0])
                    self._read_record(_parsed(item.value, log), log, readers)
                except (BadRecord, RecursionError) as error:
                    coverage.problem(str(error), item.source["line"])
                yield from _drained(log)
        except OSError as error:
            coverage.problem(error.strerror or type(error).__name__)
        for reader in readers.values():
            try:
                reader.finish()
            except BadRecord as error:
                coverage.problem(str(error))
            yield from _drained(log)
        if log.has_nameless_opt_out:
            for session_id in log.spread:
                log.exclusions.add(session_id)
        if not readers and coverage.lost > 1:
            coverage.lost, coverage.problems = 1, [f"no record is of a known log format; {coverage.problems[0]}"]
        elif not readers and not coverage.lost:
            coverage.gap("empty files")

    def _read_record(self, record: dict[str, Any], log: LogFile, readers: dict[str, Reader]) -> None:
        candidates = [READERS[self.format]] if self.format else READERS.values()
        kind = next((reader for reader in candidates if reader.recognises(record)), None)
        if kind is None and string(record, "type") and (typed := readers.keys() & {"chat", "claude-code", "codex"}):
            kind = READERS[min(typed)]  # These formats keep gaining types of line, and count those they do not know.
        if kind is None:
            if "eval" in record and "version" in record:
                raise BadRecord(_INSPECT)
            raise BadRecord(f"not in the format {self.format}" if self.format else "the log format is not recognised")
        if kind.name not in readers:
            readers[kind.name] = kind(log)
            log.coverage.formats.add(kind.name)
        readers[kind.name].read(record)


def _parsed(value: bytes, log: LogFile) -> dict[str, Any]:
    """Notes an opt-out here, since the record may be broken or be one that no reader takes."""
    try:
        record = loads(value)
    except BadRecord:
        for session_id in opt_outs_in_broken(value):
            log.exclusions.add(session_id)
        raise
    if isinstance(record, list) and record and isinstance(record[0], dict):  # A session as a bare list.
        record = {"messages" if Chat.recognises(record[0]) else "events": record}
    if not isinstance(record, dict):
        raise BadRecord("not a JSON object")
    log.record_opts_out = opts_out(record)
    if log.record_opts_out:
        if names := ids_in(record):
            log.exclusions.add(names[0])
        else:
            log.has_nameless_opt_out = True
    return record


def _drained(log: LogFile) -> list[tuple[Session, Event]]:
    made, log.made = log.made, []
    log.coverage.events += len(made)
    for session, event in made:
        if event.parent_session_id or event.session_tree_id:
            log.exclusions.tie(event.parent_session_id, session.id)
            log.exclusions.tie(event.session_tree_id, session.id)
        if log.exclusions.reason(session.id) == OPTED_OUT and OPTED_OUT not in event.tags:
            event.tags.append(OPTED_OUT)
    return made


def _opt_out_event(session_id: str) -> Event:
    event_id = f"evt-{digest(OPTED_OUT, session_id)}"
    return Event(event_id=event_id, event_type="config.agent", session_id=session_id, actor="user", tags=[OPTED_OUT])


def log_files(paths: Iterable[AnyPath]) -> list[str]:
    """The files, and the logs under the folders. Agents keep theirs in hidden ones."""
    files = []
    for path in paths:
        check_inputs([path])
        if not (found := list(list_files([path], _LOG_NAME.search, hidden=True))):
            raise ValueError(f"{path_text(path)}: no .json, .jsonl or .ndjson file in this folder")
        files += found
    return files


def _referenced(path: str, log: LogFile) -> list[tuple[str, Reference]]:
    """The files that a log continues in. A log is hostile text, so none outside its own folder is opened."""
    folder, found = Path(path).parent, []
    for reference in log.references:
        file = folder / reference.path
        log.exclusions.tie(reference.session.id, file)
        try:
            is_inside = path != STDIN and file.is_file() and file.resolve().is_relative_to(folder.resolve())
        except (OSError, RuntimeError):
            is_inside = False
        if is_inside:
            found.append((str(file), reference))
        else:
            log.coverage.gap("linked trajectories that are not in this folder")
    return found
