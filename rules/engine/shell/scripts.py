"""The text that a command line feeds to a shell: by a heredoc, a pipe, or a file that it or its session wrote."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from posixpath import basename, join, normpath

from rules.engine.shell.folders import file_key
from rules.engine.shell.launchers import program
from rules.engine.shell.syntax import Simple, Statement
from rules.engine.shell.words import Word, simple_word, unescape

_DOWNLOADERS = ("curl", "wget")
_ECHO_OPTION = re.compile(r"-[neE]+|--")
_IN_PLACE = re.compile(r"-[a-zA-Z0-9]{0,5}i|--in-place")
_SAVES_AS = {
    "curl": re.compile(r"-[a-zA-Z]*o|--output"),
    "wget": re.compile(r"-[a-zA-Z]*O|--output-document"),
}
_KEEPS_NAME = re.compile(r"-[a-zA-Z]*O|--remote-name")
_WRITES = (">", ">|", ">>", "&>", "&>>")
_MOST_CHARACTERS = 1 << 20

Text = list[str] | None
"""Lines of a script. There are none if it is a file's or a download, and None means that a program computes it."""


class Scripts:
    """What the line has written to each file. Copies multiply, so past a limit no file's text is known."""

    def __init__(self, folder: str, earlier: Mapping[str, str | None]) -> None:
        self.folder = folder
        self.written: dict[str, Text] = {}
        self.needed: dict[str, bool] = {}
        """The files whose earlier text matters to the line, and whether that is because it runs them."""
        self.downloaded: list[str] = []
        """Rules see a download that is run on the same line. To later lines its text is unknown."""
        self._earlier = earlier
        self._spellings: dict[str, str] = {}
        """The key of each path as it was written to, since a `cd` may have led back to the same folder."""
        self._is_copying = False
        self._room = _MOST_CHARACTERS

    def note(self, simple: Simple, upstream: Statement | None) -> None:
        """A command's output goes to files. One with no words stands for a group, as in `{ a; b; } > file`."""
        outputs = [output for output in simple.redirections if output.fd in (None, "1") and output.operator in _WRITES]
        targets = [(output.target, output.operator.endswith(">>")) for output in outputs]
        name = program(simple.words[0].value) if simple.words else ""
        if name == "dd":
            targets += [(simple_word(word.text[3:]), False) for word in simple.words if word.text.startswith("of=")]
        elif name in _DOWNLOADERS:
            saved = [word.text for word in _saved_files(name, simple.words)] + [file.text for file, _ in targets]
            self.downloaded += [file_key(self.folder, path) for path in saved if not path.startswith(("/dev/", "-"))]
        elif name == "tee":
            appends = any(word.text in ("-a", "--append") for word in simple.words)
            targets += [(word, appends) for word in simple.words[1:] if not word.text.startswith("-")]
        targets = [(target, appends) for target, appends in targets if not target.text.startswith("/dev/")]
        if targets and self._room >= 0:
            self._is_copying = True
            self._write(targets, self._output(simple, upstream))
            self._is_copying = False

    def note_copy(self, words: Sequence[Word]) -> None:
        """`cp`, `mv`, `ln` or `install` of one file, to a new name or into a folder."""
        operands = [word for before, word in pairwise(words) if not word.text.startswith("-") and before.text != "-m"]
        if len(operands) == 2 and self._room >= 0:
            source, target = operands
            if target.text.endswith(("/", ".")):
                target = target._replace(text=join(target.text, basename(source.text)))
            self._is_copying = True
            self._write([(target, False)], self.in_file(source))
            self._is_copying = False

    def note_edit(self, words: Sequence[Word]) -> None:
        """`sed -i` or `perl -i` leaves unknown text in a file whose text was known."""
        if any(_IN_PLACE.match(word.text) for word in words[1:]):
            self._is_copying = True
            self._write([(word, False) for word in words[2:] if self.in_file(word)], None)
            self._is_copying = False

    def _write(self, targets: list[tuple[Word, bool]], text: Text) -> None:
        if text == []:
            return
        for target, appends in targets:
            before = self.in_file(target) if appends else []
            lines = None if text is None or before is None else before + text
            self._room -= len(lines) + sum(map(len, text or ())) if lines else 1
            if self._room < 0:
                return
            path = self._spellings[normpath(target.text)] = file_key(self.folder, target.text)
            self.written[path] = lines

    def in_file(self, file: Word) -> Text:
        if file.source.startswith("<("):
            return self._output(file.substitutions[0], None) if len(file.substitutions) == 1 else None
        if self._room < 0:
            return None
        path = file_key(self.folder, file.text)
        if path in self.written:
            return self.written[path]
        if path not in self._earlier and (spelt := self._spellings.get(normpath(file.text))):
            return self.written[spelt]
        self.needed[path] = self.needed.get(path) or not self._is_copying
        if path not in self._earlier:
            return []
        return None if (text := self._earlier[path]) is None else [text]

    def module(self, path: str) -> Text:
        """A Python module, in this folder or in any other that the session wrote to."""
        if (text := self.in_file(simple_word(path))) != []:
            return text
        beside = [text for written, text in self.written.items() if written.endswith(f"/{path}")]
        return beside[-1] if beside else self.in_file(simple_word(f"$PYTHONPATH/{path}"))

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
        if name not in ("echo", "printf"):
            return [] if name in _DOWNLOADERS else None
        texts = [unescape(word.text) for word in operands if not _ECHO_OPTION.fullmatch(word.text)]
        if name == "echo" or len(texts) < 2:
            return [" ".join(texts)]
        return ["\n".join(texts[1:])] if texts[0].strip() in ("%s", "%b") else None


def _saved_files(name: str, words: Sequence[Word]) -> list[Word]:
    """Where `curl` or `wget` saves: the file that an option names, or else the last part of the address."""
    if named := [word for option, word in pairwise(words) if _SAVES_AS[name].fullmatch(option.text)]:
        return named
    if name == "curl" and not any(_KEEPS_NAME.fullmatch(word.text) for word in words):
        return []
    return [simple_word(file) for word in words if "://" in word.text and (file := basename(word.text))]
