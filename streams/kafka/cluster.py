"""How to reach Kafka: the clients' settings, what a user may not change in them, and the checks made at start."""

import logging
import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import structlog
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource
from confluent_kafka.cimpl import NewTopic

from streams.kafka.patience import patiently

log = structlog.get_logger(__name__)

CONNECT_SECONDS = 6
KAFKA_DEFAULT_LIMIT = 1 << 20

# The settings that the promise rests on, and the values that keep it.
_GUARDED: dict[str, tuple[str, ...]] = {
    "enable.auto.commit": ("false",),
    "auto.commit.enable": ("false",),
    "isolation.level": ("read_committed",),
    "auto.offset.reset": ("earliest", "smallest", "beginning", "error"),
    "enable.idempotence": ("true",),
    "acks": ("all", "-1"),
    "request.required.acks": ("all", "-1"),
    "test.mock.num.brokers": (),
}
_FLAGS = {
    "bootstrap.servers": "--brokers",
    "metadata.broker.list": "--brokers",
    "group.id": "--group",
    "transactional.id": "--worker-id",
}
_SECRET = re.compile(r"password|passphrase|secret|jaas|token|\.pem$|oauthbearer\.config|^ssl_key$")
_FENCED = "this process was fenced: its transaction timed out, or another one has the same --worker-id"
_REFUSED_CONFIG = {KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG}
_HOSTED_LIMITS = (20 << 20, 8 << 20)
"""The largest records of Confluent Cloud's dedicated clusters, and of its others and MSK Serverless."""


class KafkaFailure(OSError):
    """Kafka cannot be used. The message is one line and holds no secret."""


def checked(places: list[TopicPartition]) -> list[TopicPartition]:
    """The library gives a partition with an error the same negative offset as one that has none."""
    if errors := [place.error for place in places if place.error]:
        raise KafkaException(errors[0])
    return places


def committed_offsets(consumer: Consumer, topic: str, partitions: Collection[int]) -> list[TopicPartition]:
    """A negative offset means that there is none."""
    return patiently(lambda: checked(consumer.committed([TopicPartition(topic, number) for number in partitions], 5)))


def partitions_of(consumer: Consumer, topic: str) -> list[int]:
    def ask() -> list[int]:
        if (found := consumer.list_topics(topic, 5).topics[topic]).error:
            raise KafkaException(found.error)
        return sorted(found.partitions)

    return patiently(ask)


