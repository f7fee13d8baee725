"""Accounts, browser sessions and the append-only history of decisions."""

from alembic import op
from sqlalchemy import JSON, Column, DateTime, ForeignKey, Integer, Text

revision = "2"
down_revision = "1"

_MESSAGE = "'the history of decisions is append-only'"
_TRIGGERS = {
    "sqlite": [
        f"CREATE TRIGGER decisions_no_{name} BEFORE {when} BEGIN SELECT RAISE(ABORT, {_MESSAGE}); END"
        for name, when in {
            "update": "UPDATE ON decisions",
            "delete": "DELETE ON decisions",
            # INSERT OR REPLACE deletes a row without firing the trigger above.
            "replace": "INSERT ON decisions WHEN EXISTS (SELECT 1 FROM decisions WHERE id = NEW.id)",
        }.items()
    ],
    "postgresql": [
        f"CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE {_MESSAGE}; END $$",
        "CREATE TRIGGER decisions_no_change BEFORE UPDATE OR DELETE OR TRUNCATE ON decisions"
        " FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()",
    ],
}


def upgrade() -> None:
    op.create_table(
        "accounts",
        Column("name", Text, primary_key=True),
        Column("token_hash", Text, nullable=False, unique=True),
        Column("created_at", DateTime, nullable=False),
    )
    op.create_table(
        "sessions",
        Column("token_hash", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("reviewer", "via")),
        Column("expires_at", DateTime, nullable=False),
    )
    op.create_table(
        "decisions",
        Column("id", Integer, primary_key=True),
        Column("created_at", DateTime, nullable=False),
        Column("proposal_id", Integer, ForeignKey("proposals.id"), index=True),
        *(Column(name, Text, nullable=False) for name in ("action", "reviewer", "via", "reason", "replay_hash")),
        Column("os_user", Text),
        Column("details", JSON, nullable=False),
    )
    op.create_table("unwritten", Column("decision_id", Integer, ForeignKey("decisions.id"), primary_key=True))
    for statement in _TRIGGERS[op.get_bind().dialect.name]:
        op.execute(statement)
