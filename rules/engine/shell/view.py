"""Walks a parsed command line, and lists every command that it may run."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rules.engine.shell.commands import Argument, Assignment, Command, Redirect, Shell, Wrapper
from rules.engine.shell.folders import UNKNOWN, after_cd
from rules.engine.shell.interpreters import (
    AWKS,
    OTHER_INTERPRETERS,
    OTHER_LANGUAGE,
    PACKAGE_RUNNERS,
    PYTHON,
    SQL_CLIENTS,
    acts_inline,
    imported_files,
    python_launch,
    script_operand,
    sql_files,
)
from rules.engine.shell.launchers import (
    ELSEWHERE,
    RUN_OTHERS,
    SHELL_ESCAPES,
    SHELLS,
    Launch,
    entered_folder,
    git_scripts,
    launches,
    program,
)
from rules.engine.shell.scripts import Scripts, Text
from rules.engine.shell.syntax import ASSIGNMENT, Compound, Function, Parser, Pipeline, Redirection, Simple, Statement
from rules.engine.shell.variables import BRACES, Variables
from rules.engine.shell.windows import (
    DIALECTS,
    POSIX_NAMES,
    has_windows_word,
    inline_script,
    is_windows_program,
    may_have_windows_words,
    respelt,
)
from rules.engine.shell.words import MAX_DEPTH, TOO_DEEP, Word

MAX_CHARACTERS = 1 << 18
TOO_LONG = f"command longer than {MAX_CHARACTERS:,} characters"
TOO_LARGE = "too many nested commands"
DYNAMIC = "program name known only at run time"
COMPUTED = "script known only at run time"
DORMANT = "function or alias left for a later command"
WINDOWS = "PowerShell or cmd syntax"

_SHEBANG = re.compile(r"#![^\n]{0,80}?(?:(python)|(sh)\b)|#!")
_REMOTE_SHELL = re.compile(r"(?:sudo )?(?:/bin/)?(?:ba|z)?sh(?: -s.*)?")
_DRIVE = re.compile("[A-Za-z]:/")
_DECLARATIONS = frozenset({"export", "declare", "local", "readonly", "typeset"})
_OPERATIONS = {"<": "read", "<>": "read_write", ">": "write", ">|": "write", "&>": "write", ">>": "append"}
_OPERATIONS |= {"&>>": "append", "<&": "duplicate", ">&": "duplicate"}


class _Place(NamedTuple):
    """What a statement inherits from those around it."""

    wrappers: tuple[Wrapper, ...] = ()
    pipeline_id: int = 0
    parent_id: int = 0
    depth: int = 0
    calls: tuple[str, ...] = ()
    upstream: Statement | None = None


def analyse(source: str, tool_name: str = "", cwd: str = UNKNOWN, earlier: Mapping[str, str | None] = {}) -> Shell:
    """PowerShell and cmd are read as if they were POSIX, which finds their plainer commands, and marked.

    `earlier` has the text of files that were written before this line, by `file_key`.
    """
    if len(source) > MAX_CHARACTERS:
        return Shell(gaps=(TOO_LONG,))
    tool = program(tool_name)
    view = _View(DIALECTS.get(tool, "posix"), source, cwd, earlier)
    if tool != "bash" and _DRIVE.match(cwd):
        view.gaps.add(WINDOWS)
    # To Bash a carriage return is part of a word, but an editor or a terminal may have added it.
    for reading in dict.fromkeys([source, source.replace("\r\n", "\n").replace("\r", "\n")]):
        view.read(reading)
    if WINDOWS in view.gaps and (posix := respelt(source)) != source:
        view.read(posix)
    return view.result()


def analyse_cell(code: str, cwd: str = UNKNOWN, earlier: Mapping[str, str | None] = {}) -> Shell:
    """A Python cell, listed as `python -c CODE` and then what the code does."""
    if len(code) > MAX_CHARACTERS:
        return Shell(gaps=(TOO_LONG,))
    view = _View("posix", code, cwd, earlier)
    view.python([code], _Place((Wrapper("python", "python", ("python",)),)), is_cell=True)
    return view.result()


class _View:
    def __init__(self, dialect: str, source: str, cwd: str, earlier: Mapping[str, str | None]) -> None:
        self.commands: list[Command] = []
        self.gaps = set() if dialect == "posix" else {WINDOWS}
        self._dialect = dialect
        self._uncalled: dict[int, Statement] = {}
        self._cwd, self._recalled = cwd, tuple(earlier)
        self._folders: dict[int, str] = {}
        if earlier:
            source = "\n".join([source, *filter(None, earlier.values())])
        self._room = 8 * len(source) + 10_000
        self._has_braces = "{" in source and bool(BRACES.search(source))
        self._may_be_windows = may_have_windows_words(source)
        self._scripts = Scripts(cwd, earlier)
        self._functions: dict[str, Statement] = {}
        self._imported: set[str] = set()
        self._variables = Variables()
        self._statements = self._pipelines = 0

    def read(self, source: str) -> None:
        self._scripts.folder = self._cwd
        self.walk(Parser(source, self.gaps).script(), _Place())

    def result(self) -> Shell:
        gaps = tuple(sorted(self.gaps | {DORMANT} if self._uncalled else self.gaps))
        written = {path: lines if lines is None else "\n".join(lines) for path, lines in self._scripts.written.items()}
        written |= dict.fromkeys(self._scripts.downloaded)
        return Shell(tuple(self.commands), gaps, self._folders, written, self._scripts.needed, self._recalled)

    def walk(self, statements: Sequence[Statement], place: _Place) -> None:
        for statement in statements:
            if isinstance(statement, Simple):
                may_differ = self._variables or self._has_braces
                resolved = self._resolve(statement) if may_differ and self._room >= 0 else None
                self._simple(statement, place)
                if resolved and self._fits(_size(resolved), place):
                    self._simple(resolved, place)
                if statement.words and statement.words[0].text in ("cd", "pushd", "popd"):
                    self._enter(statement.words)
            elif isinstance(statement, Function):
                self._functions[statement.name] = self._uncalled[id(statement.body)] = statement.body
            elif isinstance(statement, Pipeline):
                self._pipelines += 1
                member = place._replace(pipeline_id=place.pipeline_id or self._pipelines)
                for each in statement.members:
                    self.walk([each], member)
                    member = member._replace(upstream=each)
            elif self._fits(len(statement.body) + len(statement.words) if place.calls else 0, place):
                self._compound(statement, place._replace(depth=place.depth + 1))

    def _enter(self, words: Sequence[Word]) -> None:
        if words[0].text == "popd":
            self._scripts.folder = self._cwd
            return
        self._variables.enter(words[-1].text)
        target = self._variables.filled(words[-1].text) if words[1:] else "~"
        self._scripts.folder = after_cd(self._scripts.folder, target)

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
        folder = self._scripts.folder
        self.walk(compound.body, place)
        if compound.is_subshell:
            self._scripts.folder = folder
        if compound.redirections:
            self._simple(group := Simple([], [], compound.redirections), place)
            self._scripts.note(group, None)

    def _substitute(self, word: Word, host: int, place: _Place) -> tuple[int, ...]:
        if not word.substitutions or not self._fits(0, place):
            return ()
        first = self._statements = max(self._statements, host)
        folder = self._scripts.folder
        self.walk(word.substitutions, _Place(place.wrappers, 0, host, place.depth + 1, place.calls))
        self._scripts.folder = folder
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
        elif operator == ">&" and not redirection.fd and ("/" in target.value or "." in target.value):
            operation = "write"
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
        if self._scripts.folder != self._cwd:
            self._folders[number] = self._scripts.folder
        if words and not called and self._is_windows(name, simple, words):
            self.gaps.add(WINDOWS)
        if words and words[0].expands and self._variables.hides_program(words[0]):
            self.gaps.add(DYNAMIC)
        if name == "alias" and any("=" in word for word in argv):
            self.gaps.add(DORMANT)
        if called and not recursive and self._fits(1, place):
            self._uncalled.pop(id(called), None)
            with self._variables.given(words[1:]):
                self.walk([called], place._replace(depth=place.depth + 1, calls=(*place.calls, executable)))
        if name in ("cp", "mv", "ln", "install"):
            self._scripts.note_copy(words)
        elif name in ("sed", "perl"):
            self._scripts.note_edit(words)
        elif "/" in executable or name.endswith((".py", ".sh")):
            self._executable(words, _under(place, name, argv))
        if name in ("tee", "dd", "curl", "wget") or (
            redirects and words and (name in SHELLS or name not in RUN_OTHERS)
        ):
            self._scripts.note(simple._replace(words=list(words)), place.upstream)
        if name in RUN_OTHERS:
            self._launch(name, simple, words, arguments, redirects, number, place)
        elif "py" in name and PYTHON.fullmatch(name):
            launch = python_launch(words)
            inner = _under(place, name, argv[: len(launch.own)])
            self.python(self._text(launch, simple, place), inner, is_listed=launch.script is not None)
        elif name in SQL_CLIENTS:
            for file in sql_files(simple._replace(words=list(words)), place.upstream):
                if statements := self._joined(self._scripts.in_file(file), place):
                    self._list_inline((*argv, "-c", statements), _under(place, name, argv))
        elif name == "git":
            self._script(git_scripts(argv), _under(place, name, argv[:1]))
        elif name in DIALECTS:
            self._script([respelt(inline_script(words))], _under(place, name, argv[:1]))
        elif WINDOWS in self.gaps and name in POSIX_NAMES and "-whatif" not in map(str.lower, argv):
            self._list(POSIX_NAMES[name], self.commands[-1])
        if name in OTHER_INTERPRETERS or name in PACKAGE_RUNNERS or name in AWKS:
            self._other_language(name, simple._replace(words=list(words)), place.upstream)
        elif name in SHELL_ESCAPES:
            lines = [line for word in argv for line in SHELL_ESCAPES[name].findall(word)]
            self._script(lines, _under(place, name, argv[:1]))

    def _other_language(self, name: str, simple: Simple, upstream: Statement | None) -> None:
        file = None if name in AWKS else script_operand(name, simple.words)
        is_written = file and self._scripts.in_file(file) != []
        if is_written or (name not in PACKAGE_RUNNERS and acts_inline(name, simple, upstream)):
            self.gaps.add(OTHER_LANGUAGE)

    def _list_inline(self, argv: tuple[str, ...], place: _Place) -> None:
        """List the command that has a file's code among its arguments."""
        self._statements += 1
        arguments = tuple([Argument(word, word, "single", False, ()) for word in argv])
        content = (program(argv[0]), argv[0], argv, arguments, (), (), place.wrappers, self._dialect)
        self.commands.append(Command(*content, self._statements, 0, 0, "normal", False, False))

    def _is_windows(self, name: str, simple: Simple, words: Sequence[Word]) -> bool:
        if is_windows_program(name, words):
            return True
        if not self._may_be_windows:
            return False
        targets = [redirection.target for redirection in simple.redirections if not redirection.body]
        return has_windows_word(name, words) or has_windows_word("", targets)

    def _list(self, name: str, like: Command) -> None:
        """List a command again as another program's."""
        arguments = (Argument(name, name, "none", False, ()), *like.arguments[1:])
        self.commands.append(
            like._replace(name=name, executable=name, argv=(name, *like.argv[1:]), arguments=arguments)
        )

    def _launch(
        self,
        name: str,
        simple: Simple,
        words: Sequence[Word],
        arguments: tuple[Argument, ...],
        redirects: tuple[Redirect, ...],
        number: int,
        place: _Place,
    ) -> None:
        argument_of = dict(zip(map(id, words), arguments, strict=True))
        folder = self._scripts.folder
        for launch in launches(name, words):
            if not self._fits(len(launch.own) + len(launch.words) + len(redirects) + len(simple.assignments), place):
                break
            own = tuple([word.value for word in launch.own])
            inner = place._replace(depth=place.depth + 1) if name == "eval" else _under(place, name, own)
            text = [] if launch.words else self._text(launch, simple, place)
            if name == "ssh" and text and _REMOTE_SHELL.fullmatch(text[0]):
                text = self._scripts.on_input(simple, None) or text
            if name in ELSEWHERE:
                self._scripts.folder = UNKNOWN
            elif entered := entered_folder(name, own):
                self._scripts.folder = after_cd(folder, entered)
            if launch.words:
                if name == "find":  # Each of its actions is a statement of its own.
                    self._statements = number = self._statements + 1
                launched = tuple([argument_of[id(word)] for word in launch.words])
                self._run(simple, launch.words, launched, redirects, number, inner)
            elif launch.file:
                with self._variables.given(words[words.index(launch.file) + 1 :]):
                    self._script(text, inner)
            else:
                self._script(text, inner._replace(upstream=None) if launch.reads_script else inner)
        if name not in ("eval", "source", "."):
            self._scripts.folder = folder

    def _text(self, launch: Launch, simple: Simple, place: _Place) -> Text:
        """The script that a shell or an interpreter is given."""
        if launch.file:
            return None if self._variables.hides_file(launch.file) else self._scripts.in_file(launch.file)
        if launch.reads_script:
            is_fed = place.upstream or not place.parent_id or simple.redirections  # Not so the shell in `tee >(sh)`.
            return self._scripts.on_input(simple, place.upstream) if is_fed else None
        return [launch.script] if launch.script else []

    def _executable(self, words: Sequence[Word], place: _Place) -> None:
        """A file that is run by its own name is in the language of its first line."""
        file = words[0]
        text, folder = self._scripts.in_file(file), self._scripts.folder
        shebang = _SHEBANG.match(text[0]) if text else None
        if shebang[1] if shebang else file.text.endswith(".py"):
            self.python(text, place)
        elif shebang and not shebang[2]:
            self.gaps.add(OTHER_LANGUAGE)
        elif text != []:
            with self._variables.given(words[1:]):
                self._script(text, place)
        self._scripts.folder = folder

    def _script(self, text: Text, place: _Place) -> None:
        if script := self._joined(text, place):
            self.walk(Parser(script, self.gaps, place.depth).script(), place)

    def python(self, text: Text, place: _Place, *, is_listed: bool = False, is_cell: bool = False) -> None:
        """List `python -c CODE`, unless the line spells it so, and then the commands that stand for what it does."""
        if not (code := self._joined(text, place)):
            return
        from rules.engine.python.actions import actions_of

        place = place._replace(pipeline_id=0, parent_id=0, upstream=None)
        if not is_listed:
            self._list_inline(("python", "-c", code), place)
        actions, folder = actions_of(code, is_cell=is_cell), self._scripts.folder
        self.gaps |= actions.gaps
        for script in actions.scripts:
            self._script([script], place)
        self._scripts.folder = folder
        for path in imported_files(code):
            if path not in self._imported:
                self._imported.add(path)
                self.python(self._scripts.module(path), place._replace(depth=place.depth + 1))

    def _joined(self, text: Text, place: _Place) -> str:
        """A script's text, or nothing if it is unknown or there is no room for it."""
        if text is None:
            self.gaps.add(COMPUTED)
        elif text and self._fits(1, place) and self._fits(len(script := "\n".join(text)), place):
            return script
        return ""


def _under(place: _Place, name: str, argv: tuple[str, ...]) -> _Place:
    return place._replace(wrappers=(*place.wrappers, Wrapper(name, argv[0], argv)), depth=place.depth + 1)


def _size(simple: Simple) -> int:
    targets = [each.target for each in simple.redirections]
    return sum(len(word.text) + 1 for word in simple.assignments + simple.words + targets)


def _assignment(word: Word) -> Assignment | None:
    match = ASSIGNMENT.match(word.value)
    return match and Assignment(match[1], word.value[match.end() :], bool(match[2]))
