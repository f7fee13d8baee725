"""Puts records on a topic, and accounts for each one that does not arrive."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException

from streams.kafka.cluster import Cluster, KafkaFailure
from streams.kafka.transactions import produce
from streams.messages import DeadLetter, Source

RECORD_OVERHEAD_BYTES = 1 << 10


class Submission(NamedTuple):
    value: bytes
    source: Source
    key: bytes | None = None
    """Records with one key share a partition, and so keep their order."""
    smaller: Iterable[bytes] = ()
    """Values with less of the record's images, tried in turn if `value` is over the topic's limit."""

    def value_within(self, limit: int) -> bytes:
        """If none fits, the smallest, which may yet pass once it is compressed."""
        value, smaller = self.value, iter(self.smaller)
        while len(value) > limit and (lighter := next(smaller, None)):
            value = lighter
        return value


def submit(
    cluster: Cluster, topic: str, limit: int, submissions: Iterable[Submission], unsent: Callable[[DeadLetter], object]
) -> int:
    """Return how many records the broker has acknowledged. `unsent` gets each of the others.

    A failure that is not one record's fault stops the reading, and raises KafkaFailure that says where.
    """
    producer = cluster.producer({topic: limit})
    room = min(limit, cluster.max_record_bytes) - RECORD_OVERHEAD_BYTES
    sent = 0
    failure: KafkaError | None = None

    def settle(source: Source, error: KafkaError | None, _record: object = None) -> None:
        nonlocal sent, failure
        if not error:
            sent += 1
            return
        if error.code() == KafkaError.MSG_SIZE_TOO_LARGE:
            reason = f"not sent: the record is over the limit of {limit:,} bytes for the topic {topic}"
        else:
            failure = failure or error
            reason = f"not acknowledged: {error.str()}"
        unsent(DeadLetter(reasons=[reason], source=source))

    stopped = ""
    try:
        for submission in submissions:
            value, source, key = submission.value_within(room), submission.source, submission.key
            try:
                produce(producer, topic, key=key, value=value, on_delivery=partial(settle, source))
            except KafkaException as refusal:
                settle(source, refusal.args[0])
            producer.poll(0)
            if failure:
                stopped = "; nothing was read after " + ", ".join(f"{name} {part}" for name, part in source.items())
                break
    finally:
        while producer.flush(1):  # In steps, so that Ctrl-C gets through.
            pass
    if failure:
        raise KafkaFailure(f"stopped with {sent:,} records sent: {failure.str()}{stopped}")
    return sent
