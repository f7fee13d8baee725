"""The worker's side of the consumer group: which records come next, and what is committed in each partition."""

import random
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import cast

import structlog
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from streams import metrics
from streams.kafka.batching import Batching
from streams.kafka.cluster import Cluster, KafkaFailure, committed_offsets
from streams.kafka.outputs import Output
from streams.kafka.patience import patiently
from streams.kafka.poison_records import Suspicion
from streams.kafka.records import Record
from streams.kafka.transactions import Transactions, member_of

log = structlog.get_logger(__name__)

POLL_SECONDS = 0.05
_SLICE = 16  # `consume` has no limit in bytes.
# After any other error the consumer may never read again, as when it fails to fetch a new partition's offset.
_HARMLESS = {KafkaError._PARTITION_EOF, KafkaError._MAX_POLL_EXCEEDED}


@dataclass
class _Partition:
    committed: int
    fetched: int
    """The offset after the last record that was received."""
    suspicion: Suspicion
    stored: int
    """The offset that the broker should hold: negative if none, and behind `committed` if records expired."""
    announced: bool = False
    """The broker holds what to believe if this worker dies."""
    moved: bool = True
    """No record has come since the consumer was placed, so nothing shows that it went there."""

    def suspicion_at(self, offset: int) -> Suspicion:
        return self.suspicion if offset == self.committed else self.suspicion.after_progress(offset)

    def advance(self, offset: int) -> None:
        self.committed, self.suspicion = offset, self.suspicion_at(offset)

    def finished(self, position: int) -> int:
        """With nothing in hand, the consumer's position counts: it has passed the markers that end transactions."""
        return self.committed if self.committed < self.fetched else max(self.committed, position)