class Cluster:
    """Makes clients. `options` are librdkafka settings, and `max_record_bytes` is the largest record to send."""

    def __init__(self, brokers: str, options: Mapping[str, str], max_record_bytes: int) -> None:
        if "@" in brokers:
            raise ValueError("--brokers takes HOST:PORT; give credentials as sasl.username and sasl.password")
        for key, value in options.items():
            name = key.removeprefix("topic.")  # librdkafka accepts both spellings.
            if name in _FLAGS:
                raise ValueError(f"the Kafka setting {name} comes from {_FLAGS[name]}")
            if name in _GUARDED and value.lower() not in _GUARDED[name]:
                raise ValueError(f"this value of the Kafka setting {name} could lose or repeat records: remove it")
        self.brokers = brokers
        self.max_record_bytes = int(options.get("message.max.bytes", max_record_bytes))
        self._options = dict(options)
        self._secrets = [value for key, value in options.items() if value and _SECRET.search(key)]

    @property
    def poll_interval_seconds(self) -> float:
        return int(self._options.get("max.poll.interval.ms", 300_000)) / 1000

    def consumer(self, group: str, **own: Any) -> Consumer:
        config = {
            "group.id": group,
            "group.protocol": "classic",
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
            "auto.offset.reset": "earliest",
            # A fetch is measured compressed and unpacked whole, so its size bounds memory on a backlog.
            "fetch.max.bytes": max(4 << 20, int(self._options.get("message.max.bytes", 0))),
            "queued.max.messages.kbytes": 32 << 10,
            "fetch.queue.backoff.ms": 10,
            "fetch.wait.max.ms": 100,  # After a seek, the fetch in flight has to return first.
            "receive.message.max.bytes": max(100_000_000, 2 * self.max_record_bytes),
        }
        if self._options.get("group.protocol", "classic") == "classic":
            config |= {"partition.assignment.strategy": "cooperative-sticky"}
            config |= {"session.timeout.ms": min(15_000, int(self.poll_interval_seconds * 1000))}
        return Consumer(self._config(config, own))

    def producer(self, limits: Mapping[str, int], transactional_id: str | None = None) -> Producer:
        """`limits` are those of the topics that it will write."""
        config = {
            "enable.idempotence": True,
            "message.max.bytes": self.max_record_bytes,
            "batch.size": min(1_000_000, *limits.values()),  # A topic's limit applies to a whole batch.
            "queue.buffering.max.kbytes": max(64 << 20, 2 * self.max_record_bytes) >> 10,
            # Snappy shrinks at most 21-fold. With zstd, one fetch of repetitive pages can unpack to gigabytes.
            "compression.type": "snappy",
            "partitioner": "murmur2_random",  # As Java and aiokafka, so that a key has one partition.
            "sticky.partitioning.linger.ms": 0,
            "retry.backoff.ms": 10,
        }
        if transactional_id:
            config |= {"transactional.id": transactional_id, "transaction.timeout.ms": 30_000}
        else:
            config |= {"message.timeout.ms": 60_000}
        return Producer(self._config(config, {}))

    def admin(self, **own: Any) -> AdminClient:
        return AdminClient(self._config({}, own | {"log_level": 0}))

    def check(self, topics: Collection[str], *, create_partitions: int | None = None) -> dict[str, int]:
        """Return the largest record that each topic takes, or say in one line why it cannot be used."""
        errors: list[KafkaError] = []
        admin = self.admin(error_cb=errors.append)
        deadline = time.monotonic() + CONNECT_SECONDS
        while True:
            try:
                present = admin.list_topics(timeout=CONNECT_SECONDS / 2).topics
                break
            except KafkaException as failure:
                admin.poll(0)
                causes = [error for error in errors if error.code() != KafkaError._ALL_BROKERS_DOWN]
                if time.monotonic() > deadline - 1:
                    cause = (causes or failure.args)[-1].str()
                    raise KafkaFailure(self._redact(f"cannot reach Kafka at {self.brokers}: {cause}")) from None
        if missing := [topic for topic in dict.fromkeys(topics) if topic not in present]:
            if not create_partitions:
                names = ", ".join(missing)
                raise KafkaFailure(
                    f"no topic {names} at {self.brokers}, or no right to see it. Services take --create-topics"
                )
            sizes = [self.max_record_bytes, *(size for size in _HOSTED_LIMITS if size < self.max_record_bytes)]
            configs = [*({"max.message.bytes": str(size)} for size in sizes), {}]
            for topic in missing:
                create_topic(admin, topic, create_partitions, configs)
        return {topic: min(self.max_record_bytes, _limit(admin, topic)) for topic in topics}

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn the library's exceptions into KafkaFailure."""
        try:
            yield
        except KafkaException as failure:
            error = failure.args[0]
            cause = _FENCED if error.code() == KafkaError._FENCED else error.str()
            raise KafkaFailure(self._redact(f"Kafka: {cause}")) from None

    def _config(self, defaults: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
        shared = {"bootstrap.servers": self.brokers, "client.id": "tamis", "logger": _LibraryLog(self._redact)}
        # When all brokers are away, librdkafka 2.16 bootstraps again, and can then keep a broker handle that it has
        # closed. A consumer never finds its coordinator again, and a producer sends its offsets nowhere.
        shared["metadata.recovery.strategy"] = "none"
        return {**shared, "reconnect.backoff.max.ms": 1000, **defaults, **self._options, **own}

    def _redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[SECRET]")
        return " ".join(text.split())


def create_topic(admin: AdminClient, topic: str, partitions: int, configs: Sequence[dict[str, str]]) -> None:
    """With the first of the configs that the broker allows. Hosted clusters bound some settings and forbid others."""
    for config in configs:
        failure = admin.create_topics([NewTopic(topic, partitions, config=config)])[topic].exception()
        if failure is None or failure.args[0].code() not in _REFUSED_CONFIG:
            break
    if failure and failure.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:  # Services start together.
        raise KafkaFailure(f"cannot create the topic {topic}: {failure.args[0].str()}")
    deadline = time.monotonic() + CONNECT_SECONDS
    while topic not in admin.list_topics(timeout=CONNECT_SECONDS).topics and time.monotonic() < deadline:
        time.sleep(0.1)


def topic_setting(admin: AdminClient, topic: str, name: str) -> str:
    resource = ConfigResource("topic", topic)
    return admin.describe_configs([resource], request_timeout=30)[resource].result()[name].value


def _limit(admin: AdminClient, topic: str) -> int:
    try:
        return int(topic_setting(admin, topic, "max.message.bytes"))
    except KafkaException as failure:
        if failure.args[0].code() != KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise
        log.warning("no right to DescribeConfigs: assuming Kafka's default size limit", topic=topic)
        return KAFKA_DEFAULT_LIMIT


class _LibraryLog:
    """Takes librdkafka's log lines."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact

    def log(self, level: int, _format: str, facility: str, _client: str, text: str) -> None:
        # All clients get the same options, and each would warn of those meant for the others.
        if facility != "CONFWARN":
            log.log(min(level, logging.ERROR), "librdkafka", facility=facility, text=self._redact(text))
