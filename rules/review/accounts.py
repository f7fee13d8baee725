"""Who a reviewer is: accounts, their tokens, and browser sessions."""

import hashlib
import os
import pwd
import secrets
from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from rules.store.review_tables import Account, BrowserSession, Decision
from rules.store.tables import now

SESSION_LIFE = timedelta(hours=12)


class Reviewer(NamedTuple):
    name: str
    via: str
    os_user: str | None = None

    def did(self, action: str, **columns: Any) -> Decision:
        return Decision(action=action, reviewer=self.name, via=self.via, os_user=self.os_user, **columns)


def os_user() -> str:
    """By the process's id: $USER is the caller's to set."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid {os.getuid()}"


def checked_name(name: str) -> str:
    if not (0 < len(name := name.strip()) <= 200 and name.isprintable()):
        raise ValueError("a reviewer's name is 1 to 200 printable characters")
    return name


def new_token() -> str:
    return f"tamis_{secrets.token_urlsafe(32)}"


def hashed(token: str) -> str:
    """Tokens are 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(token.strip().encode(errors="replace")).hexdigest()


def count_accounts(db: Session) -> int:
    return db.scalar(select(func.count()).select_from(Account)) or 0


def holder_of(db: Session, token: str) -> str | None:
    return db.scalar(select(Account.name).filter_by(token_hash=hashed(token)))


def at_terminal(db: Session, name: str | None, token: str | None) -> Reviewer:
    """Until there is an account, whoever can open the database may decide, under any name."""
    if not token:
        if count_accounts(db):
            raise ValueError("this queue has accounts: give your token in TAMIS_TOKEN or --token")
        return Reviewer(checked_name(os_user() if name is None else name), "cli", os_user())
    if not (holder := holder_of(db, token)):
        raise ValueError("the token belongs to no account")
    if name not in (None, holder):
        raise ValueError(f"the token is not that of {name}")
    return Reviewer(holder, "token", os_user())


def add_account(db: Session, name: str, by: Reviewer) -> str:
    """Returns its token. An account of that name gets a new one, and is signed out."""
    name, token = checked_name(name), new_token()
    action = "renew_account" if db.get(Account, name) else "add_account"
    db.merge(Account(name=name, token_hash=hashed(token)))
    _account_changed(db, name, action, by)
    return token


def remove_account(db: Session, name: str, by: Reviewer) -> None:
    if not (account := db.get(Account, name)):
        raise ValueError(f"there is no account {name}")
    if count_accounts(db) == 1:
        raise ValueError("the last account stays: without one, the command line would ask for no token")
    db.delete(account)
    _account_changed(db, name, "remove_account", by)


def _account_changed(db: Session, name: str, action: str, by: Reviewer) -> None:
    db.execute(delete(BrowserSession).where((BrowserSession.reviewer == name) | (BrowserSession.via == "link")))
    db.add(by.did(action, details={"account": name}))
    db.commit()


def open_session(db: Session, reviewer: Reviewer) -> str:
    token, expiry = new_token(), now() + SESSION_LIFE
    db.execute(delete(BrowserSession).where(BrowserSession.expires_at < now()))
    db.add(BrowserSession(token_hash=hashed(token), reviewer=reviewer.name, via=reviewer.via, expires_at=expiry))
    db.commit()
    return token


def in_session(db: Session, token: str) -> Reviewer | None:
    session = db.get(BrowserSession, hashed(token))
    return Reviewer(session.reviewer, session.via) if session and session.expires_at > now() else None


def close_session(db: Session, token: str) -> None:
    db.execute(delete(BrowserSession).filter_by(token_hash=hashed(token)))
    db.commit()
