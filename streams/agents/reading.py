"""Reads log files and folders as events or sessions."""

import os
from collections import Counter, deque
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from streams.agents.coverage import Coverage
from streams.agents.events import Event
from streams.agents.feed import LogFeed, check_format
from streams.agents.log_files import MAX_LOG_RECORD_BYTES, is_log, list_logs, log_files, read_records
from streams.agents.log_state import LogFile, Reference
from streams.agents.opt_outs import OPTED_OUT, Exclusions, id_key
from streams.agents.sessions import Session
from streams.agents.tool_names import tool_map as parse_tool_map
from streams.agents.values import digest
from streams.files.locations import STDIN, AnyPath
from streams.messages import BadRecord, DeadLetter, Source

__all__ = ["LogFeed", "Logs", "is_log", "log_files"]


class Logs:
    """Some logs. Each call of `events` or `sessions` reads them anew, and leaves its account in `coverage`."""

    def __init__(
        self,
        paths: Iterable[AnyPath],
        format: str | None = None,
        tool_map: Iterable[str] = (),
        max_bytes: int = MAX_LOG_RECORD_BYTES,
        *,
        endpoint: dict[str, str] | None = None,
        skip: Container[str] = (),
    ) -> None:
        """`endpoint` goes into the events that have none. `skip` has the real paths of files that were read before."""
        self.format, self.tool_map, self.max_bytes = format, list(tool_map), max_bytes
        check_format(format)
        parse_tool_map(self.tool_map)
        self.paths, self.skipped = list_logs(paths)
        self.endpoint, self.skip = endpoint, skip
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
        return [file.dead_letter() for file in self.coverage if file.lost]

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
            if (real := os.path.realpath(path)) not in visited and real not in self.skip:
                visited.add(real)
                feed = LogFeed(
                    path, self.format, self.tool_map, self.endpoint, seen=seen, exclusions=exclusions, origin=origin
                )
                self.coverage.append(feed.coverage)
                yield self._read_file(path, feed)
                queue.extendleft(reversed(_referenced(path, feed.log)))

    def _read_file(self, path: str, feed: LogFeed) -> Iterator[tuple[Session, Event]]:
        try:
            for item in read_records(path, self.max_bytes):
                self._source = item.source
                if isinstance(item, DeadLetter):
                    feed.coverage.problem(item.reasons[0], item.source["line"])
                else:
                    yield from feed.read_record(item.value, item.source)
        except OSError as error:
            feed.coverage.problem(error.strerror or type(error).__name__)
        except BadRecord as error:
            feed.coverage.problem(str(error))
        yield from feed.finish()


def _opt_out_event(session_id: str) -> Event:
    event_id = f"evt-{digest(OPTED_OUT, session_id)}"
    return Event(event_id=event_id, event_type="config.agent", session_id=session_id, actor="user", tags=[OPTED_OUT])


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
