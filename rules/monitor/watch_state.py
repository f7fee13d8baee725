"""What `tamis rules watch` keeps over a restart, in SQLite: how far it read, what it reported, and what is unsent."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import orjson

from rules.engine.findings import Record
from streams.files.locations import path_text

VERSION = 1
APPLICATION_ID = 0x54616D57
_TABLES = f"""
BEGIN;
CREATE TABLE files (identity TEXT PRIMARY KEY, path BLOB, stamp TEXT, scope TEXT, read_bytes INTEGER,
                    fingerprint TEXT, spans_files INTEGER);
CREATE TABLE reported (key BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE outbox (number INTEGER PRIMARY KEY AUTOINCREMENT, record BLOB);
CREATE TABLE first_pass (finished_at REAL);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
COMMIT;
"""


@dataclass
class Progress:
    """How far one log has been read."""

    identity: str
    """Its device and inode, which a rename keeps."""
    path: str
    stamp: str = ""
    """Its size and time when all of it had been read."""
    scope: str = ""
    """New whenever its content is replaced. It tells apart equal records that have no timestamp."""
    read_bytes: int = 0
    fingerprint: str = ""
    """Of those bytes."""
    spans_files: bool = False
    """It has a session that another file may go on with."""


class WatchState:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = path.with_name(f"{path.name}.lock").open("ab")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise OSError(f"another watch is using {path_text(path)}: stop it, or give another --state") from None
        path.touch(mode=0o600)
        self._database = sqlite3.connect(path, timeout=60)
        try:
            self._prepare()
        except (sqlite3.DatabaseError, ValueError) as error:
            self.close()
            raise ValueError(f"{path_text(path)}: {error}") from None

    def _prepare(self) -> None:
        if not self._database.execute("SELECT 1 FROM sqlite_master").fetchone():
            self._database.executescript(_TABLES)
        if self._database.execute("PRAGMA application_id").fetchone() != (APPLICATION_ID,):
            raise ValueError("this is not the state of a watch")
        (version,) = self._database.execute("PRAGMA user_version").fetchone()
        if version != VERSION:
            raise ValueError(f"the stored state has version {version}, and this Tamis reads {VERSION}")
        # A loss of power may then undo the last commits, which only repeats their findings.
        self._database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")

    @property
    def has_caught_up(self) -> bool:
        """Whether a watch has ever read the logs to their ends."""
        return bool(self._database.execute("SELECT 1 FROM first_pass").fetchone())

    def mark_caught_up(self) -> None:
        with self._database:
            self._database.execute("INSERT INTO first_pass VALUES (?)", [time.time()])

    def files(self) -> dict[str, Progress]:
        rows = self._database.execute("SELECT * FROM files")
        return {identity: Progress(identity, os.fsdecode(path), *rest) for identity, path, *rest in rows}

    def save(self, progress: Progress) -> None:
        identity, path, *rest = astuple(progress)
        with self._database:
            self._database.execute("REPLACE INTO files VALUES (?,?,?,?,?,?,?)", (identity, os.fsencode(path), *rest))

    def forget(self, identity: str) -> None:
        with self._database:
            self._database.execute("DELETE FROM files WHERE identity = ?", [identity])

    def was_reported(self, key: bytes) -> bool:
        return bool(self._database.execute("SELECT 1 FROM reported WHERE key = ?", [key]).fetchone())

    def mark_reported(self, keys: Iterable[bytes], to_send: Iterable[Record]) -> None:
        """In one transaction, so that no record counts as reported before it waits for the webhook."""
        with self._database:
            self._database.executemany("INSERT OR IGNORE INTO reported VALUES (?)", ([key] for key in keys))
            self._database.executemany(
                "INSERT INTO outbox (record) VALUES (?)", ([orjson.dumps(record)] for record in to_send)
            )

    def close(self) -> None:
        self._database.close()
        self._lock.close()


class Outbox:
    """The unsent records of a `WatchState`, as a webhook's source. It belongs to the thread that opens it."""

    POLL_SECONDS = 0.1

    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path, timeout=60)
        self._last_taken = 0

    def take(self, limit: int) -> list[tuple[int, Record]]:
        query = "SELECT number, record FROM outbox WHERE number > ? ORDER BY number LIMIT ?"
        if rows := self._database.execute(query, (self._last_taken, max(0, limit))).fetchall():
            self._last_taken = rows[-1][0]
        else:
            time.sleep(self.POLL_SECONDS)
        return [(number, orjson.loads(record)) for number, record in rows]

    def settle(self, tickets: Sequence[int]) -> None:
        with self._database:
            self._database.executemany("DELETE FROM outbox WHERE number = ?", ([number] for number in tickets))

    def close(self) -> None:
        self._database.close()
