"""Turns the records of one log into events, a record at a time, recognising the format of each."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from streams.agents.coverage import Coverage
from streams.agents.events import Event
from streams.agents.log_files import INSPECT, is_rewritten
from streams.agents.log_state import LogFile, Reference
from streams.agents.opt_outs import OPTED_OUT, Exclusions, ids_in, opt_outs_in_broken, opts_out
from streams.agents.reader import Reader
from streams.agents.recognition import READERS, as_record, reader_for
from streams.agents.sessions import Session
from streams.agents.tool_names import tool_map as parse_tool_map
from streams.agents.values import loads, string
from streams.files.locations import AnyPath, path_text
from streams.messages import BadRecord, Source

Made = list[tuple[Session, Event]]


class LogFeed:
    """It opens nothing. Fed every line of a file from the first, it gives the events of a scan of that file."""

    def __init__(
        self,
        path: AnyPath,
        format: str | None = None,
        tool_map: Iterable[str] = (),
        endpoint: dict[str, str] | None = None,
        *,
        seen: Counter[str] | None = None,
        exclusions: Exclusions | None = None,
        origin: Reference | None = None,
    ) -> None:
        """`endpoint` goes into the events that have none. The keywords tie the files of one run together."""
        check_format(format)
        self.format, self.endpoint = format, endpoint
        self.coverage = Coverage(path_text(path))
        seen = Counter() if seen is None else seen
        self.log = LogFile(self.coverage, parse_tool_map(tool_map), seen, exclusions or Exclusions(), origin)
        self._is_rewritten = is_rewritten(path)
        self._readers: dict[str, Reader] = {}

    @property
    def needs_whole_file(self) -> bool:
        """The log cannot be followed by its new lines: it is rewritten, or its events come only at its end."""
        return self._is_rewritten or any(reader.holds_back for reader in self._readers.values())

    def read(self, line: bytes, number: int) -> list[Event]:
        """The events of one complete line. One that cannot be read is counted in `coverage`."""
        if not line or line.isspace():
            return []
        return [event for _, event in self.read_record(line, {"path": self.coverage.path, "line": number})]

    def read_record(self, value: bytes, source: Source) -> Made:
        self.log.source = source
        try:
            record = self._parsed(value)
            self._reader(record).read(record)
        except (BadRecord, RecursionError) as error:
            self.coverage.problem(str(error), source["line"])
        return self._drained()

    def finish(self) -> Made:
        """The file has ended."""
        log, coverage, made = self.log, self.coverage, []
        for reader in self._readers.values():
            try:
                reader.finish()
            except BadRecord as error:
                coverage.problem(str(error))
            made += self._drained()
            for transcript in reader.doubtful:
                if transcript.unread_calls > transcript.understood:
                    cause = f"only half recognised: read as {reader.name}, but most of the agent's turns are not"
                    coverage.problem(cause, transcript.session.source["line"])
        if log.has_nameless_opt_out:
            for session_id in log.spread:
                log.exclusions.add(session_id)
        if not self._readers and coverage.lost > 1:
            coverage.lost, coverage.problems = 1, [f"no record is of a known log format; {coverage.problems[0]}"]
        elif not self._readers and not coverage.lost:
            coverage.gap("empty files")
        return made

    def _parsed(self, value: bytes) -> dict[str, Any]:
        """Notes an opt-out here, since the record may be broken or be one that no reader takes."""
        log = self.log
        try:
            parsed = loads(value)
        except BadRecord:
            for session_id in opt_outs_in_broken(value):
                log.exclusions.add(session_id)
            raise
        record = as_record(parsed)
        log.record_opts_out = opts_out(record)
        if log.record_opts_out:
            if names := ids_in(record):
                log.exclusions.add(names[0])
            else:
                log.has_nameless_opt_out = True
        return record

    def _reader(self, record: dict[str, Any]) -> Reader:
        kind = reader_for(record, self.format)
        if kind is None and string(record, "type"):
            takers = [name for name, reader in self._readers.items() if reader.takes_unknown_types]
            kind = READERS[min(takers)] if takers else None
        if kind is None:
            if "eval" in record and "version" in record:
                raise BadRecord(INSPECT)
            raise BadRecord(f"not in the format {self.format}" if self.format else "the log format is not recognised")
        if kind.name not in self._readers:
            self._readers[kind.name] = kind(self.log)
            self.coverage.formats.add(kind.name)
        return self._readers[kind.name]

    def _drained(self) -> Made:
        made, self.log.made = self.log.made, []
        exclusions = self.log.exclusions
        self.coverage.events += len(made)
        for session, event in made:
            if event.parent_session_id or event.session_tree_id:
                exclusions.tie(event.parent_session_id, session.id)
                exclusions.tie(event.session_tree_id, session.id)
            if exclusions.reason(session.id) == OPTED_OUT and OPTED_OUT not in event.tags:
                event.tags.append(OPTED_OUT)
            if self.endpoint and not event.endpoint:
                event.endpoint = self.endpoint
        return made


def check_format(format: str | None) -> None:
    if format and format not in READERS:
        raise ValueError(f"the log formats are {', '.join(sorted(READERS))}")
