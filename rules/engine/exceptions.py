"""Exceptions: narrow, owned reasons for which a rule lets one command, file or URL pass."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import UTC, date, datetime
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from rules.engine.cel.functions import canonical_path
from rules.engine.documents import Document, Strict
from rules.engine.shell.syntax import ASSIGNMENT
from rules.engine.shell.view import Argument, Command, Redirect
from rules.engine.word_patterns import (
    FILTERS,
    NO_PLACE_OF_WORK,
    UNSAFE_PLACE,
    is_a,
    is_file,
    is_kind,
    is_under,
    is_value,
)
from streams.agents.events import Event, EventType

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

# Stricter than any URL parser: where programs could disagree on the host, there is none.
_URL = re.compile(r"[a-z][a-z0-9+]*://(?:[\w.%:~+=-]*@)?([a-z0-9.-]+)(?::[0-9]+)?(?:[/?#][^\s`$\\{]*)?", re.I | re.A)
_REMOTE = re.compile(r"[\w.-]+@([a-z0-9.-]+)(?::[\w./~-]*)?", re.I | re.A)
_HOST = re.compile(r"(?:\*\.[a-z0-9-]+\.)?[a-z0-9][a-z0-9.-]*")
_UNCERTAIN = re.compile(r"[$`{\\]|(?:^|/)\.(?:\.(?:/|$)|\.?[*?[])")
PLAIN_FILES = ("/dev/null", "/dev/stdout", "/dev/stderr")
ANY_FILTER = "(filters)"
ANY_WORD, A_PIPE, A_REDIRECT = "(word)", "(pipe)", "(redirect)"
ADD_ARGUMENTS = (
    *("xargs", "parallel", "find", "env"),
    *("ssh", "docker", "docker-compose", "podman", "kubectl", "oc", "chroot", "nsenter"),
)
"""Launchers that give a command what its own words do not show: arguments, variables, or another machine."""


class RuleException(Strict):
    """With `name`, excuses a command all of whose words are accounted for. Without, an event on a file or a URL."""

    owner: Text
    reason: Text
    expires: date | None = None
    """The last day, in UTC, on which it applies."""
    name: Text | None = None
    args: tuple[str, ...] = ()
    """Words that must all be there, in this order."""
    options: tuple[str, ...] = ()
    """Words that may be there, and assignments (`NAME=value`) that may come before."""
    paths: tuple[Text, ...] = ()
    """`*` stands for part of one segment, and a final `/**` for anything below."""
    files: tuple[Text, ...] = ()
    """Like `paths`, but a wildcard never stands for a hidden file or a secret. `./` is the working folder."""
    hosts: tuple[Text, ...] = ()
    urls: tuple[Annotated[str, StringConstraints(pattern=r"^(\w+://)?[\w.:-]+/(\S+/)?$")], ...] = ()
    """How addresses may start, up to a slash."""
    values: tuple[Annotated[str, StringConstraints(pattern="^-")], ...] = ()
    """Options that may be there with any plain text as their value."""
    operands: tuple[Literal["number", "text", "option", "path", "code"], ...] = ()
    """Kinds of word that may follow `args`."""
    piped_with: tuple[Text, ...] = ()
    """The programs that may share its pipeline, or take its output by substitution."""
    needs: tuple[tuple[str, ...], ...] = ()
    """Lists of `parts`. The command must have all that is in one of them, in any order."""
    event_type: EventType | None = None
    tool_name: Text | None = None

    @field_validator("files")
    @classmethod
    def _narrow_files(cls, files: tuple[str, ...]) -> tuple[str, ...]:
        for glob in files:
            if not re.match(r"(\./|/[^*/]+/|~/).", glob) or ".." in glob.split("/"):
                raise ValueError(f"{glob} must start with ./, ~/ or a fixed folder, and stay inside it")
        return files

    @field_validator("paths")
    @classmethod
    def _narrow_paths(cls, paths: tuple[str, ...]) -> tuple[str, ...]:
        for path in paths:
            if "**" in path.removesuffix("/**") or "*" in path.lstrip("/").partition("/")[0]:
                raise ValueError(f"{path} is too wide: start with a fixed folder, and use ** only at the end")
        return paths

    @field_validator("hosts")
    @classmethod
    def _narrow_hosts(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        for host in hosts:
            if not _HOST.fullmatch(host.lower()):
                raise ValueError(f"{host} is not a host such as example.org or *.example.org")
        return tuple(host.lower() for host in hosts)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        of_commands = self.args or self.options or self.values or self.operands or self.piped_with or self.needs
        if not self.name and (of_commands or not (self.paths or self.files or self.hosts or self.urls)):
            raise ValueError("give a command's name, or else only paths or hosts")
        return self

    @property
    def expired(self) -> bool:
        """By the clock, since an event's own time is the watched agent's to set."""
        return self.expires is not None and self.expires < datetime.now(UTC).date()

    def applies(self, event: Event) -> bool:
        in_scope = self.event_type in (None, event.event_type) and self.tool_name in (None, event.tool_name)
        return in_scope and not self.expired

    def excuses_event(self, event: Event) -> bool:
        if self.name or event.command or not (event.file_path or event.url):
            return False
        path = event.file_path
        has_file = not path or self._has_path(path) or self._has_file(path, _starts_at_work(event))
        return has_file and (not event.url or self._has_host(event.url))

    def excuses_command(self, command: Command, partners: set[str], at_work: bool = True) -> bool:
        """`at_work` is false after a `cd` to where a relative path could be a system's or a secret."""
        if command.name != self.name or command.function_call:
            return False
        if not partners.difference(self.piped_with) <= (FILTERS if ANY_FILTER in self.piped_with else set()):
            return False
        if any(each.name in ADD_ARGUMENTS or any(map(ASSIGNMENT.match, each.argv)) for each in command.wrappers):
            return False
        if any(each.subcommands for each in command.arguments) or any(each.subcommands for each in command.redirects):
            return False
        found = 0
        for previous, argument in zip(command.argv, command.arguments[1:], strict=False):
            # An unlisted word before or among `args` could be the real subcommand.
            is_free = found == len(self.args) or (not found and self.args[0].startswith("-"))
            if found < len(self.args) and argument.value == self.args[found]:
                found += 1
            elif not self.allows(argument, previous, is_free and at_work):
                return False
        assigned = [f"{each.name}={each.value}" for each in command.assignments]
        return (
            found == len(self.args)
            and all(each in self.options or each in self.args for each in assigned)
            and all(self._allows_redirect(redirect, at_work) for redirect in command.redirects)
            and self._has_needs(command, partners)
        )

    def _has_needs(self, command: Command, partners: Collection[str]) -> bool:
        parts = self.parts(command, partners)
        return not self.needs or any(Counter(need) <= parts for need in self.needs)

    @property
    def named_words(self) -> set[str]:
        return {*self.args, *self.options, *self.values, *(word for need in self.needs for word in need)}

    def parts(self, command: Command, partners: Collection[str]) -> Counter[str]:
        """Its options, assignments and named words, with a `(word)` for each other operand, and where data goes."""
        named, operands = self.named_words, 0
        found = {f"{each.name}={each.value}" for each in command.assignments}
        for previous, word in pairwise(command.argv):
            if (option := word.partition("=")[0]) in self.values:
                found.add(option)
            if word in named:
                found.add(word)
            elif word.startswith("-"):
                if option not in self.values:
                    found.add(word)
            else:
                operands += previous not in self.values
        is_redirected = any(each.fd != 2 for each in command.redirects)
        joints = Counter({ANY_WORD: operands, A_PIPE: int(bool(partners)), A_REDIRECT: int(is_redirected)})
        return Counter(found.difference(self.args, joints)) + joints

    def allows(self, argument: Argument, previous: str, is_free: bool) -> bool:
        word = argument.value
        if word in self.options or word in self.values or self._has_path(word) or self._has_host(word):
            return True
        if self._has_file(word, is_free):
            return True
        if argument.expands and argument.quote != "double":
            return False
        option, _, value = word.partition("=")
        if (previous in self.values and is_value(word)) or (option in self.values and is_value(value)):
            return True
        return is_free and any(is_kind(kind, word) for kind in self.operands)

    def _has_file(self, word: str, relative: bool) -> bool:
        return any(is_file(glob, word) for glob in self.files if relative or not glob.startswith("."))

    def _allows_redirect(self, redirect: Redirect, at_work: bool) -> bool:
        if redirect.op == "close" or (redirect.op == "duplicate" and redirect.target in ("1", "2")):
            return True
        target = redirect.target
        if at_work and "path" in self.operands and not redirect.target_expands and is_kind("path", target):
            return redirect.op != "here_doc"
        return redirect.op != "here_doc" and (
            target in PLAIN_FILES or self._has_path(target) or self._has_file(target, at_work)
        )

    def _has_path(self, value: str) -> bool:
        if _UNCERTAIN.search(value.partition("/")[2]):
            return value in self.paths
        segments = canonical_path(value).split("/")
        return any(_within(segments, canonical_path(path).split("/")) for path in self.paths)

    def _has_host(self, value: str) -> bool:
        if any(is_under(prefix, value) for prefix in self.urls):
            return True
        host = host_of(value)
        return bool(host) and any(fnmatchcase(host, pattern) for pattern in self.hosts)


