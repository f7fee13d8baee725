"""Named pieces of CEL that keep rules short. They expand as text, so the result is a rule that numbat loads too."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from rules.engine.cel.syntax import ExpressionError
from rules.engine.documents import read_yaml

DEFINITIONS = Path(__file__).with_name("macros.yaml")
_MAX_CHARACTERS = 100_000  # The parser's own limit.
_MAX_DEPTH = 12
_TOO_LONG = f"longer than {_MAX_CHARACTERS:,} characters"
TOKEN = re.compile(
    r"""[rR](?:\"\"\".*?\"\"\"|'''.*?'''|"[^"]*"|'[^']*')|\"\"\".*?\"\"\"|'''.*?'''"""
    r"""|"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|//[^\n]*|\.?\w+|[^\w"'/(),\[\]{}.]+|.""",
    re.S,
)
_NAME = re.compile(r"[A-Z][A-Z_]+")


@cache
def _macros() -> dict[str, tuple[list[str], str]]:
    macros = {}
    for signature, body in read_yaml(DEFINITIONS.read_text("utf-8"), str(DEFINITIONS)).items():
        name, *parameters = re.findall(r"\w+", signature)
        macros[name] = parameters, body.strip()
    return macros


def expand(expression: str) -> str:
    if len(expression) > _MAX_CHARACTERS:
        raise ExpressionError(_TOO_LONG)
    if not any(name in _macros() for name in _NAME.findall(expression)):
        return expression
    return _expand(expression, {})


def _expand(text: str, bound: dict[str, str], depth: int = 0) -> str:
    if depth > _MAX_DEPTH:
        raise ExpressionError("macros are nested too deeply")
    tokens = iter(TOKEN.findall(text))
    result = ""
    for token in tokens:
        if token in _macros():
            parameters, body = _macros()[token]
            arguments = [_expand(each, bound, depth + 1) for each in _arguments(tokens)] if parameters else []
            if len(arguments) != len(parameters):
                raise ExpressionError(f"write {token}({', '.join(parameters)})")
            result += f"({_expand(body, dict(zip(parameters, arguments, strict=True)), depth + 1)})"
        else:
            result += bound.get(token, token)
        if len(result) > _MAX_CHARACTERS:
            raise ExpressionError(_TOO_LONG)
    return result


def _arguments(tokens: Iterator[str]) -> list[str]:
    arguments: list[list[str]] = [[]]
    level = 0
    if next(tokens, "") != "(":
        return []
    for token in tokens:
        level += (token in "([{") - (token in ")]}")
        if level < 0:
            return ["".join(each).strip() for each in arguments]
        if token == "," and not level:
            arguments.append([])
        elif not token.startswith("//"):
            arguments[-1].append(token)
    return []
