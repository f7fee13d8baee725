"""The exactly-once loop. One thread owns both clients; batches run on others and are committed in intake order."""

import time
from collections import Counter, deque
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import structlog
from confluent_kafka import KafkaException

from streams import metrics
from streams.batches import IN_FLIGHT
from streams.kafka.batching import Batching
from streams.kafka.cluster import Cluster, KafkaFailure
from streams.kafka.intake import Intake
from streams.kafka.job import Job, Outage
from streams.kafka.markers import Markers
from streams.kafka.outputs import Output, Outputs
from streams.kafka.patience import Stopped, stopping
from streams.kafka.records import Record, source_of
from streams.kafka.starting import StartAt, place_workers
from streams.kafka.transactions import Transactions

log = structlog.get_logger(__name__)

REPORT_SECONDS = 1
_DISCARDED = -1
"""The epoch of a batch whose results are not wanted."""


@dataclass(frozen=True)
class Plan:
    group: str
    topic: str
    transactional_id: str
    id_is_reused: bool
    start_at: StartAt | None
    batch_records: int
    batch_bytes: int
    deadline_seconds: float


class Stalled(OSError):
    """A batch did not come back. It counts as a death, since one of its records may be the cause."""


class _Batch(NamedTuple):
    records: list[Record]
    epoch: int
    started: float
    outputs: Future[list[Output]]


