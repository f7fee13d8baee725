"""The variables that a command line sets for itself, as in `key=~/.ssh/id_rsa; cat $key`."""

import re

from rules.shell.words import Word

_LONGEST = 256
_MOST_WORDS = 8
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")
_COMPUTED = re.compile(r"[$`*?{}()]|\[.")
_FOLDER = re.compile(rf"(?:{_VARIABLE.pattern})/[\w./+@-]+")


class Variables(dict[str, str]):
    """The last value of each, in the order of the text. Branches and loops may give others, so this only adds."""

    def assign(self, name: str, value: str, append: bool) -> None:
        value = self._filled(value)
        value = self.pop(name, "") * append + value
        if len(value) <= _LONGEST and "$(" not in value and "`" not in value:
            self[name] = value

    def resolve(self, word: Word) -> list[Word]:
        if not word.expands or word.substitutions or (text := self._filled(word.text)) == word.text:
            return [word]
        pieces = text.split(maxsplit=_MOST_WORDS) if '"' not in word.source else [text]
        return [word._replace(value=each, text=each) for each in pieces]

    def hides_program(self, word: Word) -> bool:
        """Whether a first word's program is chosen at run time. In `$VENV/bin/python` only its folder is."""
        if word.quote == "double":
            return bool(_COMPUTED.search(word.text.rpartition("/")[2]))
        folder = _FOLDER.fullmatch(word.text)
        if folder and "IFS" not in folder.groups() and " " not in self._filled(word.text):
            return False
        return bool(_COMPUTED.search(word.text))

    def _filled(self, text: str) -> str:
        return _VARIABLE.sub(lambda match: self.get(match[1] or match[2], match[0]), text)
