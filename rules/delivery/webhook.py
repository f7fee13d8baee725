"""Sends records to a webhook: folds repeats, paces requests, and tries until each record is accepted.

Records wait in a durable source, a table or a topic, and leave it only once the receiver has answered with a 2xx.
"""

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import httpx2
import structlog
from prometheus_client import Counter, Gauge

from rules.delivery.lines import json_line
from rules.delivery.messages import FORMATS, Fold
from rules.delivery.rows import SEVERITIES, Row, row_of
from rules.engine.findings import Record

log = structlog.get_logger("tamis.webhook")

FIRST_RETRY_SECONDS = 1
LONGEST_RETRY_SECONDS = 60
TIMEOUT_SECONDS = 10
MAX_WAITING = 5000
"""The most records in memory. The rest stay in the source."""

WAITING = Gauge("tamis_webhook_waiting_records", "Records taken for the webhook that it has not accepted yet.")
FAILURES = Counter("tamis_webhook_failures", "Requests that the webhook did not accept.")


class Source(Protocol):
    """A ticket is whatever the source needs to find a record again."""

    def take(self, limit: int) -> Sequence[tuple[Any, Record]]:
        """Up to `limit` further records with their tickets. It waits a moment if there are none."""

    def settle(self, tickets: Sequence[Any]) -> None:
        """These records need not be given again after a restart."""

    def close(self) -> None: ...


@dataclass
class _Waiting:
    record: Record
    row: Row
    due: float
    ids: dict[str, None] = field(default_factory=dict)
    tickets: list[Any] = field(default_factory=list)
    refusals: int = 0


class Webhook:
    """The first record of its kind goes at once. Its repeats within `fold_seconds` follow as one, with their count."""

    def __init__(
        self, url: str, body_format: str, fold_seconds: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._url, self._format, self._fold_seconds, self._clock = url, FORMATS[body_format], fold_seconds, clock
        self._client = httpx2.Client(timeout=TIMEOUT_SECONDS, headers={"Content-Type": "application/json"})
        logging.getLogger("httpx2").setLevel(logging.WARNING)  # It logs the URL of each request.
        self._waiting: dict[Hashable, _Waiting] = {}
        self._quiet_until: OrderedDict[Hashable, float] = OrderedDict()
        self._next_request = 0.0
        self._failures = 0
        self.waiting = 0

    def run(self, source: Source, wanted: Callable[[Record], bool], stop: threading.Event) -> None:
        while not stop.is_set():
            settled = []
            for ticket, record in source.take(MAX_WAITING - self.waiting):
                if wanted(record):
                    self.add(ticket, record)
                else:
                    settled.append(ticket)
            if settled := settled + self.send_due():
                source.settle(settled)
            WAITING.set(self.waiting)

    def add(self, ticket: Any, record: Record) -> None:
        row = row_of(record)
        key = (row.rule, row.host, row.session or row.path, row.action if row.severity else row.reasons)
        waiting = self._waiting.setdefault(key, _Waiting(record, row, self._quiet_until.get(key, 0)))
        waiting.ids[row.id] = None
        waiting.tickets.append(ticket)
        self.waiting += 1

    def send_due(self) -> list[Any]:
        """Makes at most one request, and returns the tickets of the records that were accepted."""
        if self._clock() < self._next_request or not (batch := self._batch()):
            return []
        folds = [Fold(waiting.record, waiting.row, list(waiting.ids)) for waiting in batch.values()]
        try:
            with self._client.stream("POST", self._url, content=json_line(self._format.body(folds))) as response:
                status, retry_after = response.status_code, response.headers.get("Retry-After", "")
        except httpx2.HTTPError as error:
            self._back_off(type(error).__name__)  # Its message may hold the URL, which is a secret.
            return []
        if 200 <= status < 300:
            return self._accepted(batch)
        if 400 <= status < 500 and status not in (408, 429):
            self._refused(batch, status)
        else:
            self._back_off(f"HTTP {status}", float(retry_after) if retry_after.isdecimal() else 0)
        return []

    def _batch(self) -> dict[Hashable, _Waiting]:
        """The most severe first. What was refused goes last and alone, so that it holds up nothing else."""
        now, is_full = self._clock(), self.waiting >= MAX_WAITING
        due = [
            (key, waiting)
            for key, waiting in self._waiting.items()
            if waiting.due <= now or (is_full and not waiting.refusals)
        ]
        due.sort(key=lambda pair: (pair[1].refusals, (*SEVERITIES, "").index(pair[1].row.severity)))
        fresh = [(key, waiting) for key, waiting in due if not waiting.refusals]
        return dict(fresh[: self._format.max_folds] or due[:1])

    def _accepted(self, batch: dict[Hashable, _Waiting]) -> list[Any]:
        now = self._clock()
        if self._failures:
            log.info("the webhook accepts findings again")
        self._failures, self._next_request = 0, now + self._format.pause_seconds
        for key in batch:
            del self._waiting[key]
            self._quiet_until[key] = now + self._fold_seconds
            self._quiet_until.move_to_end(key)
        while self._quiet_until and next(iter(self._quiet_until.values())) < now:
            self._quiet_until.popitem(last=False)
        tickets = [ticket for waiting in batch.values() for ticket in waiting.tickets]
        self.waiting -= len(tickets)
        return tickets

    def _refused(self, batch: dict[Hashable, _Waiting], status: int) -> None:
        """The URL may be wrong, or a firewall may dislike one command. Either can be mended, so nothing is dropped."""
        for waiting in batch.values():
            waiting.refusals += 1
            waiting.due = self._clock() + _retry_seconds(waiting.refusals)
        self._next_request = self._clock() + FIRST_RETRY_SECONDS
        FAILURES.inc()
        log.error(
            "the webhook refused findings, which will be sent again", cause=f"HTTP {status}", waiting=self.waiting
        )

    def _back_off(self, cause: str, asked_seconds: float = 0) -> None:
        self._failures += 1
        seconds = max(_retry_seconds(self._failures), min(asked_seconds, 3600))
        self._next_request = self._clock() + seconds
        FAILURES.inc()
        log.warning("the webhook failed", cause=cause, waiting=self.waiting, retry_in_seconds=seconds)


def _retry_seconds(failures: int) -> float:
    return min(LONGEST_RETRY_SECONDS, FIRST_RETRY_SECONDS * 2 ** min(failures - 1, 16))
