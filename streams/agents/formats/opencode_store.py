"""Gathers OpenCode's sessions from its SQLite database or its older storage folder, in the shape of an export."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streams.agents.values import loads, mapping, string
from streams.messages import BadRecord

if TYPE_CHECKING:
    import sqlite3

SESSION_FILE = re.compile(r"(?:^|/)session/[^/]++/ses_[^/]*\.json$")
_ID = re.compile(r"[\w-]{1,128}", re.ASCII)
_TABLES = {"session", "message", "part"}


def is_database(path: str) -> bool:
    """Whether an SQLite file is OpenCode's. One that cannot be opened may be."""
    import sqlite3

    try:
        with closing(_connect(path)) as database:
            return _has_sessions(_tables(database))
    except sqlite3.Error:
        return True


def database_sessions(path: str) -> Iterator[dict[str, Any]]:
    """Raises BadRecord. A row that is not JSON is kept as text, for the reader to report."""
    import sqlite3

    try:
        with closing(_connect(path)) as database:
            database.execute("BEGIN")  # One snapshot, while the agent goes on writing.
            if not _has_sessions(tables := _tables(database)):
                raise BadRecord("an SQLite database, but not OpenCode's")
            sessions = {row["id"]: dict(row) for row in _rows(database, tables, "session")}
            for table in sorted(tables & {"message", "part", "session_message"}):
                for row in database.execute(f"SELECT DISTINCT session_id FROM {table}"):
                    sessions.setdefault(row["session_id"], {})
            for session_id, row in sessions.items():
                info = {"id": session_id, "directory": row.get("directory"), "version": row.get("version")}
                info |= {"parentID": row.get("parent_id"), "time": {"created": row.get("time_created")}}
                yield {"info": info, "messages": _database_messages(database, tables, session_id)}
    except (sqlite3.Error, IndexError) as error:
        cause = getattr(error, "sqlite_errorname", "a column is missing")
        raise BadRecord(f"the database cannot be read: {cause}") from None


def _connect(path: str) -> "sqlite3.Connection":
    import sqlite3

    database = sqlite3.connect(f"{Path(path).absolute().as_uri()}?mode=ro", uri=True)
    database.row_factory = sqlite3.Row
    database.text_factory = lambda text: text.decode(errors="replace")
    return database


def _tables(database: "sqlite3.Connection") -> set[str]:
    """Views are left out: in a hostile file one may never end."""
    return {row["name"] for row in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def _has_sessions(tables: set[str]) -> bool:
    return {"message", "part"} <= tables or "session_message" in tables


def _rows(
    database: "sqlite3.Connection", tables: set[str], table: str, session_id: str | None = None, order: str = "id"
) -> list["sqlite3.Row"]:
    if table not in tables:
        return []
    if session_id is None:
        return database.execute(f"SELECT * FROM {table} ORDER BY {order}").fetchall()
    return database.execute(f"SELECT * FROM {table} WHERE session_id = ? ORDER BY {order}", [session_id]).fetchall()


def _database_messages(database: "sqlite3.Connection", tables: set[str], session_id: str) -> list[Any]:
    messages: defaultdict[str, dict[str, Any]] = defaultdict(lambda: {"info": {}, "parts": []})
    for row in _rows(database, tables, "message", session_id, "time_created, id"):
        messages[row["id"]]["info"] = {"id": row["id"]} | mapping(row["data"])
    for row in _rows(database, tables, "part", session_id):
        messages[row["message_id"]]["parts"].append(_with_columns(row, id=row["id"]))
    # Version 2 has a table of its own, to which it copies the older messages under their ids.
    rows = [row for row in _rows(database, tables, "session_message", session_id, "seq") if row["id"] not in messages]
    return [*messages.values(), *(_with_columns(row, id=row["id"], type=row["type"]) for row in rows)]


def _with_columns(row: "sqlite3.Row", **columns: Any) -> dict[str, Any] | None:
    data = mapping(row["data"])
    return data | columns if data else None


def stored_session(path: str, max_bytes: int) -> dict[str, Any]:
    """The session of a file in `storage/session`, with its messages and parts. A broken file stands as null."""
    info = _stored(Path(path), max_bytes)
    if info is None:
        raise BadRecord("not a JSON object, or over the size limit")
    messages = [
        {"info": message, "parts": [_stored(part, max_bytes) for part in parts]} if message else None
        for _, message, parts in _stored_messages(Path(path), info, max_bytes)
    ]
    messages.sort(key=lambda message: string(mapping(mapping(mapping(message).get("info")).get("time")), "created"))
    return {"info": {"directory": ""} | info, "messages": messages}


def files_of_session(path: str, max_bytes: int) -> list[str]:
    """The other files that `stored_session` reads."""
    messages = _stored_messages(Path(path), _stored(Path(path), max_bytes) or {}, max_bytes)
    return [str(file) for message_file, _, parts in messages for file in (message_file, *parts)]


def migrated(session_files: list[str], database_path: str, max_bytes: int) -> list[str]:
    """The stored sessions whose every part is in the database too. A part's file is named by its id."""
    import sqlite3

    try:
        with closing(_connect(database_path)) as database:
            if not _has_sessions(_tables(database)):
                return []
            copied = {(row["session_id"], row["id"]) for row in database.execute("SELECT session_id, id FROM part")}
    except sqlite3.Error:  # Reading the database reports it.
        return []
    found = []
    for file in session_files:
        info = _stored(Path(file), max_bytes) or {}
        messages = list(_stored_messages(Path(file), info, max_bytes))
        parts = {(string(info, "id"), part.stem) for _, _, part_files in messages for part in part_files}
        if parts and parts <= copied and all(message for _, message, _ in messages):
            found.append(file)
    return found


def _stored_messages(
    session_file: Path, info: dict[str, Any], max_bytes: int
) -> Iterator[tuple[Path, dict[str, Any] | None, list[Path]]]:
    storage = session_file.parent.parent.parent
    for file in _files_for(storage / "message", info):
        message = _stored(file, max_bytes)
        yield file, message, _files_for(storage / "part", message or {})


def _files_for(folder: Path, owner: dict[str, Any]) -> list[Path]:
    """An id comes from the log, so it is used as a folder's name only if it cannot lead out of the storage."""
    name = string(owner, "id")
    return sorted((folder / name).glob("*.json")) if _ID.fullmatch(name) else []


def _stored(file: Path, max_bytes: int) -> dict[str, Any] | None:
    try:
        value = loads(file.read_bytes()) if file.is_file() and file.stat().st_size <= max_bytes else None
    except (OSError, BadRecord):
        return None
    return value if isinstance(value, dict) else None
