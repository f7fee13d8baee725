"""PyYAML, with YAML 1.2's scalars: `no` is a language and not false, `1e-3` is a number, and `010` is ten."""

import json
import re
from typing import Any

from yaml import AliasEvent, CBaseLoader, Node, ScalarNode, compose
from yaml.composer import Composer
from yaml.constructor import SafeConstructor

_TAG = "tag:yaml.org,2002:"
_PLAIN_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?([0-9][0-9_]*|0b[01_]+|0o[0-7_]+|0x[0-9a-fA-F_]+)",
    "float": r"[-+]?([0-9][0-9_]*\.?[0-9_]*|\.[0-9][0-9_]*)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
}
_SURROGATE_PAIR = re.compile(rb"(?<!\\)\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")


class _Loader(Composer, CBaseLoader):
    """libyaml's parser. PyYAML's own refuses a question mark in `{instructions: Is it hard?}`."""

    def __init__(self, content: bytes | str) -> None:
        CBaseLoader.__init__(self, content)
        Composer.__init__(self)

    def compose_node(self, parent: Any, index: Any) -> Any:
        """An anchor may be defined again, as YAML allows and PyYAML does not."""
        event = self.peek_event()
        if not isinstance(event, AliasEvent):
            self.anchors.pop(getattr(event, "anchor", ""), None)
        return super().compose_node(parent, index)


for name, pattern in _PLAIN_SCALARS.items():
    _Loader.add_implicit_resolver(_TAG + name, re.compile(f"({pattern})$"), None)


def join_surrogates(content: bytes) -> bytes:
    """JSON, which is YAML too, escapes an emoji as two surrogates. libyaml refuses those."""
    return _SURROGATE_PAIR.sub(lambda pair: json.loads(b'"%b"' % pair[0]).encode(), content)


def read_nodes(content: bytes | str) -> Node | None:
    """The document as a tree that knows the place of each value. Raises YAMLError."""
    return compose(content, _Loader)


def scalar_value(node: ScalarNode) -> Any:
    """Raises YAMLError for an unknown tag, and ValueError or LookupError for a value that does not fit its tag."""
    if node.tag == _TAG + "timestamp":
        return node.value
    if node.tag == _TAG + "int":
        digits = node.value.replace("_", "")
        return int(digits, 10 if digits.lstrip("+-").isdigit() else 0)
    return SafeConstructor().construct_object(node)
