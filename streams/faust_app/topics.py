"""The monitor's own two topics."""

from collections.abc import Mapping

from confluent_kafka import KafkaError
from confluent_kafka.admin import AdminClient, ConfigResource
from confluent_kafka.cimpl import NewTopic

from streams.kafka.cluster import CONNECT_SECONDS, KAFKA_DEFAULT_LIMIT, KafkaFailure, patiently

_CONFIGS = {
    "sessions": {"cleanup.policy": "delete"},
    # The open segment is never compacted, and a monitor reads all of it at each start.
    "state": {"cleanup.policy": "compact", "segment.bytes": str(32 << 20), "segment.ms": "3600000"},
}


def own_topics(brokers: str, options: Mapping[str, str], group: str, partitions: int) -> tuple[str, str]:
    """The names of the topic that regroups events by session and of the table's changelog, both created if need be."""
    admin = AdminClient({"bootstrap.servers": brokers, **options, "log_level": 0})
    sessions, state = names = [f"{group}-{name}" for name in _CONFIGS]
    present = admin.list_topics(timeout=CONNECT_SECONDS).topics
    counts = {len(present[name].partitions) for name in names if name in present} or {partitions}
    if len(counts) > 1:
        raise KafkaFailure(f"the topics {sessions} and {state} must have the same number of partitions")
    for name, config in zip(names, _CONFIGS.values(), strict=True):
        if name not in present:
            topic = NewTopic(name, min(counts), config=config | {"max.message.bytes": str(KAFKA_DEFAULT_LIMIT)})
            error = admin.create_topics([topic])[name].exception()
            if error and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:  # Monitors start together.
                raise KafkaFailure(f"cannot create the topic {name}: {error.args[0].str()}")
    if state in present:
        resource = ConfigResource("topic", state)
        if patiently(admin.describe_configs([resource])[resource].result)["cleanup.policy"].value != "compact":
            raise KafkaFailure(f"the topic {state} needs cleanup.policy=compact, or state would be lost")
    return sessions, state
