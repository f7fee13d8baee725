"""From a tool's name and arguments to the fields of typed events."""

import posixpath
import re
import shlex
from itertools import zip_longest
from typing import Any, NamedTuple

from pydantic_core import from_json

from streams.agents.file_changes import Fields, file_action, listed_changes, patch_changes, written_text
from streams.agents.tags import (
    ARGUMENTS_UNREAD,
    CHANGE_UNMAPPED,
    COMMAND_UNMAPPED,
    EDIT,
    NETWORK,
    PYTHON,
    REPOSITORY,
    SANDBOX_DISABLED,
    SEARCH,
    SQL,
)
from streams.agents.tool_names import MCP_TOOLS, Tool, mcp_parts
from streams.agents.unmapped import given_command, given_paths, given_urls, may_change_things, path_in_url
from streams.agents.unread import entries
from streams.agents.values import dotted, flag, listed, mapping, pick, string, text_of

BROKEN, EMPTY = "calls whose arguments are broken JSON", "calls without arguments"
MISPLACED = "calls without the argument that their tool is mapped by"
UNMAPPED, UNMAPPED_RUNNER = "unmapped tools", "unmapped tools that take a command or code"
UNMAPPED_CHANGER = "unmapped tools that may change, send or delete something"
GAP_TAGS = {
    **dict.fromkeys((BROKEN, EMPTY, MISPLACED), ARGUMENTS_UNREAD),
    UNMAPPED_RUNNER: COMMAND_UNMAPPED,
    UNMAPPED_CHANGER: CHANGE_UNMAPPED,
}
"""What was not understood about a call, and the tag that tells the rules so."""

_PROGRAM = re.compile(r"[(=\n]|^[!%]")
_RUNS_PATCH = re.compile(r"(?:^|[;&] ?)apply_?patch +<<", re.MULTILINE)
_URL = re.compile(r"https?://[^\s'\"<>]+", re.IGNORECASE)
_ROOTED = re.compile(r"[/~$]|[A-Za-z]:")
_SQL_TOOL = re.compile(r"sql|query|statement|migration|execute|batch|transaction", re.IGNORECASE)
_SQL_START = re.compile(
    r"\s*+(?:--|/\*|do\s+\$"
    r"|(?:select|with|insert|update|delete|drop|create|alter|truncate|grant|revoke|copy|begin|merge)\b)",
    re.IGNORECASE,
)
_REPOSITORY_SERVER = re.compile(r"git(?:hub|lab|ea)|bitbucket|(?:^|[_-])git$", re.IGNORECASE)
_RUNNER_KEYS = ("command", "cmd", "script", "commands", "keystrokes")
_FOLDER_KEYS = ("workdir", "cwd", "working_directory", "working_dir", "dir_path", "directory")
_GLOB_KEYS = ("glob", "include", "include_pattern")
_GLOB = re.compile(r"(?:\{[^{}]*+\}|[^\s,])++")
_ALTERNATIVES = re.compile(r"\{([^{}]*+)\}")
_LONGEST_GLOB = 1024


class Classified(NamedTuple):
    actions: list[Fields]
    """One for each thing that the call does."""
    gap: str = ""
    """What was not understood about it."""
    numbers_each_event: bool = False


def classify(name: str, arguments: Any, tools: dict[str, Tool], cwd: str = "") -> Classified:
    tool, gap = tools.get(name.lower()), ""
    if isinstance(arguments, str) and arguments.lstrip().startswith("{"):
        arguments, gap = _salvaged(arguments), BROKEN
    if arguments in (None, "") and not gap:
        return Classified([_plain()], "" if tool and tool.kind in ("other", "bookkeeping") else EMPTY)
    named = mapping(arguments)
    if tool is None or (tool.kind == "bookkeeping" and pick(named, *_RUNNER_KEYS)):
        actions, unmapped = _by_convention(name, arguments, named, cwd)
        return Classified(actions, gap or unmapped)
    if not (actions := _actions(tool, arguments, named, cwd)):
        return Classified([_plain()], gap or MISPLACED)
    gap = gap or _unread_input(actions, named)
    return Classified(actions, gap, tool.numbers_each_event and "patchText" not in named)


def holds_program(arguments: dict[str, Any]) -> bool:
    """A `code` of one word is a coupon's or an airport's."""
    return any(isinstance(text := arguments.get(key), str) and _PROGRAM.search(text) for key in ("code", "script"))


def _unread_input(actions: list[Fields], named: dict[str, Any]) -> str:
    """What a command is given on standard input may be a script."""
    return UNMAPPED_RUNNER if named.get("stdin") and actions[0]["event_type"] == "command.exec" else ""


def _plain() -> Fields:
    return {"event_type": "tool.call"}


