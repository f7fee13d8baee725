"""Labels from files: `{"id": EVENT_ID, "labels": {"needs_review": true}}` on each line."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from policies.labels import LabelBook
from policies.policy import Policy
from rules.store.tables import Label, StoredEvent

QUESTION = "needs_review"


def read_labels(paths: Sequence[Path], policy: Policy) -> dict[str, bool]:
    """A later label outranks an earlier one. Labels for other questions are passed over."""
    book = LabelBook(policy)
    for path in paths:
        book.read([str(path)])
    return {
        name.replace("\0", ""): label.values[QUESTION] == "true"
        for name, label in book.labels.items()
        if QUESTION in label.values
    }


def store_labels(db: Session, labels: Mapping[str, bool]) -> int:
    """Add those that are new or have changed. Returns how many name no stored event."""
    from_files = select(Label.event_id, Label.needs_review).where(Label.reviewer.is_(None)).order_by(Label.id)
    stored = dict(db.execute(from_files).all())
    if rows := [
        {"event_id": name, "needs_review": value} for name, value in labels.items() if stored.get(name) != value
    ]:
        db.execute(insert(Label), rows)
        db.commit()
    matched = select(Label.event_id).join(StoredEvent, StoredEvent.event_id == Label.event_id)
    return len(labels.keys() - set(db.scalars(matched)))
