"""What a worker writes for each kind of record, and what it tells its operator."""

import hashlib
import json
import random
import socket

import pytest

from streams.kafka.cluster import Cluster, KafkaFailure
from streams.kafka.outputs import ERROR_HEADER
from streams.kafka.redrive import redrive
from streams.kafka.transactions import Transactions
from streams.messages import DeadLetter
from tests.broker import SASL_PASSWORD, SASL_USER, create_topic, read_topic, wait_until
from tests.streams.kafka.rig import letter_of, tamis


def test_each_odd_record_gets_its_own_dead_letter_with_the_original_bytes(make_rig):
    rig = make_rig(partitions=1)
    rig.send(5)
    rig.send(1, do="refuse", key=b"\xff\x00", headers=[("a", b"1"), ("a", b"\xfe"), ("empty", None)])
    rig.send(1, do="raise", private="nobody should log this")
    rig.send_raw(None, b"deleted")
    rig.send_header_names((b"\x00not JSON", b"\xff"))
    rig.send(1, do="crash_extractor")
    rig.send(1, page=random.Random(0).randbytes(2_500_000).hex())
    rig.send_header_names((b'{"n": 11}', b"\xff"))
    rig.send(5)
    rig.run_to_end(worker := rig.start())
    rig.assert_exactly_once()
    inputs, letters = read_topic(rig.brokers, rig.input), rig.letters()
    assert [(each.key(), each.value()) for each in letters] == [(each.key(), each.value()) for each in inputs[5:10]]
    assert letters[0].headers()[:-1] == inputs[5].headers()
    causes = ["refused", "KeyError in _one", "tombstone", "Error in ", "crashed its worker process"]
    for letter, cause in zip(letters, causes, strict=True):
        assert cause in letter_of(letter)["reasons"][0]
    assert "nobody" not in worker.log() + json.dumps(letter_of(letters[1]))
    assert all(json.loads(line)["timestamp"] for line in worker.log().splitlines())


def test_what_is_too_large_for_its_topic_is_set_aside_and_can_be_sent_back(make_rig):
    rig = make_rig(partitions=1, output_bytes=20_000)
    rig.send(100, grow=5000)  # Each fits, though not many together.
    rig.send(1, grow=30_000)
    rig.send(1, do="refuse", key=b"k", page=random.Random(0).randbytes(30_000).hex())
    rig.run_to_end(rig.start())
    rig.assert_exactly_once()
    large_verdict, large_letter = rig.letters()
    assert "too large for the topic" in letter_of(large_verdict)["reasons"][0]
    originals = read_topic(rig.brokers, rig.input)[100:]
    assert large_letter.value() is None
    assert dict(large_letter.headers())["tamis.omitted"] == hashlib.sha256(originals[1].value()).hexdigest().encode()

    assert tamis("redrive", "--brokers", rig.brokers, "--dead-letters", rig.dead).returncode == 0
    again = read_topic(rig.brokers, rig.input)[102:]
    assert [(each.key(), each.value()) for each in again] == [(each.key(), each.value()) for each in originals]


def test_redrive_sends_what_fits_once_compressed_and_stops_at_what_does_not(brokers):
    small, dead = create_topic(brokers, max_bytes=20_000), create_topic(brokers)
    cluster = Cluster(brokers, {}, 1 << 20)
    producer = cluster.producer({dead: 1 << 20})
    letter = DeadLetter(reasons=["refused"], source={"topic": small, "partition": 0, "offset": 0}).result().value

    def send_back(value, destination=None):
        producer.produce(dead, value, headers=[(ERROR_HEADER, letter)])
        producer.flush()
        return redrive(cluster, dead, destination, print)

    repetitive = b"<p>Again.</p>" * 8000
    assert send_back(repetitive) == 1
    with pytest.raises(KafkaFailure, match=f"offset 1 may be too large for {small}"):
        send_back(random.Random(0).randbytes(30_000))
    assert send_back(b"short", create_topic(brokers)) == 2
    assert [record.value() for record in read_topic(brokers, small)] == [repetitive]


def test_redrive_sends_each_letter_once_and_lists_what_it_cannot_send(make_rig):
    rig = make_rig(partitions=1)
    rig.send(3, do="refuse", key=b"k", headers=[("from", b"crawler")])
    worker = rig.start()
    wait_until(lambda: rig.committed() == 3)
    command = ["redrive", "--brokers", rig.brokers, "--dead-letters"]
    assert tamis(*command, rig.dead).stderr == "Sent back 3 dead letters.\n"  # It ends, though they fail again.
    wait_until(lambda: len(rig.letters()) == 6)
    worker.finish()
    elsewhere = create_topic(rig.brokers)
    assert tamis(*command, rig.dead, "--input", elsewhere).returncode == 0
    assert redrive(Cluster(rig.brokers, {}, 1 << 20), rig.dead, elsewhere, print) == 0
    contents = [
        [(each.key(), each.value(), each.headers()) for each in read_topic(rig.brokers, topic)]
        for topic in (rig.input, elsewhere)
    ]
    assert contents[0] == contents[1] * 2

    not_letters = tamis(*command, elsewhere)
    assert (not_letters.returncode, not_letters.stdout.count("no tamis.error header")) == (1, 3)