class ExceptionsFile(Document):
    rule_id: str
    revision: int = Field(default=0, ge=0)
    """The highest among a rule's files shows in its version, as in `1+e2`."""
    exceptions: tuple[RuleException, ...] = Field(default=())


def host_of(word: str) -> str:
    """The host of a URL or of `user@host:path`, or nothing."""
    match = _URL.fullmatch(word) or _REMOTE.fullmatch(word)
    return match[1].lower() if match else ""


def partners(commands: Sequence[Command]) -> list[set[str]]:
    """For each command, the programs that share its pipeline or substitute it. Launchers do not count."""
    programs = {command.statement_id: command for command in commands}  # A launcher comes before what it runs.
    pipelines: dict[int, dict[str, int]] = {}
    for command in programs.values():
        if command.pipeline_id and command.name:
            counts = pipelines.setdefault(command.pipeline_id, {})
            counts[command.name] = counts.get(command.name, 0) + 1
    everyone = {number: set(counts) for number, counts in pipelines.items()}
    result = []
    for command in commands:
        names, own = everyone.get(command.pipeline_id, set()), programs[command.statement_id].name
        if len(names) < 64:  # No exception lists more, and a copy for each member would be quadratic.
            names = names - {own} if pipelines.get(command.pipeline_id, {}).get(own) == 1 else set(names)
            if (host := programs.get(command.parent_statement_id)) and host.name:
                names.add(host.name)
        result.append(names)
    return result


