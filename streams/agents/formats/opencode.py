"""OpenCode's sessions as `opencode export` writes them, the lines of `opencode run --format json`, and single parts.

`opencode_store` puts its database and its storage folder in the shape of an export.
"""

from collections import defaultdict
from typing import Any

from streams.agents.log_state import LogFile
from streams.agents.reader import Reader
from streams.agents.tool_names import split_mcp_name
from streams.agents.transcript import Transcript
from streams.agents.unread import PARTS, RECORDS
from streams.agents.values import digest, integer, listed, mapping, pick, string

_NO_ACTION = (
    *("step-start", "step-finish", "snapshot", "patch", "compaction", "retry", "agent", "subtask"),
    *("agent-switched", "model-switched", "location-switched"),
)
_SPEAKERS = {"user": "user", "system": "system", "synthetic": "system", "skill": "system"}
_FIELDS = frozenset(("info", "messages", "parts", "part", "content", "text", "todos", "labels"))
_INFO_FIELDS = frozenset(("summary", "tools", "content", "parts", "error", "structured", "format", "permission"))


class OpenCode(Reader):
    name = agent = "opencode"

    def __init__(self, log: LogFile) -> None:
        super().__init__(log)
        self.indices: defaultdict[str, dict[str, int]] = defaultdict(dict)
        """For each session, the position of each message by its id."""

    @staticmethod
    def recognises(record: dict[str, Any]) -> bool:
        if "messages" in record:
            info = record.get("info")
            return isinstance(info, dict) and "id" in info and ("directory" in info or "projectID" in info)
        return ("type" in record and "messageID" in record) or ("sessionID" in record and "command" not in record)

    def tool_name(self, name: str) -> str:
        """MCP tools are `SERVER_TOOL`."""
        return name if name.lower() in self.tools or name.startswith("mcp__") else split_mcp_name(name)

    def read(self, record: dict[str, Any]) -> None:
        if "messages" in record:
            self._read_session(record)
            return
        part = mapping(record.get("part")) or record
        transcript = self._session(string(record, "sessionID") or string(part, "sessionID"), record)
        indices = self.indices[transcript.session.id]
        index = indices.setdefault(string(part, "messageID", "id"), len(indices))
        transcript.at(index, "/part" if "part" in record else "", record.get("timestamp"))
        if "role" in record and "type" not in record:  # A message's own file, which holds none of its content.
            self.check_new_fields(transcript, record, _INFO_FIELDS)
        elif record.get("type") != "error":
            self._read_part(transcript, "assistant", part)

    def _session(self, session_id: str, record: dict[str, Any]) -> Transcript:
        if session_id not in self.transcripts:
            self.transcripts[session_id] = self.begin(session_id or f"ses-{digest(record)}")
        return self.transcripts[session_id]

    def _read_session(self, record: dict[str, Any]) -> None:
        info = mapping(record.get("info"))
        transcript = self._session(string(info, "id"), record)
        folder = string(info, "directory") or string(mapping(info.get("location")), "directory")
        transcript.know(project_path=folder, cli_version=string(info, "version"))
        transcript.know(parent_session_id=string(info, "parentID"))
        transcript.at(None, "/info", mapping(info.get("time")).get("created"))
        if self.is_new(transcript, "start"):
            transcript.emit("session.start", "system")
        self.check_new_fields(transcript, record, _FIELDS)
        transcript.session.fields = {key: value for key, value in record.items() if key != "messages"}
        for index, message in self.objects(listed(record["messages"]), "/messages"):
            self._read_message(transcript, index, message)
        transcript.session.complete = True
        del self.transcripts[string(info, "id")]

    def _read_message(self, transcript: Transcript, index: int, message: dict[str, Any]) -> None:
        """Version 1 has `info` and `parts`. Version 2 has a `type`, and for the agent's own messages `content`."""
        info = mapping(message.get("info")) or message
        role, pointer = string(info, "role", "type"), f"/messages/{index}"
        created = mapping(info.get("time")).get("created")
        model = mapping(info.get("model"))
        transcript.know(
            model=string(info, "modelID") or string(model, "modelID", "id"),
            model_provider=string(info, "providerID") or string(model, "providerID"),
            project_path=string(mapping(info.get("path")), "cwd") or string(mapping(info.get("location")), "directory"),
        )
        transcript.at(index, pointer, created)
        key = "parts" if "parts" in message else "content"
        if key not in message:
            if role in _SPEAKERS or role == "shell" or role in _NO_ACTION:
                self._read_part(transcript, role, message | {"type": "text"} if role in _SPEAKERS else message)
            elif self.is_new(transcript, message):
                transcript.unknown(RECORDS, role, message)
            return
        self.check_new_fields(transcript, message, _FIELDS)
        for number, part in self.objects(listed(message[key]), f"{pointer}/{key}"):
            started = mapping(mapping(part.get("state")).get("time")).get("start")
            transcript.at(index, f"{pointer}/{key}/{number}", started or created)
            self._read_part(transcript, role, {"id": f"{string(info, 'id')}-{number}"} | part)

    def _read_part(self, transcript: Transcript, role: str, part: dict[str, Any]) -> None:
        kind, part_id = string(part, "type"), string(part, "id", "callID")
        if kind == "tool":
            self._read_tool(transcript, part_id, part)
        elif kind == "shell":
            state = {"input": {"command": part.get("command")}, "output": part.get("output"), "metadata": part}
            self._read_tool(transcript, part_id, {"tool": "shell", "state": state})
        elif kind in ("text", "reasoning"):
            speaker = "system" if part.get("synthetic") else _SPEAKERS.get(role, "assistant")
            if self.is_new(transcript, part_id, part.get("text")):
                transcript.say("reasoning" if kind == "reasoning" else speaker, part.get("text"))
            self.check_new_fields(transcript, part, _FIELDS)
        elif kind == "file":
            self.gap("attachments left out", kind)
            if self.is_new(transcript, part_id, kind):
                transcript.attach([part])
        elif kind not in _NO_ACTION and self.is_new(transcript, part_id, kind, digest(sorted(part))):
            transcript.unknown(PARTS, kind, part)

    def _read_tool(self, transcript: Transcript, part_id: str, part: dict[str, Any]) -> None:
        state, call_id = mapping(part.get("state")), string(part, "callID") or part_id
        name, status, arguments = string(part, "tool", "name"), string(state, "status"), state.get("input")
        if status == "streaming" or (status == "pending" and not arguments):  # The model is still writing it.
            return
        if self.is_new(transcript, part_id, "call", name, arguments):
            transcript.call(self.tool_name(name), arguments, call_id)
        output = pick(state, "error", "output", "content")
        if output is not None and self.is_new(transcript, part_id, "result"):
            exit_code = integer(mapping(state.get("metadata")).get("exit"))
            transcript.result(call_id, output, failed=status == "error", exit_code=exit_code)
            transcript.attach(listed(state.get("attachments")))
