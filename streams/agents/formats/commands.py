"""Bare lines of `{"command": …}`. Each stands alone, unless it has a `session_id`."""

from typing import Any

from streams.agents.reader import Reader
from streams.agents.values import integer, pick, string

_FIELDS = frozenset(("command", "id", "session_id", "timestamp", "cwd", "labels", "output", "stdout"))


class Commands(Reader):
    name = "commands"

    @staticmethod
    def recognises(record: dict[str, Any]) -> bool:
        return "command" in record

    def read(self, record: dict[str, Any]) -> None:
        if session_id := string(record, "session_id"):
            transcript = self.resume(session_id, record)
        else:
            transcript = self.whole(string(record, "id"), record, "command")
        transcript.at(None, "", record.get("timestamp"))
        transcript.know(model=string(record, "model"), project_path=string(record, "project_path", "cwd"))
        transcript.call("shell", {"command": record["command"]})
        code, output = integer(record.get("exit_code")), pick(record, "output", "stdout")
        if code is not None or output is not None:
            transcript.result(next(reversed(transcript.calls)), output, exit_code=code)
        transcript.check_other_fields(record, _FIELDS)
        if event_id := string(record, "event_id"):
            next(event for _, event in self.log.made if event.is_call).event_id = event_id
