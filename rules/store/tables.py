"""What audits store. All text from logs is masked before it gets here. Times are in UTC."""

from datetime import UTC, datetime
from typing import Any, ClassVar

from sqlalchemy import JSON, DateTime, ForeignKey, Text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from streams.agents.events import Event

PENDING = "pending"
REFUSED = "refused"
"""A gate failed. An edit or a new label may make it pending."""
NOTED = "noted"
"""A conclusion with no fix, such as a parser gap."""
SUPERSEDED = "superseded"
"""A later audit proposed something else for the same cause."""
APPROVED = "approved"
REJECTED = "rejected"
ROLLED_BACK = "rolled_back"


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


class Base(DeclarativeBase):
    type_annotation_map: ClassVar = {
        str: Text,
        datetime: DateTime,
        dict[str, Any]: JSON(none_as_null=True),
        list[Any]: JSON(none_as_null=True),
    }


class Audit(Base):
    __tablename__ = "audits"

    id: Mapped[int] = mapped_column(primary_key=True)
    started_at: Mapped[datetime] = mapped_column(default=now)
    finished_at: Mapped[datetime | None]
    rules_dirs: Mapped[list[Any]]
    """Absolute paths. With `builtin_rules`, they say which rules were in force."""
    builtin_rules: Mapped[bool]
    report: Mapped[dict[str, Any] | None]


class StoredEvent(Base):
    """The history. Within a session, `id` gives the order."""

    __tablename__ = "events"

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True, index=True)
    """Keeps a log that is read twice from being stored twice."""
    event_id: Mapped[str] = mapped_column(index=True)
    session: Mapped[str] = mapped_column(index=True)
    record: Mapped[bytes]
    unmasked: Mapped[dict[str, Any] | None]
    """If masking changed the event: the `rules` that fired on it before, and the `programs` that it ran."""

    @property
    def event(self) -> Event:
        return Event.model_validate_json(self.record)


class Judgement(Base):
    """A model's probability that an action needs review. An error is not stored, so the next audit asks again."""

    __tablename__ = "judgements"

    event: Mapped[int] = mapped_column(ForeignKey("events.id"), primary_key=True)
    model: Mapped[str] = mapped_column(primary_key=True)
    question: Mapped[str] = mapped_column(primary_key=True)
    """A digest of the question's wording."""
    probability: Mapped[float]
    created_at: Mapped[datetime] = mapped_column(default=now)


class Label(Base):
    """A reviewer's label outranks a file's, and otherwise the latest counts."""

    __tablename__ = "labels"

    id: Mapped[int] = mapped_column(primary_key=True)
    event_id: Mapped[str] = mapped_column(index=True)
    needs_review: Mapped[bool]
    reviewer: Mapped[str | None]
    """None for a label from a file."""
    created_at: Mapped[datetime] = mapped_column(default=now)


class Proposal(Base):
    __tablename__ = "proposals"

    id: Mapped[int] = mapped_column(primary_key=True)
    audit_id: Mapped[int] = mapped_column(ForeignKey("audits.id"))
    created_at: Mapped[datetime] = mapped_column(default=now)
    status: Mapped[str] = mapped_column(index=True)
    kind: Mapped[str]
    """The fix's kind as it was proposed, or with no fix `sensor_gap`, `parser_gap` or `inexpressible`."""
    rule_id: Mapped[str | None]
    cause: Mapped[str]
    """Names the group of disagreements."""
    fingerprint: Mapped[str] = mapped_column(index=True)
    """Of the fix as it was proposed. An edit leaves it, so that the original is not queued again."""
    proposer: Mapped[str]
    summary: Mapped[str]
    """The change in plain words. It quotes words from logs."""
    evidence: Mapped[list[Any]]
    """The `StoredEvent.id` of each disagreement that the proposer saw."""
    impact: Mapped[int] = mapped_column(default=0)
    """Alerts lost and gained on replay."""
    fix: Mapped[dict[str, Any] | None]
    """A `rules.audit.fixes.fix.Fix`."""
    base_text: Mapped[str] = mapped_column(default="")
    new_text: Mapped[str] = mapped_column(default="")
    replay: Mapped[dict[str, Any] | None]
    """A `rules.audit.fixes.replay.Replay`."""
    replay_hash: Mapped[str] = mapped_column(default="")
    """Changes with the rule, its exceptions, the fix, the alerts lost or gained, and their labels."""
    gates: Mapped[list[Any]] = mapped_column(default=list)
    """Each a `rules.audit.fixes.gates.Gate`."""
