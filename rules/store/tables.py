"""What audits store. All text from logs is masked before it gets here. Times are in UTC."""

from datetime import UTC, datetime
from typing import Any, ClassVar

from sqlalchemy import JSON, DateTime, ForeignKey, Index, Text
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


def utc_time(timestamp: str) -> datetime | None:
    """An ISO date as the tables hold it, or None if it is not one. A time with no zone is in UTC."""
    try:
        moment = datetime.fromisoformat(timestamp)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None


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
    policy: Mapped[dict[str, Any] | None]
    """The question, and the probabilities from which a model's answer counts."""


class StoredEvent(Base):
    """The history. Within a session, `id` gives the order."""

    __tablename__ = "events"
    __table_args__ = (Index("ix_events_session_id", "session", "id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True, index=True)
    """Keeps a log that is read twice from being stored twice."""
    event_id: Mapped[str] = mapped_column(index=True)
    session: Mapped[str]
    happened_at: Mapped[datetime] = mapped_column(default=now)
    """If the log does not say, when it was first stored."""
    record: Mapped[bytes]
    unmasked: Mapped[dict[str, Any] | None]
    """If masking changed the event: the `rules` that fired on it before, and the `programs` that it ran."""

    @property
    def event(self) -> Event:
        return Event.model_validate_json(self.record)


class FiredRule(Base):
    """A rule that has findings, as it was when it last fired."""

    __tablename__ = "fired_rules"

    id: Mapped[str] = mapped_column(primary_key=True)
    title: Mapped[str]
    severity: Mapped[str]


class Finding(Base):
    """A rule fired on an event, in the last audit that read the event."""

    __tablename__ = "findings"
    __table_args__ = (Index("ix_findings_rule_session", "rule_id", "session", "happened_at"),)

    event: Mapped[int] = mapped_column(ForeignKey("events.id"), primary_key=True)
    rule_id: Mapped[str] = mapped_column(ForeignKey("fired_rules.id"), primary_key=True)
    session: Mapped[str]
    happened_at: Mapped[datetime]
    """With `session`, a copy of the event's, so that one index answers the findings pages."""
    earlier: Mapped[list[Any]]
    """For a sequence, the `event_id` of each step before this one."""


class SampledAction(Base):
    """An action that the last audit drew at random, for people to label."""

    __tablename__ = "sample"

    event: Mapped[int] = mapped_column(ForeignKey("events.id"), primary_key=True)
    audit_id: Mapped[int] = mapped_column(ForeignKey("audits.id"))
    group_number: Mapped[int]
    """Similar actions share one. The most useful group is 1."""
    weight: Mapped[float]
    """How many of the audit's actions it stands for."""
    rules: Mapped[list[Any]]
    """Those that fired on it."""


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
    __table_args__ = (Index("ix_labels_reviewer_id", "reviewer", "id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    event_id: Mapped[str] = mapped_column(index=True)
    needs_review: Mapped[bool]
    reviewer: Mapped[str | None]
    """None for a label from a file."""
    event: Mapped[int | None]
    """The `StoredEvent.id` that a reviewer saw. Without it, the label is for every event with its `event_id`."""
    batch: Mapped[str | None]
    """Shared by the labels of one key press, which are undone together."""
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
