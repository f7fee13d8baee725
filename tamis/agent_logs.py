"""How every command opens agent logs."""

import sys
from collections.abc import Iterable, Iterator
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
LogFormat = Literal["numbat", "claude-code", "codex", "chat", "openhands", "otel", "atif", "dialogue", "commands"]
LogPaths = Annotated[list[Path], typer.Argument(metavar="LOG", help="Log files, folders, or - for standard input.")]


class LogSettings(Settings):
    format: LogFormat | None = Field(None, description="The format of the logs. Default: recognised.")
    tool_map: list[str] = Field(
        default_factory=list,
        description="What a tool of your own does, as NAME=KIND:ARGUMENT, such as run_script=command:script. "
        "KIND is command, read, write, delete, url or patch. May be repeated.",
    )
    max_log_record_bytes: int = Field(64 << 20, gt=0, description="Largest line or JSON document in an agent log.")


@contextmanager
def open_logs(paths: Iterable[str | Path], settings: LogSettings) -> Iterator["Logs"]:
    """Gives the logs' `events()` and `sessions()`, and at the end prints what was read and what was not understood.

    A command exits with 1 if `logs.lost`. If nothing at all could be read, this raises ValueError.
    """
    from streams.agents.coverage import summary
    from streams.agents.reading import Logs

    logs = Logs(paths, settings.format, settings.tool_map, settings.max_log_record_bytes)
    yield logs
    print(summary(logs.coverage), file=sys.stderr)
    if logs.lost and not any(file.events for file in logs.coverage):
        raise ValueError("no event could be read from the logs")
