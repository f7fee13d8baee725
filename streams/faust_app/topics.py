"""The monitor's own two topics."""

from streams.kafka.cluster import (
    CONNECT_SECONDS,
    KAFKA_DEFAULT_LIMIT,
    Cluster,
    KafkaFailure,
    create_topic,
    topic_setting,
)

_CONFIGS = {
    "sessions": [{"cleanup.policy": "delete"}],
    # The open segment is never compacted, and a monitor reads all of it at each start. Not every host lets it be set.
    "state": [{"cleanup.policy": "compact", "segment.bytes": str(50 << 20)}, {"cleanup.policy": "compact"}],
}


def own_topics(cluster: Cluster, group: str, partitions: int) -> tuple[str, str]:
    """The names of the topic that regroups events by session and of the table's changelog, both created if need be."""
    admin = cluster.admin()
    sessions, state = names = [f"{group}-{name}" for name in _CONFIGS]
    present = admin.list_topics(timeout=CONNECT_SECONDS).topics
    counts = {len(present[name].partitions) for name in names if name in present} or {partitions}
    if len(counts) > 1:
        raise KafkaFailure(f"the topics {sessions} and {state} must have the same number of partitions")
    for name, configs in zip(names, _CONFIGS.values(), strict=True):
        if name not in present:
            size = {"max.message.bytes": str(KAFKA_DEFAULT_LIMIT)}
            create_topic(admin, name, min(counts), [config | size for config in configs])
    if state in present and topic_setting(admin, state, "cleanup.policy") != "compact":
        raise KafkaFailure(f"the topic {state} needs cleanup.policy=compact, or state would be lost")
    return sessions, state
