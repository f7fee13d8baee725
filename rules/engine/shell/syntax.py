"""Bash statements, as far as rules need them: which commands there are, and how pipes and redirects join them.

The parsers on PyPI for Python 3.11 reject heredocs that agents often write, or miss the substitutions in them without
an error. This one reads in one pass, and notes what it cannot read without losing the commands around it.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from rules.engine.shell.words import SIMPLE, SYNTAX, TOO_DEEP, TooDeep, Word, WordReader, simple_word

ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*+)(?:\[[^] ]{0,99}\])?(\+?)=")
_BLANK = re.compile(r"(?:[ \t]+|\\\n)*+(?:#[^\n]*)?")
_SIMPLE_RUN = re.compile(rf"(?:[ \t]*+{SIMPLE.pattern})++")
_REDIRECT = re.compile(r"(?:([0-9]{1,9})|\{\w{1,64}\})?(<<<|<<-|<<|<>|<&|>>|>&|>\||&>>|&>|[<>](?!\())")
_SEPARATOR = re.compile(r"&&|\|\||;(?![;&])|&(?!>)")
_CASE_END = re.compile(r";;&?|;&")
_PIPE = re.compile(r"\|&|\|(?!\|)")
_PARENTHESES = re.compile(r"[ \t]*\([ \t]*\)")
_OPEN_SUBSCRIPT = re.compile(r"(?:^\w++|\$)\[[^][]*+$")
_LINE = re.compile(r"([^\n]*)\n?")
_JOINED_LINE = re.compile(r"((?:[^\n\\]|\\.?)*+)\n?", re.S)
_RESERVED = re.compile(
    r"(?:if|then|elif|else|fi|while|until|for|select|do|done|case|esac|function|coproc(?:[ \t]+\w+(?=[ \t]+[{(]))?"
    r"|time(?:[ \t]+-p)?(?:[ \t]+--)?(?![ \t]+-)|[{}!]|\[\[)(?![^ \t\n;&|()<>])"
)
_CLOSERS = {"{": "}", "if": "fi", "while": "done", "until": "done", "for": "done", "select": "done"}


@dataclass(slots=True)
class Redirection:
    fd: str | None
    operator: str
    target: Word
    body: Word | None = None
    """The text of a heredoc or a here-string."""


class Simple(NamedTuple):
    assignments: list[Word]
    words: list[Word]
    redirections: list[Redirection]


class Compound(NamedTuple):
    """A group, subshell, condition or loop. `words` are those that are not commands, such as a loop's list."""

    body: list["Statement"]
    words: list[Word]
    redirections: list[Redirection]
    variable: str = ""
    """What a loop sets to each of its words."""
    is_subshell: bool = False


class Pipeline(NamedTuple):
    members: list["Statement"]


class Function(NamedTuple):
    name: str
    body: "Statement"


Statement = Simple | Compound | Pipeline | Function


