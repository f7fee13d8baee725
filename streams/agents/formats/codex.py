"""Codex's rollout files, and the output of `codex exec --json`."""

import re
from collections import defaultdict, deque
from typing import Any

from streams.agents.log_state import LogFile
from streams.agents.messages import read_message
from streams.agents.reader import Reader
from streams.agents.tool_names import mcp_name
from streams.agents.transcript import Transcript
from streams.agents.unread import RECORDS
from streams.agents.values import decoded, integer, listed, mapping, pick, string, text_of

_INJECTED = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions", "<turn_aborted>")
_REPEATED = re.compile(
    r"token_count|agent_(message|reasoning)\w*|(task|turn)[_.](started|completed?|aborted)|context_?compact\w+|compacted"
    r"|web_search_(begin|end)|item[_.]updated|AgentMessage|Reasoning|WebSearch"
    r"|todo_list|world_state|token_usage_record|inter_agent_communication\w*|thread_\w+|(entered|exited)_?review_?mode"
    r"|collab_?\w+|sub_?agent_?activity|guardian_assessment|view_image_tool_call|dynamic_tool_call_\w+|undo_\w+|Plan"
    r"|image_?generation\w*|ImageView|HookPrompt|error|warning|stream_error|turn\.failed|turn_diff|plan_update",
    re.IGNORECASE,
)
"""Bookkeeping, and second copies of what the response items hold."""
_LITERAL_COMMAND = re.compile(
    r"""tools\.exec_command\(\s*+\{[^{}]{0,500}?\bcmd["']?\s*+:\s*+"""
    r"""("(?:[^"\\\n]|\\["\\/nrt]|\\u[0-9a-fA-F]{4})*+"|'[^'\\\n]*+'|`[^`\\$]*+`)\s*+[,}]"""
)
_TOOLS = re.compile(r"(?<![\w/-])tools(?![\w/-])")
"""Any use of the object that holds the tools: `tools.a`, `tools["a"]` or `{a} = tools`."""
_LITERAL_FOLDER = re.compile(r"""\bworkdir["']?\s*+:\s*+["'`]([^"'`\\$\n]*+)["'`]\s*+[,}]""")
_RUNS = {
    **dict.fromkeys(("exec_command_begin", "exec_command_end"), "CommandExecution"),
    **dict.fromkeys(("patch_apply_begin", "patch_apply_end"), "FileChange"),
    **dict.fromkeys(("mcp_tool_call_begin", "mcp_tool_call_end"), "McpToolCall"),
}
_FIELDS = frozenset(("timestamp", "type", "payload", "item"))
_TIME_ORDERED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f-]{21}")


