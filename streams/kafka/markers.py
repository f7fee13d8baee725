"""Keeps a transaction from being written on top of one that the broker has left open.

A broker ends a transaction by writing a marker to each of its partitions. Kafka 4.3 and 4.4.0 skip a partition that has
no leader at that moment (KAFKA-20734). The producer's next transaction there would then commit or abort the records
along with its own, and so repeat or lose them.

A client cannot see whose transaction is open. But a partition that had no leader has a new leader epoch, so only a
transaction that began under an earlier epoch can have lost its marker. All others are none of this producer's concern.
"""

import time
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

import structlog
from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from streams.kafka.cluster import Cluster, KafkaFailure, checked, partitions_of
from streams.kafka.patience import PATIENCE_SECONDS, check_stopping, patiently
from streams.kafka.ranges import TO_THE_END, read_offsets

log = structlog.get_logger(__name__)


class LeftOpen(KafkaFailure):
    def __init__(self, where: str) -> None:
        super().__init__(
            f"a transaction has stayed open {where} for {PATIENCE_SECONDS} seconds, and writing on could lose or "
            "repeat records: see 'An open transaction' in docs/operations.md"
        )


class Markers:
    def __init__(self, cluster: Cluster, group: str) -> None:
        # librdkafka 2.16's admin client has these calls too, and crashes in them when a broker restarts.
        quiet: dict[str, Any] = {"log_level": 0, "retry.backoff.ms": 10, **TO_THE_END}
        self._committed = cluster.consumer(group, **quiet)
        self._uncommitted = cluster.consumer(group, **quiet, **{"isolation.level": "read_uncommitted"})
        self._group = group
        self._cleared: dict[tuple[str, int], int] = {}
        """For a partition, the leader epoch from before which no transaction is open."""

    def check_rights(self, topics: Collection[str]) -> None:
        """A right to read them is needed only after a fault, which is a bad time to learn that it is missing."""
        self._committed.assign([TopicPartition(topic, 0, OFFSET_END) for topic in topics])
        answers = self._committed.consume(len(topics), 5)  # An end of partition for each, or a refusal.
        self._committed.unassign()
        for answer in answers:
            if (error := answer.error()) and error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise KafkaFailure(f"no right to read the topic {answer.topic()}: a worker checks what it wrote")

    def wait_for_group(self, topic: str) -> None:
        """Partition by partition: in a large group, all offsets are never still at once."""
        for number in partitions_of(self._committed, topic):
            self.wait_for_offsets([TopicPartition(topic, number)])

    def wait_for_offsets(self, places: Iterable[TopicPartition]) -> None:
        """Until no transaction holds the group's offsets for these input partitions."""
        bare = [TopicPartition(place.topic, place.partition) for place in places]
        if bare:
            _until(partial(self._offsets_settled, bare), f"in the offsets of the group {self._group}")

    def wait_for_topics(self, topics: Collection[str]) -> None:
        log.warning("waiting for an open transaction", topics=sorted(topics), cause="it began under an earlier leader")
        _until(partial(self.are_safe, topics), f"across a change of leader in {' or '.join(sorted(topics))}")

    def wait_until_readable(self, topics: Collection[str]) -> None:
        """Until no transaction hides any of the records that are there now."""
        ends = _ends(self._uncommitted, topics)

        def is_readable() -> bool:
            stable = _ends(self._committed, topics)
            return all(stable[key].offset >= end.offset for key, end in ends.items())

        if not is_readable():
            log.warning("waiting for an open transaction", topics=sorted(topics), cause="it hides earlier verdicts")
            _until(is_readable, f"in {' or '.join(sorted(topics))}")

    def are_safe(self, topics: Collection[str]) -> bool:
        """Whether no marker can have been skipped in them. While leaders stay, it reads no record."""
        for key, stable in _ends(self._committed, topics).items():
            epoch = stable.leader_epoch or 0
            if self._cleared.get(key) != epoch:
                if self._began_before(stable, epoch):
                    return False
                self._cleared[key] = epoch
        return True

    def _began_before(self, stable: TopicPartition, epoch: int) -> bool:
        """For a reader of committed records, a partition ends where its oldest open transaction starts."""
        end = _ends(self._uncommitted, [stable.topic])[stable.topic, stable.partition]
        if end.offset == stable.offset:
            return False
        first = next(read_offsets(self._uncommitted, stable, end.offset), None)
        self._uncommitted.unassign()
        return first is None or first.offset() != stable.offset or (first.leader_epoch() or 0) < epoch

    def _offsets_settled(self, places: list[TopicPartition]) -> bool:
        try:
            return not any(place.error for place in self._committed.committed(places, 2))
        except KafkaException:  # The library hides the cause, and asks again until its time is up.
            patiently(partial(self._uncommitted.committed, places, 5))  # This raises if the broker is away.
            return False


def _ends(consumer: Consumer, topics: Collection[str]) -> dict[tuple[str, int], TopicPartition]:
    def ask() -> list[TopicPartition]:
        # Listed at each try: nothing else tells a consumer that reads no records of a new leader.
        numbers = {topic: partitions_of(consumer, topic) for topic in topics}
        places = [TopicPartition(topic, number, OFFSET_END) for topic in topics for number in numbers[topic]]
        return checked(consumer.offsets_for_times(places, 2)) if places else []

    return {(end.topic, end.partition): end for end in patiently(ask)}


def _until(settled: Callable[[], bool], where: str) -> None:
    started = time.monotonic()
    while not settled():
        if (waited := time.monotonic() - started) > PATIENCE_SECONDS:
            raise LeftOpen(where)
        check_stopping(started)
        time.sleep(min(waited, 0.5))
