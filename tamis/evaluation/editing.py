"""Changes thresholds in the text of a policy, and leaves its layout and comments as they were."""

from codecs import BOM_UTF8
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from policies.loading import load_policy
from policies.yaml_schema import join_surrogates, read_nodes
from tamis.evaluation.aims import Knob


def edited_policy(path: Path, knob: Knob, threshold: float) -> bytes:
    stored = path.read_bytes()
    if threshold == knob.check.threshold:
        return stored
    byte_order_mark = BOM_UTF8 if stored.startswith(BOM_UTF8) else b""
    text = join_surrogates(stored).decode("utf-8-sig")  # The parser's positions do not count the mark.
    rules = _child(read_nodes(text), "rules")
    numbers = [_child(_child(_child(rules, rule), "when").value[index], knob.key) for rule, index in knob.places]
    # A node starts at its anchor, if it has one, and two aliases give the same node.
    for end, size in sorted({(node.end_mark.index, len(node.value)) for node in numbers}, reverse=True):
        text = text[: end - size] + np.format_float_positional(threshold, trim="0") + text[end:]
    with TemporaryDirectory() as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(text.encode())
        if load_policy(draft).id != knob.policy_at(threshold).id:
            raise ValueError(f"{path}: the threshold of {knob.rule} is shared through a YAML alias: write it out")
    return byte_order_mark + text.encode()


def _child(mapping: Any, key: str) -> Any:
    return next(value for name, value in mapping.value if name.value == key)
