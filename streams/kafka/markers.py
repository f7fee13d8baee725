"""Keeps a transaction from starting on top of one that the broker has left open.

A broker ends a transaction by writing a marker to each of its partitions. Kafka 4.3 and 4.4.0 skip a partition that has
no leader at that moment (KAFKA-20734). The producer's next transaction there would then commit or abort the records
along with its own, and so repeat or lose them.
"""

import time
from collections.abc import Callable, Collection, Iterable
from functools import partial
from operator import ge
from typing import Any

from confluent_kafka import OFFSET_END, Consumer, KafkaException, TopicPartition

from streams.kafka.cluster import PATIENCE_SECONDS, Cluster, KafkaFailure, checked, patiently


class LeftOpen(KafkaFailure):
    def __init__(self, where: str) -> None:
        super().__init__(
            f"a transaction has stayed open {where} for {PATIENCE_SECONDS} seconds, and writing on could lose or "
            "repeat records: see 'An open transaction' in docs/operations.md"
        )


class Markers:
    """A client cannot see whose transaction is open, so this waits for all. They hold readers back just as long."""

    def __init__(self, cluster: Cluster, group: str, topic: str) -> None:
        # librdkafka 2.16's admin client has these calls too, and crashes in them when a broker restarts.
        quiet: dict[str, Any] = {"log_level": 0, "retry.backoff.ms": 10, "metadata.recovery.strategy": "none"}
        self._committed = cluster.consumer(group, **quiet)
        self._uncommitted = cluster.consumer(group, **quiet | {"isolation.level": "read_uncommitted"})
        self._group = group
        # An earlier process with this id may have written any of them. In a large group, all are never still at once.
        self._written = [[place] for place in self._places([topic])]

    def wait(self, topics: Collection[str], offsets: Iterable[TopicPartition]) -> None:
        """Call before each transaction, with what it will write."""
        for places in self._written:
            _until(partial(self._offsets_settled, places), f"in the offsets of the group {self._group}")
        # Offsets that come with no record are right under either outcome, so the next transaction may end them.
        self._written = [[TopicPartition(place.topic, place.partition) for place in offsets]] if topics else []
        if places := self._places(topics):
            ends = _ends(self._uncommitted, places)
            _until(lambda: all(map(ge, _ends(self._committed, places), ends)), f"in {' or '.join(sorted(topics))}")

    def _offsets_settled(self, places: list[TopicPartition]) -> bool:
        try:
            return not any(place.error for place in self._committed.committed(places, 2))
        except KafkaException:  # The library hides the cause, and asks again until its time is up.
            patiently(partial(self._uncommitted.committed, places, 10))  # This raises if the broker is away.
            return False

    def _places(self, topics: Iterable[str]) -> list[TopicPartition]:
        def partitions(topic: str) -> Iterable[int]:
            if (found := self._uncommitted.list_topics(topic, 10).topics[topic]).error:
                raise KafkaException(found.error)
            return found.partitions

        return [TopicPartition(topic, n, OFFSET_END) for topic in topics for n in patiently(partial(partitions, topic))]


def _ends(consumer: Consumer, places: list[TopicPartition]) -> list[int]:
    """For a reader of committed records, a partition ends where its oldest open transaction starts."""
    return [place.offset for place in patiently(lambda: checked(consumer.offsets_for_times(places, 10)))]


def _until(settled: Callable[[], bool], where: str) -> None:
    started = time.monotonic()
    while not settled():
        if (waited := time.monotonic() - started) > PATIENCE_SECONDS:
            raise LeftOpen(where)
        time.sleep(min(waited, 1))
