"""A member that no longer speaks for its partitions, and has not yet been told, moves no offset."""

from contextlib import closing

import pytest

from streams.kafka.batching import Batching
from streams.kafka.cluster import Cluster
from streams.kafka.intake import Intake
from streams.kafka.markers import Markers
from streams.kafka.transactions import Transactions, member_of
from tests.broker import wait_until


class Consumer:
    """A real consumer, whose methods a test can replace."""

    def __init__(self, real):
        self._real = real

    def __getattr__(self, name):
        return getattr(self._real, name)


@pytest.fixture(params=["classic", "consumer"])
def member(request, make_rig, monkeypatch):
    """An intake that has committed offset 4 of 20, with its rig, consumer and transactions."""
    rig = make_rig(partitions=1)
    rig.send(20)
    cluster = Cluster(rig.brokers, {"group.protocol": request.param}, 1 << 20)
    consumer = Consumer(cluster.consumer(rig.group))
    transactions = Transactions(
        lambda: cluster.producer({rig.output: 1 << 20}, rig.group), Markers(cluster, rig.group), None
    )
    with Cluster(rig.brokers, {}, 1 << 20).consumer(rig.group) as outsider:
        rig.blank_membership = outsider.consumer_group_metadata()
    monkeypatch.setattr(cluster, "consumer", lambda _: consumer)
    with closing(Intake(cluster, rig.group, rig.input, transactions, Batching(1, 1 << 20))) as intake:
        for _ in range(4):
            records = wait_until(intake.take)
            assert intake.announce(records, alone=False) and intake.commit(records, [])
        yield intake, rig, consumer, transactions


def commit_as_another(offset, rig, transactions):
    (place,) = rig.offsets()
    place.offset = offset
    assert transactions.commit([], [place], rig.blank_membership)
    wait_until(lambda: rig.committed() == offset)


def test_an_evicted_member_does_not_take_the_offset_back_as_it_leaves(member):
    intake, rig, consumer, transactions = member

    def committed(*arguments, real=consumer.committed):
        answer = real(*arguments)
        commit_as_another(10, rig, transactions)
        return answer

    assert member_of(consumer.consumer_group_metadata()) and not member_of(rig.blank_membership)
    consumer.consumer_group_metadata, consumer.committed = lambda: rig.blank_membership, committed
    intake.release()
    del consumer.committed
    assert consumer.committed(rig.offsets(), 60)[0].offset == 10


@pytest.mark.parametrize("offset", [2, 10])
def test_after_an_abort_reading_goes_on_from_the_brokers_offset(member, offset):
    intake, rig, _, transactions = member
    records = wait_until(intake.take)
    commit_as_another(offset, rig, transactions)
    transactions.commit = lambda *_: False
    assert not intake.commit(records, [])
    assert wait_until(intake.take)[0].offset() == offset
