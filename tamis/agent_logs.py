"""How every command opens agent logs."""

import os
import sys
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from pydantic import Field

from tamis.settings import Settings

if TYPE_CHECKING:
    from streams.agents.reading import Logs

MAX_EVENT_BYTES = 8 << 20
"""The largest event on a topic."""
LogFormat = Literal[
    "claude-code",
    "codex",
    "gemini-cli",
    "qwen-code",
    "cursor",
    "opencode",
    "copilot",
    "hooks",
    "numbat",
    "chat",
    "openhands",
    "otel",
    "atif",
    "dialogue",
    "commands",
]
LogPaths = Annotated[list[Path], typer.Argument(metavar="LOG", help="Log files, folders, or - for standard input.")]


class LogSettings(Settings):
    format: LogFormat | None = Field(None, description="The format of the logs. Default: recognised.")
    tool_map: list[str] = Field(
        default_factory=list,
        description="What a tool of your own does, as NAME=KIND:ARGUMENT, such as run_script=command:script. "
        "KIND is command, read, write, delete, url, patch, python or sql. May be repeated.",
    )
    max_log_record_bytes: int = Field(64 << 20, gt=0, description="Largest line or JSON document in an agent log.")


def make_logs(
    paths: Iterable[str | os.PathLike[str]],
    settings: LogSettings,
    endpoint: dict[str, str] | None = None,
    skip: Container[str] = (),
) -> "Logs":
    from streams.agents.reading import Logs

    limit = settings.max_log_record_bytes
    return Logs(paths, settings.format, settings.tool_map, limit, endpoint=endpoint, skip=skip)


@contextmanager
def open_logs(
    paths: Iterable[str | Path], settings: LogSettings, endpoint: dict[str, str] | None = None
) -> Iterator["Logs"]:
    """Gives the logs' `events()` and `sessions()`, and at the end prints what was read and what was not understood.

    A command exits with 1 if `logs.lost`. If nothing at all could be read, this raises ValueError.
    """
    from streams.agents.coverage import summary

    logs = make_logs(paths, settings, endpoint)
    yield logs
    print(summary(logs.coverage, logs.skipped), file=sys.stderr)
    if logs.lost and not any(file.events for file in logs.coverage):
        raise ValueError("no event could be read from the logs")


def local_logs() -> tuple[list[str], dict[str, str]]:
    """The logs of the agents on this machine, and its host and user. Says what it found, or raises ValueError."""
    from streams.agents.coverage import counted
    from streams.agents.discovery import discover, local_endpoint
    from streams.terminal import printable

    paths = []
    for location in discover():
        files = location.files()
        print(f"{location.agent}: {counted(len(files), 'file')} in {printable(str(location.folder))}", file=sys.stderr)
        paths += files
    if not paths:
        agents = "Claude Code, Codex, Gemini CLI, Qwen Code, Cursor, OpenCode or Copilot CLI"
        raise ValueError(f"this user has no logs of {agents}: name a log or a folder")
    return paths, local_endpoint()
