"""Secrets that a neighbouring field announces: the `value` beside a `name`, or the `data` of a Kubernetes Secret."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from policies.masking.patterns import Found, Search
from policies.masking.secrets.names import Name, name_of
from policies.masking.secrets.values import WORDS, look_of

VALUE_KEYS = ("value", "text")
SECRET_DATA = ("data", "stringData")
_NAME_KEYS = ("name", "key", "label", "field", "id", "type")
_ELEMENT_KEYS = ("element", "selector", "locator", "xpath", "placeholder")
"""A browser tool describes where it types, as in `Password field` or `form input#pwd`."""
_CONTROL = re.compile(r"(?: (?:field|input|(?:text ?)?box))*\W*$", re.I)

_QUOTED = r"""(?P<quote>["'])(?P<quoted>(?:\\.|(?!(?P=quote))[^\\\n])*+)(?P=quote)"""
_YAML_FIELD = re.compile(
    rf"^ *+(?P<dash>- ++)?(?P<key>[\w.-]++):(?: ++(?:{_QUOTED}|(?P<bare>(?:\S| (?!#))++)))?(?!\S)|^ ?---", re.M
)
_BRACES = re.compile(r"\{[^{}]*+\}")
_BRACED_FIELD = re.compile(rf"""(?<![\w.-])(?P<key>[\w.-]++)["']? *+(?:=>|[:=]) *+{_QUOTED}""")
_DATA_BEFORE = re.compile(r'"(?:data|stringData)": ?\Z')
_SECRET_KIND = re.compile(r'"kind": ?"Secret"')
_MANIFEST_REACH = 1000


class Field(NamedTuple):
    key: str
    value: str
    start: int
    children: list["Field"]


def announces_secret(fields: Iterable[tuple[str, Any]]) -> bool:
    """Whether one of an object's fields says that its `value` or `text` is a password or a key."""
    for key, label in fields:
        names = []
        if isinstance(label, str) and key.lower() in _NAME_KEYS:
            names = [name_of(_CONTROL.sub("", label[:64]))]
        elif isinstance(label, str) and key.lower() in _ELEMENT_KEYS:
            words = [word.lower() for word in WORDS.findall(label[:200])]
            names = list(map(name_of, words, ["", *words]))
        if Name.PASSWORD in names or Name.KEY in names:
            return True
    return False


def _in_yaml(text: str) -> Iterator[Found]:
    for fields in _yaml_mappings(text):
        yield from _announced(fields)
        if any(field.key == "kind" and field.value == "Secret" for field in fields):
            yield from _values(child for field in fields if field.key in SECRET_DATA for child in field.children)


def _yaml_mappings(text: str) -> list[list[Field]]:
    """By indentation alone. A parser would refuse the fragments that a page, a diff or a search shows."""
    mappings: list[list[Field]] = []
    enclosing: list[tuple[int, list[Field]]] = []
    for match in _YAML_FIELD.finditer(text):
        if not match["key"]:
            enclosing.clear()
            continue
        column = match.start("key") - match.start()
        while enclosing and enclosing[-1][0] > column - bool(match["dash"]):
            enclosing.pop()
        if not enclosing or enclosing[-1][0] < column:
            parent = enclosing[-1][1][-1] if enclosing else None
            mappings.append(parent.children if parent and not (parent.children or match["dash"]) else [])
            enclosing.append((column, mappings[-1]))
        enclosing[-1][1].append(_field(match))
    return mappings


def _in_braces(text: str) -> Iterator[Found]:
    for braces in _BRACES.finditer(text):
        start, end = braces.span()
        fields = [_field(match) for match in _BRACED_FIELD.finditer(text, start, end)]
        is_data = _DATA_BEFORE.search(text, max(0, start - 16), start)
        if is_data and _SECRET_KIND.search(text, max(0, start - _MANIFEST_REACH), end + _MANIFEST_REACH):
            yield from _values(fields)
        else:
            yield from _announced(fields)


def _field(match: re.Match[str]) -> Field:
    group = "bare" if match.lastgroup == "bare" else "quoted"
    return Field(match["key"], (match[group] or "").rstrip(), match.start(group), [])


def _announced(fields: list[Field]) -> Iterator[Found]:
    """Words with blanks between them are a form's caption. A name that comes twice means several objects."""
    values = [field for field in fields if field.key.lower() in VALUE_KEYS and " " not in field.value]
    keys = [field.key for field in fields if field.key.lower() in _NAME_KEYS]
    if values and len(keys) == len(set(keys)) and announces_secret((field.key, field.value) for field in fields):
        yield from _values(values)


def _values(fields: Iterable[Field]) -> Iterator[Found]:
    for field in fields:
        if look_of(field.value):
            yield Found(field.start, field.start + len(field.value), "secret")


IN_FIELDS = (
    Search(_in_yaml, r"(?:[Vv]alue|[Tt]ext): |kind: .?Secret"),
    Search(_in_braces, r"""(?:[Vv]alue|[Tt]ext)["']? *(?:=>|[:=]) *["']|"Secret\""""),
)
