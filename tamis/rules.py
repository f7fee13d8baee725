"""Rules over agent logs: the settings that choose them, and the scan."""

import shutil
import sys
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from tamis.agent_logs import LogSettings, local_logs, make_logs
from tamis.installation import PACKAGES, check_packages
from tamis.settings import Settings

if TYPE_CHECKING:
    from rules.engine.matching import Engine
    from rules.engine.rule import Rule

Severity = Literal["info", "low", "medium", "high", "critical"]


class RuleSettings(Settings):
    rules_dir: list[Path] = Field(
        default_factory=list, description="A folder of your own rules, tests and exceptions. May be repeated."
    )
    no_builtin_rules: bool = Field(False, description="Leave out the built-in catalog.")


class FindingSettings(RuleSettings, LogSettings):
    """What a scan and a watch share."""

    min_severity: Severity = Field("info", description="Leave out lesser findings. What was not analysed stays.")


class ScanSettings(FindingSettings):
    workers: int | None = Field(None, gt=0, description="Processes that share the files. Default: one for each core.")


def rules_in_force(settings: RuleSettings, *, tests: bool = False) -> list["Rule"]:
    """Raises ValueError, naming the file, if any does not load."""
    from rules.engine.loading import load_rules

    return load_rules(settings.rules_dir, builtin=not settings.no_builtin_rules, tests=tests)


def scan_logs(paths: str | Path | Iterable[str | Path] | None = None, **settings: Any) -> list[dict[str, Any]]:
    """The records that `tamis rules scan` writes, whose flags are the keywords. Its summary goes to standard error.

    A record's `record_type` is `finding`, `not_analysed` for an event that rules could not fully judge, or `error`
    for a file with records that could not be read. Without `paths`, it scans the logs of this machine's agents.
    It forks only if `workers` asks for it, which is not safe in a program that has threads.
    """
    check_packages(*PACKAGES)
    scan = Scan([paths] if isinstance(paths, str | Path) else paths, ScanSettings(**{"workers": 1} | settings))
    records = list(scan.records())
    scan.print_summary()
    return records


class Scan:
    """One scan. Its summary and notes are complete once `records` has ended."""

    def __init__(self, paths: Iterable[str | Path] | None, settings: ScanSettings) -> None:
        from rules.delivery.summary import Summary
        from rules.engine.matching import Engine
        from rules.monitor.scanning import FileScan
        from streams.agents.reading import Logs
        from streams.files.folders import InputFile

        def open_log(path: str, skip: Container[str]) -> Logs:
            return make_logs([InputFile(path)], settings, endpoint, skip)

        paths, endpoint = local_logs() if paths is None else (paths, None)
        self.logs = make_logs(paths, settings)
        self.engine = Engine(rules_in_force(settings))
        self.summary = Summary(len(self.engine.rules), settings.min_severity)
        self._files, self._settings = FileScan(self.engine, open_log), settings

    def records(self) -> Iterator[dict[str, Any]]:
        from rules.delivery.rows import is_shown, row_of

        for record in self._all_records():
            self.summary.add(row_of(record))
            if is_shown(record, self._settings.min_severity):
                yield record
        self.summary.excused = self._files.excused

    def _all_records(self) -> Iterator[dict[str, Any]]:
        from rules.delivery.rows import error_record

        yield from self._files.records(self.logs.paths, self._settings.workers)
        self.logs.coverage = self._files.coverage
        if self.logs.lost and not any(file.events for file in self.logs.coverage):
            print("\n".join(self.notes()), file=sys.stderr)
            raise ValueError("no event could be read from the logs")
        yield from map(error_record, self.logs.dead_letters())

    def notes(self) -> list[str]:
        """What was read and what was not understood, the totals first. Then the rules' notices."""
        from streams.agents.coverage import summary

        return [*summary(self.logs.coverage, self.logs.skipped).split("\n"), *notices(self.engine)]

    def print_summary(self) -> None:
        from rules.delivery.summary import summary_text

        width = max(60, shutil.get_terminal_size((120, 0)).columns)
        print("\n".join([*self.notes(), summary_text(self.summary, width)]), file=sys.stderr)


def notices(engine: "Engine") -> list[str]:
    """What an operator may wrongly believe to be in force."""
    lines = [f"{rule.id} is not evaluated: Tamis does not run decision rules" for rule in engine.not_evaluated]
    for rule in engine.rules:
        expired = [exception for exception in rule.exceptions if exception.expired]
        lines += [f"{rule.id}: an exception expired on {exception.expires}" for exception in expired]
        if rule.enforce:
            lines.append(f"{rule.id} only reports: Tamis does not block actions")
    return lines