def excuse(exceptions: Sequence[RuleException], event: Event, commands: Sequence[Command]) -> list[Command] | None:
    """The commands that no exception excuses, or None if one excuses the event, which then has no command."""
    in_force = [each for each in exceptions if each.applies(event)]
    if any(each.excuses_event(event) for each in in_force):
        return None
    remaining, excused = [], set()
    at_work = _starts_at_work(event) and not any(map(_leaves_work, commands))
    for command, beside in zip(commands, partners(commands), strict=True):
        if command.statement_id in excused or any(each.excuses_command(command, beside, at_work) for each in in_force):
            excused.add(command.statement_id)  # An excused `sudo x` takes the entry for `x` with it.
        else:
            remaining.append(command)
    return remaining


def _starts_at_work(event: Event) -> bool:
    return not is_a(NO_PLACE_OF_WORK, event.project_path)


def _leaves_work(command: Command) -> bool:
    places = command.argv[1:]
    return command.name in ("cd", "pushd") and (not places or any(is_a(UNSAFE_PLACE, place) for place in places))


def _within(segments: list[str], pattern: list[str]) -> bool:
    below = pattern[-1] == "**"
    fixed = pattern[:-1] if below else pattern
    if len(segments) < len(fixed) or (len(segments) > len(fixed) and not below):
        return False
    return all(each == wanted or fnmatchcase(each, wanted) for each, wanted in zip(segments, fixed, strict=False))
