"""The words of a shell command, with their places in a text.

The rules' parser reads whole scripts, and keeps no places. Here a command may start anywhere: in a sentence, in a
Dockerfile or inside another command's quotes.
"""

import re
from typing import NamedTuple

# A quote before a blank or a separator closes the string that the command is in, and so ends the command.
_WORD = re.compile(
    r"(?:(?:[ \t\u00a0]|[\\`^]\r?\n)++|(?<=<<<))(?!#)"
    r"""((?:'(?![\s;)])[^'\n]{0,4096}+'|"(?![\s;)])(?:[^"\\\n]|\\.){0,4096}+"|\\"[^"\\\n]{0,4096}+\\\""""
    r"""|\$\([^()\n]{0,400}+\)|<<<|<<-?|<[\w -]{1,40}>|\\[^\r\n"]|\$(?!\()|[^\s'"`\\|&;<>()$]{1,4096}+){1,64}+)"""
)
# In a program's list of arguments, each is a string or an expression.
_ITEM = re.compile(r""",\s{0,40}+(?:(?P<quote>\\?["'])(?P<word>[^\n]{0,400}?)(?P=quote)|[\w.]{1,80}+)""")
_QUOTED = re.compile(r"""\$?(\\?["'])(.*)\1""")


class Word(NamedTuple):
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    def after(self, length: int) -> "Word":
        return Word(self.text[length:], self.start + length).unquoted()

    def unquoted(self) -> "Word":
        quoted = _QUOTED.fullmatch(self.text)
        return Word(quoted[2], self.start + quoted.start(2)) if quoted else self


def items_from(text: str, position: int, limit: int = 100) -> list[Word]:
    """The rest of a list such as `["mysql", "-u", user]`, from a comma. An expression gives an empty word."""
    words: list[Word] = []
    while len(words) < limit and (match := _ITEM.match(text, position)):
        words.append(Word(match["word"], match.start("word")) if match["quote"] else Word("", match.end()))
        position = match.end()
    return words


def words_from(text: str, position: int, limit: int = 100) -> tuple[list[Word], int]:
    """The arguments of the program whose name ends at `position`, over continued lines, and where they end."""
    words: list[Word] = []
    while len(words) < limit and (match := _WORD.match(text, position)):
        words.append(Word(match[1], match.start(1)).unquoted())
        position = match.end()
    return words, position
