"""Bash words: quotes, escapes, expansions and the substitutions inside them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

MAX_DEPTH = 40
SYNTAX = "shell syntax not understood"
TOO_DEEP = "nested too deeply"

_PLAIN = re.compile(r"""[^ \t\n|&;()<>'"`$\\]+""")
SIMPLE = re.compile(rf"""(?:(?!#){_PLAIN.pattern}+|'[^']*+'|"[^"`$\\]*+")(?![^ \t\n;|&)])""")
"""A word of one part with nothing to expand or escape, as most are."""
_QUOTES = {"'": "single", '"': "double"}
_GLOB = re.compile(r"^~|[*?[{]")
_QUOTED = re.compile(r'[^"`$\\]+')
_BRACED = re.compile(r"""[^}'"`$\\<>]+|[<>](?!\()""")
_VARIABLE = re.compile(r"\$(?:[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-])")
_SINGLE = re.compile(r"'([^']*)('?)")
_ANSI = re.compile(r"\$'((?:[^'\\]|\\.)*+)('?)", re.S)
_BACKTICKS = re.compile(r"`((?:[^`\\]|\\.)*+)(`?)", re.S)
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{1,2})|(?:u|U0000)([0-9a-fA-F]{4})|([0-7]{1,3})|([nt'\"\\]))")
_PARENTHESIS = re.compile(r"[()]")
_WINDOWS_PATH = re.compile(r"(?:[\w-]*[=@])?(?:[A-Za-z]:|%\w+%|\$env:\w+|\$HOME|[~.]|HK\w+:?)\\")


class TooDeep(Exception):
    """Nesting went past MAX_DEPTH."""


class Word(NamedTuple):
    value: str
    """Without its quotes. Backslashes stay, as numbat's rules expect, unless they only disguise a letter."""
    source: str
    quote: str
    expands: bool
    substitutions: Sequence[Any]
    """The statements of its `$(…)`, `<(…)` and backticks."""
    text: str
    """What the program would receive, with expansions left as written."""


@dataclass(slots=True)
class _Parts:
    value: list[str] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    substitutions: list[Any] = field(default_factory=list)
    expands: bool = False

    def add(self, value: str, text: str | None = None) -> None:
        self.value.append(value)
        self.text.append(value if text is None else text)

    def word(self, source: str, quote: str) -> Word:
        return Word("".join(self.value), source, quote, self.expands, self.substitutions or (), "".join(self.text))


def simple_word(source: str) -> Word:
    """A word that SIMPLE matches. `tuple.__new__` skips a NamedTuple's constructor, which is slow Python."""
    if quote := _QUOTES.get(source[0]):
        return tuple.__new__(Word, (source[1:-1], source, quote, False, (), source[1:-1]))
    return tuple.__new__(Word, (source, source, "none", bool(_GLOB.search(source)), (), source))


def unescape(text: str) -> str:
    """Decode the escapes of `$'…'`, `echo -e` and `printf`."""

    def decode(match: re.Match[str]) -> str:
        if letter := match[4]:
            return {"n": "\n", "t": "\t"}.get(letter, letter)
        return chr(int(match[3], 8) if match[3] else int(match[1] or match[2], 16))

    return _ESCAPE.sub(decode, text)


class WordReader(ABC):
    """A cursor that only moves forward. What it cannot read is noted in `gaps`, and it goes on."""

    def __init__(self, source: str, gaps: set[str], depth: int = 0) -> None:
        self.source = source
        self.gaps = gaps
        self.depth = depth
        self.at = 0

    @abstractmethod
    def script(self) -> list[Any]:
        """Read statements to the end of the source."""

    @abstractmethod
    def substitution(self) -> list[Any]:
        """Read statements up to and including a closing parenthesis."""

    @abstractmethod
    def words_until(self, closer: str) -> list[Word]:
        """Read words that are not commands, up to and including `closer`."""

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise TooDeep

    def inner(self, source: str) -> Self:
        return type(self)(source, self.gaps, self.depth + 1)

    def word(self) -> Word | None:
        source, start = self.source, self.at
        if simple := SIMPLE.match(source, start):
            self.at = simple.end()
            return simple_word(simple[0])
        parts = _Parts()
        quotes = []
        windows = bool(_WINDOWS_PATH.match(source, start))
        while quote := self._part(parts, start, windows):
            quotes.append(quote)
        if not quotes:
            return None
        kinds = [kind for i, kind in enumerate(quotes) if kind != "none" or i == 0 or quotes[i - 1] != "none"]
        return parts.word(source[start : self.at], "mixed" if len(kinds) > 1 else kinds[0].replace("expansion", "none"))

    def document(self) -> Word:
        """Read the whole source as text in which only expansions are active, as in a heredoc."""
        parts = _Parts()
        while self._double_quoted(parts):
            parts.add('"')
        return parts.word(self.source, "none")

    def arithmetic(self) -> Word | None:
        """Read `((…))`, unless it is a subshell in a subshell. One too long to tell is marked, and read as commands."""
        level = 0
        for match in _PARENTHESIS.finditer(self.source, self.at + 2, self.at + 200):
            level += 1 if match[0] == "(" else -1
            if level > MAX_DEPTH:
                break
            if level < 0:
                body = self.source[self.at + 2 : match.start()]
                if not self.source.startswith("))", match.start()) or body.count("'") % 2 or body.count('"') % 2:
                    return None
                self.at = match.end() + 1
                return self.inner(body).document()
        self.gaps.add(SYNTAX)
        return None

    def _part(self, parts: _Parts, start: int, windows: bool) -> str | None:
        """Read one part of a word and say how it is quoted."""
        source, at = self.source, self.at
        if plain := _PLAIN.match(source, at):
            self.at = plain.end()
            parts.add(plain[0])
            parts.expands |= bool(_GLOB.search(plain[0], 0 if at == start else plain[0].startswith("~")))
            return "none"
        first, second = source[at : at + 1], source[at + 1 : at + 2]
        if first == "'":
            parts.add(self._closed(_SINGLE))
            return "single"
        if first == '"' or first + second == '$"':
            self.at += 1 if first == '"' else 2
            if not self._double_quoted(parts):
                self.gaps.add(SYNTAX)
            return "double"
        if first + second == "$'":
            parts.add(unescape(self._closed(_ANSI)))
            parts.expands = True
            return "single"
        if first == "\\":
            self.at += 1 + len(second)
            if second != "\n":
                parts.add(second if not windows and (second.isalnum() or second in "./-_") else first + second, second)
            return "none"
        if first in ("$", "`"):
            self._expansion(parts, quoted=False)
            return "expansion"
        if first + second in ("<(", ">("):
            self.at += 2
            parts.substitutions += self.substitution()
        elif first == "(" and at > start and source[at - 1] in ("=" if second == ")" else "=?*+@!"):
            self.at += 1  # An array or a pattern.
            parts.substitutions += [each for word in self.words_until(")") for each in word.substitutions]
        else:
            return None
        parts.add(source[at : self.at])
        parts.expands = True
        return "expansion"

    def _closed(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self.source, self.at)
        assert match
        self.at = match.end()
        if not match[2]:
            self.gaps.add(SYNTAX)
        return match[1]

    def _double_quoted(self, parts: _Parts) -> bool:
        """Read past the closing quote, and say whether there was one."""
        source = self.source
        while self.at < len(source):
            if plain := _QUOTED.match(source, self.at):
                self.at = plain.end()
                parts.add(plain[0])
            elif source[self.at] == '"':
                self.at += 1
                return True
            elif source[self.at] == "\\":
                pair = source[self.at : self.at + 2]
                self.at += len(pair)
                if pair != "\\\n":
                    parts.add(pair, pair[1:] if pair[1:] in '"$`\\' else pair)
            else:
                self._expansion(parts, quoted=True)
        return False

    def _expansion(self, parts: _Parts, quoted: bool) -> None:
        source, start = self.source, self.at
        self.descend()
        if variable := _VARIABLE.match(source, start):
            self.at = variable.end()
        elif source[start] == "`":
            parts.substitutions += self.inner(re.sub(r"\\([$`\\])", r"\1", self._closed(_BACKTICKS))).script()
        elif source.startswith("$(", start):
            self.at += 1
            if source.startswith("((", self.at) and (sum_ := self.arithmetic()):
                parts.substitutions += sum_.substitutions
            else:
                self.at += 1
                parts.substitutions += self.substitution()
        elif source.startswith("${", start):
            self.at += 2
            parts.substitutions += self._braced(quoted)
        else:
            self.at += 1
            if source.startswith("\\\n", self.at):  # Bash joins the lines first, which may make a substitution.
                self.gaps.add(SYNTAX)
        self.depth -= 1
        parts.add(source[start : self.at])
        parts.expands |= self.at > start + 1

    def _braced(self, quoted: bool) -> list[Any]:
        source, parts = self.source, _Parts()
        if source[self.at : self.at + 1] in " \t\n|(":  # Bash 5.3's `${ command; }`, or one of Zsh's flags.
            self.gaps.add(SYNTAX)
        while self.at < len(source):
            if plain := _BRACED.match(source, self.at):
                self.at = plain.end()
            elif source[self.at] == "}":
                self.at += 1
                return parts.substitutions
            elif quoted and source[self.at] == "'":  # These quotes hide a brace, but not a substitution.
                parts.substitutions += self.inner(self._closed(_SINGLE)).document().substitutions
            else:
                self._part(parts, self.at, windows=False)
        self.gaps.add(SYNTAX)
        return parts.substitutions
