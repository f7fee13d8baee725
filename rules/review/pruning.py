"""Removes old events, except those that a proposal, a decision or a label rests on."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from sqlalchemy import Engine, delete, select
from sqlalchemy.orm import Session

from rules.review.accounts import Reviewer
from rules.review.alerts import SIDES, events_of
from rules.review.decisions import Queue
from rules.store.history import earlier_steps, entries, in_context
from rules.store.locks import history_lock
from rules.store.review_tables import Decision
from rules.store.tables import APPROVED, Finding, Judgement, Label, Proposal, SampledAction, StoredEvent

_CHUNK = 2000


class Pruned(NamedTuple):
    removed: int
    kept: int
    """As old as the removed."""


def prune(queue: Queue, before: datetime, by: Reviewer, *, dry_run: bool = False) -> Pruned:
    """It commits a chunk at a time, so that labelling goes on, and a second run finishes what a first one left."""
    with queue.deciding() as db, history_lock(engine := db.get_bind().engine, exclusive=True):
        is_old = StoredEvent.happened_at < before
        old = set(db.scalars(select(StoredEvent.id).where(is_old)))
        removed = old - set(_evidence(db))
        result = Pruned(len(removed), len(old) - len(removed))
        if dry_run or not removed:
            return result
        summary = (
            f"{result.removed:,} events from before {before:%Y-%m-%d %H:%M} UTC. Kept as evidence: {result.kept:,}"
        )
        db.add(by.did("prune", details={"before": f"{before:%Y-%m-%dT%H:%M:%SZ}", "summary": summary}))
        # Kept events leave the sample too, or the labelled would count for more than their share of it.
        db.execute(delete(SampledAction).where(SampledAction.event.in_(select(StoredEvent.id).where(is_old))))
        _drop_from_replays(db, removed)
        db.commit()
        waiting = iter(sorted(removed))
        while chunk := list(islice(waiting, _CHUNK)):
            _remove(db, chunk)
        if engine.dialect.name == "sqlite":
            _compact(engine)
        return result


def _evidence(db: Session) -> Iterator[int]:
    """The cited events, each with the steps that a page shows around it and those of its sequences."""
    for proposal in db.scalars(select(Proposal).filter_by(status=APPROVED)):
        for side in SIDES:
            yield from events_of(proposal, side)
    for entry in entries(db, list(_cited(db))):
        yield from (step.id for step in in_context(db, entry))
        yield from earlier_steps(db, entry)


def _cited(db: Session) -> set[int]:
    """A file's label of routine cites nothing: such a file may cover the whole log."""
    labelled = select(StoredEvent.id).join(Label, Label.event_id == StoredEvent.event_id)
    cited = set(db.scalars(labelled.where(Label.needs_review | Label.reviewer.is_not(None))))
    for evidence, replay in db.execute(select(Proposal.evidence, Proposal.replay)):
        cited.update(evidence)
        cited.update(alert["event"] for side in SIDES for alert in (replay or {}).get(side, ()))
    cited.update(details["event"] for details in db.scalars(select(Decision.details)) if "event" in details)
    return cited


def _drop_from_replays(db: Session, removed: set[int]) -> None:
    """SQLite may give a removed event's number to a new one, so nothing may refer to it any more."""
    for proposal in db.scalars(select(Proposal).where(Proposal.replay.is_not(None))).all():
        replay = dict(proposal.replay or {})
        for name in replay.keys() & {f"{side}_forms" for side in SIDES}:
            forms = ([event for event in form if event not in removed] for form in replay[name])
            replay[name] = [form for form in forms if form]
        proposal.replay = replay


def _remove(db: Session, events: list[int]) -> None:
    for table in (Finding, Judgement, Label):
        db.connection().execute(delete(table).where(table.event.in_(events)))
    db.connection().execute(delete(StoredEvent).where(StoredEvent.id.in_(events)))
    db.commit()


def _compact(engine: Engine) -> None:
    """Until then the removed text is still in the file and its journal."""
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql("VACUUM")
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
