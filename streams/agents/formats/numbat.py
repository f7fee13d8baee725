"""numbat's records, schemas 0.3 to 0.6, and the events that Tamis itself writes."""

from typing import Any

from streams.agents.events import OTHER_RECORD_TYPES, event_from
from streams.agents.opt_outs import OPTED_OUT
from streams.agents.reader import Reader
from streams.agents.tags import ARGUMENTS_UNREAD
from streams.agents.tools import EMPTY
from streams.agents.transcript import UNREAD_TIMES
from streams.agents.unread import RECORDS
from streams.agents.values import string, timestamp

_KNOWN_SCHEMAS = ("0.2.", "0.3.", "0.4.", "0.5.", "0.6.")


class Numbat(Reader):
    name = "numbat"

    @staticmethod
    def recognises(record: dict[str, Any]) -> bool:
        return "record_type" in record or "event_type" in record

    def read(self, record: dict[str, Any]) -> None:
        kind = string(record, "record_type")
        if kind in OTHER_RECORD_TYPES:
            self.gap("records that are not events", kind)
        elif kind != "event" and "event_type" not in record:
            self.resume(string(record, "session_id"), record).unknown(RECORDS, kind, record)
        else:
            self._read_event(record)

    def _read_event(self, record: dict[str, Any]) -> None:
        if not record.get("event_id"):
            record = record | {"event_id": f"evt-{self.log.key(record)}"}
        event = event_from(record, self.log.source)
        if not event.schema_version.startswith(_KNOWN_SCHEMAS):
            self.gap("events of an unknown schema, read as 0.6", event.schema_version)
        if event.timestamp and not timestamp(event.timestamp):
            self.gap(UNREAD_TIMES)
        if event.is_call:
            self.log.coverage.calls += 1
            if event.event_type.startswith(("command.", "file.")) and not (event.command or event.file_path):
                self.gap(EMPTY, event.tool_name)
                event.tags = list(dict.fromkeys([*event.tags, ARGUMENTS_UNREAD]))
        if event.session_id not in self.transcripts:
            self.transcripts[event.session_id] = self.begin(event.session_id or f"ses-{event.event_id}")
        session = self.transcripts[event.session_id].session
        if OPTED_OUT in event.tags or self.log.record_opts_out:
            self.log.exclusions.add(session.id)
        self.log.made.append((session, event))
