"""Cursor's agent transcripts. Their lines have no ids, times or folder, and as a rule no results."""

import re
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Any

from streams.agents.log_state import LogFile
from streams.agents.messages import read_message
from streams.agents.reader import Reader
from streams.agents.tool_names import mcp_name
from streams.agents.unread import RECORDS
from streams.agents.values import digest, mapping, string

FOLDER = "agent-transcripts"
_FIELDS = frozenset(("role", "message"))
_MCP_CALLERS = ("CallMcpTool", "CallDynamicTool")
_SHELL_ARGUMENTS = tuple(
    f"  {name}:"
    for name in ("description", "working_directory", "block_until_ms", "is_background", "required_permissions")
)
_ARGUMENT = re.compile(r"  ([\w-]++): ?(.*)")


class Cursor(Reader):
    name = agent = "cursor"
    takes_unknown_types = True

    def __init__(self, log: LogFile) -> None:
        super().__init__(log)
        self.path = PurePath(log.coverage.path)
        self.history = ""
        """A digest of the lines so far. It tells a line from the same words in another session."""
        self.index = 0

    @staticmethod
    def recognises(record: dict[str, Any]) -> bool:
        is_message = "role" in record and "content" not in record and isinstance(record.get("message"), dict)
        return is_message or record.get("type") == "turn_ended"

    def read(self, record: dict[str, Any]) -> None:
        self.history = digest(self.history, record | {"labels": None})
        key = self.log.key({"history": self.history})
        if not self.transcripts:
            self._begin(key)
        transcript = self.transcripts[""]
        transcript.start(key, self.log.record_opts_out)
        transcript.at(self.index, "/message", record.get("timestamp"))
        if "role" in record and (message := mapping(record.get("message"))):
            if isinstance(message.get("content"), list):
                message = message | {"content": [_unwrapped(block) for block in message["content"]]}
            transcript.know(model=string(record, "model"))
            read_message(transcript, message | {"role": record["role"]})
            transcript.check_other_fields(record, _FIELDS)
            self.index += 1
        elif record.get("type") != "turn_ended":
            transcript.unknown(RECORDS, string(record, "type"), record)

    def _begin(self, key: str) -> None:
        """Only the file's name and folder say which session this is."""
        is_named = FOLDER in self.path.parts
        transcript = self.transcripts[""] = self.begin(self.path.name.partition(".")[0] if is_named else f"ses-{key}")
        if is_named and self.path.parent.name == "subagents":
            transcript.know(parent_session_id=self.path.parent.parent.name, sub_agent=transcript.session.id)


def _unwrapped(block: Any) -> Any:
    """One tool calls all MCP tools, and names the real one in its arguments."""
    if not isinstance(block, dict) or block.get("name") not in _MCP_CALLERS:
        return block
    wrapped = mapping(block.get("input"))
    name = mcp_name(string(wrapped, "server", "namespace"), string(wrapped, "toolName"))
    return block | {"name": name, "input": wrapped.get("arguments")}


def text_records(lines: Iterable[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """A transcript in the older form, plain text, as the records of the newer one, each with its first line."""
    role = "user"
    for number, heading, body in _blocks(lines):
        role = heading.removesuffix(":") if heading in ("user:", "assistant:") else role
        if heading.startswith("[Tool call]"):
            block = {"type": "tool_use", "name": heading.removeprefix("[Tool call]").strip(), "input": _arguments(body)}
        elif heading.startswith("[Thinking]"):
            block = {"type": "thinking", "thinking": "\n".join([heading.removeprefix("[Thinking]"), *body]).strip()}
        else:
            block = {"type": "text", "text": "\n".join(body).strip()}
        is_result = heading.startswith("[Tool result]")
        yield number, {"role": "system" if is_result else role, "message": {"content": [block]}}


def _blocks(lines: Iterable[str]) -> Iterator[tuple[int, str, list[str]]]:
    first, heading, body = 1, "", list[str]()
    for number, line in enumerate(lines, 1):
        line = line.rstrip("\r\n")
        is_in_call = heading.startswith("[Tool call]") and bool(body and body[-1])
        if (line in ("user:", "assistant:") and not is_in_call) or line.startswith(
            ("[Tool call]", "[Tool result]", "[Thinking]")
        ):
            yield first, heading, body
            first, heading, body = number, line, []
        else:
            body.append(line)
    yield first, heading, body


def _arguments(body: list[str]) -> dict[str, str]:
    """Lines of `  name: value`, where a value runs on to the next name.

    A command may hold such lines itself, so it runs on to the shell's other arguments at the very end.
    """
    lines = "\n".join(body).rstrip().split("\n")
    command_end = len(lines)
    while command_end and lines[command_end - 1].startswith(_SHELL_ARGUMENTS):
        command_end -= 1
    values: dict[str, list[str]] = {}
    name = ""
    for number, line in enumerate(lines):
        is_in_command = name == "command" and number < command_end
        if not is_in_command and (match := _ARGUMENT.fullmatch(line)) and match[1] not in values:
            name, line = match.groups()
        values.setdefault(name, []).append(line)
    return {name: "\n".join(value) for name, value in values.items() if name}
