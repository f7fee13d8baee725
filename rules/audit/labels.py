"""Labels from files: `{"id": EVENT_ID, "labels": {"needs_review": true}}` on each line."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from model_runtime.answers import option_keys
from policies.policy import Policy
from policies.tuning.labels import LabelBook
from rules.store.tables import Label, StoredEvent

QUESTION = "needs_review"


class _Book(LabelBook):
    def verdicts(self) -> dict[str, bool]:
        """By the id as it was written. The book also lists a label under its masked id, later."""
        ids = {label: name for name, label in reversed(self._labels.items())}
        yes = option_keys(self.policy.questions[QUESTION])[1]
        return {name.strip().replace("\0", ""): label.values[QUESTION] == yes for label, name in ids.items()}


def read_labels(paths: Sequence[Path], policy: Policy) -> dict[str, bool]:
    """A later label outranks an earlier one. Labels for other questions are passed over."""
    labels: dict[str, bool] = {}
    for path in paths:
        book = _Book(policy)
        try:
            book.read([str(path)])
        except ValueError as error:
            problem = re.split(r"(?:, or|\.) --label-", str(error))[0]  # An audit has none of these flags.
            raise ValueError(problem if path.name in problem else f"{path}: {problem}") from None
        labels |= book.verdicts()
    return labels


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
