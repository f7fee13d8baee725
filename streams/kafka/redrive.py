"""Sends dead letters back to the topic that they came from, each once."""

from collections.abc import Callable, Iterator
from functools import partial

from confluent_kafka import Consumer, TopicPartition

from streams.kafka.cluster import Cluster, KafkaFailure, committed_offsets, partitions_of
from streams.kafka.markers import Markers
from streams.kafka.outputs import ERROR_HEADER, OMITTED_HEADER, Output, origin_of, value_digest
from streams.kafka.patience import patiently
from streams.kafka.ranges import TO_THE_END, read_offsets
from streams.kafka.records import Record, headers_of, source_of
from streams.kafka.starting import StartAt, place_redrive
from streams.kafka.transactions import Refused, Transactions
from streams.messages import BadRecord, DeadLetter

BATCH_RECORDS = 500
BATCH_BYTES = 16 << 20


def redrive(
    cluster: Cluster,
    topic: str,
    destination: str | None,
    unsent: Callable[[DeadLetter], object],
    start: StartAt | None = None,
) -> int:
    """Return how many letters went back. `unsent` gets those that cannot go, and no later run tries them again.

    A run starts where the last one ended and stops at the end that it saw first, so a record that fails again waits.
    """
    group = f"tamis-redrive-{topic}"
    limits = cluster.check([topic, *filter(None, [destination])])
    # Before reading offsets: this settles an interrupted run's transaction, and fences a concurrent run.
    new_producer = partial(cluster.producer, dict.fromkeys(limits, 64 << 10), group)
    transactions = Transactions(new_producer, Markers(cluster, group), topic)
    place_redrive(cluster, group, topic, destination, start)
    sent = 0
    with cluster.consumer(group, **TO_THE_END) as letters, cluster.consumer(group, **TO_THE_END) as originals:
        places = committed_offsets(letters, topic, partitions_of(letters, topic))
        ends = {place.partition: patiently(partial(letters.get_watermark_offsets, place, 10))[1] for place in places}
        for place in places:
            for batch in _batches(read_offsets(letters, place, ends[place.partition])):
                outputs: dict[int, Output] = {}
                for letter in batch:
                    try:
                        outputs[letter.offset()] = _original(letter, originals, destination)
                    except BadRecord as error:
                        unsent(DeadLetter(reasons=[str(error)], source=source_of(letter)))
                if unchecked := {output.topic for output in outputs.values()} - limits.keys():
                    limits |= cluster.check(unchecked)
                done = TopicPartition(topic, place.partition, batch[-1].offset() + 1)
                try:
                    _send(list(outputs.values()), done, transactions, letters)
                except Refused:
                    _explain_if_too_large(outputs, limits)
                    raise
                sent += len(outputs)
    return sent


def _send(outputs: list[Output], done: TopicPartition, transactions: Transactions, letters: Consumer) -> None:
    while not transactions.commit(outputs, [done], letters.consumer_group_metadata()):  # A few tries.
        if committed_offsets(letters, done.topic, [done.partition])[0].offset == done.offset:
            return


def _explain_if_too_large(outputs: dict[int, Output], limits: dict[str, int]) -> None:
    """A limit applies to the compressed size, so only the broker's refusal shows that a letter does not fit."""
    for offset, output in outputs.items():
        if not output.fits(limits[output.topic]):
            # Stop rather than pass over it: the limit can be raised.
            raise KafkaFailure(
                f"Kafka refuses the letters, and the one at offset {offset} may be too large for {output.topic}: "
                "raise max.message.bytes, or give another topic as --input"
            )


def _original(letter: Record, originals: Consumer, destination: str | None) -> Output:
    headers = headers_of(letter)
    if (place := origin_of(letter)) is None:
        raise BadRecord(f"the record has no {ERROR_HEADER} header that this version of Tamis can read")
    topic = destination or place.topic
    if headers[-1][0] == OMITTED_HEADER:
        found = next(read_offsets(originals, place, place.offset + 1), None)
        if found is None or value_digest(found) != headers[-1][1]:
            raise BadRecord(f"the original did not fit in its dead letter, and is no longer in {place.topic}")
        return Output(topic, found.key(), found.value(), headers_of(found))
    return Output(topic, letter.key(), letter.value(), headers[:-1])


def _batches(records: Iterator[Record]) -> Iterator[list[Record]]:
    batch, size = [], 0
    for record in records:
        batch.append(record)
        size += len(record)
        if len(batch) >= BATCH_RECORDS or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
