"""The payloads that Claude Code and Codex give to a hook on standard input, one a line."""

from collections import Counter
from typing import Any

from streams.agents.log_state import LogFile
from streams.agents.reader import Reader
from streams.agents.transcript import Transcript
from streams.agents.unread import RECORDS
from streams.agents.values import digest, integer, listed, mapping, pick, string

_TOOL_HOOKS = ("PreToolUse", "PermissionRequest", "PermissionDenied", "PostToolUse", "PostToolUseFailure")
"""In the order in which they come."""
_NO_ACTION = (
    *("Notification", "PreCompact", "PostCompact", "SubagentStart", "StopFailure", "Setup", "InstructionsLoaded"),
    *("TeammateIdle", "TaskCreated", "TaskCompleted", "ConfigChange", "CwdChanged", "FileChanged"),
    *("WorktreeCreate", "WorktreeRemove", "Elicitation", "ElicitationResult", "Interrupt"),
)
_FIELDS = frozenset(("tool_input", "tool_response", "prompt", "last_assistant_message", "permission_suggestions"))


class Hooks(Reader):
    name = "hooks"
    agent = "claude-code"

    def __init__(self, log: LogFile) -> None:
        super().__init__(log)
        self.messages: Counter[str] = Counter()
        self.open_calls: dict[str, tuple[str, str]] = {}
        """By content, the id and latest hook of each call that has not ended. Not every hook is given the id."""
        self.contents: dict[tuple[str, str], str] = {}
        """By session and id, the content with which each call was read."""

    @staticmethod
    def recognises(record: dict[str, Any]) -> bool:
        return "hook_event_name" in record and "command" not in record

    def read(self, record: dict[str, Any]) -> None:
        hook, session_id = string(record, "hook_event_name"), string(record, "session_id")
        transcript = self.resume(session_id, record)
        is_codex = "turn_id" in record or "rollout-" in string(record, "transcript_path")
        transcript.know(source_type="hook", source_agent="codex" if is_codex else "")
        transcript.know(project_path=string(record, "cwd"), model=string(record, "model"))
        transcript.context["sub_agent"] = string(record, "agent_id")
        transcript.at(self.messages[session_id], "", record.get("timestamp"))
        self.messages[session_id] += 1
        transcript.mode(string(record, "permission_mode"))
        if hook in _NO_ACTION:
            return
        if hook == "PostToolBatch":
            self._read_batch(transcript, record)
            return
        if hook in _TOOL_HOOKS:
            self._read_tool(transcript, hook, record)
        elif hook in ("SessionStart", "SessionEnd"):
            transcript.emit("session.start" if hook == "SessionStart" else "session.end", "system")
        elif hook == "UserPromptSubmit":
            transcript.say("user", record.get("prompt"))
        elif hook in ("Stop", "SubagentStop"):
            transcript.say("assistant", record.get("last_assistant_message"))
            return
        else:
            transcript.unknown(RECORDS, hook, record)
            return
        transcript.check_other_fields(record, _FIELDS)

    def _read_batch(self, transcript: Transcript, record: dict[str, Any]) -> None:
        """It repeats calls that other hooks have told of, unless it is the only hook that is registered."""
        for _, call in self.objects(listed(record.get("tool_calls")), "/tool_calls"):
            if (transcript.session.id, string(call, "tool_use_id")) not in self.contents:
                self._read_tool(transcript, "PostToolUse", call)
        transcript.check_other_fields(record, frozenset(["tool_calls"]))

    def _read_tool(self, transcript: Transcript, hook: str, record: dict[str, Any]) -> None:
        """Users register any of these hooks, so the first that tells of a call gives its event.

        A hook may change the arguments before the tool runs, and then both forms are read.
        """
        name, arguments = string(record, "tool_name"), record.get("tool_input")
        if name == "apply_patch":  # Codex gives hooks the patch as a command.
            arguments = mapping(arguments).get("command", arguments)
        content = digest(transcript.session.id, name, sorted(mapping(arguments).items()) or arguments)
        named = string(record, "tool_use_id")
        open_call, latest_hook = self.open_calls.pop(content, ("", hook))
        if hook != "PreToolUse" and self.contents.get((transcript.session.id, named)) == content:
            call_id = named
        elif _TOOL_HOOKS.index(latest_hook) < _TOOL_HOOKS.index(hook):
            call_id = open_call
        else:
            call_id = transcript.call(name, arguments, named)
            self.contents[transcript.session.id, call_id] = content
        if hook in ("PreToolUse", "PermissionRequest"):
            self.open_calls[content] = call_id, hook
        if hook.startswith("Permission"):
            transcript.permission("requested" if hook == "PermissionRequest" else "denied", call_id)
        elif hook.startswith("Post"):
            output, duration = pick(record, "tool_response", "error"), integer(record.get("duration_ms"))
            transcript.result(call_id, output, failed=hook == "PostToolUseFailure", duration_ms=duration)