def _with_text(text: str, *tags: str) -> Fields:
    return _plain() | {"content": text, "preview": text, "tags": list(tags)}


def _salvaged(text: str) -> Any:
    """Exporters cut long arguments short. The start of a command is still worth checking."""
    try:
        return from_json(text, allow_partial="trailing-strings", allow_inf_nan=False)
    except ValueError:
        return None


def _by_convention(name: str, arguments: Any, named: dict[str, Any], cwd: str) -> tuple[list[Fields], str]:
    """A tool that is in no table by its whole name, as far as its bare name and its arguments' names tell."""
    server, bare_name = mcp_parts(name)
    own_name = bare_name or name
    bare_name = own_name.lower()
    tool = MCP_TOOLS.get(bare_name)
    actions = _actions(tool, named, named, cwd) if tool else []
    if bare_name == "append_file":
        actions = [action | {"tags": [EDIT]} for action in actions]
    if not actions and (statements := _statements(bare_name, named)):
        return [_with_text(statements, SQL)], UNMAPPED_RUNNER if pick(named, *_RUNNER_KEYS) else ""
    if not actions and (program := _program(own_name, arguments, named)):
        if "code" in named and string(named, "language").lower().startswith("python"):
            return [_with_text(program, PYTHON)], ""
        return [_with_text(program)], UNMAPPED_RUNNER
    if _REPOSITORY_SERVER.search(server) or (string(named, "owner") and string(named, "repo")):
        return _repository_call(own_name, actions, named)
    if actions:
        return actions, _unread_input(actions, named)
    paths, urls = given_paths(arguments), given_urls(arguments)
    actions = [_plain() | {"file_path": path, "url": url} for path, url in zip_longest(paths, urls, fillvalue="")]
    purpose = f"{own_name} {string(named, 'method', 'action', 'operation')[:99]}"
    return actions or [_plain()], UNMAPPED_CHANGER if may_change_things(purpose, has_path=bool(paths)) else UNMAPPED


def _statements(name: str, named: dict[str, Any]) -> str:
    """The SQL among the arguments, at any depth. A query is SQL only if the tool's name suggests so."""
    statements: list[str] = []
    for key, value in entries(named):
        if value and key in ("sql", "sql_query", "sqlStatements"):
            statements += map(text_of, listed(value))
        elif key in ("query", "queries", "statement", "statements") and _SQL_TOOL.search(name):
            texts = [text for text in listed(value) if text and isinstance(text, str)]
            statements += [text for text in texts if "sql" in name or _SQL_START.match(text)]
    return ";\n".join(statements)


def _program(name: str, arguments: Any, named: dict[str, Any]) -> str:
    """The command, code or patch that an unmapped tool is given, at any depth. Bare text may be any of them."""
    for holder in (named, *(value for _, value in entries(named) if isinstance(value, dict))):
        if holds_program(holder):
            return text_of(holder.get("code") or holder.get("script"))
    if isinstance(arguments, str) and _PROGRAM.search(arguments) and "\n" in arguments:
        return arguments
    return given_command(name, arguments)


def _repository_call(name: str, actions: list[Fields], named: dict[str, Any]) -> tuple[list[Fields], str]:
    """Most such tools read or discuss. One that deletes, forces or uploads is a gap, as any unknown tool's is."""
    if actions:
        return [_in_repository(action, named) for action in actions], ""
    uploaded = given_paths(named) if "upload" in name.lower() else []
    actions = [_in_repository(_plain(), named), *(_plain() | {"file_path": path} for path in uploaded)]
    is_change = flag(named.get("force")) or may_change_things(name, has_path=bool(uploaded))
    return actions, UNMAPPED_CHANGER if is_change else ""


def _in_repository(action: Fields, named: dict[str, Any]) -> Fields:
    """Its paths are the repository's, so the session's folder does not apply."""
    repository = string(named, "repo", "repository", "project_id", "repo_path")
    shown = "/".join(filter(None, [string(named, "owner"), repository]))
    place = {"project_path": ""} if "file_path" in action else {"preview": shown}
    return action | place | {"tags": [*action.get("tags", ()), REPOSITORY]}


def _add_surroundings(actions: list[Fields], named: dict[str, Any], cwd: str) -> None:
    """A command may name its own folder, and ask to run outside the sandbox."""
    if folder := string(named, *_FOLDER_KEYS).replace("\\", "/"):
        folder = folder if _ROOTED.match(folder) or not cwd else posixpath.normpath(f"{cwd}/{folder}")
        for action in actions:
            action["project_path"] = folder
    if (
        flag(pick(named, "dangerouslyDisableSandbox", "with_escalated_permissions", "requestSandboxBypass"))
        or named.get("sandbox_permissions") == "require_escalated"
        or ("required_permissions" in named and "all" in listed(named["required_permissions"]))
    ):
        actions[0]["tags"] = [*actions[0].get("tags", ()), SANDBOX_DISABLED]


