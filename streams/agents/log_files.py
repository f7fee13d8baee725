"""Which files are logs, and the records in one."""

import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from streams.agents.formats import cursor, opencode_store
from streams.agents.recognition import as_record, reader_for
from streams.agents.values import dumps, loads
from streams.files.folders import check_inputs, find_files, is_folder
from streams.files.inputs import READ_ERRORS, decompressed, open_input
from streams.files.lines import read_lines
from streams.files.locations import AnyPath, is_url, path_text
from streams.messages import BadRecord, DeadLetter, Message

MAX_LOG_RECORD_BYTES = 64 << 20
INSPECT = 'Inspect logs are not read: write each sample\'s messages as one line of {"id": …, "messages": […]}'
ROTATED_OR_COMPRESSED = r"([.-][\d-]+)?(\.gz|\.zstd?|\.bz2|\.xz)?"
_LOG_NAME = re.compile(rf"\.(json|jsonl|ndjson|eval){ROTATED_OR_COMPRESSED}$", re.IGNORECASE)
_ARCHIVE = re.compile(r"\.(zip|7z|rar|tgz|tar(\.\w+)?)$", re.IGNORECASE)
_DATABASE = re.compile(r"\.(db|sqlite3?)$", re.IGNORECASE)
_REWRITTEN = re.compile(r"\.(json|gz|zstd?|bz2|xz)$", re.IGNORECASE)
_CURSOR_TEXT = re.compile(rf"(^|/){cursor.FOLDER}/.*\.txt$")
_SIDE_FILE = re.compile(
    r"(\.meta|\.metadata|\.runtime|(^|/)(sessions-index|logs))\.json$|/subagents/.*journal\.jsonl$"
    r"|/(workflows|rewind-snapshots|mcps|session_diff)/.*\.json$|/storage/(project|todo|permission|share)/.*\.json$"
)
"""What agents keep beside their logs. Such a file is read only if it turns out to hold a log."""
_NEVER_A_LOG = re.compile(r"\.partial$|/tool-(results|outputs)/(session-[^/]*/)?[^/]*\.(txt|json)$")
"""Unfinished output of Tamis, and what tools printed, which may be anything."""


class Listing(NamedTuple):
    logs: list[str]
    skipped: list[str]
    """The other files."""


def list_logs(paths: Iterable[AnyPath]) -> Listing:
    """The files, and the logs under the folders. Agents keep theirs in hidden ones."""
    listing = Listing([], [])
    for path in paths:
        check_inputs([path])
        logs, skipped = _list_one(path)
        if not logs and is_folder(path):
            raise ValueError(f"{path_text(path)}: no .json, .jsonl or .ndjson file in this folder, nor any other log")
        listing.logs.extend(logs)
        listing.skipped.extend(skipped)
    gathered = {os.path.normpath(file) for log in listing.logs for file in companions(log)}
    gathered.update(map(os.path.normpath, _migrated_sessions(listing.logs)))
    return Listing(
        [log for log in listing.logs if not gathered or os.path.normpath(log) not in gathered], listing.skipped
    )


def _migrated_sessions(logs: list[str]) -> list[str]:
    """OpenCode leaves its storage folder behind when it moves to a database. These sessions would be read twice."""
    stored = list(filter(_is_stored_session, logs))
    databases = [log for log in logs if _DATABASE.search(log) and not is_url(log)] if stored else []
    return [
        session for database in databases for session in opencode_store.migrated(stored, database, MAX_LOG_RECORD_BYTES)
    ]


def _list_one(path: AnyPath) -> Listing:
    listing, names = Listing([], []), Counter[str]()

    def note(name: str) -> bool:
        names[name] += 1
        return True

    for file in find_files([path], note, hidden=True):
        is_chosen = file.named and not _SIDE_FILE.search(_posix(file.path))
        (listing.logs if is_chosen or is_log(file.path) else listing.skipped).append(file.path)
        names[PurePath(file.path).name] -= 1
    listing.skipped.extend(names.elements())  # Pipes and broken links.
    return listing


def log_files(paths: Iterable[AnyPath]) -> list[str]:
    return list_logs(paths).logs


def is_log(path: AnyPath) -> bool:
    """By its name, or else by its first record. A file that cannot be examined counts, so that it is reported."""
    name = _posix(path)
    if _NEVER_A_LOG.search(name):
        return False
    if _ARCHIVE.search(name) or _CURSOR_TEXT.search(name) or (_LOG_NAME.search(name) and not _SIDE_FILE.search(name)):
        return True
    try:
        if _DATABASE.search(name) and _is_sqlite(path):
            return opencode_store.is_database(os.fspath(path))
        return _starts_with_a_record(path)
    except (OSError, *READ_ERRORS):
        return True


def is_rewritten(path: AnyPath) -> bool:
    """Whether a log of this name changes in other ways than by gaining lines of JSON."""
    return any(pattern.search(_posix(path)) for pattern in (_REWRITTEN, _DATABASE, _CURSOR_TEXT))


def companions(path: str) -> list[str]:
    """The other files that are read with this log: the messages and parts of a session in OpenCode's storage."""
    return opencode_store.files_of_session(path, MAX_LOG_RECORD_BYTES) if _is_stored_session(path) else []


def read_records(path: str, max_bytes: int) -> Iterator[Message | DeadLetter]:
    """Each record as JSON, whatever the file's form. Raises BadRecord or OSError if the rest cannot be read."""
    name, shown = _posix(path), path_text(path)
    if name.endswith(".eval"):
        raise BadRecord(INSPECT)
    if _ARCHIVE.search(name):
        raise BadRecord("an archive, which may hold logs: unpack it")
    if _DATABASE.search(name) and _is_sqlite(path):
        for number, session in enumerate(opencode_store.database_sessions(path), 1):
            yield _message(session, shown, line=0, record=number)
    elif _is_stored_session(path):
        yield _message(opencode_store.stored_session(path, max_bytes), shown, line=1)
    elif _CURSOR_TEXT.search(name) and not _starts_with_a_record(path):
        with io.TextIOWrapper(open_input(path), "utf-8-sig", "replace", newline="\n") as lines:
            yield from (_message(record, shown, line=line) for line, record in cursor.text_records(lines))
    else:
        yield from read_lines(path, max_bytes)


def _message(value: dict[str, Any], path: str, **place: int) -> Message:
    return Message(dumps(value), {"path": path, **place})


def _posix(path: AnyPath) -> str:
    return os.fspath(path).replace(os.sep, "/")


def _is_stored_session(path: str) -> bool:
    is_candidate = path.endswith(".json") and not is_url(path)
    return is_candidate and bool(opencode_store.SESSION_FILE.search(Path(path).absolute().as_posix()))


def _is_sqlite(path: AnyPath) -> bool:
    with open_input(path) as stored:
        is_sqlite = stored.read(16) == b"SQLite format 3\0"
    if is_sqlite and is_url(path):
        raise OSError(0, "a database must be a local file")
    return is_sqlite


def _starts_with_a_record(path: AnyPath) -> bool:
    with open_input(path) as stored:
        if not decompressed(stored).read(256).lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"[")):
            return False
    with closing(read_lines(path, MAX_LOG_RECORD_BYTES)) as records:  # type: ignore[type-var]
        first = next(records, None)
    try:
        return isinstance(first, Message) and reader_for(as_record(loads(first.value))) is not None
    except BadRecord:
        return False
