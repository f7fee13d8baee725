"""The kinds of record that a policy can be written for: its `records` key names one."""

from collections.abc import Mapping
from typing import NamedTuple

REVIEW = "review"


class RecordKind(NamedTuple):
    facts: Mapping[str, type]
    """What rules may test besides answers."""
    actions: tuple[str, ...] = ()
    """The actions that rules may give. Empty allows any."""
    clean: str | None = None
    """The action that vouches for a record. None means the policy's `otherwise`."""
    unchecked: str = REVIEW
    """Replaces the clean action when the model cannot answer a safety question."""


KINDS = {
    "pages": RecordKind(
        facts={"status": int, "fetch_failed": bool, "has_text": bool, "chars": int, "language": str, "noindex": bool},
        actions=("keep", "drop", "retry", REVIEW),
        clean="keep",
        unchecked="keep_unchecked",
    ),
    "json": RecordKind(facts={}),
}
