"""What surrounds a command on its line: its pipeline, its neighbours and its redirects."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from rules.engine.shell.commands import Command, Redirect
from rules.engine.word_patterns import BYSTANDERS, TEXT_FILTERS, is_filter_word

PLAIN_FILES = ("/dev/null", "/dev/stdout", "/dev/stderr")
A_VARIABLE = "(variable)"
_LONGEST_PIPELINE = 64


class Partner(NamedTuple):
    """A command that shares another's pipeline, or takes its output by substitution."""

    name: str
    words: tuple[str, ...] = ()
    """From its launcher on. Empty if they do not say all that it does, as with a variable or a redirect to a file."""
    is_later_filter: bool = False


def partners(commands: Sequence[Command]) -> list[set[Partner]]:
    """For each command, those that share its pipeline or substitute it."""
    programs = {command.statement_id: command for command in commands}  # A launcher comes before what it runs.
    launchers = {command.statement_id: command for command in reversed(commands)}
    pipelines = defaultdict(list)
    for statement, program in programs.items():
        if program.pipeline_id and program.name:
            pipelines[program.pipeline_id].append(statement)

    @cache
    def partner(statement: int, is_later: bool) -> Partner:
        words = _plain_words(launchers[statement])
        is_filter = bool(words) and words[0] in TEXT_FILTERS and all(map(is_filter_word, words[1:]))
        return Partner(programs[statement].name, words, is_later and is_filter)

    result = []
    for command in commands:
        own, piped = command.statement_id, pipelines[command.pipeline_id]
        if len(piped) < _LONGEST_PIPELINE:
            found = {partner(other, other > own) for other in piped if other != own}
        else:  # No exception names so many, and a set for each would be quadratic.
            found = {Partner("")}
        if (host := programs.get(command.parent_statement_id)) and host.name:
            found.add(partner(host.statement_id, False))
        result.append(found)
    return result


def _plain_words(command: Command) -> tuple[str, ...]:
    has_variable = any(word.expands and "$" in word.value and not word.subcommands for word in command.arguments)
    is_plain = not (has_variable or redirects_a_file(command) or command.assignments or command.function_call)
    return command.argv if is_plain else ()


class Neighbours:
    """The programs on a line that could change what another does, as `ln -s /srv out` does for `rm -r out/`."""

    def __init__(self, commands: Iterable[Command]) -> None:
        self._places: dict[str, set[tuple[int, int]]] = defaultdict(set)
        for command in commands:
            if command.name not in BYSTANDERS or redirects_a_file(command):
                self._places[command.name or A_VARIABLE].add(self._place(command))

    def of(self, command: Command) -> Iterator[str]:
        """Those outside its pipeline, but for its own program."""
        own = {self._place(command)}
        return (name for name, places in self._places.items() if name != command.name and places != own)

    @staticmethod
    def _place(command: Command) -> tuple[int, int]:
        return (command.pipeline_id, 0) if command.pipeline_id else (0, command.statement_id)


def redirects_a_file(command: Command) -> bool:
    return not all(map(names_no_file, command.redirects))


def names_no_file(redirect: Redirect) -> bool:
    is_joined = redirect.op == "duplicate" and redirect.target in ("1", "2")
    return is_joined or redirect.op == "close" or (redirect.op != "here_doc" and redirect.target in PLAIN_FILES)
