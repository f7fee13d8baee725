"""From a tool's name and arguments to typed events, and from its output to success or failure."""

import hashlib
import re
import shlex
from collections.abc import Iterable
from typing import Any, NamedTuple

from pydantic_core import from_json

from streams.agents.values import decoded, dotted, flag, integer, listed, mapping, pick, string, text_of

Fields = dict[str, Any]


class Tool(NamedTuple):
    kind: str
    arguments: tuple[str, ...] = ()
    """Where the command, path or URL is: the first of these dotted paths that has a value."""


_PATH = ("file_path", "path", "notebook_path", "absolute_path", "target_file", "filePath", "filename")
_BUILT_IN = {
    Tool("command", ("command", "cmd", "commands", "full_command", "bash_command")): (
        "bash shell sh powershell terminal run exec local_shell container.exec shell_command exec_command execute_bash "
        "execute_command run_command run_shell_command run_terminal_cmd bash_command"
    ),
    Tool("read", _PATH): "read read_file readfile notebookread view_file view_image",
    Tool("write", _PATH): "write edit multiedit notebookedit update write_file create_file edit_file replace",
    Tool("delete", _PATH): "delete_file",
    Tool("editor", _PATH): "str_replace_editor str_replace_based_edit_tool text_editor file_editor",
    Tool("patch", ("patch", "input")): "apply_patch",
    Tool("url", ("url", "prompt", "browser_actions", "query")): (
        "webfetch web_fetch mcp__fetch__fetch browse browse_interactive get_webpage websearch web_search "
        "google_web_search"
    ),
    Tool("other"): "task agent todowrite grep glob ls think finish update_plan exitplanmode askuserquestion wait",
}
TOOLS = {name: tool for tool, names in _BUILT_IN.items() for name in names.split()} | {
    "bash_command": Tool("command", ("keystrokes", "command")),
    "write_stdin": Tool("command", ("chars",)),
}
BROKEN, EMPTY = "calls whose arguments are broken JSON", "calls without arguments"
MISPLACED = "calls without the argument that their tool is mapped by"
UNMAPPED, UNMAPPED_RUNNER = "unmapped tools", "unmapped tools that take a command or code"
ARGUMENTS_UNREAD, COMMAND_UNMAPPED = "arguments_unread", "command_unmapped"
GAP_TAGS = dict.fromkeys((BROKEN, EMPTY, MISPLACED), ARGUMENTS_UNREAD) | {UNMAPPED_RUNNER: COMMAND_UNMAPPED}
"""What was not understood about a call, and the tag that tells the rules so."""
_PROGRAM = re.compile(r"[(=\n]|^[!%]")
_ENTRY = re.compile(r"([^=]+)=(?:(command|read|write|delete|url|patch):(.+)|other)")
_PATCH_LINE = re.compile(r"^[ \t]*+\*\*\* (Add File|Update File|Delete File|Move to):(.*)", re.MULTILINE)
_RUNS_PATCH = re.compile(r"(?:^|[;&] ?)apply_?patch +<<", re.MULTILINE)
_URL = re.compile(r"https?://[^\s'\"<>]+", re.IGNORECASE)
_ERROR = re.compile(
    r"\s*+(?:(?:Error|ERROR|error)\s*+:|Error (?:executing|calling|invoking|running|fetching)\b|<tool_use_error>"
    r"|[\w.]{0,60}(?:Error|Exception)[:(]|Traceback \(most recent call last\)"
    r"|-{20,}+\s++\w++ ++Traceback \(|Script failed\n)"
)
_EXIT_CODE = re.compile(
    r"(?:(?:Chunk ID|Wall time):.*\n){0,2}(?:Exit code:?|Process exited with code|<returncode>) ?(-?\d{1,10})\b"
)


def tool_map(entries: Iterable[str]) -> dict[str, Tool]:
    """The built-in tools, and over them a user's own, each written NAME=KIND:ARGUMENT."""
    tools = dict(TOOLS)
    for entry in entries:
        if not (match := _ENTRY.fullmatch(entry)):
            raise ValueError(
                f"{entry!r} is not NAME=KIND:ARGUMENT with a KIND of command, read, write, delete, url or patch, "
                "nor NAME=other"
            )
        tools[match[1].strip().lower()] = Tool(match[2] or "other", (match[3].strip(),) if match[3] else ())
    return tools


