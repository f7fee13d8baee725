"""A worker waits for another's transaction only if a marker may have been skipped."""

import signal

import pytest
from confluent_kafka import TopicPartition

from streams.kafka import markers
from streams.kafka.cluster import Cluster
from streams.kafka.outputs import Output
from streams.kafka.transactions import Transactions
from tests.broker import read_topic, wait_until
from tests.streams.kafka.rig import in_both_protocols


def open_transaction(rig):
    cluster = Cluster(rig.brokers, {"transaction.timeout.ms": "600000"}, 1 << 20)
    producer = cluster.producer({rig.output: 1 << 20}, f"other-{rig.group}")
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(rig.output, b"open")
    producer.flush()
    return producer


def test_another_producers_open_transaction_stops_no_worker(rig):
    other = open_transaction(rig)
    rig.send(100)
    rig.run_to_end(rig.start("--batch-records", 8, "--worker-id", "a"))
    other.abort_transaction()
    rig.assert_exactly_once()


@in_both_protocols
def test_a_worker_frozen_in_its_transaction_holds_back_only_its_own_partitions(make_rig, protocol):
    rig = make_rig(protocol=protocol, partitions=2)
    frozen = rig.start(options=["transaction.timeout.ms=600000"], FAULT="stop:produce:1")
    other = rig.start("--batch-records", 8)
    wait_until(lambda: len(frozen.partitions()) == len(other.partitions()) == 1)
    [held], [free] = frozen.partitions(), other.partitions()
    rig.send(20, partition=held)
    frozen.wait_frozen()
    rig.send(50, partition=free)
    wait_until(lambda: rig.offsets()[free].offset == 50 and held in other.partitions())
    rig.send(50, partition=free)
    wait_until(lambda: rig.offsets()[free].offset == 100)
    assert rig.offsets()[held].offset == 0
    frozen.send_signal(signal.SIGCONT)
    rig.run_to_end(other)
    rig.assert_exactly_once()


def test_a_transaction_that_is_open_across_a_change_of_leader_is_waited_for(make_rig, own_broker):
    rig = make_rig(brokers=own_broker.address, partitions=1)
    other = open_transaction(rig)
    own_broker.stop()
    own_broker.start()
    rig.send(5)
    waiting = rig.start()
    waiting.wait_for("waiting for an open transaction")
    waiting.finish()
    assert [record.value() for record in read_topic(rig.brokers, rig.output, "read_uncommitted")] == [b"open"]
    assert "deaths=0" in rig.offsets()[0].metadata

    worker = rig.start()
    worker.wait_for("waiting for an open transaction")
    other.abort_transaction()
    other.begin_transaction()  # One that begins under the new leader is no reason to wait.
    other.produce(rig.output, b"open")
    other.flush()
    rig.run_to_end(worker)
    other.abort_transaction()
    rig.assert_exactly_once()


def test_a_reused_id_waits_for_offsets_that_its_last_process_may_have_left_open(rig, monkeypatch):
    cluster, offsets = Cluster(rig.brokers, {}, 1 << 20), [TopicPartition(rig.input, 1, 0)]
    with cluster.consumer(rig.group) as consumer:
        membership = consumer.consumer_group_metadata()
    other = open_transaction(rig)
    other.send_offsets_to_transaction(offsets, membership)

    def commit():
        producer = cluster.producer({rig.output: 1 << 20}, rig.group)
        transactions = Transactions(lambda: producer, markers.Markers(cluster, rig.group), rig.input)
        return transactions.commit([Output(rig.output, None, b"next", [])], offsets, membership)

    with monkeypatch.context() as patch, pytest.raises(markers.LeftOpen, match="offsets"):
        patch.setattr(markers, "PATIENCE_SECONDS", 0)
        commit()
    other.abort_transaction()
    assert commit()
