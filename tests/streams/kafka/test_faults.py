"""Whatever dies, each input has exactly one output."""

import signal

import pytest

from streams.kafka.cluster import Cluster
from streams.kafka.poison_records import Suspicion
from tests.broker import wait_until
from tests.streams.kafka.chaos import Chaos
from tests.streams.kafka.fake_worker import STEPS
from tests.streams.kafka.rig import in_both_protocols, letter_of

SMALL = ("--batch-records", 2, "--worker-id", "a")
RUN_ALONE = str(Suspicion(deaths=2, until=100))
"""Offset metadata after two deaths. Two more would set a poison record aside."""


@in_both_protocols
def test_a_kill_at_each_step_loses_and_repeats_nothing(make_rig, protocol):
    rig = make_rig(protocol=protocol, partitions=2)
    for step in STEPS:
        rig.send(50)
        # With a static membership the successor takes over at once, where it would wait for a session to time out.
        options = ["group.instance.id=a"] if protocol == "classic" else []
        worker = rig.start(*SMALL, options=options, FAULT=f"die:{step}:4")
        assert worker.wait(120) == -signal.SIGKILL, worker.log()
    rig.run_to_end(rig.start("--worker-id", "a", options=options))
    rig.assert_exactly_once()
    assert not rig.letters()
    assert (
        rig.audit("read_uncommitted")["duplicated"] > 0
    )  # The count can fail, and the transactions are why it does not.


@in_both_protocols
def test_a_frozen_worker_cannot_commit_what_another_has_done(make_rig, protocol):
    rig = make_rig(protocol=protocol)
    rig.send(200)
    # Its transaction stays valid, so only its lost membership can stop it.
    frozen = rig.start("--batch-records", 8, FAULT="stop:begin_transaction:4")
    frozen.wait_frozen()
    rig.run_to_end(rig.start())
    frozen.send_signal(signal.SIGCONT)
    rig.send(50)
    rig.run_to_end(frozen)
    assert frozen.events("aborted a transaction")
    rig.assert_exactly_once()


@pytest.mark.parametrize(("fault", "loses"), [("abort", False), ("abort_unwound", True)])
def test_it_is_the_rewind_that_saves_an_aborted_batch(rig, fault, loses):
    rig.send(100)
    worker = rig.start("--batch-records", 4, FAULT=f"{fault}:send_offsets_to_transaction:3")
    worker.wait_for("aborted a transaction")
    rig.send(3)
    rig.run_to_end(worker)
    assert (rig.audit()["lost"] > 0) == loses


def test_a_commit_that_landed_though_it_seemed_to_fail_is_not_repeated(rig):
    rig.send(100)
    worker = rig.start("--batch-records", 4, FAULT="abort:commit_transaction:4")
    rig.run_to_end(worker)
    assert worker.events("the offset has moved on")
    rig.assert_exactly_once()


def test_a_producer_that_never_answers_is_replaced(rig):
    rig.send(100)
    worker = rig.start("--batch-records", 4, FAULT="hang:send_offsets_to_transaction:3")
    rig.run_to_end(worker)
    assert "replacing it" in worker.log()
    rig.assert_exactly_once()


def test_a_consumer_that_starts_in_the_wrong_place_is_put_right(rig):
    for start in ("7", "0", "25"):  # With no commit yet, behind the commit, and ahead of it.
        rig.send(30)
        rig.run_to_end(rig.start(START_AT=start))
    rig.assert_exactly_once()


def test_a_consumer_that_may_have_stopped_reading_ends_the_worker(rig):
    worker = rig.start(FAULT="consumer_error")
    assert worker.wait(120) == 2
    assert worker.log().endswith("Not coordinator\n")


@in_both_protocols
def test_seeded_faults_under_load(make_rig, protocol):
    rig = make_rig(protocol=protocol, partitions=4)
    chaos = Chaos(rig, seed=protocol, flags=["--batch-records", 8])
    chaos.run(records=1000, faults=4)
    assert len(chaos.recoveries) == 4
    rig.assert_exactly_once()


def test_workers_outlive_a_broker_restart(make_rig, own_broker):
    rigs = [make_rig(brokers=own_broker.address, protocol=protocol) for protocol in ("classic", "consumer")]
    for rig in rigs:
        rig.send(200)
        rig.start("--batch-records", 8, "--stall-seconds", 2, "--worker-id", "a", RECORD_SECONDS="0.04")
    wait_until(lambda: all(rig.committed() for rig in rigs))
    own_broker.stop()
    try:
        wait_until(lambda: rigs[0].workers[0].get("/healthz") == (503, "stalled\n"))
    finally:
        own_broker.start()
    for rig in rigs:
        rig.send(10)
        worker = rig.workers[0]
        wait_until(lambda rig=rig, worker=worker: rig.committed() == rig.sent or worker.poll() is not None)
        if worker.poll() is not None:  # A commit's outcome was unknown, which only a restart settles.
            rig.run_to_end(rig.start("--worker-id", "a"))
        rig.assert_exactly_once()


