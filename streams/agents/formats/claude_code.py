"""Claude Code's session files, and the output of `claude -p --output-format stream-json`."""

from pathlib import PurePath
from typing import Any

from streams.agents.messages import read_message
from streams.agents.transcript import LogFile, Reader, Transcript
from streams.agents.values import encoded, integer, mapping, pick, string

_ELEVATED = ("acceptEdits", "auto", "bypassPermissions")
_BOOKKEEPING = (
    *("summary", "system", "result", "ai-title", "custom-title", "last-prompt", "queue-operation", "relocated"),
    *("file-history-snapshot", "file-history-delta", "worktree-state", "agent-name", "attachment", "pr-link"),
)


class ClaudeCode(Reader):
    name = agent = "claude-code"

    def __init__(self, log: LogFile) -> None:
        super().__init__(log)
        name = PurePath(log.coverage.path).name
        self.sub_agent = name.removeprefix("agent-").partition(".")[0] if name.startswith("agent-") else ""
        self.session_id = ""
        self.modes: dict[tuple[str, str], str] = {}
        self.turns: dict[str, tuple[int, str]] = {}
        """For each session, the index and the id of its latest message."""
        self.tool_blocks: set[int] = set()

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
        if kind in _BOOKKEEPING and not self.session_id:
            return
        is_new = self.session_id not in self.transcripts
        transcript = self.resume(self.session_id, record)
        message = mapping(record.get("message"))
        transcript.know(
            project_path=string(record, "relocatedCwd", "cwd"),
            git_branch=string(record, "gitBranch"),
            cli_version=string(record, "version"),
            entrypoint=string(record, "entrypoint"),
            model=string(message, "model"),
        )
        transcript.context["sub_agent"] = string(record, "agentId") or self.sub_agent
        moment = record.get("timestamp") or transcript.context.get("timestamp", "")
        transcript.at(None, "", moment)
        if is_new:
            transcript.emit("session.start", "system")
        self._read_mode(transcript, record, "mode" if kind == "mode" else "permissionMode")
        if kind in ("user", "assistant"):
            transcript.at(self._turn(message), "/message", moment)
            self._read_message(transcript, record, {"role": kind} | message)
        elif kind not in (*_BOOKKEEPING, "mode", "permission-mode"):
            self.gap("unknown record types", kind)

    def _read_mode(self, transcript: Transcript, record: dict[str, Any], key: str) -> None:
        mode = string(record, key)
        if mode and mode != self.modes.get((self.session_id, key), "default"):
            self.modes[self.session_id, key] = mode
            tags = ["permission_mode_elevated"] if mode in _ELEVATED else []
            transcript.emit("config.agent", "system", mode, tags=tags)

    def _read_message(self, transcript: Transcript, record: dict[str, Any], message: dict[str, Any]) -> None:
        if record.get("isMeta") or record.get("isCompactSummary"):  # Written by the program, in the user's name.
            message["role"] = "system"
        details, results = mapping(record.get("toolUseResult")), 0
        if isinstance(message.get("content"), list):
            message["content"] = [block for block in message["content"] if not self._repeats(block)]
            results = sum(mapping(block).get("type") == "tool_result" for block in message["content"])
        known: dict[str, Any] = {"failed": False}  # A failure always has `is_error`, whatever the text looks like.
        if results == 1:
            known["exit_code"] = integer(pick(details, "exit_code", "exitCode"))
            known["duration_ms"] = integer(details.get("durationMs"))
        read_message(transcript, message, **known)

    def _repeats(self, block: Any) -> bool:
        if not isinstance(block, dict) or not string(block, "id", "tool_use_id"):
            return False
        key = hash((self.session_id, encoded(block)))
        repeated = key in self.tool_blocks
        self.tool_blocks.add(key)
        return repeated

    def _turn(self, message: dict[str, Any]) -> int:
        """One reply is spread over lines that share its id."""
        index, latest = self.turns.get(self.session_id, (-1, ""))
        if not latest or string(message, "id") != latest:
            index += 1
        self.turns[self.session_id] = index, string(message, "id")
        return index
