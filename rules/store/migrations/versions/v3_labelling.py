"""The time of each event, findings, the sample to label, and labels that can be undone."""

from datetime import UTC, datetime

import orjson
from alembic import op
from sqlalchemy import JSON, Column, DateTime, Double, ForeignKey, Integer, Text, bindparam, column, select, table

from rules.store.tables import utc_time

revision = "3"
down_revision = "2"

_CHUNK = 5000


def upgrade() -> None:
    _date_events()
    op.create_index("ix_events_session_id", "events", ["session", "id"])
    op.drop_index("ix_events_session", "events")
    op.add_column("audits", Column("policy", JSON))
    op.add_column("labels", Column("event", Integer))
    op.add_column("labels", Column("batch", Text))
    op.create_index("ix_labels_reviewer_id", "labels", ["reviewer", "id"])
    op.create_table(
        "fired_rules",
        Column("id", Text, primary_key=True),
        Column("title", Text, nullable=False),
        Column("severity", Text, nullable=False),
    )
    op.create_table(
        "findings",
        Column("event", Integer, ForeignKey("events.id"), primary_key=True),
        Column("rule_id", Text, ForeignKey("fired_rules.id"), primary_key=True),
        Column("session", Text, nullable=False),
        Column("happened_at", DateTime, nullable=False),
        Column("earlier", JSON, nullable=False),
    )
    op.create_index("ix_findings_rule_session", "findings", ["rule_id", "session", "happened_at"])
    op.create_table(
        "sample",
        Column("event", Integer, ForeignKey("events.id"), primary_key=True),
        Column("audit_id", Integer, ForeignKey("audits.id"), nullable=False),
        Column("group_number", Integer, nullable=False),
        Column("weight", Double, nullable=False),
        Column("rules", JSON, nullable=False),
    )


def _date_events() -> None:
    """An event with no time of its own gets that of the migration."""
    today = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}"
    op.add_column("events", Column("happened_at", DateTime, nullable=False, server_default=today))
    events = table("events", column("id"), column("record"), column("happened_at", DateTime))
    read = select(events.c.id, events.c.record).order_by(events.c.id).limit(_CHUNK)
    write = events.update().where(events.c.id == bindparam("number"))
    connection, last = op.get_bind(), 0
    while chunk := connection.execute(read.where(events.c.id > last)).all():
        times = {number: utc_time(orjson.loads(record).get("timestamp", "")) for number, record in chunk}
        if dated := [{"number": number, "happened_at": time} for number, time in times.items() if time]:
            connection.execute(write, dated)
        last = chunk[-1].id