class Codex(Reader):
    name = agent = "codex"
    takes_unknown_types = True

    def __init__(self, log: LogFile) -> None:
        super().__init__(log)
        self.session_id = ""
        self.index = 0
        self.is_fork = self.is_copy = False
        self.prompt = ("", "")
        """The layer and the text of the latest prompt, which each layer logs once."""
        self.announced: defaultdict[str, deque[str]] = defaultdict(deque)
        """Commands read from a script and not yet seen to finish, with their call ids."""
        self.answered: set[str] = set()
        """Calls that an item has given a result, so that their script's output would be a second one."""
        self.direct: dict[str, dict[str, Any]] = {}
        """For each call by the model itself, what its item says of how it ended."""

    @staticmethod
    def recognises(record: dict[str, Any]) -> bool:
        kind = string(record, "type")
        return (bool(kind) and "payload" in record) or kind.startswith(("thread.", "turn.", "item."))

    def read(self, record: dict[str, Any]) -> None:
        layer, payload = string(record, "type"), mapping(record.get("payload"))
        kind = string(payload, "type") if layer == "event_msg" else layer
        if kind in ("session_meta", "thread.started"):
            if self.is_fork and self.index == 0:  # The parent's own first line, copied.
                return
            self.session_id = string(payload | record, "id", "thread_id")
            self.is_fork, self.is_copy, self.index = bool(payload.get("forked_from_id")), False, 0
        elif kind == "task_started" and self.is_fork:
            turn = string(payload, "turn_id")
            self.is_copy = all(map(_TIME_ORDERED_ID.fullmatch, (turn, self.session_id))) and turn < self.session_id
        if self.is_copy:
            self.gap("lines copied from the session that this one forks, skipped")
            return

        transcript = self.resume(self.session_id, record)
        transcript.at(self.index, "/payload" if payload else "", record.get("timestamp"))
        if kind in ("session_meta", "thread.started", "turn_context"):
            transcript.know(project_path=string(payload, "cwd"), parent_session_id=string(payload, "forked_from_id"))
            transcript.know(**{key: string(payload, key) for key in ("model", "model_provider", "cli_version")})
            if kind != "turn_context":
                transcript.emit("session.start", "system", message_index=None)
            sandbox = payload.get("sandbox_policy")
            if sandbox and (mode := string(mapping(sandbox), "type", "mode") or string(payload, "sandbox_policy")):
                transcript.mode(mode if mode == "danger-full-access" else "default")
            return
        made = len(self.log.made)
        if layer == "response_item":
            self._read_response(transcript, payload or {"payload": record.get("payload")})
        elif kind == "user_message":
            self._read_prompt(transcript, layer, payload.get("message"))
        elif kind in ("item_completed", "item.completed", "item_started", "item.started"):
            holder = payload or record
            self._read_item(transcript, mapping(holder.get("item")) or holder, kind.endswith("completed"))
        elif kind in ("exec_command_end", "mcp_tool_call_end") and string(payload, "call_id") in self.direct:
            self.direct[string(payload, "call_id")] = _ending(payload)
        elif kind in _RUNS:
            self._read_run(transcript, kind, payload)
        elif not _REPEATED.fullmatch(kind):
            transcript.unknown(RECORDS, kind, record)
            return
        transcript.check_other_fields(record, _FIELDS)
        if len(self.log.made) > made:
            self.index += 1

    def _read_run(self, transcript: Transcript, kind: str, payload: dict[str, Any]) -> None:
        """Where a rollout has no items, this is the only record of what a script computed or the user ran."""
        call_id, item = string(payload, "call_id"), payload | mapping(payload.get("invocation"))
        if call_id in self.direct:
            return
        has_ended = kind.endswith("_end")
        if waiting := self.announced.get(_last_word(item)):
            if has_ended:
                waiting.popleft()
            return
        if call_id not in transcript.calls and (action := _action(_RUNS[kind], item)):
            call_id = transcript.call(*action, call_id)
        if has_ended:
            transcript.result(call_id, pick(item, "aggregated_output", "stdout", "result"), **_ending(item))

    def _read_response(self, transcript: Transcript, item: dict[str, Any]) -> None:
        kind, call_id = string(item, "type"), string(item, "call_id")
        if item.get("role") == "user":
            self._read_prompt(transcript, "response_item", item.get("content"))
        elif kind == "agent_message":  # From another agent of the same team.
            with transcript.extra():
                read_message(transcript, {"role": "system", "content": item.get("content")})
        elif kind == "custom_tool_call" and item.get("name") == "exec" and not item.get("namespace"):
            self._read_script(transcript, text_of(item.get("input", item)), call_id)
        elif kind.endswith("_call"):
            self.direct[call_id] = {}
            self.answered.discard(call_id)
            read_message(transcript, item)
        elif call_id not in self.answered:
            read_message(transcript, item, **self.direct.get(call_id, {}))

    def _read_prompt(self, transcript: Transcript, layer: str, content: Any) -> None:
        text = text_of(content).strip() if content else ""
        if text.startswith(_INJECTED):
            transcript.say("system", text)
        elif self.prompt[0] != layer and self.prompt[1] == text:
            self.prompt = ("", "")
        else:
            self.prompt = (layer, text)
            transcript.say("user", text)
        if isinstance(content, list):
            transcript.attach(content)

    def _read_script(self, transcript: Transcript, script: str, call_id: str) -> None:
        """JavaScript that calls tools. Its literal commands are taken at once; items tell of the rest, if logged."""
        literals = [text[1:-1] if text[0] != '"' else decoded(text) for text in _LITERAL_COMMAND.findall(script)]
        is_opaque = not literals or len(_TOOLS.findall(script)) > len(literals)
        if is_opaque:
            transcript.call("exec_script", {"code": script}, call_id)
        surroundings = {"sandbox_permissions": "require_escalated"} if "require_escalated" in script else {}
        folders = _LITERAL_FOLDER.findall(script)
        if len(folders) == len(literals) and len(set(folders)) == 1:
            surroundings["workdir"] = folders[0]
        for number, command in enumerate(literals, 1 if is_opaque else 0):
            own_id = f"{call_id}-{number}" if number else call_id
            self.announced[command].append(own_id)
            transcript.call("exec_command", {"cmd": command} | surroundings, own_id)
        self.answered.discard(call_id)

    def _read_item(self, transcript: Transcript, item: dict[str, Any], is_complete: bool) -> None:
        """What really ran. It repeats a direct call, and is the only record of what a script computed."""
        kind, call_id = string(item, "type", "item_type"), string(item, "id")
        if call_id and call_id in self.direct:
            self.direct[call_id] = _ending(item)
        elif action := _action(kind, item):
            waiting = self.announced.get(_last_word(item))
            if waiting and is_complete and call_id not in transcript.calls:
                call_id = waiting.popleft()
                self.answered.add(call_id)
            elif not waiting and call_id not in transcript.calls:
                transcript.call(*action, call_id)
            if is_complete:
                output = pick(item, "aggregated_output", "stdout", "error", "result")
                transcript.result(call_id, output, **_ending(item))
                transcript.calls.pop(string(item, "id"), None)  # `codex exec` numbers its items anew in each run.
        elif kind == "UserMessage" and is_complete:
            self._read_prompt(transcript, "event_msg", item.get("content"))
        elif kind in ("agent_message", "reasoning"):
            transcript.say("assistant" if kind == "agent_message" else kind, item.get("text") if is_complete else "")
        elif kind != "UserMessage" and not _REPEATED.fullmatch(kind):
            transcript.unknown(RECORDS, kind, item)


def _last_word(item: dict[str, Any]) -> str:
    """The command line, in an argv such as `bash -lc LINE`."""
    return text_of((listed(item.get("command")) or [""])[-1])


def _action(kind: str, item: dict[str, Any]) -> tuple[str, Any] | None:
    match kind:
        case "CommandExecution" | "command_execution":
            folder = string(item, "cwd").removeprefix("file://")
            return "exec_command", {"cmd": item.get("command")} | ({"workdir": folder} if folder else {})
        case "FileChange" | "file_change":
            return "apply_patch", {"changes": item.get("changes")}
        case "McpToolCall" | "mcp_tool_call":
            return mcp_name(string(item, "server"), string(item, "tool")), item.get("arguments")
        case "web_search":
            return "web_search", {"query": item.get("query")}
    return None


def _ending(item: dict[str, Any]) -> dict[str, Any]:
    result = mapping(item.get("result"))
    failed = "Err" in result or pick(mapping(result.get("Ok")) or result, "is_error", "isError")
    failed = bool(failed) or string(item, "status") in ("failed", "declined")
    return {"failed": failed, "exit_code": integer(item.get("exit_code"))}
