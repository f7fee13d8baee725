"""Reads the YAML of rules, tests and exceptions."""

from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

FORMAT_VERSION = 1
MAX_BYTES = 4 << 20


class RuleError(ValueError):
    """A file of rules, tests or exceptions does not load. The message names it."""


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True, serialize_by_alias=True)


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
        return _plain(yaml.compose(text, Loader=yaml.CBaseLoader), origin, {})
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


def _plain(node: Any, origin: str, known: dict[int, Any]) -> Any:
    """`known` makes an alias cost one look-up, however much it stands for."""
    if node is None or isinstance(node, yaml.ScalarNode):
        return node and node.value
    if id(node) not in known:
        if isinstance(node, yaml.SequenceNode):
            known[id(node)] = [_plain(each, origin, known) for each in node.value]
        else:
            known[id(node)] = _mapping(node, origin, known)
    return known[id(node)]


def _mapping(node: yaml.MappingNode, origin: str, known: dict[int, Any]) -> dict[str, Any]:
    mapping, names = {}, set()
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode) or key.value in names:
            raise RuleError(f"{origin}:{key.start_mark.line + 1}: a key appears twice, or is not a word")
        names.add(key.value)
        if not isinstance(value, yaml.ScalarNode) or value.style or value.value not in ("", "~", "null"):
            mapping[key.value] = _plain(value, origin, known)
    return mapping.pop("<<") | mapping if isinstance(mapping.get("<<"), dict) else mapping
