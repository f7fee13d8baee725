"""Checks calls against their tools' JSON Schemas, and says what is wrong in words that need no hindsight."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import orjson
from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from streams.agents.values import encoded, listed, loads, mapping, pick, string
from streams.files.lines import read_lines
from streams.messages import BadRecord, Message
from tamis.sessions.steps import Call

MAX_PROBLEMS = 3
MAX_CHOICES = 12
MAX_TOOL_BYTES = 64 << 20
_UNKNOWN = re.compile(
    r"(?:unknown|no such|invalid|not a valid) (?:tool|function|action)"
    r"|(?:tool|function) \S+ (?:not found|does not exist)",
    re.IGNORECASE,
)
_NEEDS = {
    "minimum": "be at least {}",
    "maximum": "be at most {}",
    "exclusiveMinimum": "be more than {}",
    "exclusiveMaximum": "be less than {}",
    "multipleOf": "be a multiple of {}",
    "minLength": "have at least {} characters",
    "maxLength": "have at most {} characters",
    "minItems": "have at least {} items",
    "maxItems": "have at most {} items",
    "uniqueItems": "hold no item twice",
    "pattern": "match the pattern {}",
    "const": "be {}",
}


class Toolbox:
    """The tools of a session, defined in OpenAI's, Anthropic's or MCP's way."""

    def __init__(self, definitions: Any) -> None:
        self.functions: dict[str, dict[str, Any]] = {}
        for tool in map(mapping, listed(definitions)):
            tool = mapping(tool.get("function")) or tool
            schema = pick(tool, "parameters", "input_schema", "inputSchema")
            if name := string(tool, "name"):
                self.functions[name] = {"name": name, "description": string(tool, "description")}
                self.functions[name] |= {"parameters": mapping(schema)} if schema else {}

    def hint(self, call: Call, error_text: str = "") -> str:
        """Empty if nothing is wrong, as far as the definitions show."""
        if call.name not in self.functions:
            # Logs do not list hosted tools, so only the call's error shows that its tool is unknown.
            known = _either([f"`{name}`" for name in self.functions])
            return f"There is no tool `{call.name[:60]}`; use {known}." if known and _UNKNOWN.search(error_text) else ""
        schema = self.functions[call.name].get("parameters")
        if not schema or not (validator := _validator(encoded(schema))):
            return ""
        try:
            arguments = orjson.loads(call.arguments.strip() or "{}")
        except orjson.JSONDecodeError:
            return f"The arguments of `{call.name}` were not valid JSON; write them as one JSON object."
        try:
            errors = list(islice(validator.iter_errors(arguments), 20))
        except (Unresolvable, RecursionError):
            return ""
        problems = list(dict.fromkeys(problem for error in errors for problem in _problems(error)))
        return f"In the call to `{call.name}`, {'. '.join(problems[:MAX_PROBLEMS])}." if problems else ""


def read_tools(path: Path) -> list[Any]:
    lines = read_lines(path, MAX_TOOL_BYTES)
    try:
        records = [loads(line.value) if isinstance(line, Message) else None for line in lines]
    except BadRecord as problem:
        raise ValueError(f"{path}: {problem}") from None
    tools = [tool for record in records for tool in listed(mapping(record).get("tools") or [record])]
    if not tools or not all(Toolbox([tool]).functions for tool in tools):
        raise ValueError(f"{path}: --tools takes a UTF-8 JSON list of tool definitions, each with a name")
    return tools


@lru_cache(1024)
def _validator(text: str) -> Validator | None:
    schema = orjson.loads(text)
    kind = (
        validator_for(schema, Draft202012Validator) if isinstance(schema.get("$schema"), str) else Draft202012Validator
    )
    try:
        kind.check_schema(schema)
    except (SchemaError, RecursionError):
        return None
    return kind(schema, registry=Registry())  # The default registry would fetch a $ref's URL.


def _problems(error: ValidationError) -> Iterator[str]:
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error.absolute_path).lstrip(".")
    rule, wanted = str(error.validator), error.validator_value
    schema, given = mapping(error.schema), mapping(error.instance)
    was = f"`{path[:80]}` was {_short(error.instance)}" if path else f"the arguments were {_short(error.instance)}"
    inside = path and f"{path[:80]}."
    if rule in ("anyOf", "oneOf") and len(real := [each for each in error.context or () if not _wants_null(each)]) == 1:
        yield from _problems(real[0])  # An optional value, as Pydantic writes it.
    elif rule == "required":
        yield from (f"`{inside}{name}` was missing; it is required" for name in listed(wanted) if name not in given)
    elif rule == "additionalProperties" and not schema.get("patternProperties"):
        known = mapping(schema.get("properties"))
        takes = _either([f"`{name}`" for name in known]) or "none"
        yield from (
            f"`{inside}{name[:60]}` is not an argument; it takes {takes}" for name in given if name not in known
        )
    elif rule == "enum":
        yield f"{was}; it allows {_either(list(map(_short, listed(wanted))))}"
    elif rule == "type":
        yield f"{was}; the type must be {_either(listed(wanted))}"
    elif rule in _NEEDS:
        yield f"{was}; it must {_NEEDS[rule].format(_short(wanted))}"
    else:
        yield f"{was}, which breaks the schema's `{rule}`: {_short(wanted, 200)}"


def _wants_null(error: ValidationError) -> bool:
    return error.validator == "type" and error.validator_value == "null"


def _either(choices: Sequence[str]) -> str:
    if len(choices) > MAX_CHOICES:
        choices = [*choices[: MAX_CHOICES - 1], f"one of {len(choices) - MAX_CHOICES + 1:,} others in the definition"]
    return " or ".join(filter(None, [", ".join(choices[:-1]), *choices[-1:]]))


def _short(value: Any, chars: int = 60) -> str:
    text = encoded(value)
    return text if len(text) <= chars else f"{text[:chars]}…"
