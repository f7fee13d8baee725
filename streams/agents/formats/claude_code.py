"""Claude Code's session files, and the output of `claude -p --output-format stream-json`."""

import os
from pathlib import Path
from typing import Any

from streams.agents.log_state import LogFile
from streams.agents.messages import read_message
from streams.agents.reader import Reader
from streams.agents.transcript import Transcript
from streams.agents.unread import RECORDS, holds_call
from streams.agents.values import dumps, integer, mapping, pick, string

_BOOKKEEPING = frozenset(
    (
        *("summary", "system", "result", "ai-title", "custom-title", "last-prompt", "queue-operation", "relocated"),
        *("file-history-snapshot", "file-history-delta", "worktree-state", "agent-name", "attachment", "pr-link"),
        *("started", "frame-link", "bridge-session", "atis-latch", "tag", "agent-color"),
        *("agent-setting", "attribution-snapshot", "content-replacement", "rate_limit_event", "stream_event"),
        *("tool_progress", "tool_use_summary"),
    )
)
_CONTEXT_ATTACHMENTS = ("file", "edited_text_file", "nested_memory", "structured_output", "mcp_resource")
_NOTICES = ("<task-notification>", "<system-reminder>")
_SURROUNDINGS = ("relocatedCwd", "cwd", "gitBranch", "version", "entrypoint", "agentId")
_FIELDS = frozenset(
    (
        *("type", "message", "toolUseResult", "tool_use_result", "mcpMeta", "uuid", "parentUuid", "sessionId", "cwd"),
        *("timestamp", "version", "gitBranch", "isSidechain", "userType", "entrypoint", "requestId", "slug", "agentId"),
        *("promptId", "permissionMode", "sourceToolAssistantUUID", "isMeta", "todos", "thinkingMetadata", "effort"),
    )
)