def classify(name: str, arguments: Any, tools: dict[str, Tool]) -> tuple[list[Fields], str]:
    """The fields of one event for each thing that a call does, and what was not understood about it, if anything."""
    tool, gap = tools.get(name.lower()), ""
    if isinstance(arguments, str) and arguments.lstrip().startswith("{"):
        arguments, gap = _salvaged(arguments), BROKEN
    plain: list[Fields] = [{"event_type": "tool.call"}]
    if arguments in (None, "") and not gap:
        return plain, EMPTY
    if tool is None:
        named = mapping(arguments)
        runs = pick(named, "command", "cmd", "script") is not None or holds_program(named)
        return plain, gap or (UNMAPPED_RUNNER if runs else UNMAPPED)
    if tool.kind == "other":
        return plain, gap
    if tool.kind == "patch" and (changes := _listed_changes(arguments)):
        return changes, gap
    target = _target(tool, arguments)
    if target == "" and tool.kind == "command":  # Sends nothing: it asks a running command for more output.
        return plain, gap
    if actions := _actions(tool.kind, target, arguments):
        return actions, gap
    return plain, gap or MISPLACED


def holds_program(arguments: dict[str, Any]) -> bool:
    """A `code` of one word is a coupon's or an airport's."""
    return any(isinstance(text := arguments.get(key), str) and _PROGRAM.search(text) for key in ("code", "script"))


def outcome(output: Any) -> tuple[int | None, bool]:
    """The exit code and the failure that a tool's output states, for logs that have no field for them."""
    text = text_of(output)
    if match := _EXIT_CODE.match(text):
        return int(match[1]), False
    if not (body := mapping(text)):
        return None, bool(_ERROR.match(text))
    code = pick(mapping(body.get("metadata")) | body, "exit_code", "exitCode", "returncode")
    failed = (
        pick(body, "error", "is_error", "isError")
        or flag(body.get("success")) is False
        or body.get("status") == "error"
    )
    return integer(code), bool(failed)


def _salvaged(text: str) -> Any:
    """Exporters cut long arguments short. The start of a command is still worth checking."""
    try:
        return from_json(text, allow_partial="trailing-strings", allow_inf_nan=False)
    except ValueError:
        return None


def _target(tool: Tool, arguments: Any) -> Any:
    if not isinstance(arguments, dict):
        return arguments
    found = None
    for path in tool.arguments:
        if value := dotted(arguments, path):
            return value if path != "commands" else "\n".join(map(text_of, listed(value)))
        found = "" if value == "" else found
    return found


def _actions(kind: str, target: Any, arguments: Any) -> list[Fields]:
    patch = target
    if kind == "command" and isinstance(target, list):
        words = [text_of(word) for word in target]
        if words[:1] == ["apply_patch"] and (changes := _patch(words[-1])):
            return changes
        target = words[0] if len(words) == 1 else shlex.join(words)
        patch = words[-1] if words else ""
    if kind == "editor":
        kind = "read" if mapping(arguments).get("command") == "view" else "write"
    if isinstance(target, list):
        return [action for each in target if isinstance(each, str) for action in _actions(kind, each, None)]
    if not isinstance(target, str) or not target:
        return []
    if kind == "command":
        rest = pick(arguments, "args", "arguments") if isinstance(arguments, dict) else None
        if rest and isinstance(rest, list | str):  # Some tools take the program apart from its arguments.
            target += " " + (rest if isinstance(rest, str) else shlex.join(map(text_of, rest)))
        return [
            {"event_type": "command.exec", "command": target},
            *(_patch(patch) if _RUNS_PATCH.search(patch) else ()),
        ]
    if kind == "patch":
        return _patch(target)
    if kind == "url":
        whole = _URL.match(target.strip()) and not any(map(str.isspace, target.strip()))
        urls = [target.strip()] if whole else dict.fromkeys(_URL.findall(target)) or [""]
        return [{"event_type": "network.indicator", "url": url, "preview": url or target} for url in urls]
    return [_file(kind, target)]


def _file(kind: str, path: str) -> Fields:
    return {"event_type": f"file.{kind}", "file_path": path.replace("\\", "/")}


def _patch(patch: str) -> list[Fields]:
    changes: list[Fields] = []
    for verb, path in _PATCH_LINE.findall(patch):
        if verb == "Move to" and changes:
            changes[-1]["event_type"] = "file.delete"
        changes.append(_file("delete" if verb == "Delete File" else "write", path.strip()))
    body = patch.encode()
    diff = {"diff_sha256": hashlib.sha256(body).hexdigest(), "diff_bytes": len(body)}
    return [change | diff for change in changes]


def _listed_changes(arguments: Any) -> list[Fields]:
    """A patch that names its files in fields: Codex's `changes`, by path or as a list, or the Responses API's one."""
    arguments = mapping(arguments)
    changes = decoded(pick(arguments, "changes", "operation"))
    if isinstance(changes, dict) and "changes" in arguments:
        changes = [mapping(change) | {"path": path} for path, change in changes.items()]
    actions = []
    for change in map(mapping, listed(changes)):
        moved = string(change, "move_path")
        gone = moved or string(change, "type", "kind").startswith("delete")
        actions.append(_file("delete" if gone else "write", string(change, "path")))
        actions += [_file("write", moved)] if moved else []
    return [action for action in actions if action["file_path"]]
