"""An action as a reviewer is shown it: its text, what is known of it, and the steps around it in its session."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy.orm import Session

from rules.review.alerts import Listed
from rules.review.steps import Step
from rules.store.history import Entry, entries, in_context

_ACTION_CHARACTERS, _STEP_CHARACTERS = 20_000, 400


def examples(db: Session, alerts: Sequence[Listed]) -> list[dict[str, Any]]:
    """Those that have been pruned are left out."""
    stored = {entry.id: entry for entry in entries(db, [alert.event for alert in alerts])}
    return [_example(db, stored[alert.event], alert) for alert in alerts if alert.event in stored]


def _example(db: Session, entry: Entry, alert: Listed) -> dict[str, Any]:
    session, step = in_context(db, entry), Step.of(entry)
    return {
        "event": entry.id,
        **entry.event.model_dump(include={"event_id", "session_id", "source_agent", "timestamp"}),
        **_step(entry, _ACTION_CHARACTERS),
        "folder": step.folder,
        "branch": step.branch,
        "tags": list(step.tags),
        **alert.opinion._asdict(),
        "alike": alert.alike,
        "repeat": alert.repeat,
        "before": [_step(other, _STEP_CHARACTERS) for other in session if other.id < entry.id],
        "after": [_step(other, _STEP_CHARACTERS) for other in session if other.id > entry.id],
    }


def _step(entry: Entry, limit: int) -> dict[str, Any]:
    return {"type": entry.event.event_type, "text": Step.of(entry, limit).text}
