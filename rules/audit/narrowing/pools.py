"""The commands that set a rule off in its false alarms, and the pools of those that one exception may cover."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rules.audit.fixes.drafts import Example
from rules.audit.fixes.programs import DELETE_FILES, programs_of, runs_input, subcommand
from rules.audit.narrowing.allowances import Word, is_sensitive
from rules.engine.exceptions import RuleException, host_of
from rules.engine.shell.view import Command

_TAKE_PATHS = {"rm", "rmdir", "mv", "cp", "mkdir", "touch", "cat", "chmod", "chown"}
_PLAIN_PATH = re.compile(r"[\w./~][\w./~@+-]*")


class Pool(NamedTuple):
    """Words mix only within a pool, so an option seen on a scratch file is not allowed on a system's."""

    program: str
    """Or the type of an event with no command."""
    action: tuple[str, ...] = ()
    is_sensitive: bool = False
    deletes: bool = False
    is_run: bool = False
    """Whether its output is piped to a shell or an interpreter."""


class Culprit(NamedTuple):
    """A command that has to be excused for its event to stay quiet. With no command, the event's file or URL."""

    example: Example
    pool: Pool
    command: Command | None = None
    partners: frozenset[str] = frozenset()

    @classmethod
    def of_event(cls, example: Example) -> "Culprit":
        return cls(example, Pool(example.event.event_type, deletes=example.event.event_type == "file.delete"))

    @classmethod
    def of_command(cls, example: Example, command: Command, partners: set[str]) -> "Culprit":
        line, words = example.shell.commands, command.argv[1:]
        piped = [other for other in line if 0 < other.pipeline_id == command.pipeline_id]
        pool = Pool(
            command.name,
            subcommand(command.name, words),
            is_sensitive=not any(map(host_of, words)) and any(map(is_sensitive, words)),
            deletes=not DELETE_FILES.isdisjoint(programs_of(command, line)),
            is_run=any(other.statement_id > command.statement_id and runs_input(other.name) for other in piped),
        )
        return cls(example, pool, command, frozenset(partners))

    @property
    def identity(self) -> object:
        """The same for two that no exception could tell apart."""
        if command := self.command:
            return command.argv, command.arguments, command.assignments, command.redirects, self.partners
        return self.example.event.file_path, self.example.event.url

    def is_excused_by(self, exception: RuleException) -> bool:
        if self.command:
            return exception.excuses_command(self.command, set(self.partners))
        return exception.excuses_event(self.example.event)

    def words(self) -> Iterator[Word]:
        """Those that an exception has to account for, besides the pool's action."""
        command, event, action = self.command, self.example.event, self.pool.action
        if command is None:
            places = {"paths": event.file_path, "hosts": event.url}
            yield from (Word(text, field=field) for field, text in places.items() if text)
            return
        waiting = list(action)
        for previous, argument in zip(command.argv, command.arguments[1:], strict=False):
            if waiting and argument.value == waiting[0]:
                waiting.pop(0)
            else:
                is_free = not waiting or (len(waiting) == len(action) and action[0].startswith("-"))
                is_path = command.name in _TAKE_PATHS and _PLAIN_PATH.fullmatch(argument.value)
                yield Word.of(argument, previous)._replace(is_free=is_free, field="paths" if is_path else "options")
        for name, value, _ in command.assignments:
            yield Word(f"{name}={value}", is_listable="$" not in value and "`" not in value)
        for redirect in command.redirects:
            if redirect.op not in ("close", "duplicate", "here_doc"):
                yield Word(redirect.target, is_listable="$" not in redirect.target, field="paths")
