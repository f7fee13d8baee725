"""Keeps old events from being removed while an audit works with them."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Engine, func, select

_HISTORY_LOCK = 0x686973746F7279


@contextmanager
def history_lock(engine: Engine, *, exclusive: bool = False) -> Iterator[None]:
    """Audits share it and wait for it. An exclusive one is refused at once. Either ends with its process."""
    busy = ValueError("an audit is using the stored events: try again when it has finished")
    if engine.dialect.name == "sqlite":
        path = f"{Path(engine.url.database or '').resolve()}-history-lock"
        with os.fdopen(os.open(path, os.O_CREAT, 0o600)) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH)
            except BlockingIOError:
                raise busy from None
            yield
    else:
        with engine.begin() as connection:
            if not exclusive:
                connection.execute(select(func.pg_advisory_xact_lock_shared(_HISTORY_LOCK)))
            elif not connection.scalar(select(func.pg_try_advisory_xact_lock(_HISTORY_LOCK))):
                raise busy
            yield
