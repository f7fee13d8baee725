"""Reads a time range of a topic, and commits nothing."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial

from confluent_kafka import Consumer, TopicPartition

from streams.kafka.cluster import Cluster, patiently
from streams.kafka.records import Record
from streams.kafka.redrive import _TO_THE_END, _read


def read_range(cluster: Cluster, topic: str, since: datetime | None, until: datetime | None) -> Iterator[Record]:
    """One partition after another, by the records' Kafka timestamps. It stops at the end that it saw first."""
    first, last = (moment and int(moment.timestamp() * 1000) for moment in (since, until))
    with cluster.explained():
        cluster.check([topic])
        with cluster.consumer(f"tamis-range-{topic}", **_TO_THE_END) as consumer:
            partitions = sorted(consumer.list_topics(topic, 30).topics[topic].partitions)
            for start, end in [_bounds(consumer, topic, number, first or 0) for number in partitions]:
                # Timestamps need not rise, so a record past `until` does not end the partition.
                for record in _read(consumer, start, end) if 0 <= start.offset < end else ():
                    written = record.timestamp()[1]  # type: ignore[attr-defined]
                    if (first is None or written >= first) and (last is None or written < last):
                        yield record


def _bounds(consumer: Consumer, topic: str, partition: int, since: int) -> tuple[TopicPartition, int]:
    start = patiently(partial(consumer.offsets_for_times, [TopicPartition(topic, partition, since)], 10))[0]
    return start, patiently(partial(consumer.get_watermark_offsets, TopicPartition(topic, partition), 10))[1]
