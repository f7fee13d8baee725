"""The flat list of commands that rules see, with numbat's field names."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rules.engine.shell.launchers import RUN_OTHERS, launches, program
from rules.engine.shell.scripts import WRITERS, Scripts, Text
from rules.engine.shell.syntax import ASSIGNMENT, Compound, Function, Parser, Pipeline, Redirection, Simple, Statement
from rules.engine.shell.variables import BRACES, Variables
from rules.engine.shell.words import MAX_DEPTH, TOO_DEEP, Word

MAX_CHARACTERS = 1 << 18
TOO_LONG = f"command longer than {MAX_CHARACTERS:,} characters"
TOO_LARGE = "too many nested commands"
DYNAMIC = "program name known only at run time"
COMPUTED = "script known only at run time"
DORMANT = "function or alias left for a later command"
WINDOWS = "PowerShell or cmd syntax"

_DIALECTS = {"powershell": "powershell", "pwsh": "powershell", "cmd": "cmd"}
_CMDLET = re.compile(
    r"(?:add|clear|convert(?:to|from)|copy|disable|enable|format|get|import|invoke|move|new|out|register|remove|set"
    r"|start|stop|write)-[a-z]+|iex|iwr|irm|\$env:.*"
)
_POSIX_PROGRAMS = frozenset({"write-good", "import-linter", "get-pip", "start-server", "add-shell", "remove-shell"})
_DECLARATIONS = frozenset({"export", "declare", "local", "readonly", "typeset"})
_OPERATIONS = {"<": "read", "<>": "read_write", ">": "write", ">|": "write", "&>": "write", ">>": "append"}
_OPERATIONS |= {"&>>": "append", "<&": "duplicate", ">&": "duplicate"}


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


class _Place(NamedTuple):
    """What a statement inherits from those around it."""

    wrappers: tuple[Wrapper, ...] = ()
    pipeline_id: int = 0
    parent_id: int = 0
    depth: int = 0
    calls: tuple[str, ...] = ()
    upstream: Statement | None = None


def analyse(source: str, tool_name: str = "") -> Shell:
    """PowerShell and cmd are read as if they were POSIX, which finds their plainer commands, and marked."""
    if len(source) > MAX_CHARACTERS:
        return Shell(gaps=(TOO_LONG,))
    view = _View(_DIALECTS.get(program(tool_name), "posix"), source)
    # To Bash a carriage return is part of a word, but an editor or a terminal may have added it.
    for reading in dict.fromkeys([source, source.replace("\r\n", "\n").replace("\r", "\n")]):
        view.walk(Parser(reading, view.gaps).script(), _Place())
    return Shell(tuple(view.commands), tuple(sorted(view.gaps | {DORMANT} if view.uncalled else view.gaps)))


class _View:
    def __init__(self, dialect: str, source: str) -> None:
        self.commands: list[Command] = []
        self.gaps = set() if dialect == "posix" else {WINDOWS}
        self._dialect = dialect
        self.uncalled: dict[int, Statement] = {}
        self._room = 4 * len(source) + 10_000
        self._has_braces = "{" in source and bool(BRACES.search(source))
        self._scripts = Scripts()
        self._functions: dict[str, Statement] = {}
        self._variables = Variables()
        self._statements = self._pipelines = 0

    def walk(self, statements: Sequence[Statement], place: _Place) -> None:
        for statement in statements:
            if isinstance(statement, Simple):
                may_differ = self._variables or self._has_braces
                resolved = self._resolve(statement) if may_differ and self._room >= 0 else None
                self._simple(statement, place)
                if resolved and self._fits(_size(resolved), place):
                    self._simple(resolved, place)
                if statement.words and statement.words[0].text in ("cd", "pushd"):
                    self._variables.enter(statement.words[-1].text)
            elif isinstance(statement, Function):
                self._functions[statement.name] = self.uncalled[id(statement.body)] = statement.body
            elif isinstance(statement, Pipeline):
                self._pipelines += 1
                member = place._replace(pipeline_id=place.pipeline_id or self._pipelines)
                for each in statement.members:
                    self.walk([each], member)
                    member = member._replace(upstream=each)
            elif self._fits(len(statement.body) + len(statement.words) if place.calls else 0, place):
                self._compound(statement, place._replace(depth=place.depth + 1))

    def _fits(self, size: int, place: _Place) -> bool:
        """Launchers, scripts and functions repeat text. Their total is held to a multiple of the input."""
        self._room -= size
        if size and self._room < 0:
            self.gaps.add(TOO_LARGE)
            return False
        if place.depth > MAX_DEPTH:
            self.gaps.add(TOO_DEEP)
        return place.depth <= MAX_DEPTH

    def _resolve(self, simple: Simple) -> Simple | None:
        """The command again with what the line says of its words filled in, if anything, and no substitutions."""
        words = [each for at, word in enumerate(simple.words) for each in self._variables.resolve(word, not at)]
        redirections = [
            Redirection(each.fd, each.operator, target)
            for each in simple.redirections
            for target in self._variables.resolve(each.target)[:1]
        ]
        if words == simple.words and [each.target for each in redirections] == [r.target for r in simple.redirections]:
            return None
        for each in redirections:
            each.target = each.target._replace(substitutions=())
        return Simple([], [word._replace(substitutions=()) for word in words], redirections)

    def _compound(self, compound: Compound, place: _Place) -> None:
        for word in compound.words:
            self._substitute(word, self._statements + 1, place)
            self._statements += bool(word.substitutions)
        if compound.variable:
            self._variables.loop(compound.variable, compound.words)
        self.walk(compound.body, place)
        if compound.redirections:
            self._simple(Simple([], [], compound.redirections), place)

    def _substitute(self, word: Word, host: int, place: _Place) -> tuple[int, ...]:
        if not word.substitutions or not self._fits(0, place):
            return ()
        first = self._statements = max(self._statements, host)
        self.walk(word.substitutions, _Place(place.wrappers, 0, host, place.depth + 1, place.calls))
        return tuple(range(first + 1, self._statements + 1))

    def _simple(self, simple: Simple, place: _Place) -> None:
        self._statements = number = self._statements + 1
        if place.calls and not self._fits(_size(simple), place):
            return
        first = len(self.commands)
        for word in simple.assignments:
            self._substitute(word, number, place)
        arguments = [
            tuple.__new__(
                Argument, (*word[:4], self._substitute(word, number, place)) if word.substitutions else word[:5]
            )
            for word in simple.words
        ]
        redirects = tuple([self._redirect(each, number, place) for each in simple.redirections])
        # A host comes before the commands that it substitutes, but needed their ids.
        substituted = self.commands[first:]
        del self.commands[first:]
        self._run(simple, simple.words, tuple(arguments), redirects, number, place)
        self.commands += substituted

    def _redirect(self, redirection: Redirection, host: int, place: _Place) -> Redirect:
        operator, target, body = redirection.operator, redirection.target, redirection.body
        fd = int(redirection.fd) if redirection.fd else {"<": 0, "&": -1}.get(operator[0], 1)
        operation = _OPERATIONS.get(operator, "here_doc")
        if operation == "duplicate" and target.value == "-":
            operation = "close"
        return Redirect(fd, operation, *target[:4], self._substitute(body or target, host, place))

    def _run(
        self,
        simple: Simple,
        words: Sequence[Word],
        arguments: tuple[Argument, ...],
        redirects: tuple[Redirect, ...],
        number: int,
        place: _Place,
    ) -> None:
        """List the command that `words` make, then what it runs in turn."""
        argv = tuple([word.value for word in words])
        executable = argv[0] if argv else ""
        name = program(executable)
        assigned = simple.assignments + simple.words[1:] if name in _DECLARATIONS else simple.assignments
        assignments = tuple(filter(None, map(_assignment, assigned))) if assigned else ()
        if not argv or name in _DECLARATIONS:
            for each in assignments:
                self._variables.assign(*each)
        called = self._functions.get(executable)
        recursive = executable in place.calls
        content = (name, executable, argv, arguments, assignments, redirects, place.wrappers, self._dialect)
        position = (number, place.pipeline_id, place.parent_id, "normal", called is not None, recursive)
        self.commands.append(tuple.__new__(Command, content + position))
        if name in _DIALECTS or (_CMDLET.fullmatch(name) and name not in _POSIX_PROGRAMS and "/" not in executable):
            self.gaps.add(WINDOWS)
        if words and words[0].expands and self._variables.hides_program(words[0]):
            self.gaps.add(DYNAMIC)
        if name == "alias" and any("=" in word for word in argv):
            self.gaps.add(DORMANT)
        if called and not recursive and self._fits(1, place):
            self.uncalled.pop(id(called), None)
            self.walk([called], place._replace(depth=place.depth + 1, calls=(*place.calls, executable)))
        if name in WRITERS and (redirects or name == "tee"):
            self._scripts.note(simple._replace(words=list(words)), place.upstream)
        elif "/" in executable and (written := self._scripts.executable(words[0])) != []:
            wrappers = (*place.wrappers, Wrapper(name, executable, argv))
            self._script(written, place._replace(wrappers=wrappers, depth=place.depth + 1))
        if name not in RUN_OTHERS:
            return
        argument_of = dict(zip(map(id, words), arguments, strict=True))
        for launch in launches(name, words):
            if not self._fits(len(launch.own) + len(launch.words) + len(redirects) + len(assigned), place):
                return
            wrapper = () if name == "eval" else (Wrapper(name, executable, argv[: len(launch.own)]),)
            inner = place._replace(wrappers=place.wrappers + wrapper, depth=place.depth + 1)
            if launch.words:
                if name == "find":  # Each of its actions is a statement of its own.
                    self._statements = number = self._statements + 1
                launched = tuple([argument_of[id(word)] for word in launch.words])
                self._run(simple, launch.words, launched, redirects, number, inner)
            elif launch.file:
                self._script(self._scripts.in_file(launch.file), inner)
            elif launch.reads_script:
                is_fed = place.upstream or not place.parent_id or redirects  # Not so the shell in `tee >(sh)`.
                text = self._scripts.on_input(simple, place.upstream) if is_fed else None
                self._script(text, inner._replace(upstream=None))
            elif launch.script:
                self._script([launch.script], inner)

    def _script(self, text: Text, place: _Place) -> None:
        if text is None:
            self.gaps.add(COMPUTED)
        elif text and self._fits(1, place) and self._fits(len(script := "\n".join(text)), place):
            self.walk(Parser(script, self.gaps, place.depth).script(), place)


def _size(simple: Simple) -> int:
    targets = [each.target for each in simple.redirections]
    return sum(len(word.text) + 1 for word in simple.assignments + simple.words + targets)


def _assignment(word: Word) -> Assignment | None:
    match = ASSIGNMENT.match(word.value)
    return match and Assignment(match[1], word.value[match.end() :], bool(match[2]))
