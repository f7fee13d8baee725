"""Where a group with no offsets starts. Kafka deletes the offsets of a group that has been away for a week."""

import time
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Literal

import orjson
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from streams.kafka.cluster import Cluster, KafkaFailure, committed_offsets, partitions_of
from streams.kafka.markers import Markers
from streams.kafka.outputs import GROUP_HEADER, OMITTED_HEADER, origin_of, value_digest
from streams.kafka.patience import patiently
from streams.kafka.ranges import read_range
from streams.kafka.records import Record, headers_of

StartAt = Literal["earliest", "latest", "resume"]

SEARCH_SECONDS = 30
_GROUP_IS_ACTIVE = {KafkaError.UNKNOWN_MEMBER_ID, KafkaError.ILLEGAL_GENERATION, KafkaError.REBALANCE_IN_PROGRESS}


def place_workers(cluster: Cluster, group: str, topic: str, outputs: Collection[str], start: StartAt | None) -> None:
    """Where the group has no offsets: commit those that `start` asks for, or make sure that it has done no work.

    Under the consumer protocol they expire one by one, each a week after its own last commit.
    """
    with _outsider(cluster, group) as consumer:
        numbers = partitions_of(consumer, topic)

        def stored() -> dict[int, int]:
            places = committed_offsets(consumer, topic, numbers)
            return {place.partition: place.offset for place in places if place.offset >= 0}

        def judged(*, committed: bool) -> Iterator[tuple[int, int] | None]:
            """For each record of the output, the input that it is a verdict on, if that partition has no offset."""
            for output in outputs:
                for verdict in read_range(cluster, output, None, None, **_reader(group, committed=committed)):
                    place = _input_of(verdict, group, topic)
                    yield place if place and place[0] in unplaced else None

        placed = stored()
        unplaced = set(numbers) - placed.keys()
        if placed:  # An empty partition has nothing to repeat.
            oldest, newest = (_ends(consumer, topic, unplaced, latest=latest) for latest in (False, True))
            unplaced = {number for number in unplaced if oldest[number] < newest[number]}
        if not unplaced:
            return
        if placed or start is None:  # Beside partitions with offsets, one with no verdicts is new, whatever `start` is.
            # An open transaction would hide what follows it from a search of committed records.
            finding = _search(place is not None for place in judged(committed=False))
            if not placed:
                finding = finding or _trimmed(consumer, outputs)
            if not finding or stored() != placed:  # Another worker may be at work.
                return
            if start is None:
                where = f" for {len(unplaced)} of its partitions" if placed else ""
                raise KafkaFailure(
                    f"the group {group} has no offsets{where}, and its output {finding} earlier verdicts on {topic}: "
                    "the offsets may have expired. Give --start-at resume to go on after those verdicts, --start-at "
                    "earliest to judge every record again, or --start-at latest to judge only new ones"
                )
        offsets = _ends(consumer, topic, unplaced, latest=start == "latest")
        if start == "resume":
            Markers(cluster, group).wait_until_readable(outputs)
            for number, offset in filter(None, judged(committed=True)):
                offsets[number] = max(offsets[number], offset + 1)
        _commit(consumer, topic, {number: offsets[number] for number in unplaced - stored().keys()})


def place_redrive(cluster: Cluster, group: str, topic: str, destination: str | None, start: StartAt | None) -> None:
    """The same for `tamis redrive`, whose offsets expire one by one. Committing them all again puts that off."""
    with _outsider(cluster, group) as consumer:
        stored = committed_offsets(consumer, topic, partitions_of(consumer, topic))
        unplaced = [place.partition for place in stored if place.offset < 0]
        if (
            unplaced
            and start is None
            and (finding := _sent_before(cluster, consumer, group, topic, unplaced, destination))
        ):
            raise KafkaFailure(
                f"the group {group} has no offsets, and the input {finding} letters that were sent back before: the "
                "offsets may have expired. Give --start-at earliest to send every letter, or --start-at latest to "
                "pass over those that are there now"
            )
        offsets = {place.partition: place.offset for place in stored}
        _commit(consumer, topic, offsets | _ends(consumer, topic, unplaced, latest=start == "latest"))


def _outsider(cluster: Cluster, group: str) -> Consumer:
    """It never joins the group, and no open transaction keeps it waiting."""
    return cluster.consumer(group, **_reader(group, committed=False))


def _reader(group: str, *, committed: bool) -> dict[str, str]:
    """Under the group's own name, for which the service has rights."""
    return {"group.id": group, "isolation.level": "read_committed" if committed else "read_uncommitted"}


def _search(matches: Iterable[bool]) -> str | None:
    """What can be said of a topic, unless it is known to hold no match."""
    deadline = time.monotonic() + SEARCH_SECONDS
    for is_match in matches:
        if is_match:
            return "holds"
        if time.monotonic() > deadline:
            return "is too large to be searched for"
    return None


def _trimmed(consumer: Consumer, topics: Iterable[str]) -> str | None:
    """By default, retention deletes records after the same week as offsets, so finding none proves little."""
    for topic in topics:
        if any(_ends(consumer, topic, partitions_of(consumer, topic), latest=False).values()):
            return "has lost its oldest records, which may have been"
    return None


def _input_of(verdict: Record, group: str, topic: str) -> tuple[int, int] | None:
    """The partition and offset that this group gave it for. A verdict of 0.1.0 names no group, so it may be any's."""
    if dict(headers_of(verdict)).get(GROUP_HEADER, group.encode()) != group.encode():
        return None
    try:
        source = orjson.loads(verdict.value() or b"")["source"]
        return (int(source["partition"]), int(source["offset"])) if source["topic"] == topic else None
    except (ValueError, KeyError, TypeError):  # Other producers may share the topic.
        return None


def _sent_before(
    cluster: Cluster, consumer: Consumer, group: str, topic: str, partitions: Collection[int], destination: str | None
) -> str | None:
    """Search the input for a record that repeats a dead letter and was written after it."""
    written_at: dict[bytes, int] = {}
    inputs = set()
    for letter in read_range(cluster, topic, None, None, **_reader(group, committed=True)):
        if letter.partition() in partitions and (origin := origin_of(letter)):
            digest = dict(headers_of(letter)).get(OMITTED_HEADER) or value_digest(letter)
            written_at.setdefault(digest, letter.timestamp()[1])
            inputs.add(destination or origin.topic)

    def repeats() -> Iterator[bool]:
        for name in inputs:
            since = datetime.fromtimestamp(min(written_at.values()) / 1000, UTC)
            for record in read_range(cluster, name, since, None, **_reader(group, committed=False)):
                sent_at = record.timestamp()[1]
                yield sent_at > written_at.get(value_digest(record), sent_at)

    return _search(repeats()) or _trimmed(consumer, inputs)


def _ends(consumer: Consumer, topic: str, numbers: Iterable[int], *, latest: bool) -> dict[int, int]:
    marks = {n: patiently(partial(consumer.get_watermark_offsets, TopicPartition(topic, n), 10)) for n in numbers}
    return {number: high if latest else low for number, (low, high) in marks.items()}


def _commit(consumer: Consumer, topic: str, offsets: dict[int, int]) -> None:
    places = [TopicPartition(topic, number, offset) for number, offset in offsets.items()]
    try:
        if places:
            patiently(partial(consumer.commit, offsets=places, asynchronous=False))
    except KafkaException as failure:
        if failure.args[0].code() not in _GROUP_IS_ACTIVE:
            raise
        if all(place.offset < 0 for place in committed_offsets(consumer, topic, offsets)):
            raise KafkaFailure("--start-at cannot place a group that has members: stop its other workers") from None
