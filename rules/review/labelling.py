"""The last audit's sample, the labels that reviewers give it, and their undoing."""

import secrets
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from rules.audit.measuring.estimates import Misses, Precision, Weighted, summarise
from rules.audit.measuring.sampling import UNFLAGGED
from rules.review.accounts import Reviewer
from rules.store.history import Opinion, opinions
from rules.store.tables import Audit, Label, SampledAction, StoredEvent


class Sampled(NamedTuple):
    event: int
    rules: list[str]
    weight: float
    opinion: Opinion

    @property
    def strata(self) -> list[str]:
        return self.rules or [UNFLAGGED]


class Sample(NamedTuple):
    audit: Audit
    groups: dict[int, list[Sampled]]
    """By number, the most useful first."""

    @property
    def actions(self) -> list[Sampled]:
        return [action for group in self.groups.values() for action in group]

    def numbers(self, rule: str) -> list[int]:
        """Of the groups that a rule flagged. With no rule, of all."""
        return [number for number, group in self.groups.items() if not rule or rule in group[0].strata]

    def is_done(self, number: int) -> bool:
        return all(action.opinion.label is not None for action in self.groups[number])

    def next_to_label(self, rule: str, start: int) -> int | None:
        """From `start` on, and then those that were skipped."""
        waiting = [number for number in self.numbers(rule) if not self.is_done(number)]
        return min(waiting, key=lambda number: (number < start, number), default=None)

    def estimates(self) -> tuple[list[Precision], Misses]:
        """By the labels alone."""
        actions = self.actions
        items = [Weighted(action.rules, action.weight, action.opinion.label) for action in actions]
        sizes = defaultdict[str, float](float)  # The audit's own counts include events that may have been pruned.
        for action in actions:
            for name in action.strata:
                sizes[name] += action.weight
        unflagged = round(sizes.pop(UNFLAGGED, 0))
        alerts = {name: round(sizes[name]) for name in sorted(sizes, key=lambda name: (-sizes[name], name))}
        return summarise(items, alerts, unflagged)


def load_sample(db: Session) -> Sample | None:
    rows = db.execute(select(SampledAction.__table__).order_by(SampledAction.group_number, SampledAction.event)).all()
    if not rows:
        return None
    known, groups = opinions(db, [row.event for row in rows]), defaultdict(list)
    for row in rows:
        groups[row.group_number].append(Sampled(row.event, row.rules, row.weight, known.get(row.event, Opinion())))
    return Sample(db.get_one(Audit, rows[0].audit_id), dict(groups))


def group_of(db: Session, event: int) -> int | None:
    return db.scalar(select(SampledAction.group_number).filter_by(event=event))


def add_labels(db: Session, events: Sequence[int], needs_review: bool, by: Reviewer, *, replace: bool) -> list[int]:
    """Routine takes the place of needs-review only with `replace`: a colleague may have given that label meanwhile.

    Returns the events that were spared for that reason.
    """
    known = {} if replace or needs_review else opinions(db, events)
    spared = [number for number, opinion in known.items() if opinion.label]
    batch = secrets.token_hex(8)
    db.add_all(
        Label(event=number, event_id=event_id, needs_review=needs_review, reviewer=by.name, batch=batch)
        for number, event_id in db.execute(
            select(StoredEvent.id, StoredEvent.event_id).where(StoredEvent.id.in_(events))
        )
        if number not in spared
    )
    db.commit()
    return spared


def last_labels(db: Session, by: Reviewer) -> Sequence[Label]:
    """Those of the reviewer's last key press that has not been undone."""
    own = select(Label).filter_by(reviewer=by.name).where(Label.batch.is_not(None))
    last = db.scalars(own.order_by(Label.id.desc()).limit(1)).first()
    return db.scalars(own.filter_by(batch=last.batch)).all() if last else []


def undo(db: Session, batch: str, by: Reviewer) -> list[int]:
    """Remove the reviewer's own labels of one key press, so that any earlier ones count again. Returns their events."""
    events = db.scalars(delete(Label).filter_by(reviewer=by.name, batch=batch).returning(Label.event)).all()
    db.commit()
    return list(filter(None, events))


def labellers(db: Session, events: Sequence[int]) -> dict[int, str]:
    """For those of these events that reviewers labelled one by one or in groups, who did so last."""
    query = select(Label.event, Label.reviewer).join(StoredEvent, StoredEvent.event_id == Label.event_id)
    rows = db.execute(query.where(StoredEvent.id.in_(events), Label.event == StoredEvent.id).order_by(Label.id))
    return {event: reviewer for event, reviewer in rows if event and reviewer}
