"""A worker does not write on top of a transaction that has stayed open."""

import pytest
from confluent_kafka import TopicPartition

from streams.kafka import markers
from streams.kafka.cluster import Cluster
from streams.kafka.outputs import Output
from streams.kafka.transactions import Transactions
from tests.broker import read_topic


@pytest.mark.parametrize("place", ["output", "offsets"])
def test_an_open_transaction_stops_the_next_one_until_it_ends(rig, monkeypatch, place):
    cluster, limits, offsets = (
        Cluster(rig.brokers, {}, 1 << 20),
        {rig.output: 1 << 20},
        [TopicPartition(rig.input, 1, 0)],
    )
    with cluster.consumer(rig.group) as consumer:
        membership = consumer.consumer_group_metadata()
    other = cluster.producer(limits, f"{rig.group}-other")
    other.init_transactions()
    other.begin_transaction()
    if place == "output":
        other.produce(rig.output, b"open")
        other.flush()
    else:
        other.send_offsets_to_transaction(offsets, membership)

    def commit():
        transactions = Transactions(cluster.producer(limits, rig.group), markers.Markers(cluster, rig.group, rig.input))
        return transactions.commit([Output(rig.output, None, b"next", [])], offsets, membership)

    with monkeypatch.context() as patch, pytest.raises(markers.LeftOpen, match=place):
        patch.setattr(markers, "PATIENCE_SECONDS", 0)
        commit()
    assert b"next" not in [record.value() for record in read_topic(rig.brokers, rig.output, "read_uncommitted")]
    other.abort_transaction()
    assert commit()
