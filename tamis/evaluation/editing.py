"""Changes thresholds in the text of a policy, and leaves its layout and comments as they were."""

import json
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from policies.loading import load_policy
from policies.yaml_schema import join_surrogates, read_nodes
from tamis.evaluation.aims import Knob

Edit = tuple[int, int, str]
"""The start and end of a value in the text, and what replaces it."""


def edited_policy(path: Path, knob: Knob, threshold: float, destination: Path | None = None) -> bytes:
    """For another folder, the paths of its lists of sites are made absolute too."""
    stored = path.read_bytes()
    byte_order_mark = BOM_UTF8 if stored.startswith(BOM_UTF8) else b""
    text = join_surrogates(stored).decode("utf-8-sig")  # The parser's positions do not count the mark.
    rules = _child(read_nodes(text), "rules")
    edits: set[Edit] = set()  # Two aliases give the same node.
    if threshold != knob.check.threshold:
        edits.update(_threshold_edits(rules, knob, threshold))
    if destination is None or destination.resolve().parent != path.resolve().parent:
        edits.update(_list_path_edits(rules, text, path.parent))
    if not edits:
        return stored
    for start, end, value in sorted(edits, reverse=True):
        text = text[:start] + value + text[end:]
    with TemporaryDirectory() as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(text.encode())
        if load_policy(draft, lists_in=path.parent).id != knob.policy_at(threshold).id:
            raise ValueError(f"{path}: the threshold of {knob.rule} is shared through a YAML alias: write it out")
    return byte_order_mark + text.encode()


def _threshold_edits(rules: Any, knob: Knob, threshold: float) -> Iterator[Edit]:
    for rule, index in knob.places:
        number = _child(_child(_child(rules, rule), "when").value[index], knob.key)
        end = number.end_mark.index  # A node starts at its anchor, if it has one.
        yield end - len(number.value), end, np.format_float_positional(threshold, trim="0")


def _list_path_edits(rules: Any, text: str, folder: Path) -> Iterator[Edit]:
    lists = (value for _, rule in rules.value for key, value in rule.value if key.value in ("when", "unless"))
    pairs = (pair for conditions in lists for condition in conditions.value for pair in condition.value)
    for key, node in pairs:
        if key.value in ("any_of_file", "none_of_file") and not Path(node.value).expanduser().is_absolute():
            start, end = node.start_mark.index, node.end_mark.index
            anchor = f"{text[start:end].split()[0]} " if text[start] == "&" else ""
            yield start, end, anchor + json.dumps(str((folder / node.value).absolute()), ensure_ascii=False)


def _child(mapping: Any, key: str) -> Any:
    return next(value for name, value in mapping.value if name.value == key)
