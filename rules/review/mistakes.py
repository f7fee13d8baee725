"""Finds the line and column of a mistake in an edit, as the editor shows them."""

import re
from collections.abc import Sequence
from contextlib import suppress

import yaml
from pydantic import ValidationError

from rules.engine.cel.parser import parse
from rules.engine.cel.syntax import ExpressionError
from rules.engine.documents import Document, Kind, RuleError, read_document, read_yaml
from rules.engine.macros import TOKEN

_ORIGIN = "the edit"
_ORIGIN_AND_LINE = re.compile(rf"^{_ORIGIN}(?::([0-9]+))?: ")
_PLACE_IN_EXPRESSION = re.compile(r"([0-9]+):([0-9]+): (?=Syntax error)")
_NAME_AT_FAULT = re.compile(r"(?:has no field|unknown name|the function|write) (\w+)")
_LEFT_OPEN = ("could not find expected ':'", "found unexpected end of stream")
"""YAML notices these only further on."""


class Mistake(RuleError):
    """`line` and `column` start at 1."""

    def __init__(self, text: str, offset: int, problem: str) -> None:
        self.line, self.column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
        self.problem = problem
        super().__init__(f"{_ORIGIN}, line {self.line}, column {self.column}: {problem}")


def read_edit(kind: type[Kind], text: str) -> Kind:
    try:
        return read_document(kind, text, _ORIGIN)
    except RuleError as error:
        message = str(error)
    raise _located(kind, text, message)


def mistake_at(text: str, key: str, problem: str) -> Mistake:
    """A mistake in the value of a top-level key."""
    return Mistake(text, _offset(text, _node_at(text, [key]).start_mark), problem)


def _located(kind: type[Document], text: str, message: str) -> Mistake:
    problem = _ORIGIN_AND_LINE.sub("", message)
    if unprintable := yaml.reader.Reader.NON_PRINTABLE.search(text):
        return Mistake(text, unprintable.start(), problem)
    try:
        if yaml.compose(text, Loader=yaml.CBaseLoader):
            kind.model_validate(read_yaml(text, _ORIGIN))
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if error.problem in _LEFT_OPEN else error.problem_mark
        return Mistake(text, _offset(text, mark), problem)
    except ValidationError as error:
        first = error.errors()[0]
        return _in_node(text, _node_at(text, first["loc"], key=first["type"] == "extra_forbidden"), problem)
    except (RuleError, RecursionError):
        if (found := _ORIGIN_AND_LINE.match(message)) and found[1]:
            rest = text[_line_start(text, int(found[1]) - 1) :]
            return Mistake(text, len(text) - len(rest.lstrip(" -")), problem)
    return Mistake(text, 0, problem)


def _node_at(text: str, path: Sequence[str | int], key: bool = False) -> yaml.Node:
    """The value at the end of the path, or its key. If a step is missing, what should have held it."""
    name = node = yaml.compose(text, Loader=yaml.CBaseLoader)
    for step in path:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            name = node = node.value[step]
        elif isinstance(node, yaml.MappingNode):
            name, node = next((pair for pair in node.value if pair[0].value == step), (name, node))
    assert name and node
    return name if key else node


def _in_node(text: str, node: yaml.Node, problem: str) -> Mistake:
    """A message about a list names the item, and one about an expression has a place in it or names a word."""
    if isinstance(node, yaml.SequenceNode):
        node = next((item for item in node.value if f": {item.value} " in problem), node)
    offset = _offset(text, node.start_mark)
    if isinstance(node, yaml.ScalarNode) and (inside := _offset_in_expression(node.value, problem)) is not None:
        if node.style in ("|", ">"):
            offset = text.find("\n", offset)
        elif node.style:
            offset += 1
        offset = _aligned(text, offset, node.value, inside)
    return Mistake(text, offset, _PLACE_IN_EXPRESSION.sub("", problem))


def _offset_in_expression(expression: str, problem: str) -> int | None:
    if _PLACE_IN_EXPRESSION.search(problem):
        try:
            parse(expression)  # The message's own place counts the text that macros expand to.
        except ExpressionError as error:
            if place := _PLACE_IN_EXPRESSION.search(str(error)):
                return _line_start(expression, int(place[1]) - 1) + int(place[2]) - 1
    elif name := _NAME_AT_FAULT.search(problem):
        ends = (token.end() for token in TOKEN.finditer(expression) if token[0].lstrip(".") == name[1])
        with suppress(StopIteration):
            return next(ends) - len(name[1])
    return None


def _aligned(text: str, start: int, value: str, inside: int) -> int:
    """Where `value[inside]` is written. YAML adds indentation and escapes, but keeps the characters in order."""
    end = start
    for character in "".join(value[: inside + 1].split()):
        end = max(end, text.find(character, end) + 1)
    return end - 1 if value[inside : inside + 1].strip() else end


def _offset(text: str, mark: yaml.Mark | None) -> int:
    return _line_start(text, mark.line) + mark.column if mark else 0


def _line_start(text: str, line: int) -> int:
    return sum(map(len, text.splitlines(keepends=True)[:line]))