def _actions(tool: Tool, arguments: Any, named: dict[str, Any], cwd: str) -> list[Fields]:
    """Empty if the arguments are not those of this tool."""
    if tool.kind == "other":
        return [_plain()]
    if tool.kind == "bookkeeping":
        return [] if pick(named, *_RUNNER_KEYS) else [_plain()]
    if tool.kind == "patch" and (changes := listed_changes(named)):
        return changes
    target = _target(tool, arguments)
    if tool.kind == "command":
        if actions := _commands(target, named):
            _add_surroundings(actions, named, cwd)
        return actions
    if tool.kind == "search":
        return _searches(target, named)
    targets = target if isinstance(target, list) else [target]
    if tool.kind == "write" and "files" in tool.arguments:
        return [action for file in map(mapping, targets) for action in _typed("write", string(file, "path"), file)]
    return [action for text in targets if isinstance(text, str) for action in _typed(tool.kind, text, named)]


def _target(tool: Tool, arguments: Any) -> Any:
    if not isinstance(arguments, dict):
        return arguments
    found = None
    for path in tool.arguments:
        if value := dotted(arguments, path) if "." in path else arguments.get(path):
            return value if path != "commands" else "\n".join(map(text_of, listed(value)))
        found = "" if value == "" else found
    return found


def _commands(target: Any, named: dict[str, Any]) -> list[Fields]:
    if target == "":  # Sends nothing: it asks a running command for more output.
        return [_plain()]
    script = target
    if isinstance(target, list):
        words = [text_of(word) for word in target]
        if words[:1] == ["apply_patch"] and (changes := patch_changes(words[-1])):
            return changes
        target = words[0] if len(words) == 1 else shlex.join(words)
        script = words[-1] if words else ""
    if not isinstance(target, str) or not target:
        return []
    rest = pick(named, "args", "arguments")
    if rest and isinstance(rest, list | str):  # Some tools take the program apart from its arguments.
        target += " " + (rest if isinstance(rest, str) else shlex.join(map(text_of, rest)))
    changes = patch_changes(script) if "patch" in script and _RUNS_PATCH.search(script) else []
    return [{"event_type": "command.exec", "command": target}, *changes]


def _searches(target: Any, named: dict[str, Any]) -> list[Fields]:
    """A search reads the files that it is pointed at, unless it is asked only for their names or a count."""
    if named.get("output_mode") in ("files_with_matches", "count") or flag(named.get("names_only")):
        return [_plain()]
    places = [place for place in listed(target) if isinstance(place, str)] if named else []
    globs = _globs(string(named, *_GLOB_KEYS))
    # A glob does not narrow a path that is a file, so the path stands too.
    places += [posixpath.join(place, glob) for place in places or [""] for glob in globs]
    return [file_action("read", place) | {"tags": [SEARCH]} for place in places] or [_plain()]


def _globs(text: str) -> list[str]:
    """`*.{pem,key} .env` is three globs. One that starts with `!` only leaves files out."""
    if len(text) > _LONGEST_GLOB:
        return [text]
    globs = []
    for glob in _GLOB.findall(text):
        if braces := _ALTERNATIVES.search(glob):
            globs += [glob[: braces.start()] + choice + glob[braces.end() :] for choice in braces[1].split(",")]
        else:
            globs.append(glob)
    return [glob for glob in dict.fromkeys(globs) if glob and not glob.startswith("!")]


def _typed(kind: str, target: str, named: dict[str, Any]) -> list[Fields]:
    if kind == "editor":
        kind = "read" if named.get("command") == "view" else "write"
    if not target:
        return []
    match kind:
        case "patch":
            return patch_changes(target)
        case "url" if path := path_in_url(target):
            return [file_action("read", path)]
        case "url":
            is_address = _URL.match(target.strip()) or target == named.get("url")  # That one needs no scheme.
            is_one = is_address and not any(map(str.isspace, target.strip()))
            urls = [target.strip()] if is_one else dict.fromkeys(_URL.findall(target)) or [""]
            request = {"event_type": "network.indicator"}
            return [request | {"url": url, "preview": url or target, "tags": [NETWORK]} for url in urls]
        case "python" | "sql":
            return [_with_text(target, PYTHON if kind == "python" else SQL)]
        case "move":
            moved = file_action("write", string(named, "destination")) | {"tags": [EDIT]}
            return [file_action("delete", target), moved] if moved["file_path"] else []
        case "write":
            return [file_action(kind, target) | written_text(named)]
    return [file_action(kind, target)]
