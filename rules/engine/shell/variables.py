"""What a command line says of its own words: variables, as in `key=~/.ssh/id_rsa; cat $key`, braces and `cd`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rules.engine.shell.words import Word

_LONGEST = 256
_MOST_WORDS = 8
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")
_CHOICE = r"[\w./~*@+-]*+"
BRACES = re.compile(rf"(?<!\$)\{{({_CHOICE}(?:,{_CHOICE})++)\}}")
_GUARDED_FOLDER = re.compile(r"^/(?:etc|var/log)(?:/|$)|(?:^|/)\.\w")
_RELATIVE = re.compile(r"(?:\./)?[A-Za-z*][\w.*/-]*")
_HERE = "."
_POSITIONS = "123456789"
_COMPUTED = re.compile(r"[$`*?{}()]|\[.")
_FOLDER = re.compile(rf"(?:{_VARIABLE.pattern})/[\w./+@-]+")


class Variables(dict[str, str]):
    """The last value of each, in the order of the text. Branches and loops may give others, so this only adds."""

    def assign(self, name: str, value: str, append: bool) -> None:
        value, before = self.filled(value), self.pop(name, "")
        value = before + value if append else value
        if len(value) <= _LONGEST and "$(" not in value and "`" not in value:
            self[name] = value

    @contextmanager
    def given(self, arguments: Sequence[Word]) -> Iterator[None]:
        """While a script or a function runs, `$1` to `$9` are its arguments."""
        values = [self.filled(word.text) for word in arguments]
        outer = {name: self.pop(name) for name in _POSITIONS if name in self}
        for name, value in zip(_POSITIONS, values, strict=False):
            self.assign(name, value, False)
        yield
        for name in _POSITIONS:
            self.pop(name, "")
        self.update(outer)

    def loop(self, name: str, words: Sequence[Word]) -> None:
        choices = [text for word in words[:_MOST_WORDS] if re.fullmatch(_CHOICE, text := self.filled(word.text))]
        self.pop(name, "")
        if choices:
            self.assign(name, "{" + ",".join(choices) + "}" if choices[1:] else choices[0], False)

    def enter(self, folder: str) -> None:
        """Only a folder of settings, logs or secrets is kept: elsewhere a relative path says as much."""
        self.pop(_HERE, "")
        if _GUARDED_FOLDER.search(self.filled(folder)):
            self.assign(_HERE, folder.rstrip("/"), False)

    def resolve(self, word: Word, is_program: bool = False) -> list[Word]:
        if _HERE in self and not is_program and _RELATIVE.fullmatch(word.text):
            pieces = [f"{self[_HERE]}/{word.text.removeprefix('./')}"]
        elif word.expands and not word.substitutions:
            text = self.filled(word.text)
            pieces = text.split(maxsplit=_MOST_WORDS) if text != word.text and '"' not in word.source else [text]
            pieces = [each for piece in pieces for each in _choices(piece)]
        else:
            return [word]
        return [word] if pieces == [word.text] else [word._replace(value=each, text=each) for each in pieces]

    def filled(self, text: str) -> str:
        return _VARIABLE.sub(lambda match: self.get(match[1] or match[2], match[0]), text)

    def hides_file(self, word: Word) -> bool:
        """Whether a file's name, apart from its folder, is chosen at run time: `$script`, `*.sh` or find's `{}`."""
        if word.text == "{}":
            return True
        if not word.expands or word.source.startswith("<("):
            return False
        return any(_COMPUTED.search(path.rpartition("/")[2]) for path in _choices(self.filled(word.text)))

    def hides_program(self, word: Word) -> bool:
        """Whether a first word's program is chosen at run time. In `$VENV/bin/python` only its folder is."""
        if word.quote == "double":
            return bool(_COMPUTED.search(word.text.rpartition("/")[2]))
        folder = _FOLDER.fullmatch(word.text)
        if folder and "IFS" not in folder.groups() and " " not in self.filled(word.text):
            return False
        return bool(_COMPUTED.search(word.text))


def _choices(text: str) -> list[str]:
    """The words that a text's first braces stand for."""
    if len(text) > _LONGEST or not (braces := BRACES.search(text)):
        return [text]
    return [text[: braces.start()] + each + text[braces.end() :] for each in braces[1].split(",")]
