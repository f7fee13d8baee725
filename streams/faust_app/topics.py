"""The monitor's own two topics."""

from streams.kafka.cluster import (
    CONNECT_SECONDS,
    KAFKA_DEFAULT_LIMIT,
    Cluster,
    KafkaFailure,
    create_topics,
    topic_setting,
)

_CONFIGS = {
    "sessions": {"cleanup.policy": "delete"},
    # The open segment is never compacted, and a monitor reads all of it at each start.
    "state": {"cleanup.policy": "compact", "segment.bytes": str(32 << 20), "segment.ms": "3600000"},
}


def own_topics(cluster: Cluster, group: str, partitions: int) -> tuple[str, str]:
    """The names of the topic that regroups events by session and of the table's changelog, both created if need be."""
    admin = cluster.admin()
    sessions, state = names = [f"{group}-{name}" for name in _CONFIGS]
    present = admin.list_topics(timeout=CONNECT_SECONDS).topics
    counts = {len(present[name].partitions) for name in names if name in present} or {partitions}
    if len(counts) > 1:
        raise KafkaFailure(f"the topics {sessions} and {state} must have the same number of partitions")
    for name, config in zip(names, _CONFIGS.values(), strict=True):
        if name not in present:
            create_topics(admin, [name], min(counts), config | {"max.message.bytes": str(KAFKA_DEFAULT_LIMIT)})
    if state in present and topic_setting(admin, state, "cleanup.policy") != "compact":
        raise KafkaFailure(f"the topic {state} needs cleanup.policy=compact, or state would be lost")
    return sessions, state
