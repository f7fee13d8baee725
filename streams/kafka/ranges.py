"""Reads a range of a topic, by time or by offset, and commits nothing."""

import time
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import cast

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

from streams.kafka.cluster import Cluster, KafkaFailure, partitions_of
from streams.kafka.patience import PATIENCE_SECONDS, check_stopping, patiently
from streams.kafka.records import LoggedRecord

TO_THE_END = {"enable.partition.eof": True, "auto.offset.reset": "earliest"}


def read_range(
    cluster: Cluster, topic: str, since: datetime | None, until: datetime | None, **options: str
) -> Iterator[LoggedRecord]:
    """One partition after another, by the records' Kafka timestamps. It stops at the end that it saw first.

    `options` are the consumer's.
    """
    first, last = (int(moment.timestamp() * 1000) if moment else None for moment in (since, until))
    with cluster.explained():
        cluster.check([topic])
        with cluster.consumer(f"tamis-range-{topic}", **TO_THE_END, **options) as consumer:
            partitions = partitions_of(consumer, topic)
            for start, end in [_bounds(consumer, topic, number, first or 0) for number in partitions]:
                # Timestamps need not rise, so a record past `until` does not end the partition.
                for record in read_offsets(consumer, start, end) if 0 <= start.offset < end else ():
                    written = record.timestamp()[1]
                    if (first is None or written >= first) and (last is None or written < last):
                        yield record


def read_offsets(consumer: Consumer, start: TopicPartition, end: int) -> Iterator[LoggedRecord]:
    """Up to, and not including, `end`. The consumer must have been made with TO_THE_END."""
    offset = start.offset if start.offset >= 0 else OFFSET_BEGINNING
    consumer.assign([TopicPartition(start.topic, start.partition, offset)])
    heard = time.monotonic()
    while time.monotonic() - heard < PATIENCE_SECONDS:
        if (record := consumer.poll(1)) is None:
            check_stopping(heard)
            continue
        if error := record.error():
            if error.code() == KafkaError._PARTITION_EOF:
                return
            raise KafkaException(error)
        if (record.offset() or 0) >= end:
            return
        yield cast(LoggedRecord, record)
        heard = time.monotonic()
    raise KafkaFailure(f"no answer from Kafka for {PATIENCE_SECONDS} seconds")


def _bounds(consumer: Consumer, topic: str, partition: int, since: int) -> tuple[TopicPartition, int]:
    start = patiently(partial(consumer.offsets_for_times, [TopicPartition(topic, partition, since)], 10))[0]
    return start, patiently(partial(consumer.get_watermark_offsets, TopicPartition(topic, partition), 10))[1]
