"""What the review queue stores. Of a token, only its hash is kept."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from rules.store.tables import Base, now


class Account(Base):
    __tablename__ = "accounts"

    name: Mapped[str] = mapped_column(primary_key=True)
    token_hash: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[datetime] = mapped_column(default=now)


class BrowserSession(Base):
    __tablename__ = "sessions"

    token_hash: Mapped[str] = mapped_column(primary_key=True)
    reviewer: Mapped[str]
    via: Mapped[str]
    expires_at: Mapped[datetime]


class Decision(Base):
    """Who did what. The database refuses to change or delete a row."""

    __tablename__ = "decisions"

    id: Mapped[int] = mapped_column(primary_key=True)
    created_at: Mapped[datetime] = mapped_column(default=now)
    proposal_id: Mapped[int | None] = mapped_column(ForeignKey("proposals.id"), index=True)
    """None for a change of accounts."""
    action: Mapped[str]
    reviewer: Mapped[str]
    via: Mapped[str]
    """How the reviewer was known: `cli`, `token`, `link` or `proxy`."""
    os_user: Mapped[str | None]
    """Set on the command line."""
    reason: Mapped[str] = mapped_column(default="")
    replay_hash: Mapped[str] = mapped_column(default="")
    details: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """An approval or a rollback has its `folder`, and the `files` with their text before and after."""


class Unwritten(Base):
    """A decision whose files may not all be in place. A row outlives its command only after a crash."""

    __tablename__ = "unwritten"

    decision_id: Mapped[int] = mapped_column(ForeignKey("decisions.id"), primary_key=True)
