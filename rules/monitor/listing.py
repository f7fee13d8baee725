"""Lists the logs under some folders often, without walking the folders each time."""

import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

RELIST_SECONDS = 5
"""For what no folder's time shows: a folder that is new, or a file that only its content makes a log."""
RELIST_COST = 50
"""A large tree is listed less often for that, so that it takes one part in this many of the time."""
CLOCK_SECONDS = 2
"""A file system's times can be this coarse, so a folder may change again and keep its time."""


class Listing:
    """`files` lists the logs, which are under `folders`. It is called again when one of those has changed."""

    def __init__(self, folders: Callable[[], Iterable[Path]], files: Callable[[], Iterable[str]]) -> None:
        self._folders, self._files = folders, files
        self._list()

    def __call__(self) -> list[str]:
        waited = time.monotonic() - self._listed_at
        is_stale = self._is_unsure or waited > max(RELIST_SECONDS, RELIST_COST * self._listing_seconds)
        if is_stale or any(_modified(folder) != modified for folder, modified in self._times.items()):
            self._list()
        return self._paths

    def _list(self) -> None:
        self._listed_at, now = time.monotonic(), time.time()
        roots = list(map(str, self._folders()))
        folders = [*roots, *(parent for root in roots for parent, _, _ in os.walk(root))]
        self._times = {folder: _modified(folder) for folder in folders}
        self._paths = list(self._files())
        for folder in {path.rpartition("/")[0] for path in self._paths} - self._times.keys():  # Behind a link.
            self._times[folder] = _modified(folder)
        self._is_unsure = any(abs(now - modified) < CLOCK_SECONDS for modified in self._times.values())
        self._listing_seconds = time.monotonic() - self._listed_at


def _modified(folder: str) -> float:
    try:
        return os.stat(folder).st_mtime  # noqa: PTH116  Making a Path would take longer than the call.
    except OSError:
        return 0