class Intake:
    """A rebalance or an abort voids all uncommitted work: `epoch` goes up, and reading restarts at the last commit."""

    def __init__(self, cluster: Cluster, group: str, topic: str, transactions: Transactions, batching: Batching):
        self._topic, self._transactions, self._batching = topic, transactions, batching
        self._partitions: dict[int, _Partition] = {}
        self._waiting: deque[Record] = deque()
        self._paused = self._rebalanced = False
        self._membership = b""
        self._member: bytes | None = None
        self.epoch = 0
        self.polled_at = time.monotonic()
        self._consumer = cluster.consumer(group)
        self._consumer.subscribe([topic], on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._lost)

    def take(self) -> list[Record]:
        """The next batch, which is empty if nothing comes in a moment."""
        if self._paused:
            self._resume()
            self._seek(lambda partition: partition.fetched)
        return self._batching.fill(self._waiting, self._poll, self.deaths_near)

    def hold(self) -> None:
        """Stay in the group, and follow its rebalances, without reading."""
        self._consumer.pause(self._consumer.assignment())
        self._paused = True
        self._poll(0)

    def deaths_near(self, record: Record) -> int:
        return self._partitions[record.partition()].suspicion.deaths_near(record.offset())

    def suspicion_of(self, record: Record) -> Suspicion:
        """Only for a record that runs alone, and so is the first uncommitted one."""
        return self._partitions[record.partition()].suspicion_at(record.offset())

    def others_than(self, record: Record) -> list[Record]:
        """The records that come next. Their order is random, since some may be poison too."""
        if len(self._waiting) < _SLICE:
            self._poll(1)
        others = [other for other in self._waiting if other.value() not in (record.value(), None)]
        return random.sample(others, len(others))

    def announce(self, records: list[Record], *, alone: bool) -> bool:
        """Before the records run, make sure that a death would be counted. False means that they are void."""
        firsts = {record.partition(): record.offset() for record in reversed(records)}
        offsets = [
            self._offset(number, offset, alone)
            for number, offset in firsts.items()
            if alone or not self._partitions[number].announced
        ]
        if offsets and not self._commit([], offsets):
            return False
        for number in firsts:
            self._partitions[number].announced = True
        return True

    def acquit(self, record: Record) -> None:
        """It ran alone and the worker lives, so a death during its commit is none of its doing."""
        self._commit([], [self._offset(record.partition(), record.offset())])

    def commit(self, records: Iterable[Record], outputs: list[Output]) -> bool:
        """Offsets come from the finished records. The consumer's position is ahead of them."""
        ends = {record.partition(): record.offset() + 1 for record in records}
        return self._commit(outputs, [self._offset(number, end) for number, end in ends.items()])

    def report_lag(self) -> bool:
        """Return whether there may be work: a lag, or a partition that no fetch has told of yet. Makes no request."""
        behind = False
        for place in self._consumer.position(self._consumer.assignment()):
            end = self._consumer.get_watermark_offsets(place, cached=True)[1]
            known = self._partitions.get(place.partition)
            lag = max(0, end - known.finished(place.offset)) if known else 0
            metrics.LAG.labels(self._topic, place.partition).set(lag)
            behind |= lag > 0 or end < 0
        return behind

    def connected(self) -> bool:
        """Whether the group's coordinator answers."""
        try:
            return bool(self._consumer.memberid() and self._consumer.committed([TopicPartition(self._topic, 0)], 1))
        except KafkaException:
            return False

    def release(self, numbers: Iterable[int] | None = None) -> None:
        """Take back the announcement for these partitions, or for all: this worker did not die of their records."""
        known = self._partitions
        announced = [n for n in (known if numbers is None else numbers) if n in known and known[n].announced]
        membership = self._current_membership()  # In a rebalance, the saved one is already out of date.
        offsets = [
            TopicPartition(self._topic, place.partition, place.offset, str(known[place.partition].suspicion))
            for place in self._stored(announced)
            if place.offset == known[place.partition].stored
        ]
        if offsets:
            self._transact([], offsets, membership)

    def close(self) -> None:
        self._partitions.clear()
        self._consumer.close()

    def _commit(self, outputs: list[Output], offsets: list[TopicPartition]) -> bool:
        if not self._transact(outputs, offsets, self._membership):
            self._rewind()  # An abort does not move the consumer, and the next commit would skip the batch.
            return False
        for place in offsets:
            partition = self._partitions[place.partition]
            partition.advance(place.offset)
            partition.stored = place.offset
        return True

    def _transact(self, outputs: list[Output], offsets: list[TopicPartition], membership: bytes) -> bool:
        """A broker may not check who owns a partition. So speak only as the member that was assigned them."""
        if self._member is None or member_of(membership) != self._member:
            return False
        return self._transactions.commit(outputs, offsets, membership)

    def _current_membership(self) -> bytes:
        return cast(bytes, self._consumer.consumer_group_metadata())

    def _offset(self, number: int, offset: int, alone: bool = False) -> TopicPartition:
        now = self._partitions[number].suspicion_at(offset)
        until = offset + self._batching.reach(now.deaths)
        return TopicPartition(self._topic, number, offset, str(now.after_death(until, alone=alone)))

    def _poll(self, seconds: float = POLL_SECONDS) -> bool:
        """Add to the waiting records. False means that all earlier ones are void."""
        records = []
        for received in self._consumer.consume(_SLICE, seconds):
            if not (error := received.error()):
                records.append(cast(Record, received))
            elif error.code() not in _HARMLESS:
                raise KafkaException(error)
        self.polled_at = time.monotonic()
        if self._rebalanced:
            owned = {place.partition for place in self._consumer.assignment()}
            records = [record for record in records if record.partition() in owned]
        misplaced: set[int] = set()
        for record in records:
            if record.partition() in misplaced or not self._accept(record):
                misplaced.add(record.partition())
        if self._rebalanced:
            self._rewind()
            return False
        return True

    def _accept(self, record: Record) -> bool:
        """Queue the record, or move the consumer to where it should be.

        Its position is not trusted: librdkafka can start a partition from the beginning if an open transaction held
        its offset when it asked.
        """
        number, offset = record.partition(), record.offset()
        partition = self._partitions.get(number) or self._adopt(*self._stored([number]))
        moved, partition.moved = partition.moved, False
        if offset < partition.fetched and partition.fetched > self._watermarks(number)[1]:
            raise KafkaFailure(f"the group is past the end of partition {number}: was the topic cut or replaced?")
        if offset < partition.fetched or (moved and offset > partition.fetched):  # A true gap will come again.
            log.info("seeking", partition=number, offset=offset, expected=partition.fetched)
            self._consumer.seek(TopicPartition(self._topic, number, partition.fetched))
            return False
        if offset > partition.fetched:
            self._check_gap(record, partition)
        partition.fetched = offset + 1
        self._waiting.append(record)
        return True

    def _stored(self, numbers: list[int]) -> list[TopicPartition]:
        return committed_offsets(self._consumer, self._topic, numbers) if numbers else []

    def _adopt(self, stored: TopicPartition) -> _Partition:
        number = stored.partition
        offset = stored.offset if stored.offset >= 0 else self._watermarks(number)[0]
        partition = self._partitions[number] = _Partition(
            offset, offset, Suspicion.parse(stored.metadata), stored.offset
        )
        if deaths := partition.suspicion.deaths:
            log.warning("an earlier worker died here", partition=number, offset=offset, deaths=deaths)
        return partition

    def _watermarks(self, number: int) -> tuple[int, int]:
        return patiently(lambda: self._consumer.get_watermark_offsets(TopicPartition(self._topic, number), 5))

    def _check_gap(self, record: Record, partition: _Partition) -> None:
        """Transaction markers and compaction leave harmless gaps. Retention leaves one before the log's start."""
        place = TopicPartition(self._topic, record.partition())
        start = self._consumer.get_watermark_offsets(place, cached=True)[0]
        if (expired := min(start, record.offset()) - partition.fetched) > 0:
            if partition.committed == partition.fetched:
                partition.advance(partition.committed + expired)  # Or a rewind would count them again.
            metrics.EXPIRED.inc(expired)
            log.error("records expired before they were read", partition=place.partition, offsets=expired)

    def _rewind(self) -> None:
        self.epoch += 1
        self._rebalanced = False
        self._waiting.clear()
        self._resume()
        # Taken before the records that it will vouch for: a later one could hide that we lost them and rejoined.
        self._membership = self._current_membership()
        # Asked after that: another owner may have come and gone, or a commit that seemed to fail may have landed.
        for place in self._stored(list(self._partitions)):
            if place.offset >= 0 and place.offset != (expected := self._partitions[place.partition].stored):
                say = partial(log.warning, "the offset has moved on")
                if place.offset < expected:
                    say = partial(log.error, "the committed offset has gone back: records may be lost or repeated")
                say(partition=place.partition, offset=place.offset, expected=expected)
                self._adopt(place)
        self._seek(lambda partition: partition.committed)

    def _seek(self, offset_of: Callable[[_Partition], int]) -> None:
        for number, partition in self._partitions.items():
            partition.fetched, partition.moved = offset_of(partition), True
            self._consumer.seek(TopicPartition(self._topic, number, partition.fetched))

    def _resume(self) -> None:
        if self._paused:
            self._consumer.resume(self._consumer.assignment())
            self._paused = False

    def _assigned(self, _consumer: object, places: list[TopicPartition]) -> None:
        self._rebalanced, self._member = True, member_of(self._current_membership())
        log.info("assigned", partitions=[place.partition for place in places])

    def _revoked(self, consumer: object, places: list[TopicPartition]) -> None:
        self.release(place.partition for place in places)
        self._lost(consumer, places)

    def _lost(self, _consumer: object, places: list[TopicPartition]) -> None:
        self._rebalanced = True
        self._resume()  # A partition would still be paused if it came back.
        for place in places:
            self._partitions.pop(place.partition, None)
            metrics.LAG.remove(self._topic, place.partition)
        log.info("unassigned", partitions=[place.partition for place in places])
