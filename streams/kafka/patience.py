"""How long Kafka is waited for: minutes while a broker restarts, and seconds once the process is told to stop."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from confluent_kafka import KafkaError, KafkaException

T = TypeVar("T")

PATIENCE_SECONDS = 120
STOPPING_SECONDS = 2

stopping = threading.Event()
"""Set on SIGTERM. Work in hand is still committed, unless Kafka keeps it waiting."""

_PASSING = {
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._TRANSPORT,
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._WAIT_COORD,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._DESTROY_BROKER,
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.UNSTABLE_OFFSET_COMMIT,
}


class Stopped(Exception):
    """A wait was given up, since the process is stopping. What is uncommitted will be done again."""


def check_stopping(waiting_since: float) -> None:
    if stopping.is_set() and time.monotonic() - waiting_since > STOPPING_SECONDS:
        raise Stopped


def patiently(call: Callable[[], T]) -> T:
    """Repeat a call for as long as its errors say that it may be repeated, up to PATIENCE_SECONDS."""
    started = time.monotonic()
    while True:
        try:
            return call()
        except KafkaException as failure:
            error = failure.args[0]
            passing = (error.retriable() or error.code() in _PASSING) and not error.txn_requires_abort()
            if not passing or error.fatal() or time.monotonic() - started > PATIENCE_SECONDS:
                raise
        check_stopping(started)
        time.sleep(0.1)