@in_both_protocols
def test_a_batch_slower_than_the_poll_interval_keeps_its_partitions(make_rig, protocol):
    rig = make_rig(protocol=protocol)
    for partition in range(3):
        rig.send(5, partition=partition)
    rig.send(1, do="sleep", seconds=4.5, partition=0)
    rig.send(100, partition=0)
    worker = rig.start("--batch-records", 4, options=["max.poll.interval.ms=3000"])
    wait_until(lambda: rig.committed() == rig.sent)
    assert not worker.events("unassigned")
    rig.assert_exactly_once()


def test_a_record_that_kills_the_worker_is_found_and_no_other_is_blamed(make_rig):
    rig = make_rig(partitions=2)
    rig.send(20)
    rig.send(1, do="kill", key=b"poison", headers=[("from", b"crawler")])
    rig.send(20)
    while True:
        worker = rig.start(*SMALL, options=["group.instance.id=a"])
        wait_until(lambda worker=worker: worker.poll() is not None or rig.committed() == rig.sent)
        if worker.poll() is None:
            break
        assert len(rig.workers) <= 4, worker.log()
    rig.assert_exactly_once()
    (letter,) = rig.letters()
    assert (letter.key(), letter.value()) == (b"poison", b'{"n": 20, "do": "kill"}')
    assert "killed or hung the worker" in letter_of(letter)["reasons"][0]


@pytest.mark.parametrize("kind", ["flagged", "unflagged", "hang"])
def test_a_model_outage_ends_the_worker_and_writes_nothing(rig, tmp_path, kind):
    outage = tmp_path / "outage"
    worker = rig.start("--batch-deadline-seconds", 3, OUTAGE=str(outage))
    rig.send(10)
    wait_until(lambda: rig.committed() == 10)
    outage.write_text(kind)
    rig.send(10)
    if kind == "hang":
        wait_until(lambda: worker.get("/healthz") == (503, "failed\n"))
    assert worker.wait(120) == 2
    assert (rig.committed(), len(rig.verdicts()), rig.letters()) == (10, 10, [])
    outage.unlink()
    rig.run_to_end(rig.start())
    assert (len(rig.verdicts()), rig.letters()) == (20, [])


@pytest.mark.parametrize("kind", ["flagged", "after the first check"])
def test_restarts_during_an_outage_count_against_no_record(rig, tmp_path, kind):
    (outage := tmp_path / "outage").write_text(kind)
    rig.send(10)
    worker = rig.start(OUTAGE=str(outage))
    assert worker.wait(120) == 2
    assert worker.log().endswith("tamis: the model has failed: the GPU is gone\n")
    assert rig.committed() == 0
    assert all(not place.metadata or "deaths=0" in place.metadata for place in rig.offsets())


@pytest.mark.parametrize("kind", ["kill", "disk"])
def test_a_machine_that_fails_on_every_real_record_has_none_dead_lettered(make_rig, tmp_path, kind):
    rig = make_rig(partitions=1)
    (outage := tmp_path / "outage").write_text(kind)
    rig.send(10)
    rig.set_offset(0, 0, RUN_ALONE)
    for _ in range(2 if kind == "kill" else 1):
        assert rig.start(*SMALL, options=["group.instance.id=a"], OUTAGE=str(outage)).wait(120) in (2, -signal.SIGKILL)
    rig.run_to_end(rig.start(*SMALL, options=["group.instance.id=a"]))
    assert (len(rig.verdicts()), rig.letters()) == (10, [])


def test_neither_verdicts_before_a_rebalance_nor_refused_records_show_that_the_machine_works(make_rig):
    rig = make_rig(partitions=2)
    rig.set_offset(0, 0, str(Suspicion(deaths=3, until=100, alone=1)))
    rig.send(3, partition=1)
    worker = rig.start()
    wait_until(lambda: rig.committed() == 3)
    with Cluster(rig.brokers, {}, 1 << 20).consumer(rig.group) as visitor:
        visitor.subscribe([rig.input])
        wait_until(lambda: visitor.poll(0) or visitor.assignment())
    wait_until(lambda: worker.events("unassigned") and len(worker.partitions()) == 2)
    worker.send_signal(signal.SIGSTOP)  # So that it gets all of the next records at once.
    for count, action in (1, "kill"), (14, "refuse"), (1, "kill"):
        rig.send(count, do=action, partition=0)
    worker.send_signal(signal.SIGCONT)
    assert worker.wait(120) == -signal.SIGKILL
    assert Suspicion.parse(rig.offsets()[0].metadata).alone == 1


def test_a_death_in_the_commit_of_a_record_that_ran_alone_is_not_held_against_it(make_rig):
    rig = make_rig(partitions=1)
    rig.send(1)
    rig.set_offset(0, 0, RUN_ALONE)
    for _ in range(2):
        assert rig.start(*SMALL, options=["group.instance.id=a"], FAULT="die:produce:1").wait(120) == -signal.SIGKILL
    rig.run_to_end(rig.start(*SMALL, options=["group.instance.id=a"]))
    assert (len(rig.verdicts()), rig.letters()) == (1, [])


def test_sigterm_commits_the_work_in_hand(rig):
    rig.send(300)
    worker = rig.start("--batch-records", 8, RECORD_SECONDS="0.1")
    before = wait_until(rig.committed)
    worker.finish()
    assert before < rig.committed() == len(rig.verdicts("read_uncommitted")) < 300
    assert all(not place.metadata or "deaths=0" in place.metadata for place in rig.offsets())
