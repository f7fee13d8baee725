"""A group whose offsets have expired does not silently start again."""

import pytest
from confluent_kafka import OFFSET_END

from streams.kafka import starting
from streams.kafka.cluster import Cluster, KafkaFailure
from streams.kafka.redrive import redrive
from tests.broker import read_topic, wait_until
from tests.streams.kafka.test_markers import open_transaction


def test_a_worker_stops_and_each_way_to_start_does_what_it_says(make_rig, monkeypatch):
    rig = make_rig(partitions=2)
    rig.send(10)
    other = open_transaction(rig)  # It hides every verdict from a reader of committed records.
    rig.run_to_end(rig.start())
    rig.expire_offsets()
    rig.send(4)
    refused = rig.start()
    assert refused.wait(120) == 2
    assert "--start-at resume" in refused.log().splitlines()[-1]

    def place(start, group=rig.group):
        starting.place_workers(Cluster(rig.brokers, {}, 1 << 20), group, rig.input, [rig.output], start)

    place(None, "another-group")
    with monkeypatch.context() as patch, pytest.raises(KafkaFailure, match="too large to be searched"):
        patch.setattr(starting, "SEARCH_SECONDS", -1)
        place(None, "another-group")
    for start, offset in ("earliest", 0), ("latest", 14):
        place(start)
        place("resume")  # It has no effect on a group with offsets.
        assert rig.committed() == offset
        rig.expire_offsets()

    resumed = rig.start("--start-at", "resume")
    resumed.wait_for("waiting for an open transaction")
    other.abort_transaction()
    rig.run_to_end(resumed)
    rig.assert_exactly_once()


def test_expiry_is_noticed_in_one_partition_or_with_the_verdicts_gone_and_a_new_partition_is_none(make_rig):
    rig = make_rig(partitions=3)
    cluster = Cluster(rig.brokers, {}, 1 << 20)
    for partition in 0, 1:
        rig.send(5, partition=partition)
    rig.run_to_end(rig.start())
    rig.expire_offsets()
    rig.set_offset(0, 5)

    def place(start):
        starting.place_workers(cluster, rig.group, rig.input, [rig.output], start)
        return [max(-1, place.offset) for place in rig.offsets()]

    with pytest.raises(KafkaFailure, match=r"no offsets for 1 of its partitions.*--start-at"):
        place(None)
    assert place("resume") == [5, 5, -1]
    rig.send(2, partition=2)
    assert place(None) == place("latest") == [5, 5, -1]

    rig.expire_offsets()
    rig.expire_records(rig.output, OFFSET_END)
    with pytest.raises(KafkaFailure, match="lost its oldest records, which may have been earlier verdicts"):
        place(None)


def test_redrive_does_not_send_its_letters_again(make_rig):
    rig = make_rig(partitions=1)
    rig.send(3, do="refuse")
    rig.run_to_end(rig.start())

    def run(start=None):
        return redrive(Cluster(rig.brokers, {}, 1 << 20), rig.dead, None, print, start)

    assert run() == 3
    wait_until(lambda: len(read_topic(rig.brokers, rig.input)) == 6)
    for start, sent in ("latest", 0), ("earliest", 3):
        rig.expire_offsets(f"tamis-redrive-{rig.dead}")
        with pytest.raises(KafkaFailure, match=r"sent back before.*--start-at"):
            run()
        assert (run(start), run()) == (sent, 0)

    rig.expire_offsets(f"tamis-redrive-{rig.dead}")
    rig.expire_records(rig.input, OFFSET_END)
    with pytest.raises(KafkaFailure, match="lost its oldest records"):
        run()
