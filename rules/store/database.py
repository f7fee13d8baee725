"""Opens the database and brings its tables up to date. Its format version is its Alembic revision."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

_MIGRATIONS = Path(__file__).with_name("migrations")
_MIGRATION_LOCK = 0x74616D6973


@contextmanager
def open_database(place: str | Path | URL, *, create: bool = False) -> Iterator[Engine]:
    """`place` is a SQLite file or a URL. The database's own errors leave as ValueError, without the data."""
    url = place if isinstance(place, URL) else _url(str(place))
    if sqlite := url.get_backend_name() == "sqlite":
        _make_private(Path(url.database or ""), create)
    engine = create_engine(url, hide_parameters=True, pool_pre_ping=not sqlite)
    if sqlite:
        event.listen(engine, "connect", _set_up_sqlite)
    try:
        _migrate(engine)
        yield engine
    except DBAPIError as error:
        name = url.database if sqlite else url.set(query={}).render_as_string()
        raise ValueError(f"{name}: {str(error.orig).splitlines()[0]}") from None
    finally:
        engine.dispose()


def _url(place: str) -> URL:
    if "://" not in place:
        return URL.create("sqlite", database=place)
    try:
        url = make_url(place)
    except (ArgumentError, ValueError):
        raise ValueError("--db: not a valid URL") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or not url.database:
        raise ValueError("--db takes a file, or a postgresql:// URL")
    return url


def _make_private(path: Path, create: bool) -> None:
    """SQLite gives its journal files the mode of the database."""
    if not create and not path.is_file():
        raise ValueError(f"{path}: no such database: tamis audit makes one")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        os.close(os.open(path, os.O_CREAT, 0o600))
    elif not path.is_file():
        raise ValueError(f"{path}: not a file")
    elif path.stat().st_mode & 0o077:
        path.chmod(0o600)


def _set_up_sqlite(connection: Any, _: Any) -> None:
    for pragma in ("busy_timeout = 60000", "journal_mode = WAL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")


def _migrate(engine: Engine) -> None:
    config = Config()
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    known = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
    with engine.begin() as connection:
        revision = MigrationContext.configure(connection).get_current_revision()
        if revision not in (None, *known):
            raise ValueError(f"this Tamis reads databases up to version {known[0]}, not {revision}: upgrade it")
        if revision != known[0]:
            sqlite = engine.dialect.name == "sqlite"  # The lock is for two programs that start together.
            connection.exec_driver_sql(
                "BEGIN IMMEDIATE" if sqlite else f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"
            )
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
