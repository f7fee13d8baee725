"""The text that a command line feeds to a shell: by a heredoc, a pipe, or a file that the same line wrote."""

import re
from posixpath import normpath

from rules.engine.shell.launchers import program
from rules.engine.shell.syntax import Simple, Statement
from rules.engine.shell.words import Word, unescape

WRITERS = frozenset({"echo", "printf", "cat", "tee"})
_DOWNLOADERS = ("curl", "wget")
_OTHER_LANGUAGE = re.compile(r"#!(?![^\n]{0,80}sh\b)")
_ECHO_OPTION = re.compile(r"-[neE]+|--")
_MOST_CHARACTERS = 1 << 20

Text = list[str] | None
"""Lines of a script. There are none if it is a file's or a download, and None means that a program computes it."""


class Scripts:
    """What the line has written to each file. Copies multiply, so past a limit no file's text is known."""

    def __init__(self) -> None:
        self._files: dict[str, list[str]] = {}
        self._room = _MOST_CHARACTERS

    def note(self, simple: Simple, upstream: Statement | None) -> None:
        outputs = (each for each in simple.redirections if each.fd in (None, "1"))
        targets = [(each.target, each.operator == ">>") for each in outputs if each.operator in (">", ">|", ">>")]
        if program(simple.words[0].value) == "tee":
            appends = any(word.text in ("-a", "--append") for word in simple.words)
            targets += [(word, appends) for word in simple.words[1:]]
        if not targets or self._room < 0 or not (text := self._output(simple, upstream)):
            return
        self._room -= len(targets) * (len(text) + sum(map(len, text)))
        if self._room < 0:
            return
        for target, appends in targets:
            path = normpath(target.text)
            self._files[path] = self._files.get(path, []) if appends else []
            self._files[path] += text

    def executable(self, path: Word) -> Text:
        lines = self.in_file(path)
        return [] if lines and _OTHER_LANGUAGE.match(lines[0]) else lines

    def in_file(self, file: Word) -> Text:
        if not file.source.startswith("<("):
            return self._files.get(normpath(file.text), []) if self._room >= 0 else None
        return self._output(file.substitutions[0], None) if len(file.substitutions) == 1 else None

    def on_input(self, simple: Simple, upstream: Statement | None) -> Text:
        for redirection in reversed(simple.redirections):
            if redirection.operator[0] == "<" and redirection.fd in (None, "0"):
                return [redirection.body.text] if redirection.body else self.in_file(redirection.target)
        return self._output(upstream, None) if upstream else []

    def _output(self, statement: Statement, upstream: Statement | None) -> Text:
        if not isinstance(statement, Simple) or not statement.words:
            return None
        name, operands = program(statement.words[0].value), statement.words[1:]
        if name == "cat" and operands:
            return self.in_file(operands[0]) if len(operands) == 1 else None
        if name in ("cat", "tee"):
            return self.on_input(statement, upstream) or None
        if name not in WRITERS:
            return [] if name in _DOWNLOADERS else None
        texts = [unescape(word.text) for word in operands if not _ECHO_OPTION.fullmatch(word.text)]
        if name == "echo" or len(texts) < 2:
            return [" ".join(texts)]
        return ["\n".join(texts[1:])] if texts[0].strip() in ("%s", "%b") else None
