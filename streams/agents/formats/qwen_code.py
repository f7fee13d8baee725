"""Qwen Code's session files: lines like Claude Code's, around messages in Google's shape."""

from collections import Counter
from typing import Any

from streams.agents.log_state import LogFile
from streams.agents.messages import read_message
from streams.agents.reader import Reader
from streams.agents.transcript import Transcript
from streams.agents.unread import RECORDS, holds_call
from streams.agents.values import mapping, string

_FIELDS = frozenset(("message", "toolCallResult", "systemPayload", "usageMetadata"))
_TYPED_BY_THE_USER = ("", "mid_turn_user_message")
_REPEATS_CALLS = ("ui_telemetry", "chat_compression", "agent_bootstrap", "slash_command", "at_command")
_BOOKKEEPING = ("_lifecycle", "_snapshot")


class QwenCode(Reader):
    name = agent = "qwen-code"
    takes_unknown_types = True

    def __init__(self, log: LogFile) -> None:
        super().__init__(log)
        self.session_id = ""
        self.messages: Counter[str] = Counter()

    @staticmethod
    def recognises(record: dict[str, Any]) -> bool:
        message = record.get("message")
        is_its_own = "systemPayload" in record or (isinstance(message, dict) and "parts" in message)
        return is_its_own and "sessionId" in record and "type" in record

    def read(self, record: dict[str, Any]) -> None:
        kind, subtype = string(record, "type"), string(record, "subtype")
        self.session_id = string(record, "sessionId") or self.session_id
        is_new = self.session_id not in self.transcripts
        transcript = self.resume(self.session_id, record)
        transcript.know(
            project_path=string(record, "cwd"),
            git_branch=string(record, "gitBranch"),
            cli_version=string(record, "version"),
            model=string(record, "model"),
            parent_session_id=string(mapping(record.get("forkedFrom")), "sessionId"),
        )
        transcript.context["sub_agent"] = string(record, "agentName", "agentId")
        transcript.at(None, "", record.get("timestamp"))
        if is_new:
            transcript.emit("session.start", "system")
        transcript.mode(string(mapping(record.get("executionContext")), "approvalMode"))
        if kind == "system":
            self._read_system(transcript, subtype, record)
        elif kind in ("user", "assistant", "tool_result") and (message := mapping(record.get("message"))):
            transcript.at(self.messages[self.session_id], "/message", record.get("timestamp"))
            self.messages[self.session_id] += 1
            is_typed = kind == "user" and subtype in _TYPED_BY_THE_USER
            role = "assistant" if kind == "assistant" else "user" if is_typed else "system"
            failed = string(mapping(record.get("toolCallResult")), "status") in ("error", "cancelled")
            read_message(transcript, message | {"role": role}, failed=failed)
            transcript.check_other_fields(record, _FIELDS)
        else:
            transcript.unknown(RECORDS, kind, record)

    def _read_system(self, transcript: Transcript, subtype: str, record: dict[str, Any]) -> None:
        payload = mapping(record.get("systemPayload"))
        if subtype == "session_approval_mode":
            transcript.mode(string(payload, "mode"))
        elif subtype == "parent_session":
            transcript.know(parent_session_id=string(payload, "parentSessionId"))
        elif subtype not in _REPEATS_CALLS and not subtype.endswith(_BOOKKEEPING) and holds_call(record):
            transcript.unread(RECORDS, f"system {subtype}", record)
