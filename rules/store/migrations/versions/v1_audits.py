"""Audits, the history, judgements, labels and proposals."""

from typing import Any

from alembic import op
from sqlalchemy import JSON, Boolean, Column, DateTime, Double, ForeignKey, Integer, LargeBinary, Text

revision = "1"
down_revision = None


def _required(**kinds: Any) -> list[Column]:
    return [Column(name, kind, nullable=False) for name, kind in kinds.items()]


def upgrade() -> None:
    op.create_table(
        "audits",
        Column("id", Integer, primary_key=True),
        *_required(started_at=DateTime, rules_dirs=JSON, builtin_rules=Boolean),
        Column("finished_at", DateTime),
        Column("report", JSON),
    )
    op.create_table(
        "events",
        Column("id", Integer, primary_key=True),
        Column("key", Text, nullable=False),
        *_required(event_id=Text, session=Text, record=LargeBinary),
        Column("unmasked", JSON),
    )
    op.create_table(
        "judgements",
        Column("event", Integer, ForeignKey("events.id"), primary_key=True),
        Column("model", Text, primary_key=True),
        Column("question", Text, primary_key=True),
        *_required(probability=Double, created_at=DateTime),
    )
    op.create_table(
        "labels",
        Column("id", Integer, primary_key=True),
        *_required(event_id=Text, needs_review=Boolean, created_at=DateTime),
        Column("reviewer", Text),
    )
    op.create_table(
        "proposals",
        Column("id", Integer, primary_key=True),
        Column("audit_id", Integer, ForeignKey("audits.id"), nullable=False),
        *_required(created_at=DateTime, status=Text, kind=Text, cause=Text, fingerprint=Text, proposer=Text),
        *_required(summary=Text, evidence=JSON, impact=Integer, base_text=Text, new_text=Text),
        *_required(replay_hash=Text, gates=JSON),
        Column("rule_id", Text),
        Column("fix", JSON),
        Column("replay", JSON),
    )
    op.create_index("ix_events_key", "events", ["key"], unique=True)
    for table, column in [
        ("events", "event_id"),
        ("events", "session"),
        ("labels", "event_id"),
        ("proposals", "status"),
        ("proposals", "fingerprint"),
    ]:
        op.create_index(f"ix_{table}_{column}", table, [column])
