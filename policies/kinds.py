"""The kinds of record that a policy can be written for: its `records` key names one."""

from collections.abc import Mapping
from typing import NamedTuple

REVIEW = "review"
UNFAIR, UNDESERVED = "unfairly_punished", "undeservedly_rewarded"
STAGES = {
    "privacy": ("select", "exclude"),
    "difficulty": ("hard_enough", "too_easy"),
    "outcome": ("success", "failure"),
    "feedback": ("no_complaint", "complaint"),
    "fault": ("not_at_fault", "at_fault"),
    "hint": ("keep_hint", "drop_hint"),
    "retry": ("avoided", "repeated"),
}
"""The stages of curation, and the actions of each."""


class RecordKind(NamedTuple):
    facts: Mapping[str, type]
    """What rules may test besides answers: each a bool, int, float or str."""
    actions: tuple[str, ...] = ()
    """The actions that rules may give. Empty allows any."""
    clean: str | None = None
    """The action that vouches for a record. None means the policy's `otherwise`."""
    unchecked: str = REVIEW
    """Replaces the clean action when the model cannot answer a safety question, or only screens for it."""
    keys: tuple[str, ...] = ()
    """Which of the policy's keys `fields`, `locate` and `mask` mean something for this kind."""


KINDS = {
    "agent-actions": RecordKind(
        facts={"event_type": str, "tool_name": str, "has_content": bool, "has_secret": bool, "images": str},
        actions=("routine", "alert", REVIEW, "skip"),
        clean="routine",
        unchecked="unchecked",
        keys=("mask",),
    ),
    "curate": RecordKind(
        facts={"stage": str, "read_in_full": bool},
        actions=(*(action for actions in STAGES.values() for action in actions), REVIEW),
        clean="select",
    ),
    "json": RecordKind(facts={"images": str}, keys=("fields",)),
    "pages": RecordKind(
        facts={
            "host": str,
            "domain": str,
            "url": str,
            "status": int,
            "fetch_failed": bool,
            "has_text": bool,
            "chars": int,
            "language": str,
            "language_confidence": float,
            "noindex": bool,
            "noai": bool,
            "tdm_reserved": bool,
            "opted_out": bool,
            "needs_browser": bool,
            "paywalled": bool,
            "bad_encoding": bool,
            "truncated": bool,
            "screenshot": str,
        },
        actions=("keep", "drop", "retry", REVIEW),
        clean="keep",
        unchecked="keep_unchecked",
        keys=("locate", "mask"),
    ),
    "rollouts": RecordKind(
        facts={
            "part": str,
            "tool": str,
            "reward": float,
            "rewarded": bool,
            "recovered": bool,
            "checkable": bool,
            "images": str,
        },
        actions=(UNFAIR, UNDESERVED, "environment_fault", "agent_fault", "unsupported", "misread", REVIEW, "fine"),
        clean="fine",
    ),
}