class ClaudeCode(Reader):
    name = agent = "claude-code"
    takes_unknown_types = True

    def __init__(self, log: LogFile) -> None:
        super().__init__(log)
        self.path = Path(log.coverage.path)
        name = self.path.name
        self.sub_agent = name.removeprefix("agent-").partition(".")[0] if name.startswith("agent-") else ""
        self.session_id = ""
        self.turns: dict[str, tuple[int, str]] = {}
        """For each session, the index and the id of its latest message."""
        self.tool_blocks: set[int] = set()
        self.surroundings: list[Any] = []

    @staticmethod
    def recognises(record: dict[str, Any]) -> bool:
        kind = string(record, "type")
        if kind in ("user", "assistant"):
            return isinstance(record.get("message"), dict)
        marks = ("sessionId", "uuid", "leafUuid", "messageId")
        return bool(kind) and not record.keys() & {"role", "command"} and any(mark in record for mark in marks)

    def read(self, record: dict[str, Any]) -> None:
        kind = string(record, "type")
        self.session_id = string(record, "sessionId", "session_id") or self.session_id
        if not self.session_id and kind in _BOOKKEEPING and kind != "attachment":
            return
        is_new = self.session_id not in self.transcripts
        transcript = self.resume(self.session_id, record)
        message = mapping(record.get("message"))
        self._read_surroundings(transcript, record)
        if "model" in message:
            transcript.know(model=string(message, "model"))
        moment = record.get("timestamp") or transcript.context.get("timestamp", "")
        transcript.at(None, "", moment)
        if is_new:
            transcript.emit("session.start", "system")
        if (setting := "mode" if kind == "mode" else "permissionMode") in record:
            transcript.mode(string(record, setting), setting)
        if kind in ("user", "assistant") and message:
            transcript.within(self._turn(message), "/message")
            self._read_message(transcript, record, {"role": kind} | message)
            transcript.check_other_fields(record, _FIELDS)
        elif kind == "attachment":
            self._read_attachment(transcript, record)
        elif kind == "progress":
            self._read_progress(transcript, record)
        elif (kind not in _BOOKKEEPING and kind not in ("mode", "permission-mode")) or holds_call(message):
            transcript.unknown(RECORDS, kind, record)

    def _read_surroundings(self, transcript: Transcript, record: dict[str, Any]) -> None:
        """Every line repeats them, and they seldom change."""
        surroundings = [transcript, *map(record.get, _SURROUNDINGS)]
        if surroundings != self.surroundings:
            self.surroundings = surroundings
            transcript.know(
                project_path=string(record, "relocatedCwd", "cwd"),
                git_branch=string(record, "gitBranch"),
                cli_version=string(record, "version"),
                entrypoint=string(record, "entrypoint"),
            )
            transcript.context["sub_agent"] = string(record, "agentId") or self.sub_agent

    def _read_message(self, transcript: Transcript, record: dict[str, Any], message: dict[str, Any]) -> None:
        if record.get("isMeta") or record.get("isCompactSummary"):  # Written by the program, in the user's name.
            message["role"] = "system"
        known: dict[str, Any] = {"failed": False}  # A failure always has `is_error`, whatever the text looks like.
        if isinstance(message.get("content"), list):
            message["content"] = blocks = [block for block in message["content"] if not self._repeats(block)]
            details = mapping(record.get("toolUseResult"))
            has_figures = not details.keys().isdisjoint(("exit_code", "exitCode", "durationMs"))
            if has_figures and sum(mapping(block).get("type") == "tool_result" for block in blocks) == 1:
                known["exit_code"] = integer(pick(details, "exit_code", "exitCode"))
                known["duration_ms"] = integer(details.get("durationMs"))
        read_message(transcript, message, **known)

    def _read_attachment(self, transcript: Transcript, record: dict[str, Any]) -> None:
        """Context that the program adds, which is where a prompt goes that was typed while the agent worked."""
        attachment = mapping(record.get("attachment"))
        kind = string(attachment, "type")
        if kind == "queued_command":
            origin = string(mapping(attachment.get("origin")), "kind") or "human"
            is_notice = attachment.get("isMeta") or string(attachment, "prompt").lstrip().startswith(_NOTICES)
            is_typed = origin == "human" and attachment.get("commandMode") != "task-notification"
            role = "user" if is_typed and not is_notice else "system"
            transcript.within(self._turn({}), "/attachment/prompt")
            read_message(transcript, {"role": role, "content": attachment.get("prompt")})
        elif "hook" not in kind and kind not in _CONTEXT_ATTACHMENTS and holds_call(attachment):
            transcript.unread(RECORDS, f"attachment {kind}", attachment)

    def _read_progress(self, transcript: Transcript, record: dict[str, Any]) -> None:
        """A sub-agent's messages are copied here. They are read only if the sub-agent's own file is not there."""
        data = mapping(record.get("data"))
        kind, sub_agent = string(data, "type"), string(data, "agentId")
        copied = mapping(data.get("message"))
        if message := mapping(copied.get("message")):
            own_file = Path(self.path.parent, self.path.stem, "subagents", f"agent-{sub_agent}.jsonl")
            if not (sub_agent.isalnum() and os.path.isfile(own_file)):  # noqa: PTH113  (It raises no error.)
                transcript.context["sub_agent"], self.surroundings = sub_agent, []
                transcript.within(self._turn(message), "/data/message/message")
                self._read_message(transcript, copied, {"role": string(copied, "type")} | message)
        elif kind != "hook_progress" and holds_call(record):
            transcript.unread(RECORDS, f"progress {kind}", record)

    def _repeats(self, block: Any) -> bool:
        if not isinstance(block, dict) or not string(block, "id", "tool_use_id"):
            return False
        key = hash((self.session_id, dumps(block)))
        repeated = key in self.tool_blocks
        self.tool_blocks.add(key)
        return repeated

    def _turn(self, message: dict[str, Any]) -> int:
        """One reply is spread over lines that share its id."""
        index, latest = self.turns.get(self.session_id, (-1, ""))
        message_id = string(message, "id")
        if not latest or message_id != latest:
            index += 1
        self.turns[self.session_id] = index, message_id
        return index
