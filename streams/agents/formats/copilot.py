"""The `events.jsonl` of GitHub Copilot CLI."""

import re
from typing import Any

from streams.agents.log_state import LogFile
from streams.agents.outcomes import closing_exit_code
from streams.agents.reader import Reader
from streams.agents.tool_names import mcp_name
from streams.agents.transcript import Transcript
from streams.agents.unread import RECORDS
from streams.agents.values import digest, flag, listed, mapping, pick, string

_FAMILIES = ("session.", "user.", "assistant.", "tool.", "system.", "subagent.", "hook.", "permission.", "abort")
_SPEAKERS = {"user.message": "user", "system.message": "system", "system.notification": "system"}
_CALLS = ("tool.execution_start", "tool.user_requested", "external_tool.requested")
_COPIES = re.compile(r"hook\.\w+|permission\.requested|assistant\.\w+_delta|tool\.execution_(partial_result|progress)")
"""These repeat a call that has its own line."""
_BOOKKEEPING = re.compile(
    r"(session|subagent|skill|mcp|model|user_input|elicitation|exit_plan_mode|pending_messages|tool_search)\.[\w.]+"
    r"|assistant\.(turn_start|turn_end|intent|usage|idle|message_start)|external_tool\.completed|abort"
)
_FIELDS = frozenset(("type", "data"))
_MESSAGE_FIELDS = frozenset(("content", "transformedContent", "toolRequests", "reasoningText", "attachments"))


class Copilot(Reader):
    name = agent = "copilot"
    takes_unknown_types = True

    def __init__(self, log: LogFile) -> None:
        super().__init__(log)
        self.session_id = ""
        self.index = 0
        self.announced: set[str] = set()
        """Calls that were logged when the model asked for them or when they started, and not yet both."""

    @staticmethod
    def recognises(record: dict[str, Any]) -> bool:
        return "data" in record and "payload" not in record and string(record, "type").startswith(_FAMILIES)

    def read(self, record: dict[str, Any]) -> None:
        kind, data = string(record, "type"), mapping(record.get("data"))
        if kind == "session.start":
            self.session_id, self.index = string(data, "sessionId"), 0
        transcript = self.resume(self.session_id, record)
        transcript.at(self.index, "/data", record.get("timestamp"))
        transcript.know(model=string(data, "model", "newModel", "selectedModel"))
        transcript.context["sub_agent"] = string(record, "agentId") or string(data, "parentToolCallId")
        made = len(self.log.made)
        if kind in ("session.start", "session.resume", "session.context_changed"):
            self._read_context(transcript, kind, data)
        elif kind == "session.shutdown":
            transcript.emit("session.end", "system", message_index=None)
        elif kind == "session.permissions_changed":
            transcript.mode("allow-all" if flag(data.get("allowAllPermissions")) else string(data, "mode"))
        elif kind == "permission.completed":
            is_approved = string(mapping(data.get("result")), "kind").startswith("approved")
            transcript.permission("approved" if is_approved else "denied", string(data, "toolCallId"))
        elif _BOOKKEEPING.fullmatch(kind):
            transcript.check_other_fields(data, frozenset(["tools"]))
        elif not _COPIES.fullmatch(kind):
            self._read_turn(transcript, kind, data, record)
            self.index += len(self.log.made) > made
        if data:
            transcript.check_other_fields(record, _FIELDS)

    def _read_context(self, transcript: Transcript, kind: str, data: dict[str, Any]) -> None:
        context = mapping(data.get("context")) or data
        transcript.know(project_path=string(context, "cwd"), git_branch=string(context, "branch"))
        transcript.know(cli_version=string(data, "copilotVersion"))
        if kind == "session.start":
            transcript.emit("session.start", "system", message_index=None)

    def _read_turn(self, transcript: Transcript, kind: str, data: dict[str, Any], record: dict[str, Any]) -> None:
        if not data:
            transcript.unknown(RECORDS, kind, record)
        elif kind in _SPEAKERS:
            transcript.say(_SPEAKERS[kind], data.get("content"))
        elif kind == "assistant.reasoning":
            transcript.say("reasoning", data.get("content"))
        elif kind == "assistant.message":
            transcript.say("reasoning", data.get("reasoningText"))
            transcript.say("assistant", data.get("content"))
            for _, request in self.objects(listed(data.get("toolRequests")), "/data/toolRequests"):
                self._read_call(transcript, request)
            transcript.check_other_fields(data, _MESSAGE_FIELDS)
        elif kind in _CALLS:
            self._read_call(transcript, data)
        elif kind == "tool.execution_complete":
            result = mapping(data.get("result"))
            output = pick(result, "content") or pick(mapping(data.get("error")), "message")
            failed = flag(data.get("success")) is False
            transcript.result(string(data, "toolCallId"), output, failed=failed, exit_code=closing_exit_code(output))
            transcript.attach(listed(result.get("contents") or result.get("binaryResultsForLlm")))
        else:
            transcript.unknown(RECORDS, kind, record)

    def _read_call(self, transcript: Transcript, call: dict[str, Any]) -> None:
        """A hook may change the arguments between the request and the start, and then both are read."""
        name, call_id = string(call, "toolName", "name"), string(call, "toolCallId")
        arguments = mapping(call.get("arguments")) or call.get("arguments")
        identity = digest(self.session_id, call_id, name, sorted(mapping(arguments).items()) or arguments)
        if call_id and identity in self.announced:
            return
        self.announced.add(identity)
        if server := string(call, "mcpServerName"):
            name = mcp_name(server, string(call, "mcpToolName") or name.removeprefix(f"{server}-"))
        transcript.call(name, arguments, call_id)
