"""The one place where outputs are written and offsets committed."""

import struct
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import Any

import structlog
from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from streams import metrics
from streams.kafka.cluster import KafkaFailure
from streams.kafka.markers import Markers
from streams.kafka.outputs import Output
from streams.kafka.patience import STOPPING_SECONDS, patiently

log = structlog.get_logger(__name__)

_REBALANCED = {
    KafkaError.ILLEGAL_GENERATION,
    KafkaError.UNKNOWN_MEMBER_ID,
    KafkaError.STALE_MEMBER_EPOCH,
    KafkaError.REBALANCE_IN_PROGRESS,
}
_MAX_FAILURES = 3
_CALL_SECONDS = 2.5
_MEMBERSHIP = struct.Struct("=7si")  # librdkafka writes a tag, the generation, and then the ids.


class Refused(KafkaFailure):
    """Several transactions in a row were aborted for a cause that is no rebalance, such as a missing right."""


class _Hung(Exception):
    pass


def _bounded(call: Callable[[float], object]) -> None:
    """Make a call that takes a timeout, and raise _Hung if it overruns that.

    When the group's coordinator leaves the cluster, librdkafka 2.16 can wait for it with no end, whatever the timeout.
    """
    outcome: Future[object] = Future()

    def run() -> None:
        try:
            outcome.set_result(call(_CALL_SECONDS))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()  # A pool's thread would keep the process from ending.
    if not wait([outcome], 2 * _CALL_SECONDS).done:
        raise _Hung
    outcome.result()


def member_of(membership: bytes) -> bytes | None:
    """Whom a consumer's group metadata names. None if it has no generation: a broker may take that unchecked."""
    tag, generation = _MEMBERSHIP.unpack_from(membership)
    if tag != b"CGMDv2:":
        raise KafkaFailure("this version of librdkafka writes group metadata that Tamis cannot read")
    return membership[_MEMBERSHIP.size :] if generation >= 0 else None


def produce(producer: Producer, topic: str, **record: Any) -> None:
    """Waits for room in the producer's queue."""
    while True:
        try:
            return producer.produce(topic, **record)
        except BufferError:
            producer.poll(0.05)


class Transactions:
    def __init__(self, new_producer: Callable[[], Producer], markers: Markers, inherited_input: str | None) -> None:
        """`inherited_input` is the topic whose offsets an earlier process with this id may have written, if any."""
        self._new_producer, self._markers = new_producer, markers
        self._failures = 0
        self._last_offsets: list[TopicPartition] = []
        self._start_producer()
        if inherited_input:
            markers.wait_for_group(inherited_input)

    def commit(self, outputs: Sequence[Output], offsets: list[TopicPartition], membership: object) -> bool:
        """Write all of it or none. After False, ask the broker which: the library can abort after a commit has landed.

        `membership` is the consumer's group metadata from before it read the records. The broker refuses it if the
        partitions may have had another owner since. An exception leaves the outcome unknown: the process has to end.
        """
        producer = self._producer
        topics = {output.topic for output in outputs}
        self._markers.wait_for_offsets(self._last_offsets)
        # Offsets that come with no record are right under either outcome, so the next transaction may end them.
        self._last_offsets = offsets if outputs else []
        producer.begin_transaction()
        try:
            # The broker takes these only once it has dealt with each marker of the last transaction.
            patiently(lambda: _bounded(partial(producer.send_offsets_to_transaction, offsets, membership)))
            if not self._markers.are_safe(topics):
                patiently(lambda: producer.abort_transaction(5))
                self._markers.wait_for_topics(topics)
                return self.commit(outputs, offsets, membership)
            self._write(outputs)
            producer.commit_transaction()  # Bounded by the transaction's timeout. A repeat could land on the next one.
        except _Hung:
            log.warning("the producer has lost the group's coordinator: replacing it")
            self._start_producer()  # The same id, so this aborts the transaction.
            metrics.ABORTS.inc()
            return False
        except KafkaException as failure:
            error = failure.args[0]
            if not error.txn_requires_abort():
                raise
            patiently(lambda: producer.abort_transaction(5))
            metrics.ABORTS.inc()
            log.info("aborted a transaction", cause=error.name())
            self._failures += error.code() not in _REBALANCED
            if self._failures >= _MAX_FAILURES:
                raise Refused(f"Kafka keeps refusing the transaction: {error.str()}") from None
            return False
        self._failures = 0
        return True

    def abandon(self) -> None:
        """After an exception: end the transaction now, if there is one and Kafka answers, and not at its timeout."""
        with suppress(KafkaException):
            self._producer.abort_transaction(STOPPING_SECONDS)

    def serve_logs(self) -> None:
        """The library queues its log lines until asked, and an idle producer would pile them up."""
        self._producer.poll(0)

    def _start_producer(self) -> None:
        self._producer = self._new_producer()
        patiently(lambda: self._producer.init_transactions(5))

    def _write(self, outputs: Iterable[Output]) -> None:
        try:
            for output in outputs:
                produce(self._producer, output.topic, key=output.key, value=output.value, headers=output.headers)
        except KafkaException as failure:
            # _STATE says only that the transaction has already failed. The next call says why.
            if failure.args[0].code() != KafkaError._STATE:
                raise
