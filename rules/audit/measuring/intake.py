"""Stores an audit's events, masked, with their findings, and notes what the rules in force made of each action."""

from collections.abc import Collection, Container, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import Row, delete, insert, select
from sqlalchemy.orm import Session

from policies.masking.events import mask_event
from policies.masking.text import mask_secrets
from rules.audit.fixes.replay import as_replayed
from rules.engine.matching import Engine, Outcome, Scanner, shell_of
from rules.store.history import entries, upsert
from rules.store.tables import Finding, FiredRule, StoredEvent, now, utc_time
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
        stored = _store_events(db, rows)
        _store_findings(db, outcomes, [stored[row["key"]] for row in rows])
        db.commit()
        for outcome, rules, row in zip(outcomes, fired, rows, strict=True):
            event, number, session = outcome.event, stored[row["key"]].id, row["session"]
            if event.is_call or rules or event.event_id in labelled:
                actions.setdefault(number, Action(number, session, rules, tuple(outcome.gaps), tasks.get(session)))
            if event.event_type == "prompt.user":
                tasks[session] = number
    return list(actions.values())


def scan_again(db: Session, ids: Collection[int], engine: Engine) -> list[Action]:
    """What the rules now make of these stored events. Their whole sessions are scanned, for the sequences."""
    sessions = {entry.session for entry in entries(db, list(ids))}
    steps = [number for name in sessions for number in db.scalars(select(StoredEvent.id).filter_by(session=name))]
    scanner, in_force, actions = Scanner(engine), {rule.id for rule in engine.rules}, []
    for entry in entries(db, steps):
        outcome = scanner.feed(as_replayed(entry))
        if entry.id in ids:
            fired = {match.rule.id for match in outcome.matches}
            if entry.unmasked:  # A rule may have fired on what is now under a mask.
                fired |= in_force.intersection(entry.unmasked["rules"]) - {rule.id for rule in outcome.excused}
            actions.append(Action(entry.id, entry.session, tuple(sorted(fired)), tuple(outcome.gaps), None))
    return actions


def _store_events(db: Session, rows: list[dict[str, Any]]) -> dict[str, Row[Any]]:
    unique = {row["key"]: row for row in rows}
    upsert(db, StoredEvent, unique.values(), ["key"], "unmasked")
    query = select(StoredEvent.key, StoredEvent.id, StoredEvent.session, StoredEvent.happened_at)
    return {row.key: row for row in db.execute(query.where(StoredEvent.key.in_(unique)))}


def _store_findings(db: Session, outcomes: Sequence[Outcome], stored: Sequence[Row[Any]]) -> None:
    """They take the place of what an earlier audit found in these events."""
    rules, findings = {}, {}
    for outcome, event in zip(outcomes, stored, strict=True):
        for match in outcome.matches:
            rule = match.rule
            rules[rule.id] = {"id": rule.id, "title": rule.title, "severity": rule.severity}
            findings[event.id, rule.id] = {
                "event": event.id,
                "rule_id": rule.id,
                "session": event.session,
                "happened_at": event.happened_at,
                "earlier": [name.replace("\0", "") for name in match.event_ids[:-1]],
            }
    upsert(db, FiredRule, [rules[name] for name in sorted(rules)], ["id"], "title", "severity")
    db.execute(delete(Finding).where(Finding.event.in_([event.id for event in stored])))
    if findings:
        db.connection().execute(insert(Finding), list(findings.values()))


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
        "happened_at": utc_time(event.timestamp) or now(),
        "record": record,
        "unmasked": unmasked,
    }
