"""Writes and reads the stored events, and what labels and models say of them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import func, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from rules.engine.shell.commands import Shell
from rules.store.tables import Base, Finding, Judgement, Label, StoredEvent
from streams.agents.events import Event

_CHUNK = 2000
_IDS_IN_A_QUERY = 10_000
_STEPS_BEFORE, _STEPS_AFTER, _LOOK_BACK = 4, 2, 40


class Opinion(NamedTuple):
    """What is known of whether an action needs review."""

    label: bool | None = None
    probability: float | None = None
    """From the model that judged it last."""


class Entry(NamedTuple):
    """A `StoredEvent`, decoded."""

    id: int
    session: str
    event: Event
    unmasked: dict[str, Any] | None = None
    shell: Shell | None = None
    """Its parsed commands, for a caller that keeps a history in memory."""


_ENTRY = select(StoredEvent.id, StoredEvent.session, StoredEvent.record, StoredEvent.unmasked)


def _entries(db: Session, query: Any) -> Iterator[Entry]:
    for number, session, record, unmasked in db.connection().execute(query):
        yield Entry(number, session, Event.model_validate_json(record), unmasked)


def all_entries(db: Session) -> Iterator[Entry]:
    """The whole history in order, a chunk at a time."""
    last, count = 0, 0
    while chunk := list(_entries(db, _ENTRY.where(StoredEvent.id > last).order_by(StoredEvent.id).limit(_CHUNK))):
        yield from chunk
        last, count = chunk[-1].id, count + len(chunk)
        if report := db.info.get("report_reading"):
            report(count)


def report_reading(db: Session, report: Callable[[int], None]) -> None:
    """Have each pass of `all_entries` in this session say how many events it has been through."""
    db.info["report_reading"] = report


def entries(db: Session, ids: Sequence[int]) -> Iterator[Entry]:
    """In the order of the history."""
    ids = sorted(ids)
    for start in range(0, len(ids), _CHUNK):
        yield from _entries(db, _ENTRY.where(StoredEvent.id.in_(ids[start : start + _CHUNK])).order_by(StoredEvent.id))


def around(db: Session, entry: Entry, before: int, after: int = 0) -> list[Entry]:
    """An entry between its neighbours in its session."""
    own = _ENTRY.where(StoredEvent.session == entry.session)
    earlier = _entries(db, own.where(StoredEvent.id < entry.id).order_by(StoredEvent.id.desc()).limit(before))
    later = _entries(db, own.where(StoredEvent.id > entry.id).order_by(StoredEvent.id).limit(after))
    return [*reversed(list(earlier)), entry, *later]


def in_context(db: Session, entry: Entry) -> list[Entry]:
    """An entry between the steps that a reviewer is shown with it. They start with the user's last message."""
    session = around(db, entry, _LOOK_BACK, _STEPS_AFTER)
    start = max(0, sum(step.id < entry.id for step in session) - _STEPS_BEFORE)
    prompts = [step for step in session[:start] if step.event.event_type == "prompt.user"]
    return prompts[-1:] + session[start:]


def earlier_steps(db: Session, entry: Entry) -> list[int]:
    """The events that led up to this one, in the sequences that fired on it."""
    cited = {name for names in db.scalars(select(Finding.earlier).filter_by(event=entry.id)) for name in names}
    same_session = select(StoredEvent.id).filter_by(session=entry.session)
    return list(db.scalars(same_session.where(StoredEvent.event_id.in_(cited)))) if cited else []


def opinions(db: Session, ids: Collection[int] | None = None) -> dict[int, Opinion]:
    """By `StoredEvent.id`, for those of these events, or of all, that have a label or a judgement."""
    if ids is not None and len(ids) > _IDS_IN_A_QUERY:  # A replay may list most of the history, and few have either.
        known = opinions(db)
        return {number: known[number] for number in known.keys() & ids}
    judged = select(Judgement.event, Judgement.probability).order_by(Judgement.created_at)
    labelled = (
        select(StoredEvent.id, Label.needs_review)
        .join(Label, Label.event_id == StoredEvent.event_id)
        .where(Label.event.is_(None) | (Label.event == StoredEvent.id))
        .order_by(Label.reviewer.is_not(None), Label.id)
    )
    if ids is not None:
        judged, labelled = judged.where(Judgement.event.in_(ids)), labelled.where(StoredEvent.id.in_(ids))
    probabilities, labels = dict(db.execute(judged).all()), dict(db.execute(labelled).all())
    return {number: Opinion(labels.get(number), probabilities.get(number)) for number in labels.keys() | probabilities}


def upsert(db: Session, table: type[Base], rows: Iterable[dict[str, Any]], keys: Sequence[str], *updated: str) -> None:
    """Insert rows. One whose `keys` are already there only sets the `updated` columns that it has a value for."""
    if rows := list(rows):
        statement: Any = (sqlite if db.get_bind().dialect.name == "sqlite" else postgresql).insert(table)
        changes = {name: func.coalesce(statement.excluded[name], getattr(table, name)) for name in updated}
        db.connection().execute(statement.on_conflict_do_update(index_elements=keys, set_=changes), rows)
