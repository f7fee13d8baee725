"""Stores an audit's events, masked, and notes what the rules in force made of each action."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from policies.event_masking import mask_event
from policies.masking import mask_secrets
from rules.engine import Engine, Scanner, shell_of
from rules.store.history import upsert
from rules.store.tables import StoredEvent
from streams.agents.events import Event
from streams.agents.values import digest

_CHUNK = 2000


class Action(NamedTuple):
    """A call, or any other event that a rule flagged, as the rules saw it before masking."""

    id: int
    session: str
    rules: tuple[str, ...]
    gaps: tuple[str, ...]


def take_in(db: Session, events: Iterable[Event], engine: Engine) -> list[Action]:
    scanner, source = Scanner(engine), iter(events)
    actions: dict[int, Action] = {}
    while chunk := list(islice(source, _CHUNK)):
        rows: dict[str, dict[str, Any]] = {}
        found = {}
        for event in chunk:
            outcome = scanner.feed(event)
            fired = tuple(match.rule.id for match in outcome.matches)
            row = _row(event, fired)
            rows.setdefault(row["key"], row)
            if event.is_call or fired:
                found.setdefault(row["key"], (row["session"], fired, tuple(outcome.gaps)))
        upsert(db, StoredEvent, rows.values(), ["key"], "unmasked")
        ids = dict(db.execute(select(StoredEvent.key, StoredEvent.id).where(StoredEvent.key.in_(found))).all())
        db.commit()
        for key, fields in found.items():
            actions.setdefault(ids[key], Action(ids[key], *fields))
    return list(actions.values())


def _row(event: Event, fired: tuple[str, ...]) -> dict[str, Any]:
    masked = mask_event(event)
    record, unmasked = masked.to_json(), None
    if vars(masked) != vars(event):
        programs = {mask_secrets(command.name) for command in shell_of(event).commands} if fired else ()
        unmasked = {"rules": fired, "programs": sorted(programs)}
    return {
        # Logs from different machines may use the same ids.
        "key": digest(event.event_id, event.session_id, event.event_type, masked.command, masked.file_path, masked.url),
        "event_id": event.event_id.replace("\0", ""),  # PostgreSQL's text cannot hold one.
        "session": digest(event.source_agent, event.session_id or event.event_id),
        "record": record,
        "unmasked": unmasked,
    }
