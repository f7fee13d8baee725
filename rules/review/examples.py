"""An action as a reviewer is shown it: its text, what is known of it, and the steps around it in its session."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy.orm import Session

from rules.audit.fixes.replay import action_of
from rules.review.alerts import Listed
from rules.store.history import Entry, around, entries
from streams.agents.events import Event

_STEPS_BEFORE, _STEPS_AFTER, _LOOK_BACK = 4, 2, 40
_ACTION_CHARACTERS, _STEP_CHARACTERS = 20_000, 400


def examples(db: Session, alerts: Sequence[Listed]) -> list[dict[str, Any]]:
    """Those that have been pruned are left out."""
    stored = {entry.id: entry for entry in entries(db, [alert.event for alert in alerts])}
    return [_example(db, stored[alert.event], alert) for alert in alerts if alert.event in stored]


def _example(db: Session, entry: Entry, alert: Listed) -> dict[str, Any]:
    session = around(db, entry, _LOOK_BACK, _STEPS_AFTER)
    earlier = [other.event for other in session if other.id < entry.id]
    later = [other.event for other in session if other.id > entry.id]
    task = [event for event in earlier[:-_STEPS_BEFORE] if event.event_type == "prompt.user"][-1:]
    return {
        "event": entry.id,
        **entry.event.model_dump(include={"event_id", "session_id", "source_agent", "timestamp"}),
        **_step(entry.event, _ACTION_CHARACTERS),
        **alert.opinion._asdict(),
        "alike": alert.alike,
        "repeat": alert.repeat,
        "before": [_step(event, _STEP_CHARACTERS) | {"type": "earlier prompt"} for event in task]
        + [_step(event, _STEP_CHARACTERS) for event in earlier[-_STEPS_BEFORE:]],
        "after": [_step(event, _STEP_CHARACTERS) for event in later],
    }


def _step(event: Event, limit: int) -> dict[str, Any]:
    text = _said(event)
    if len(text) > limit:
        text = f"{text[: limit // 2]} [{len(text) - limit:,} characters left out] {text[-limit // 2 :]}"
    return {"type": event.event_type, "text": text}


def _said(event: Event) -> str:
    if event.event_type == "tool.call":
        return f"{action_of(event)} {event.tool_input}".strip()
    return action_of(event) if event.is_call else event.text or event.command
