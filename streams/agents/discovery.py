"""Finds the logs that agents keep on this machine, for the user who runs Tamis."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from streams.agents.log_files import ROTATED_OR_COMPRESSED

VARIABLES = (
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "QWEN_HOME", "QWEN_RUNTIME_DIR", "COPILOT_HOME"),
    *("XDG_CONFIG_HOME", "XDG_DATA_HOME", "OPENCODE_DB"),
)
"""Those that move an agent's logs."""
_LOG_ENDING = re.compile(rf"\.(jsonl?|txt|db){ROTATED_OR_COMPRESSED}$")
_GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


class Location(NamedTuple):
    agent: str
    folder: Path
    patterns: tuple[str, ...]
    """Globs for the logs in the folder."""

    def files(self) -> list[str]:
        """Rotated and compressed ones too. A folder that cannot be listed stands for its files, so reading it fails."""
        if _is_closed(self.folder):
            return [str(self.folder)]
        found: set[Path] = set()
        for pattern in self.patterns:
            found.update(filter(os.path.isfile, self.folder.glob(pattern)))
            copies = self.folder.glob(f"{pattern}[.-]*")
            found.update(copy for copy in copies if _LOG_ENDING.search(copy.name) and copy.is_file())
        for parent in {str(parent) for pattern in self.patterns for parent in Path(pattern).parents[:-1]}:
            found.update(filter(_is_closed, self.folder.glob(parent)))
        return sorted(map(str, found))


def _is_closed(folder: Path) -> bool:
    return os.path.isdir(folder) and not os.access(folder, os.R_OK | os.X_OK)  # noqa: PTH112


def discover() -> list[Location]:
    """The folders that exist. The usual one counts even if a variable moves it: other shells may not set that."""
    home = Path.home()
    moved = {name: [Path(value).expanduser()] if (value := os.environ.get(name)) else [] for name in VARIABLES}
    configs = [*moved["XDG_CONFIG_HOME"], home / ".config"]
    claude = [*moved["CLAUDE_CONFIG_DIR"], home / ".claude", *(config / "claude" for config in configs)]
    codex = [*moved["CODEX_HOME"], home / ".codex"]
    gemini = [*moved["GEMINI_CLI_HOME"], home]
    qwen = [*moved["QWEN_RUNTIME_DIR"], *moved["QWEN_HOME"], home / ".qwen"]
    copilot = [*moved["COPILOT_HOME"], home / ".copilot"]
    opencode = [data / "opencode" for data in (*moved["XDG_DATA_HOME"], home / ".local/share")]
    databases = [opencode[0] / database for database in moved["OPENCODE_DB"]]

    def under(agent: str, roots: list[Path], folder: str, *patterns: str) -> list[Location]:
        return [Location(agent, root / folder, patterns) for root in roots]

    candidates = [
        *under("Claude Code", claude, "projects", "*/*.jsonl", "*/*/subagents/**/agent-*.jsonl"),
        *under("Codex", codex, "sessions", "**/*.jsonl"),
        *under("Codex", codex, "archived_sessions", "**/*.jsonl"),
        *under("Gemini CLI", gemini, ".gemini/tmp", "*/chats/**/*.json", "*/chats/**/*.jsonl"),
        *under("Qwen Code", qwen, "projects", "*/chats/**/*.jsonl", "*/subagents/**/*.jsonl"),
        *under("Qwen Code", qwen, "tmp", "*/chats/*.json", "*/chats/*.jsonl"),
        *under("Cursor", [home], ".cursor/projects", "*/agent-transcripts/**/*.jsonl", "*/agent-transcripts/**/*.txt"),
        *under("OpenCode", opencode, "", "opencode*.db", "storage/session/*/ses_*.json"),
        *(Location("OpenCode", database.parent, (database.name,)) for database in databases),
        *under("Copilot CLI", copilot, "session-state", "*/events.jsonl", "*.jsonl"),
    ]
    distinct = {(place.folder.resolve(), place.patterns): place for place in candidates if os.path.isdir(place.folder)}  # noqa: PTH112
    return list(distinct.values())


def local_endpoint() -> dict[str, str]:
    """This host and user, as numbat writes them."""
    import getpass
    import platform

    uid = str(os.getuid()) if hasattr(os, "getuid") else ""
    try:
        username = getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        username = uid
    machine = platform.machine().lower()
    return {
        "hostname": platform.node(),
        "os": platform.system().lower(),
        "arch": _GO_ARCHITECTURES.get(machine, machine),
        "username": username,
        "uid": uid,
    }