class Parser(WordReader):
    def __init__(self, source: str, gaps: set[str], depth: int = 0) -> None:
        super().__init__(source, gaps, depth)
        self._heredocs: list[Redirection] = []

    def script(self) -> list[Statement]:
        statements: list[Statement] = []
        depth = self.depth
        while self.at < len(self.source):
            start = self.at
            try:
                self._block("", statements)
            except TooDeep:
                self.gaps.add(TOO_DEEP)
                if self.at == start:
                    break
                self.depth = depth
        if self._heredocs:
            self.gaps.add(SYNTAX)
        return statements

    def substitution(self) -> list[Statement]:
        waiting, self._heredocs = self._heredocs, []
        body = self._block(")", [])
        waiting += self._heredocs
        self._heredocs = waiting
        return body

    def words_until(self, closer: str) -> list[Word]:
        self.descend()
        words = []
        while True:
            next_ = self._skip_lines()
            if word := self.word():
                if word.source == closer:
                    break
                words.append(word)
            elif not next_:
                self.gaps.add(SYNTAX)
                break
            else:
                self.at += 1
                if next_ == closer:
                    break
                if next_ == ";":
                    self.gaps.add(SYNTAX)
                    break
        self.depth -= 1
        return words

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.source, self.at):
            self.at = match.end()
        return match

    def _skip(self) -> str:
        """Pass blanks and a comment, and give the next character."""
        self.at = at = _BLANK.match(self.source, self.at).end()  # type: ignore[union-attr]
        return self.source[at : at + 1]

    def _skip_lines(self) -> str:
        while (next_ := self._skip()) == "\n":
            self.at += 1
            waiting, self._heredocs = self._heredocs, []
            for heredoc in waiting:
                self._read_heredoc(heredoc)
        return next_

    def _read_heredoc(self, heredoc: Redirection) -> None:
        literal = any(mark in heredoc.target.source for mark in "'\"\\")
        lines = []
        while self.at < len(self.source) and (match := self._take(_LINE if literal else _JOINED_LINE)):
            line = match[1].lstrip("\t") if heredoc.operator == "<<-" else match[1]
            if line.replace("\\\n", "") == heredoc.target.text:
                break
            if self.depth > 1 and line.startswith(heredoc.target.text) and ")" in line:
                self.gaps.add(SYNTAX)  # In a substitution, some versions of Bash end the heredoc here.
            lines.append(line)
        else:
            self.gaps.add(SYNTAX)
        text = "\n".join(lines)
        heredoc.body = Word(text, text, "single", False, (), text) if literal else self.inner(text).document()

    def _block(self, closer: str, statements: list[Statement]) -> list[Statement]:
        """Add statements until `closer`. A case's branch, closed by `;;`, leaves a final `esac` unread."""
        self.descend()
        while next_ := self._skip_lines():
            start = self.at
            if next_ in ";&|" and self._take(_SEPARATOR):
                continue
            if next_ == closer == ")":
                self.at += 1
                break
            if closer == ";;" and self._take(_CASE_END):
                break
            if reserved := _RESERVED.match(self.source, start):
                if reserved[0] == closer:
                    self.at = reserved.end()
                    break
                if reserved[0] == "esac" and closer == ";;":
                    break
            if statement := self._pipeline():
                statements.append(statement)
            elif self.at == start:
                self.gaps.add(SYNTAX)
                self.at += 1
        else:
            if closer:
                self.gaps.add(SYNTAX)
        self.depth -= 1
        return statements

    def _pipeline(self) -> Statement | None:
        first = self._command()
        if not first or self._skip() != "|":
            return first
        members = [first]
        while self._take(_PIPE):
            self._skip_lines()
            if member := self._command():
                members.append(member)
            else:
                self.gaps.add(SYNTAX)
            self._skip()
        return Pipeline(members) if len(members) > 1 else first

    def _command(self) -> Statement | None:
        while reserved := self._take(_RESERVED):
            keyword = reserved[0]
            if keyword in _CLOSERS:
                variable, words = self._loop_head() if keyword in ("for", "select") else ("", [])
                return self._compound(self._block(_CLOSERS[keyword], []), words)._replace(variable=variable)
            if keyword == "case":
                return self._case()
            if keyword == "[[":
                return self._compound([], self.words_until("]]"))
            self._skip()
            if keyword == "function" and (name := self.word()):
                self._take(_PARENTHESES)
                return self._function(name)
            if keyword in ("}", "fi", "done", "esac"):
                self.gaps.add(SYNTAX)
        if self.source.startswith("(", self.at):
            if self.source.startswith("((", self.at) and (sum_ := self.arithmetic()):
                return self._compound([], [sum_])
            self.at += 1
            return self._compound(self._block(")", []), [])._replace(is_subshell=True)
        return self._simple()

    def _simple(self) -> Statement | None:
        simple = Simple([], [], [])
        assignments, words, redirections = simple
        while True:
            may_assign = not words and (assignments or redirections or ASSIGNMENT.match(self.source, self.at))
            if not may_assign and (run := _SIMPLE_RUN.match(self.source, self.at)):
                words += map(simple_word, SIMPLE.findall(run[0]))
                self.at = run.end()
            if (next_ := self._skip()) in "\n;|)" or self.source.startswith("&&", self.at):
                break
            if next_ in "<>&{0123456789" and self._redirection(redirections):
                continue
            if word := self.word():
                (assignments if not words and ASSIGNMENT.match(word.source) else words).append(word)
                continue
            if next_ == "(":
                if len(words) == 1 and self._take(_PARENTHESES):
                    return self._function(words[0])
                self.gaps.add(SYNTAX)
            break
        if redirections and self._heredocs and any(_OPEN_SUBSCRIPT.search(word.source) for word in words):
            self.gaps.add(SYNTAX)  # In `a[1<<2]=x` and `$[1<<2]` there is a shift, and no heredoc.
        if words and "\\\n" in words[0].source:
            self.gaps.add(SYNTAX)  # Bash joins the lines first, which may make a keyword or an assignment.
        return simple if words or assignments or redirections else None

    def _redirection(self, redirections: list[Redirection]) -> bool:
        if not (match := self._take(_REDIRECT)):
            return False
        self._skip()
        if target := self.word():
            redirections.append(Redirection(match[1], match[2], target, target if match[2] == "<<<" else None))
            if match[2] in ("<<", "<<-"):
                self._heredocs.append(redirections[-1])
        else:
            self.gaps.add(SYNTAX)
        return True

    def _compound(self, body: list[Statement], words: list[Word]) -> Compound:
        redirections: list[Redirection] = []
        while self._skip() and self._redirection(redirections):
            pass
        return Compound(body, words, redirections)

    def _function(self, name: Word) -> Statement | None:
        self._skip_lines()
        self.descend()
        body = self._command()
        self.depth -= 1
        if not body:
            self.gaps.add(SYNTAX)
        return body and Function(name.text, body)

    def _loop_head(self) -> tuple[str, list[Word]]:
        self._skip()
        if self.source.startswith("((", self.at) and (sum_ := self.arithmetic()):
            return "", [sum_]
        variable = self.word()
        self._skip_lines()
        words = []
        if self.source.startswith("in", self.at):
            while self._skip() and (word := self.word()):
                words.append(word)
        return variable.text if variable else "", words[1:]

    def _case(self) -> Compound:
        words = self.words_until("in")
        body: list[Statement] = []
        while self._skip_lines():
            if (reserved := _RESERVED.match(self.source, self.at)) and reserved[0] == "esac":
                self.at = reserved.end()
                break
            words += self.words_until(")")
            self._block(";;", body)
        else:
            self.gaps.add(SYNTAX)
        return self._compound(body, words)
