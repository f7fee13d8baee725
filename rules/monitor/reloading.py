"""Notices changed rule files."""

from collections.abc import Callable, Sequence
from pathlib import Path

import structlog
from prometheus_client import Gauge

from rules.engine.loading import rule_files
from rules.engine.matching import Engine
from streams.logs import describe

log = structlog.get_logger("tamis.rules")

RULES = Gauge("tamis_rules", "Rules in force.")
STALE = Gauge("tamis_rules_stale", "1 while the rule files do not load, and earlier rules stay in force.")


class Reloader:
    """`load` reads the rules. The first call is made here, and what it raises is passed on."""

    def __init__(self, directories: Sequence[Path], load: Callable[[], Engine]) -> None:
        self._directories, self._load = directories, load
        self._tried = self._seen = self._look()
        self.engine = load()
        RULES.set(len(self.engine.rules))

    def poll(self) -> bool:
        """Whether there is a new `engine`. Files must be the same twice running, or half a copy would load."""
        before, self._seen = self._seen, self._look()
        if self._seen != before or self._seen == self._tried:
            return False
        try:
            engine = self._load()
        except Exception as error:
            cause = str(error) if isinstance(error, ValueError | OSError) else describe(error)
            log.error("the rules do not load, so the earlier ones stay in force", cause=cause)
            STALE.set(1)
            self._tried = self._seen
            return False
        if self._look() != self._seen:
            return False
        self.engine, self._tried = engine, self._seen
        RULES.set(len(engine.rules))
        STALE.set(0)
        return True

    def _look(self) -> object:
        try:
            files = [(path, path.stat()) for directory in self._directories for path in rule_files(directory)]
        except (ValueError, OSError) as error:
            return str(error)
        return [(path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in files]
