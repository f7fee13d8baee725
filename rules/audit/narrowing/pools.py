"""The commands that set a rule off in its false alarms, and the pools of those that one exception may cover."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rules.audit.fixes.drafts import Example
from rules.audit.fixes.programs import COPY_FILES, DELETE_FILES, ONLY_READ, effect, programs_of, runs_input, subcommand
from rules.audit.narrowing.allowances import Word
from rules.audit.narrowing.lookups import LIST_NAMES, is_lookup
from rules.engine.exceptions import RuleException, host_of
from rules.engine.shell.commands import Command
from rules.engine.surroundings import Neighbours, Partner, redirects_a_file
from rules.engine.word_patterns import GUARDED, is_a, is_sensitive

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
    only_looks: bool = False
    effect: str = ""

    @property
    def head(self) -> tuple[str, ...]:
        return self.program, *self.action


class Culprit(NamedTuple):
    """A command that has to be excused for its event to stay quiet. With no command, the event's file or URL."""

    example: Example
    pool: Pool
    command: Command | None = None
    partners: frozenset[Partner] = frozenset()
    neighbours: frozenset[str] = frozenset()

    @classmethod
    def of_event(cls, example: Example) -> "Culprit":
        return cls(example, Pool(example.event.event_type, deletes=example.event.event_type == "file.delete"))

    @classmethod
    def of_command(cls, example: Example, command: Command, partners: set[Partner]) -> "Culprit":
        line = example.shell.commands
        pool = _pool_of(command, line)
        return cls(example, pool, command, frozenset(partners), frozenset(Neighbours(line).of(command)))

    @property
    def identity(self) -> object:
        """The same for two that no exception could tell apart."""
        if command := self.command:
            return command.arguments, command.assignments, command.redirects, self.partners, self.neighbours
        return self.example.event.file_path, self.example.event.url

    def is_excused_by(self, exception: RuleException) -> bool:
        if self.command:
            return exception.excuses_command(self.command, self.partners) and exception.allows_neighbours(
                self.neighbours
            )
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


def _pool_of(command: Command, line: Sequence[Command]) -> Pool:
    words = command.argv[1:]
    action = _guarded_copy(command) or subcommand(command.name, words)
    piped = [other for other in line if 0 < other.pipeline_id == command.pipeline_id]
    later = {other.name for other in piped if other.statement_id > command.statement_id}
    only_looks = is_lookup([command.name, *action]) and later <= ONLY_READ and not redirects_a_file(command)
    # To list the names in a system's folder is like listing any others.
    places = [word for word in words if is_a(GUARDED, word)] if only_looks and command.name in LIST_NAMES else words
    names_secret = not any(map(host_of, words)) and any(map(is_sensitive, places))
    return Pool(
        command.name,
        action,
        is_sensitive=names_secret,
        deletes=not DELETE_FILES.isdisjoint(programs_of(command, line)),
        is_run=any(map(runs_input, later)),
        only_looks=only_looks and not names_secret,
        effect=effect(command.argv),
    )


def _guarded_copy(command: Command) -> tuple[str, ...]:
    """The operands of a copy whose source must not become its destination. As `args`, they keep their order."""
    operands = tuple(word for word in command.argv[1:] if not word.startswith("-"))
    is_copy = not COPY_FILES.isdisjoint([command.name, *operands[:1]])
    return operands if is_copy and any(is_sensitive(word) or host_of(word) for word in operands[:-1]) else ()