def test_redrive_does_not_repeat_a_commit_that_landed_though_it_seemed_to_fail(make_rig, monkeypatch):
    rig = make_rig(partitions=1)
    rig.send(3, do="refuse")
    rig.run_to_end(rig.start())
    answers, commit = iter([False, True]), Transactions.commit
    monkeypatch.setattr(Transactions, "commit", lambda *arguments: commit(*arguments) and next(answers))
    assert redrive(Cluster(rig.brokers, {}, 1 << 20), rig.dead, None, print) == 3
    assert len(read_topic(rig.brokers, rig.input, "read_uncommitted")) == 6


def test_routes_keys_batches_and_metrics(rig):
    retry = create_topic(rig.brokers)
    rig.send(1500, key=b"4111111111111111")
    rig.send(2, action="retry", key=b"https://ann:hunter2secret@example.org/")
    rig.send(1, do="refuse")
    worker = rig.start("--route", f"retry={retry}", "--batch-records", 128)
    wait_until(lambda: 'tamis_records_total{action="keep"} 1500.0' in worker.get("/metrics")[1])
    lines = [
        'tamis_reasons_total{action="retry",reason="because"} 2.0',
        'tamis_dead_letters_total{cause="bad_record"} 1.0',
        f'tamis_lag_records{{partition="0",topic="{rig.input}"}} 0.0',
        'tamis_stage_seconds_count{stage="commit"}',
        "tamis_model_tokens_total",
    ]
    wait_until(lambda: all(line in worker.get("/metrics")[1] for line in lines), 30)
    assert worker.wait_for("starting")["metrics"].startswith("http://127.0.0.1:")
    assert [each.key() for each in read_topic(rig.brokers, rig.output)] == [b"4111111111111111"] * 1500
    first, second = (each.key() for each in read_topic(rig.brokers, retry))
    assert first == second and b"hunter2" not in first
    assert 64 <= max(verdict["batch"] for verdict in rig.verdicts()) <= 128


def test_idle_workers_are_healthy_with_or_without_a_partition(make_rig):
    rigs = [make_rig(protocol=protocol, partitions=1) for protocol in ("classic", "consumer")]
    workers = [rig.start() for rig in rigs for _ in range(2)]
    wait_until(lambda: all(worker.get("/readyz") == (200, "ok\n") for worker in workers))
    for rig in rigs:
        assert not rig.verdicts("read_uncommitted")
        rig.send(1)
        wait_until(rig.verdicts)


def test_records_that_expired_unread_are_counted(make_rig):
    rig = make_rig(partitions=1)
    rig.send(10)
    rig.run_to_end(rig.start())
    rig.send(30)
    rig.expire_records(rig.input, 35)
    worker = rig.start()
    wait_until(lambda: rig.committed() == 40)
    assert "tamis_expired_offsets_total 25.0" in worker.get("/metrics")[1]


def test_sasl_works_and_no_password_is_logged(make_rig, own_broker, tmp_path):
    rig = make_rig(brokers=own_broker.address)
    rig.send(5)
    login = f"security.protocol=SASL_PLAINTEXT\r\nsasl.mechanism = PLAIN\r\n\r\n# Us.\r\nsasl.username={SASL_USER}\r\n"
    (tmp_path / "kafka.properties").write_text(login, "utf-8-sig")
    flags = ["--kafka-config", tmp_path / "kafka.properties", "--log-level", "debug"]
    right, wrong = (
        rig.start(*flags, brokers=own_broker.sasl_address, options=[f"sasl.password={password}", extra])
        for password, extra in [(SASL_PASSWORD, "debug=security,conf,broker"), ("not-the-password", "")]
    )
    rig.run_to_end(right)
    rig.assert_exactly_once()
    assert right.events("librdkafka") and SASL_PASSWORD not in right.log()
    assert wrong.wait(60) == 2
    (line,) = wrong.log().splitlines()
    assert "Authentication failed" in line and "not-the-password" not in line


def test_a_wrong_address_or_a_missing_topic_is_one_line(rig):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))  # Bound and not listening, so connections are refused.
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        lost, missing = rig.start(brokers=address), rig.start("--output", "no-such-topic")
        assert (lost.wait(60), missing.wait(60)) == (2, 2)
    (line,) = lost.log().splitlines()
    assert line.startswith(f"tamis: cannot reach Kafka at {address}") and "refused" in line
    (line,) = missing.log().splitlines()
    assert line.startswith("tamis: no topic no-such-topic")
