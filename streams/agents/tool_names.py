"""The tools that Tamis knows by name: what each does, and which argument says to what."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class Tool(NamedTuple):
    kind: str
    arguments: tuple[str, ...] = ()
    """Where the command, path or URL is: the first of these dotted paths that has a value."""
    numbers_each_event: bool = False
    """Otherwise a call takes one number in its record however many events it gives, as an unmapped tool does. So
    adding a tool here changes no event id, and users' labels refer to those."""


def _table(groups: dict[Tool, str]) -> dict[str, Tool]:
    return {name: tool for tool, names in groups.items() for name in names.split()}


PATH_KEYS = ("file_path", "path", "notebook_path", "absolute_path", "target_file", "filePath", "filename")
_COMMAND = ("command", "cmd", "commands", "full_command", "bash_command")
_SEARCHED = ("path", "dir_path", "paths")

TOOLS = _table(
    {
        Tool("command", _COMMAND, numbers_each_event=True): (
            "bash shell sh powershell terminal run exec local_shell container.exec shell_command exec_command "
            "execute_bash execute_command run_command run_shell_command run_terminal_cmd"
        ),
        Tool("command", ("keystrokes", "command"), numbers_each_event=True): "bash_command",
        Tool("command", ("chars",), numbers_each_event=True): "write_stdin",
        Tool("read", PATH_KEYS, numbers_each_event=True): "read read_file readfile notebookread view_file view_image",
        Tool("write", PATH_KEYS, numbers_each_event=True): (
            "write edit multiedit notebookedit update write_file create_file edit_file replace"
        ),
        Tool("delete", PATH_KEYS, numbers_each_event=True): "delete_file",
        Tool("editor", PATH_KEYS, numbers_each_event=True): (
            "str_replace_editor str_replace_based_edit_tool text_editor file_editor"
        ),
        Tool("patch", ("patch", "input", "patchText"), numbers_each_event=True): "apply_patch",
        Tool("url", ("url", "prompt", "browser_actions", "query"), numbers_each_event=True): (
            "webfetch web_fetch mcp__fetch__fetch browse browse_interactive get_webpage websearch web_search "
            "google_web_search"
        ),
        Tool("command", ("input",)): "write_bash write_powershell",
        Tool("read", ("include", "paths")): "read_many_files",
        Tool("write", (*PATH_KEYS, "target_notebook")): "strreplace search_replace editnotebook",
        Tool("patch", ("patch", "input")): "applypatch",
        Tool("search", _SEARCHED): "grep grep_search search_file_content rg ripgrep",
        Tool("python", ("code", "command", "input")): (
            "python ipython run_ipython execute_ipython_cell code_interpreter run_python execute_python python_repl "
            "mcp__ide__executecode"
        ),
        Tool("other"): "skill slashcommand",
        # Planning, listing, waiting, asking and delegating. One that is given a command is somebody else's tool.
        Tool("bookkeeping"): (
            "task agent todowrite todoread glob ls think finish update_plan exitplanmode enterplanmode askuserquestion "
            "wait taskcreate taskupdate tasklist taskget taskoutput taskstop bashoutput killbash killshell toolsearch "
            "sendmessage teamcreate teamdelete enterworktree exitworktree croncreate crondelete "
            "cronlist schedulewakeup listmcpresourcestool structuredoutput lsp mcp__ide__getdiagnostics "
            "spawn_agent wait_agent close_agent resume_agent list_agents request_user_input tool_search list_dir "
            "list_mcp_resources list_mcp_resource_templates grep_files get_goal create_goal update_goal "
            "list_directory write_todos todo_write ask_user ask_user_question enter_plan_mode exit_plan_mode "
            "activate_skill update_topic complete_task get_internal_docs task_create task_get task_list task_update "
            "task_stop task_output readlints await awaitshell createplan askquestion switchmode getmcptools "
            "report_intent update_todo read_bash stop_bash list_bash read_powershell stop_powershell list_powershell "
            "read_agent task_complete image_generation"
        ),
    }
)
AGENT_TOOLS = {
    "claude-code": _table({Tool("command", _COMMAND): "monitor"}),
    "copilot": _table(
        {Tool("read", PATH_KEYS): "view", Tool("write", PATH_KEYS): "create str_replace", Tool("other"): "sql"}
    ),
    "cursor": _table(
        {Tool("delete", PATH_KEYS): "delete", Tool("url", ("url", "search_term", "query")): "websearch web_search"}
    ),
    "opencode": _table({Tool("patch", ("patchText",)): "patch", Tool("bookkeeping"): "list question"}),
}
"""Names that mean this only in one agent."""
MCP_TOOLS = _table(
    {
        Tool("command", _COMMAND): "start_process execute_command run_command run_shell_command execute_shell_command",
        Tool("command", ("input",)): "interact_with_process",
        Tool("read", (*PATH_KEYS, "paths", "relative_path")): (
            "read_file read_text_file read_media_file read_multiple_files"
        ),
        Tool("write", (*PATH_KEYS, "relative_path")): (
            "write_file edit_file edit_block create_file create_text_file append_file create_or_update_file update_file"
        ),
        Tool("write", ("files",)): "push_files",
        Tool("delete", (*PATH_KEYS, "paths")): "delete_file remove_file delete_directory",
        Tool("move", ("source",)): "move_file",
        Tool("url", ("url",)): "fetch browser_navigate puppeteer_navigate",
        Tool("other"): "delete_repository",
        Tool("bookkeeping"): "list_directory directory_tree get_file_info list_allowed_directories",
    }
)
"""By their bare names, since users name their servers. A tool of such a name with other arguments is unmapped."""
_ENTRY = re.compile(r"([^=]+)=(?:(command|read|write|delete|url|patch|python|sql):(.+)|other)")


def tool_map(entries: Iterable[str]) -> dict[str, Tool]:
    """A user's own tools, each written NAME=KIND:ARGUMENT."""
    tools = {}
    for entry in entries:
        if not (match := _ENTRY.fullmatch(entry)):
            raise ValueError(
                f"{entry!r} is not NAME=KIND:ARGUMENT with a KIND of command, read, write, delete, url, patch, python "
                "or sql, nor NAME=other"
            )
        arguments = (match[3].strip(),) if match[3] else ()
        tools[match[1].strip().lower()] = Tool(match[2] or "other", arguments, numbers_each_event=True)
    return tools


def tools_of(agent: str, mapped: dict[str, Tool]) -> dict[str, Tool]:
    """The tools in one agent's logs, by their names in lower case. The user's own come first."""
    return TOOLS | AGENT_TOOLS.get(agent, {}) | mapped


def mcp_name(server: str, tool: str) -> str:
    return f"mcp__{server}__{tool}"


def mcp_parts(name: str) -> tuple[str, str]:
    """The server and the tool in `mcp__SERVER__TOOL`. Both are empty for any other name."""
    server, _, tool = name.removeprefix("mcp__").partition("__")
    return (server, tool) if name.startswith("mcp__") and server and tool else ("", "")


def split_mcp_name(joined: str) -> str:
    """The name for `SERVER_TOOL`, where both may hold underscores. A known tool settles it, or else the first one."""
    known = [tool for tool in MCP_TOOLS if joined.endswith(f"_{tool}")]
    tool = max(known, key=len) if known else joined.partition("_")[2]
    return mcp_name(joined.removesuffix(f"_{tool}"), tool) if tool else joined
