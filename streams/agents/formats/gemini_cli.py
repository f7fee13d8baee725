"""Gemini CLI's sessions, as one JSON document or as JSON Lines, and its saved chats.

The agent writes a message again each time that it grows, and the whole list after it compresses or masks the history.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

from streams.agents.log_state import LogFile
from streams.agents.messages import read_message, read_part
from streams.agents.outcomes import closing_exit_code
from streams.agents.reader import Reader
from streams.agents.tool_names import mcp_name, split_mcp_name
from streams.agents.transcript import Transcript
from streams.agents.unread import RECORDS
from streams.agents.values import digest, listed, mapping, pick, string

_ROLES = {"user": "user", "gemini": "assistant", "qwen": "assistant", "model": "assistant"}
"""Early versions of Qwen Code wrote this format too."""
_NOTICES = ("info", "error", "warning")
_SESSION_FIELDS = frozenset(("messages", "history", "$set", "memoryScratchpad", "labels"))
_MESSAGE_FIELDS = frozenset(("content", "parts", "displayContent", "toolCalls", "thoughts", "tokens"))


class GeminiCli(Reader):
    name = agent = "gemini-cli"
    takes_unknown_types = True

    def __init__(self, log: LogFile) -> None:
        super().__init__(log)
        self.session_id = ""
        self.indices: dict[str, int] = {}
        """The position of each message of the current session, by its id."""

    @staticmethod
    def recognises(record: dict[str, Any]) -> bool:
        if "projectHash" in record or "$set" in record or "$rewindTo" in record:
            return True
        if "history" in record:
            return any("parts" in mapping(message) for message in listed(record["history"]))
        if "sessionId" in record and "messages" in record:
            return any(mapping(message).get("type") == "gemini" for message in listed(record["messages"]))
        is_message = "content" in record and "id" in record and "timestamp" in record and "role" not in record
        return record.get("type") == "gemini" or (is_message and record.get("type") in ("user", *_NOTICES))

    def tool_name(self, name: str) -> str:
        """MCP tools are `mcp_SERVER_TOOL`, and were `SERVER__TOOL`."""
        if name.startswith("mcp__"):
            return name
        server, _, tool = name.partition("__")
        if tool:
            return mcp_name(server, tool)
        return split_mcp_name(name.removeprefix("mcp_")) if name.startswith("mcp_") else name

    def read(self, record: dict[str, Any]) -> None:
        transcript = self._session(record)
        if "type" in record or ("id" in record and "sessionId" not in record):
            self._read_message(transcript, record, "", "")
            return
        for holder, prefix in ((record, ""), (mapping(record.get("$set")), "/$set")):
            key = "history" if "history" in holder else "messages"
            for index, message in self.objects(listed(holder.get(key)), f"{prefix}/{key}"):
                self._read_message(transcript, message, f"{prefix}/{key}/{index}", f"#{index}")
            self.check_new_fields(transcript, holder, _SESSION_FIELDS)
        if "messages" in record:
            transcript.session.fields |= {key: value for key, value in record.items() if key != "messages"}

    def _session(self, record: dict[str, Any]) -> Transcript:
        if (named := string(record, "sessionId")) and named != self.session_id:
            self.session_id, self.indices = named, {}
        if self.session_id not in self.transcripts:
            transcript = self.begin(self.session_id or f"ses-{digest(record)}")
            self.transcripts[self.session_id] = transcript
            path = Path(self.log.coverage.path)
            transcript.know(project_path=_project_root(path))
            if record.get("kind") == "subagent" and path.parent.parent.name == "chats":
                transcript.know(parent_session_id=path.parent.name, sub_agent=self.session_id)
            transcript.at(None, "", record.get("startTime"))
            if self.is_new(transcript, "start"):
                transcript.emit("session.start", "system")
        return self.transcripts[self.session_id]

    def _read_message(self, transcript: Transcript, message: dict[str, Any], pointer: str, position: str) -> None:
        kind, message_id = string(message, "type", "role"), string(message, "id") or position
        index = self.indices.setdefault(message_id, len(self.indices))
        transcript.at(index, pointer, message.get("timestamp"))
        if kind not in _ROLES and kind not in _NOTICES:
            if self.is_new(transcript, message):
                transcript.unknown(RECORDS, kind, message)
            return
        transcript.know(model=string(message, "model"))
        for thought in map(mapping, listed(message.get("thoughts"))):
            text = "\n".join(filter(None, [string(thought, "subject"), string(thought, "description")]))
            if self.is_new(transcript, message_id, "thought", text):
                transcript.say("reasoning", text)
        content = pick(message, "content", "parts") if kind in _ROLES else None
        for part in content if isinstance(content, list) else [content]:
            if self.is_new(transcript, *_identity(message_id, part)):
                read_message(transcript, {"role": _ROLES.get(kind, "system"), "parts": [part]})
        for number, call in self.objects(listed(message.get("toolCalls")), f"{pointer}/toolCalls"):
            transcript.at(index, f"{pointer}/toolCalls/{number}", call.get("timestamp") or message.get("timestamp"))
            self._read_call(transcript, call, string(call, "id") or f"{message_id}-{number}")
        self.check_new_fields(transcript, message, _MESSAGE_FIELDS)

    def _read_call(self, transcript: Transcript, call: dict[str, Any], call_id: str) -> None:
        name, status = string(call, "name"), string(call, "status")
        if self.is_new(transcript, "call", call_id, name, call.get("args")):
            transcript.call(self.tool_name(name), call.get("args"), call_id)
        has_ended = call.get("result") is not None or status in ("error", "cancelled")
        if not has_ended or not self.is_new(transcript, "result", call_id):
            return
        failed = status in ("error", "cancelled")
        responses = [part for part in map(mapping, listed(call.get("result"))) if "functionResponse" in part]
        if responses:
            response = mapping(responses[0]["functionResponse"]) | {"id": call_id}
            read_part(transcript, "user", {"functionResponse": response}, {}, {"failed": failed})
            transcript.attach(listed(call["result"]))
        else:
            output = call.get("result")
            transcript.result(call_id, output, failed=failed, exit_code=closing_exit_code(output))


def _identity(message_id: str, part: Any) -> tuple[Any, ...]:
    """A call or a result may be both among the parts and under `toolCalls`."""
    fields = part if isinstance(part, dict) else {}
    call, response = mapping(fields.get("functionCall")), mapping(fields.get("functionResponse"))
    if string(call, "id"):
        return "call", string(call, "id"), string(call, "name"), call.get("args")
    if string(response, "id"):
        return "result", string(response, "id")
    return message_id, fields["text"] if fields.keys() == {"text"} else part


def _project_root(log: Path) -> str:
    """Sessions do not name their folder. The agent keeps it in a file beside `chats`."""
    for folder in log.parents[:2]:
        marker = folder.parent / ".project_root"
        with suppress(OSError):
            if folder.name == "chats" and marker.is_file() and not marker.is_symlink():
                with marker.open(encoding="utf-8", errors="replace") as file:
                    return file.readline(4096).strip()
    return ""
