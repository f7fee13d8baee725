"""Rules over logs as they grow: the settings of `tamis rules watch`, and its loop."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from tamis.agent_logs import make_logs
from tamis.rules import FindingSettings, notices, rules_in_force
from tamis.webhooks import WebhookSettings

if TYPE_CHECKING:
    from rules.monitor.listing import Listing
    from rules.monitor.tail import Reading, Report
    from rules.monitor.watch_state import WatchState

RELOAD_SECONDS = 2


class WatchSettings(WebhookSettings, FindingSettings):
    output: Path | None = Field(None, description="Append to this file: .jsonl or .ocsf.jsonl.")
    output_format: Literal["jsonl", "ocsf"] | None = Field(None, description="Default: by the output's name, or jsonl.")
    state: Path | None = Field(
        None, description="The file that keeps the place over a restart. Default: one under ~/.local/state/tamis."
    )
    skip_existing: bool = Field(False, description="At the first start, report nothing that the logs already hold.")
    poll_seconds: float = Field(0.2, gt=0, description="How often to look at the logs.")


class Watch:
    """With no `folders`, it follows the logs of this machine's agents. `write` stores lines before it returns."""

    def __init__(
        self, folders: Sequence[Path], settings: WatchSettings, state: WatchState, write: Callable[[bytes], None]
    ) -> None:
        from policies.masking.events import mask_event  # noqa: F401  Slow to import, and a finding must not wait.
        from rules.delivery.lines import format_by_name, line_writer
        from rules.engine.matching import Engine
        from rules.monitor.following import Follower
        from rules.monitor.reloading import Reloader

        self._settings, self._state, self._write = settings, state, write
        self._as_line = line_writer(settings.output_format or format_by_name(settings.output))
        self._reloader = Reloader(settings.rules_dir, lambda: Engine(rules_in_force(settings)))
        listing, reading = _listing(folders), _reading(settings, is_local=not folders)
        self._follower = Follower(listing, reading, self._reloader.engine, state, lambda: _own_files(settings.output))
        self._has_caught_up = state.has_caught_up
        self._is_stopping = False

    def run(self) -> None:
        import structlog

        log = structlog.get_logger(__name__)
        self.poll()
        engine = self._reloader.engine
        log.info("watching", files=self._follower.file_count, rules=len(engine.rules), notices=notices(engine))
        reloaded = time.monotonic()
        while not self._is_stopping:
            if not self._follower.is_behind:
                time.sleep(self._settings.poll_seconds)
            self.poll()
            if time.monotonic() - reloaded > RELOAD_SECONDS:
                reloaded = time.monotonic()
                if self._reloader.poll():
                    self._follower.use(engine := self._reloader.engine)
                    log.info("rules in force", count=len(engine.rules), notices=notices(engine))

    def stop(self) -> None:
        """For a signal's handler. `run` returns after the batch in hand."""
        self._is_stopping = True

    def close(self) -> None:
        self._follower.close()

    def poll(self) -> None:
        for reports in self._follower.poll():
            if reports and self._settings.skip_existing and not self._has_caught_up:
                self._state.mark_reported([report.key for report in reports], [])
            elif reports:
                self._report(reports)
            if self._is_stopping:
                return
        if not self._has_caught_up:
            self._state.mark_caught_up()
            self._has_caught_up = True

    def _report(self, reports: list[Report]) -> None:
        """Records are written before they are marked as reported, so a crash between the two only repeats them."""
        from rules.delivery.rows import is_shown

        settings = self._settings
        new = {key: record for key, record in reports if not self._state.was_reported(key)}
        shown = [record for record in new.values() if is_shown(record, settings.min_severity)]
        if shown:
            self._write(b"".join(map(self._as_line, shown)))
        self._state.mark_reported(new, shown if settings.webhook else [])


def _listing(folders: Sequence[Path]) -> Listing:
    from rules.monitor.listing import Listing
    from streams.agents.discovery import discover
    from streams.agents.reading import log_files

    def named_logs() -> list[str]:
        paths = []
        for folder in folders:
            with suppress(ValueError, FileNotFoundError):  # It is empty, or gone, for now.
                paths += log_files([folder])
        return paths

    if folders:
        return Listing(lambda: folders, named_logs)
    return Listing(
        lambda: [location.folder for location in discover()],
        lambda: [path for location in discover() for path in location.files()],
    )


def _reading(settings: WatchSettings, *, is_local: bool) -> Reading:
    from rules.monitor.tail import Reading
    from streams.agents.discovery import local_endpoint
    from streams.agents.reading import LogFeed
    from streams.files.folders import InputFile

    endpoint = local_endpoint() if is_local else None
    make_logs([], settings)  # A bad --tool-map stops the start, and not the first log.
    return Reading(
        lambda path: LogFeed(path, settings.format, settings.tool_map, endpoint),
        lambda path: make_logs([InputFile(path)], settings, endpoint),
        settings.max_log_record_bytes,
    )


def _own_files(output: Path | None) -> list[str]:
    """The output or the service's log may lie in a watched folder, and each line would then cause another."""
    from rules.monitor.following import identity_of
    from streams.files.writers import is_stdout

    identities = [identity_of(os.fstat(2))]
    with suppress(OSError):
        identities.append(identity_of(os.fstat(1) if output is None or is_stdout(output) else output.stat()))
    return identities
