"""Builds the Faust app, and runs it until SIGTERM or SIGINT."""

import asyncio
import contextlib
import logging
import signal
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import faust
from faust.auth import Credentials

from streams.faust_app.consumer import FETCH_SECONDS, BatchConsumer, abort
from streams.faust_app.headers import tolerate_broken_names
from streams.faust_app.stages import Stages, Topics, Watcher
from streams.faust_app.table import Sessions
from streams.kafka.cluster import KAFKA_DEFAULT_LIMIT
from streams.metrics import Health

BATCH_RECORDS = 2000
STOP_SECONDS = 10
REPEAT_SECONDS = 30
_TIMES = {
    "session.timeout.ms": ("broker_session_timeout", 15_000),
    "heartbeat.interval.ms": ("broker_heartbeat_interval", 3000),
    "max.poll.interval.ms": ("broker_max_poll_interval", 300_000),
}
"""librdkafka's settings that Faust also has, in seconds."""


@dataclass(frozen=True)
class Plan:
    brokers: str
    options: Mapping[str, str]
    credentials: Credentials | None
    group: str
    topics: Topics
    idle_seconds: float
    max_state_bytes: int


class _App(faust.App):
    logger = logging.getLogger("faust.app")

    async def on_first_start(self) -> None:
        """Faust would make folders in the working directory, and the table is in memory."""

    async def crash(self, reason: BaseException) -> None:
        abort(reason)


class _Seldom(logging.Filter):
    """While a broker is down, aiokafka reports each of dozens of tries a second."""

    def __init__(self) -> None:
        self._said: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith("aiokafka"):
            return True
        if record.created - self._said.get(line := (record.pathname, record.lineno), 0) < REPEAT_SECONDS:
            return False
        self._said[line] = record.created
        return True


def run(plan: Plan, watcher: Watcher, health: Health) -> None:
    for chatty in ("faust", "mode", "aiokafka"):  # They warn of every rebalance, and of every busy moment.
        logging.getLogger(chatty).setLevel(logging.ERROR)
    logging.getLogger("faust.tables.recovery").setLevel(logging.WARNING)
    for handler in logging.getLogger().handlers:
        handler.addFilter(_Seldom())
    tolerate_broken_names()
    asyncio.run(_serve(plan, watcher, health))


async def _serve(plan: Plan, watcher: Watcher, health: Health) -> None:
    app = _App(plan.group, **_settings(plan))
    app.transport.Consumer = BatchConsumer  # type: ignore[misc]
    app.topics.add(app.topic(plan.topics.input, plan.topics.sessions, acks=False))
    changelog = app.topic(plan.topics.state, key_serializer="raw", value_serializer="raw", acks=False)
    table = app.Table("sessions", key_type=bytes, value_type=bytes, changelog_topic=changelog)
    sessions = Sessions(table.data, plan.idle_seconds, plan.max_state_bytes)
    consumer = cast(BatchConsumer, app.consumer)
    consumer.work, consumer.health = Stages(app, plan.topics, watcher, sessions), health

    stop = asyncio.Event()
    for each in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(each, stop.set)
    starting = asyncio.create_task(_start(app))
    await stop.wait()
    starting.cancel()
    with contextlib.suppress(TimeoutError):  # Nothing is lost by leaving sooner: the group only waits longer.
        async with asyncio.timeout(STOP_SECONDS):
            await consumer.in_hand.acquire()
            await app.stop()


async def _start(app: faust.App) -> None:
    try:
        await app.start()
    except Exception as error:
        abort(error)


def _settings(plan: Plan) -> dict[str, Any]:
    limits = plan.topics.limits.values()
    times = {name: int(plan.options.get(option, default)) / 1000 for option, (name, default) in _TIMES.items()}
    return times | {
        "broker": [f"aiokafka://{address.strip().rpartition('://')[2]}" for address in plan.brokers.split(",")],
        "broker_credentials": plan.credentials,
        "broker_client_id": plan.options.get("client.id", "tamis"),
        "broker_max_poll_records": BATCH_RECORDS,
        "broker_request_timeout": max(90, 1.5 * times["broker_session_timeout"]),
        "consumer_auto_offset_reset": "earliest",
        "processing_guarantee": "at_least_once",
        "producer_acks": -1,
        "producer_compression_type": "snappy",
        "producer_max_batch_size": min(256 << 10, *limits),  # A topic's limit applies to a whole batch.
        "producer_max_request_size": max(KAFKA_DEFAULT_LIMIT, *limits),
        "producer_request_timeout": 120,
        "store": "memory://",
        "stream_recovery_delay": 2 * FETCH_SECONDS,  # A fetch from before the rebalance has ended by then.
        "table_standby_replicas": 0,
        "topic_allow_declare": False,
        "topic_disable_leader": True,
        # Faust would serve the table to anyone, on every interface.
        "web_enabled": False,
        "web_bind": "127.0.0.1",
    }