class Worker:
    def __init__(self, cluster: Cluster, plan: Plan, job: Job, outputs: Outputs, health: metrics.Health) -> None:
        self._plan, self._job, self._outputs, self._health = plan, job, outputs, health
        self._threads = ThreadPoolExecutor(IN_FLIGHT, "batch")
        self._flight: deque[_Batch] = deque()
        self._batching = Batching(plan.batch_records, plan.batch_bytes)
        self._hold_seconds = min(5, cluster.poll_interval_seconds / 3)
        self._reported = 0.0
        self._verdict_epoch: int | None = None
        """That of the latest verdict. One from before a rebalance does not show that the machine still works."""
        # A worker whose model does not work must not join the group: its deaths would be held against records.
        if not wait([checked := self._threads.submit(job.check)], plan.deadline_seconds).done:
            raise Stalled(f"a record known to be good took over {plan.deadline_seconds:g} seconds")
        checked.result()
        markers = Markers(cluster, plan.group)
        markers.check_rights({*outputs.verdict_topics, outputs.dead_letters})
        place_workers(cluster, plan.group, plan.topic, outputs.verdict_topics, plan.start_at)
        new_producer = partial(cluster.producer, outputs.limits, plan.transactional_id)
        self._transactions = Transactions(new_producer, markers, plan.topic if plan.id_is_reused else None)
        self._intake = Intake(cluster, plan.group, plan.topic, self._transactions, self._batching)

    def run(self) -> None:
        """Work until `stopping` is set, then finish what is in hand. After an exception the process has to end."""
        try:
            while not stopping.is_set():
                if len(self._flight) < IN_FLIGHT:
                    self._start(self._intake.take())
                else:
                    self._wait()
                self._commit_finished()
            self._drain()
            self._intake.release()
        except Stopped:
            log.warning("Kafka kept the last commit waiting: its records will be done again")
            self._leave_blameless()
        except Exception as error:
            self._health.failed = True
            log.error("failed", cause=str(error) if isinstance(error, Outage | Stalled) else type(error).__name__)
            if not isinstance(error, Stalled):
                self._leave_blameless()
            raise
        finally:
            self._threads.shutdown(wait=False)
            self._intake.close()

    def _leave_blameless(self) -> None:
        """The worker ends for a cause that is no record's, and says so if Kafka answers at once."""
        stopping.set()
        self._transactions.abandon()
        with suppress(KafkaException, KafkaFailure, Stopped):
            self._intake.release()

    def _start(self, records: list[Record]) -> None:
        if not records:
            return
        epoch = self._intake.epoch
        if self._intake.deaths_near(records[0]) > 1:
            self._drain()
            if epoch == self._intake.epoch:
                self._try_alone(records[0], epoch)
        elif self._intake.announce(records, alone=False):
            self._launch(records, epoch)

    def _try_alone(self, record: Record, epoch: int) -> None:
        suspicion = self._intake.suspicion_of(record)
        if suspicion.condemns:
            reason = "the record killed or hung the worker twice, with no other record in it"
            self._commit([record], [self._outputs.dead_letter(record, "crash", reason)])
            return
        if suspicion.alone and self._verdict_epoch != epoch:
            self._run_control(record)
        if epoch == self._intake.epoch and self._intake.announce([record], alone=True):
            self._launch([record], epoch)
            while not self._flight[0].outputs.done():
                self._wait()
                self._watch()
            if epoch == self._intake.epoch:
                self._intake.acquit(record)
            self._commit_finished()

    def _run_control(self, suspect: Record) -> None:
        """A model or a machine can pass the canary and fail on every real record. It then dies here, and blames none.

        A record that is refused may never have reached the model, so it goes on until one gets a verdict.
        """
        for control in self._intake.others_than(suspect):
            self._launch([control], _DISCARDED)
            outputs = self._flight[0].outputs
            self._drain()
            if outputs.result()[0].action != "error":
                return

    def _launch(self, records: list[Record], epoch: int) -> None:
        self._flight.append(_Batch(records, epoch, time.monotonic(), self._threads.submit(self._handle, records)))

    def _handle(self, records: list[Record]) -> list[Output]:
        started = time.monotonic()
        with metrics.timed("batch"):
            outputs = self._job.run(records, self._outputs)
        self._batching.observe(len(records), time.monotonic() - started)
        return outputs

    def _drain(self) -> None:
        while self._flight:
            self._wait()
            self._commit_finished()

    def _wait(self) -> None:
        wait([self._flight[0].outputs], 0.25)
        # Pausing throws prefetched records away, so it is kept for long waits.
        if time.monotonic() - self._intake.polled_at > self._hold_seconds:
            self._intake.hold()

    def _commit_finished(self) -> None:
        """A void batch stays in flight until it ends: its thread cannot be stopped."""
        records, outputs = [], []
        while self._flight and self._flight[0].outputs.done():
            batch = self._flight.popleft()
            finished = batch.outputs.result()
            if batch.epoch == self._intake.epoch:
                if any(output.action != "error" for output in finished):
                    self._verdict_epoch = batch.epoch
                records += batch.records
                outputs += finished
                metrics.BATCH_RECORDS.observe(len(finished))
        if records:
            self._commit(records, outputs)
        self._watch()

    def _commit(self, records: list[Record], outputs: list[Output]) -> None:
        with metrics.timed("commit"):
            if not self._intake.commit(records, outputs):
                return
        self._health.progress()
        for (action, reasons), count in Counter((output.action, tuple(output.reasons)) for output in outputs).items():
            metrics.RECORDS.labels(action).inc(count)
            for reason in reasons:
                if action == "error":
                    metrics.DEAD_LETTERS.labels(reason).inc(count)
                else:
                    metrics.REASONS.labels(action, reason).inc(count)
        for record, output in zip(records, outputs, strict=True):
            if output.action == "error":
                log.warning("dead letter", cause=output.reasons[0], **source_of(record))

    def _watch(self) -> None:
        now = time.monotonic()
        if self._flight and now - self._flight[0].started > self._plan.deadline_seconds:
            raise Stalled(f"a batch took over {self._plan.deadline_seconds:g} seconds (--batch-deadline-seconds)")
        if now - self._reported > REPORT_SECONDS:
            self._transactions.serve_logs()
            if not self._intake.report_lag() and not self._flight and self._intake.connected():
                self._health.progress()
            self._reported = time.monotonic()
