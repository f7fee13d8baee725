"""The monitor's output topic as a webhook's source. A consumer group of its own keeps the place."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import structlog
from confluent_kafka import Consumer, KafkaException, TopicPartition

from rules.delivery.rows import is_shown, row_of
from rules.engine.findings import Record
from streams.agents.values import loads
from streams.kafka.cluster import Cluster
from streams.messages import BadRecord

log = structlog.get_logger("tamis.webhook")

POLL_SECONDS = 0.2


class Ticket(NamedTuple):
    partition: int
    offset: int


class TopicSource:
    def __init__(self, cluster: Cluster, group: str, topic: str) -> None:
        self._topic = topic
        self._unsettled: defaultdict[int, set[int]] = defaultdict(set)
        self._next: dict[int, int] = {}
        """For each partition that this monitor has, the offset after the last one taken."""
        self._consumer = cluster.consumer(group)
        self._consumer.subscribe([topic], on_revoke=self._forget, on_lost=self._forget)

    def take(self, limit: int) -> list[tuple[Ticket, Record]]:
        """With no room it still polls, or the group would take this member for dead."""
        if limit > 0:
            self._consumer.resume(self._consumer.assignment())
        else:
            self._consumer.pause(self._consumer.assignment())
        taken = []
        for message in self._consumer.consume(max(1, limit), POLL_SECONDS):
            if error := message.error():
                log.warning("the webhook cannot read the findings", cause=error.name())
                time.sleep(POLL_SECONDS)
                continue
            ticket = Ticket(message.partition() or 0, message.offset() or 0)
            self._next[ticket.partition] = ticket.offset + 1
            if record := _record(message.value()):
                self._unsettled[ticket.partition].add(ticket.offset)
                taken.append((ticket, record))
        return taken

    def settle(self, tickets: Sequence[Ticket]) -> None:
        """Commits each partition up to its first record that still waits."""
        for partition, offset in tickets:
            self._unsettled[partition].discard(offset)
        places = [
            TopicPartition(self._topic, partition, min(self._unsettled[partition], default=self._next[partition]))
            for partition in {ticket.partition for ticket in tickets} & self._next.keys()
        ]
        try:
            if places:
                self._consumer.commit(offsets=places, asynchronous=False)
        except KafkaException as failure:
            log.warning("the webhook's place was not saved, so findings may repeat", cause=failure.args[0].name())

    def close(self) -> None:
        self._consumer.close()

    def _forget(self, _: Consumer, places: list[TopicPartition]) -> None:
        for place in places:
            self._next.pop(place.partition, None)
            self._unsettled.pop(place.partition, None)


def _record(value: bytes | None) -> Record | None:
    """Something else may write to the topic, and its records must not stop the findings behind them."""
    try:
        record = loads(value or b"")
        row_of(record)
        is_shown(record, "info")
    except (BadRecord, LookupError, TypeError, AttributeError, ValueError):
        log.warning("a record on the output topic is not a finding, and is not sent to the webhook")
        return None
    return record
