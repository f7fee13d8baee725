"""Faust's consumer, changed to hand over whole batches and to commit only what has been dealt with.

Faust still runs the group, keeps a table's partitions with their source's, and restores the table. Its agents are left
out, since their streams can lose records: they acknowledge one that raised or that a rebalance made them skip, and
their queues are emptied when a recovery ends.
"""

import asyncio
import logging
import os
import sys
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from typing import Any, NoReturn, Protocol

import structlog
from aiokafka import AIOKafkaConsumer, ConsumerRecord
from aiokafka.errors import KafkaError
from faust.exceptions import ProducerSendError
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread, Consumer
from faust.types import TP, Message

from streams import metrics
from streams.kafka.cluster import KafkaFailure
from streams.logs import describe

log = structlog.get_logger(__name__)

FETCH_SECONDS = 0.2
REPORT_SECONDS = 2
_FAUST_LOG = logging.getLogger("faust.consumer")

Batch = Mapping[TP, Sequence[ConsumerRecord]]


class Work(Protocol):
    def begin(self, partitions: Collection[TP]) -> None:
        """These are now the partitions to read, and the table has been restored for them."""

    async def handle(self, batch: Batch) -> None:
        """Return once all that follows from the batch, which may be empty, is safe in Kafka."""


def abort(error: BaseException) -> NoReturn:
    """End at once, so that nothing more is committed. The next start goes on from the last commit."""
    quotes_no_record = isinstance(error, KafkaError | KafkaFailure | ProducerSendError)
    log.error("failed", cause=(cause := str(error) if quotes_no_record else describe(error)))
    print(f"tamis: {cause}", file=sys.stderr, flush=True)
    os._exit(2)


class _Thread(AIOKafkaConsumerThread):
    logger = _FAUST_LOG

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        """Faust has a setting for neither of these."""
        consumer = super()._create_worker_consumer(transport)
        consumer._fetch_max_wait_ms = 100  # Each question about offsets has to wait behind an idle fetch.
        consumer._isolation_level = "read_committed"  # An aborted event never happened.
        return consumer


class BatchConsumer(Consumer):
    logger = _FAUST_LOG
    work: Work
    health: metrics.Health

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.in_hand = asyncio.Lock()
        """Held from a batch's start to its commit. A rebalance or a stop waits for it."""
        self._mine: set[TP] | None = None
        """A new set at each assignment, and None during a rebalance."""
        self._begun: set[TP] | None = None
        self._next: dict[TP, int] = {}
        self._reported = 0.0

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        self._mine = None
        async with self.in_hand:
            await super().on_partitions_revoked(revoked)
        metrics.LAG.clear()

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        await super().on_partitions_assigned(assigned, generation_id)
        self._mine = {place for place in assigned if not self._is_changelog_tp(place)}

    async def perform_seek(self) -> None:
        """Faust seeks while a fetch may be under way. `_begin` does it between two."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would report that no agent is making progress."""

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        """Faust calls this in a loop. It keeps our partitions paused until the table is restored."""
        mine = self._mine
        if mine is None or not mine <= self._active_partitions:
            async for place, message in super().getmany(FETCH_SECONDS):
                if self._is_changelog_tp(place):
                    yield place, message
                    if self._begun is not None:
                        self.health.progress()  # A long restore is no stall.
            return
        try:
            await self._turn(mine)
        except Exception as error:
            if mine is self._mine:  # Otherwise a rebalance came in the middle of a question to Kafka.
                abort(error)

    async def _turn(self, mine: set[TP]) -> None:
        if mine is not self._begun:
            await self._begin(mine)
        batch = await self._getmany(mine, FETCH_SECONDS) if mine else await asyncio.sleep(FETCH_SECONDS, {})
        await self._notice_deleted(batch)
        async with self.in_hand:
            if mine is not self._mine:
                return  # The next owner starts from the last commit.
            try:
                await self.work.handle(batch)
            except Exception as error:
                abort(error)
            done = {place: records[-1].offset + 1 for place, records in batch.items()}
            self._next |= done
            if done and await self._commit(done):
                self.health.progress()
        if time.monotonic() - self._reported > REPORT_SECONDS:
            await self._report(mine)

    async def _begin(self, mine: set[TP]) -> None:
        self._next = {}
        if mine:
            committed, earliest = await self.seek_to_committed(), await self.earliest_offsets(*mine)
            self._next = {place: earliest[place] if committed[place] is None else committed[place] for place in mine}
            await self.seek_wait(self._next)
        self.work.begin(mine)
        self._begun = mine
        log.info("assigned", partitions=len(mine))

    async def _notice_deleted(self, batch: Batch) -> None:
        """Offsets are also skipped by compaction and by the markers of transactions."""
        if skipped := [place for place, records in batch.items() if records[0].offset > self._next[place]]:
            for place, earliest in (await self.earliest_offsets(*skipped)).items():
                if (count := min(earliest, batch[place][0].offset) - self._next[place]) > 0:
                    metrics.EXPIRED.inc(count)
                    log.error("Kafka deleted unread records", topic=place.topic, partition=place.partition, count=count)

    async def _report(self, mine: set[TP]) -> None:
        """With nothing to read, an answer from the broker counts as progress."""
        self._reported = time.monotonic()
        try:
            for place, end in (await self.highwaters(*mine) if mine else {}).items():
                metrics.LAG.labels(place.topic, place.partition).set(end - (await self.position(place) or 0))
        except KafkaError as error:
            if mine is self._mine:
                log.warning("Kafka does not answer", cause=str(error))
        else:
            self.health.progress()
