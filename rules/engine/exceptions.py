"""Exceptions: narrow, owned reasons for which a rule lets one command, file or URL pass."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, date, datetime
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from rules.engine.cel.functions import canonical_path
from rules.engine.documents import Document, Strict
from rules.engine.shell.commands import Argument, Command, Redirect
from rules.engine.shell.syntax import ASSIGNMENT
from rules.engine.surroundings import Neighbours, Partner, names_no_file, partners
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
ANY_FILTER, LATER_FILTERS = "(filters)", "(later filters)"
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
    operands: tuple[Literal["number", "numbered", "text", "option", "path", "code"], ...] = ()
    """Kinds of word that may follow `args`."""
    piped_with: tuple[Text | Annotated[tuple[str, ...], Field(min_length=1)], ...] = ()
    """What may share its pipeline or substitute it: a command's exact words, or a program's name for any words."""
    needs: tuple[tuple[str, ...], ...] = ()
    """Lists of `parts`. The command must have all that is in one of them, in any order."""
    # The next two are left out of a dump unless they are set, so that the digests of stored fixes stay as they are.
    redirects: bool = Field(default=True, exclude_if=bool)
    """Whether what it may name as an argument may also be the target of a redirect."""
    beside: tuple[Text, ...] | None = Field(default=None, exclude_if=lambda programs: programs is None)
    """If given, the only other programs that its line may run."""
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
        has_place = self.paths or self.files or self.hosts or self.urls
        if not self.name and (of_commands or self.beside is not None or not has_place):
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

    def excuses_command(self, command: Command, partners: Collection[Partner], at_work: bool = True) -> bool:
        """`at_work` is false after a `cd` to where a relative path could be a system's or a secret."""
        if command.name != self.name or command.function_call:
            return False
        if not all(map(self._allows_partner, partners)):
            return False
        if any(
            wrapper.name in ADD_ARGUMENTS or any(map(ASSIGNMENT.match, wrapper.argv)) for wrapper in command.wrappers
        ):
            return False
        if any(argument.subcommands for argument in command.arguments) or any(
            redirect.subcommands for redirect in command.redirects
        ):
            return False
        found = 0
        for previous, argument in zip(command.argv, command.arguments[1:], strict=False):
            # An unlisted word before or among `args` could be the real subcommand.
            is_free = found == len(self.args) or (not found and self.args[0].startswith("-"))
            if found < len(self.args) and argument.value == self.args[found]:
                found += 1
            elif not self.allows(argument, previous, is_free and at_work):
                return False
        assigned = [f"{assignment.name}={assignment.value}" for assignment in command.assignments]
        return (
            found == len(self.args)
            and all(setting in self.options or setting in self.args for setting in assigned)
            and all(self._allows_redirect(redirect, at_work) for redirect in command.redirects)
            and self._has_needs(command, partners)
        )

    def allows_neighbours(self, programs: Iterable[str]) -> bool:
        return self.beside is None or all(program in self.beside for program in programs)

    def _allows_partner(self, partner: Partner) -> bool:
        return (
            partner.words in self.piped_with
            or partner.name in self.piped_with
            or (ANY_FILTER in self.piped_with and partner.name in FILTERS)
            or (LATER_FILTERS in self.piped_with and partner.is_later_filter)
        )

    def _has_needs(self, command: Command, partners: Collection[Partner]) -> bool:
        parts = self.parts(command, partners)
        return not self.needs or any(Counter(need) <= parts for need in self.needs)

    @property
    def named_words(self) -> set[str]:
        return {*self.args, *self.options, *self.values, *(word for need in self.needs for word in need)}

    def parts(self, command: Command, partners: Collection[Partner]) -> Counter[str]:
        """Its options, assignments and named words, with a `(word)` for each other operand, and where data goes."""
        named, operands = self.named_words, 0
        found = {f"{assignment.name}={assignment.value}" for assignment in command.assignments}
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
        is_redirected = any(redirect.fd != 2 for redirect in command.redirects)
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
        if names_no_file(redirect):
            return True
        if not self.redirects:
            return False
        target = redirect.target
        if at_work and "path" in self.operands and not redirect.target_expands and is_kind("path", target):
            return redirect.op != "here_doc"
        return redirect.op != "here_doc" and (self._has_path(target) or self._has_file(target, at_work))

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


def excuse(exceptions: Sequence[RuleException], event: Event, commands: Sequence[Command]) -> list[Command] | None:
    """The commands that no exception excuses, or None if one excuses the event, which then has no command."""
    in_force = [exception for exception in exceptions if exception.applies(event)]
    if any(exception.excuses_event(event) for exception in in_force):
        return None
    if {exception.name for exception in in_force}.isdisjoint(command.name for command in commands):
        return list(commands)
    remaining, excused, neighbours = [], set(), Neighbours(commands)
    at_work = _starts_at_work(event) and not any(map(_leaves_work, commands))
    for command, piped in zip(commands, partners(commands), strict=True):
        if command.statement_id in excused or any(
            exception.excuses_command(command, piped, at_work) and exception.allows_neighbours(neighbours.of(command))
            for exception in in_force
        ):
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
    return all(
        segment == wanted or fnmatchcase(segment, wanted) for segment, wanted in zip(segments, fixed, strict=False)
    )
