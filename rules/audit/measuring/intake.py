"""Stores an audit's events, masked, and notes what the rules in force made of each action."""

from collections.abc import Container, Iterable
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from policies.masking.events import mask_event
from policies.masking.text import mask_secrets
from rules.engine.matching import Engine, Scanner, shell_of
from rules.store.history import upsert
from rules.store.tables import StoredEvent
from streams.agents.events import Event
from streams.agents.values import digest

_CHUNK = 2000


class Action(NamedTuple):
    """A call, or another event that is flagged or labelled, as the rules saw it before masking."""

    id: int
    session: str
    rules: tuple[str, ...]
    gaps: tuple[str, ...]
    task: int | None
    """The user's last message before it."""


def take_in(db: Session, events: Iterable[Event], engine: Engine, labelled: Container[str] = ()) -> list[Action]:
    scanner, source = Scanner(engine), iter(events)
    actions: dict[int, Action] = {}
    tasks: dict[str, int] = {}
    while chunk := list(islice(source, _CHUNK)):
        outcomes = [scanner.feed(event) for event in chunk]
        fired = [tuple(match.rule.id for match in outcome.matches) for outcome in outcomes]
        rows = list(map(_row, chunk, fired))
        ids = _store(db, rows)
        for outcome, rules, row in zip(outcomes, fired, rows, strict=True):
            event, number, session = outcome.event, ids[row["key"]], row["session"]
            if event.is_call or rules or event.event_id in labelled:
                actions.setdefault(number, Action(number, session, rules, tuple(outcome.gaps), tasks.get(session)))
            if event.event_type == "prompt.user":
                tasks[session] = number
    return list(actions.values())


def _store(db: Session, rows: list[dict[str, Any]]) -> dict[str, int]:
    unique = {row["key"]: row for row in rows}
    upsert(db, StoredEvent, unique.values(), ["key"], "unmasked")
    ids = dict(db.execute(select(StoredEvent.key, StoredEvent.id).where(StoredEvent.key.in_(unique))).all())
    db.commit()
    return ids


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
