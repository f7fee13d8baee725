"""A command line as rules see it, with numbat's field names."""

from collections.abc import Mapping
from typing import NamedTuple


class Argument(NamedTuple):
    value: str
    source: str
    quote: str
    expands: bool
    subcommands: tuple[int, ...]


class Assignment(NamedTuple):
    name: str
    value: str
    append: bool


class Redirect(NamedTuple):
    fd: int
    op: str
    target: str
    target_source: str
    target_quote: str
    target_expands: bool
    subcommands: tuple[int, ...]


class Wrapper(NamedTuple):
    name: str
    executable: str
    argv: tuple[str, ...]


class Command(NamedTuple):
    name: str
    executable: str
    argv: tuple[str, ...]
    arguments: tuple[Argument, ...]
    assignments: tuple[Assignment, ...]
    redirects: tuple[Redirect, ...]
    wrappers: tuple[Wrapper, ...]
    dialect: str
    statement_id: int
    pipeline_id: int
    parent_statement_id: int
    preview: str
    function_call: bool
    recursive: bool


class Shell(NamedTuple):
    """The commands of a command line, and the reasons why there may be more."""

    commands: tuple[Command, ...] = ()
    gaps: tuple[str, ...] = ()
    folders: Mapping[int, str] = {}
    """By `statement_id`, the folder of each statement that does not run in the event's own."""
    written: Mapping[str, str | None] = {}
    """By `file_key`, the text that the line leaves in files, or None where a program computes it."""
    needed: Mapping[str, bool] = {}
    """The files whose earlier text matters to the line, and whether that is because it runs them."""
    recalled: tuple[str, ...] = ()
    """Those of them that the session had written, and whose text the commands include."""
