"""Reads the YAML of rules, tests and exceptions."""

from itertools import chain
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

FORMAT_VERSION = 1
MAX_BYTES = 4 << 20


class RuleError(ValueError):
    """A file of rules, tests or exceptions does not load. The message names it."""


class Strict(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", validate_by_name=True, serialize_by_alias=True, defer_build=True
    )


class Document(Strict):
    """A whole file. numbat's have no `schema` key, which stands for the first version."""

    schema_version: int = Field(default=FORMAT_VERSION, alias="schema")

    @field_validator("schema_version")
    @classmethod
    def _known(cls, version: int) -> int:
        if version > FORMAT_VERSION:
            raise ValueError(f"this Tamis reads version {FORMAT_VERSION}, not {version}: upgrade it")
        return version


Kind = TypeVar("Kind", bound=Document)


def read_document(kind: type[Kind], text: str, origin: str) -> Kind:
    try:
        return kind.model_validate(read_yaml(text, origin))
    except ValidationError as error:
        problem = error.errors()[0]
        plain = {"extra_forbidden": "unknown key", "model_type": "must be a mapping of keys to values"}
        message = plain.get(problem["type"], problem["msg"].removeprefix("Value error, "))
        raise RuleError(": ".join(filter(None, [origin, ".".join(map(str, problem["loc"])), message]))) from None


def read_yaml(text: str, origin: str) -> Any:
    """Every scalar stays text, so that version 1.10 is not 1.1, and a repeated key is an error."""
    try:
        root = yaml.compose(text, Loader=yaml.CBaseLoader)
        if root and _size(root, {}) > MAX_BYTES:
            raise RuleError(f"{origin}: larger than {MAX_BYTES >> 20} MiB with its aliases written out")
        return root and _plain(root, origin)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise RuleError(f"{origin}:{line}: not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, RecursionError):
        raise RuleError(f"{origin}: not valid YAML: a control character, or nested too deeply") from None


def write_yaml(data: Any) -> str:
    """YAML in which any text, such as a command from a log, stays one value."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _size(node: yaml.Node, known: dict[int, int]) -> int:
    """`known` makes an alias cost one look-up, however much it stands for."""
    if isinstance(node, yaml.ScalarNode):
        return len(node.value) + 1
    if id(node) not in known:
        children = node.value if isinstance(node, yaml.SequenceNode) else chain.from_iterable(node.value)
        known[id(node)] = 1 + sum(_size(child, known) for child in children)
    return known[id(node)]


def _plain(node: yaml.Node, origin: str) -> Any:
    if isinstance(node, yaml.ScalarNode):
        return node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(each, origin) for each in node.value]
    mapping, names = {}, set()
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode) or key.value in names:
            raise RuleError(f"{origin}:{key.start_mark.line + 1}: a key appears twice, or is not a word")
        names.add(key.value)
        is_null = isinstance(value, yaml.ScalarNode) and not value.style and value.value in ("", "~", "null")
        if not is_null:
            mapping[key.value] = _plain(value, origin)
    return mapping.pop("<<") | mapping if isinstance(mapping.get("<<"), dict) else mapping
