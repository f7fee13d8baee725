"""The real commands, on a real broker."""

import asyncio
import json
import re
import signal
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiokafka import ConsumerRecord
from faust.types import TP

from rules.delivery.topic import TopicSource
from streams.faust_app.stages import Stages, Topics
from streams.kafka.cluster import Cluster
from tests.broker import SASL_PASSWORD, SASL_USER, read_topic, wait_until
from tests.rules.delivery.receiver import TOKEN, receiving
from tests.rules.delivery.records import records_of
from tests.rules.monitor.events import event, findings, first_step, last_step, rule, start
from tests.streams.kafka.rig import letter_of, tamis
from tests.streams.kafka.test_pages import comparable

LOGS = "examples/agent-logs/formats"


def sessions_found(rig):
    return {finding["session_id"] for finding in findings(rig)}


def listening(process):
    """The addresses on which a process accepts connections, as the kernel writes them."""
    sockets = {str(link.readlink()) for link in Path(f"/proc/{process.pid}/fd").iterdir() if link.exists()}
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
    return [row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]


def test_a_sequence_outlives_two_kills_and_its_repeats_share_an_id(rig):
    names = {f"s{number}" for number in range(12)}
    for name in names:
        rig.send_raw(first_step(name), key=b"by-host")
    monitor = start(rig)
    wait_until(lambda: len(read_state(rig)) == len(names))
    monitor.kill()
    for name in names:
        rig.send_raw(last_step(name), partition=rig.sent * 2 % 3)
    assert start(rig, module=["tests.rules.monitor.dying", "monitor"]).wait(120) == -signal.SIGKILL
    before = len(findings(rig))
    assert before

    monitor = start(rig)
    wait_until(lambda: len(findings(rig)) >= before + len(names))
    monitor.finish()
    cited = {finding["finding_id"]: finding["cited_event_ids"] for finding in findings(rig)}
    assert sorted(cited.values()) == sorted([f"{name}-0", f"{name}-1"] for name in names)


def test_events_of_an_aborted_transaction_give_no_finding(rig):
    producer = Cluster(rig.brokers, {}, 1 << 20).producer({rig.input: 1 << 20}, f"{rig.group}-agent")
    producer.init_transactions()
    for name, end in ("aborted", producer.abort_transaction), ("committed", producer.commit_transaction):
        producer.begin_transaction()
        for step in first_step(name), last_step(name):
            producer.produce(rig.input, step, partition=0)
        producer.flush()
        end()
    monitor = start(rig)
    wait_until(lambda: "committed" in sessions_found(rig))
    monitor.finish()
    assert sessions_found(rig) == {"committed"}


def read_state(rig):
    if not rig.workers[0].events("assigned"):
        return {}
    return {record.key(): record.value() for record in read_topic(rig.brokers, f"{rig.group}-state")}


def test_sequences_are_found_while_monitors_come_and_go(rig):
    def send_until(condition):
        """Each session's last step goes first, and long before its first step."""

        def send():
            rig.send_raw(last_step(f"s{len(names)}"), partition=len(names) % 3)
            names.append(f"s{len(names)}")
            return condition()

        wait_until(send)

    names = []
    first = start(rig)
    send_until(lambda: first.events("assigned"))
    second = start(rig)
    send_until(lambda: second.events("assigned"))
    for number, name in enumerate(names[::2]):
        rig.send_raw(first_step(name), partition=(2 * number + 1) % 3)
    wait_until(lambda: sessions_found(rig) == set(names[::2]))
    first.finish()
    for name in names[1::2]:
        rig.send_raw(first_step(name))
    wait_until(lambda: sessions_found(rig) == set(names))
    second.finish()
    assert len({finding["finding_id"] for finding in findings(rig)}) == len(names)


def test_one_monitor_through_sasl_bad_records_reloads_and_expiry(make_rig, own_broker, tmp_path):
    rig = make_rig(brokers=own_broker.address)
    (rules := tmp_path / "rules").mkdir()
    (rules / "own.yaml").write_text(rule("before"))
    login = ["security.protocol=sasl_plaintext", "sasl.mechanism=PLAIN", f"sasl.username={SASL_USER}"]
    flags = ["--rules-dir", rules, "--reload-seconds=0.1", "--session-idle-hours=0.0003"]
    monitor = start(rig, *flags, brokers=own_broker.sasl_address, options=[*login, f"sasl.password={SASL_PASSWORD}"])
    bad = [b"{cut", None, b"[]", b'{"event_type": "private"}']
    for value in [*bad, b'{"record_type": "scan_summary"}', event("s", 0, "gci", tool_name="powershell")]:
        rig.send_raw(value, key=b"key", headers=[("from", b"producer")], partition=0)
    rig.send_raw(event("s", 1, "before", tool_result="x" * 5_000_000), partition=0)
    wait_until(lambda: findings(rig, "before") or monitor.poll() is not None)
    assert [record["record_type"] for record in rig.verdicts()] == ["not_analysed", "finding"], monitor.log()
    assert [(each.value(), letter_of(each)["source"]["offset"]) for each in rig.letters()] == [
        *zip(bad, range(4), strict=True)
    ]
    assert listening(monitor) == ["0100007F"]

    (rules / "own.yaml").write_text("id: [")
    assert "own.yaml" in monitor.wait_for("the rules do not load, so the earlier ones stay in force")["cause"]
    rig.send_raw(event("s", 2, "before"))
    wait_until(lambda: len(findings(rig, "before")) == 2)
    assert monitor.get("/readyz")[0] == 200
    figures = dict(re.findall(r"^(tamis_\S+) (\S+)$", monitor.get("/metrics")[1], re.MULTILINE))
    assert figures["tamis_rules_stale"] == figures["tamis_events_not_analysed_total"] == "1.0"
    assert figures['tamis_dead_letters_total{cause="bad_record"}'] == "3.0"

    (rules / "own.yaml").write_text(rule("after"))
    wait_until(lambda: len(monitor.events("rules in force")) == 2)
    rig.send_raw(event("s", 3, "after"))
    wait_until(lambda: findings(rig, "after") and list(read_state(rig).values()) == [None])
    monitor.finish()
    assert rig.committed() == rig.sent
    assert SASL_PASSWORD not in monitor.log()
    assert "private" not in monitor.log()


def test_submitted_logs_give_the_verdicts_of_the_files(rig, tmp_path):
    (cut := tmp_path / "cut.jsonl").write_bytes(event("s", 0) + b'\n{"event_type": "comm')
    submitted = tamis("submit", "agent-logs", LOGS, cut, "--brokers", rig.brokers, "--topic", rig.input)
    worker = rig.start("--model=starter", module=["tamis", "worker", "agent-logs"])
    from_files = tamis("actions", LOGS, cut, "--model=starter")
    *expected, letter = map(json.loads, from_files.stdout.splitlines())
    assert submitted.returncode == from_files.returncode == 1
    assert json.loads(submitted.stdout) == letter
    assert letter["reasons"][0].startswith("line 2: not JSON")
    assert expected[-1]["source"] == {"path": str(cut), "line": 1}
    assert all(
        each.key().decode() == json.loads(each.value())["session_id"] for each in read_topic(rig.brokers, rig.input)
    )

    rig.sent = len(expected)
    rig.run_to_end(worker)
    assert comparable(rig.verdicts()) == comparable(expected)


def test_a_header_name_that_is_not_utf8_or_a_letter_with_no_value_stops_nothing(make_rig):
    rig = make_rig(output_bytes=20_000)
    names = {"before": "é".encode(), "broken": b"a\xff", "after": "é".encode()}
    rig.send_header_names(*((first_step(session), name) for session, name in names.items()))
    for value in [None, b"x" * 30_000, *map(last_step, names)]:
        rig.send_raw(value, partition=0)
    monitor = start(rig)
    wait_until(lambda: sessions_found(rig) == {"before", "after"} or monitor.poll() is not None)
    monitor.finish()
    letter, tombstone, too_large = rig.letters()
    assert "tombstone" in letter_of(tombstone)["reasons"][0] and "tamis.omitted" in dict(too_large.headers())
    assert (letter.value(), letter.headers()[0]) == (first_step("broken"), ("a\\xff", b"1"))
    assert "not UTF-8" in letter_of(letter)["reasons"][0]
    assert len(findings(rig, "secrets.credential_file_read")) == 2


def test_a_lack_of_memory_makes_no_dead_letter():
    watcher = SimpleNamespace(read=lambda *_: bytes(1 << 60))
    stages = Stages(None, Topics("input", "output", "dead", "sessions", "state", {"dead": 1 << 20}), watcher, None)
    record = ConsumerRecord("input", 0, 0, 0, 0, None, b"{}", None, 0, 2, ())
    with pytest.raises(MemoryError):
        asyncio.run(stages.handle({TP("input", 0): [record]}))


def test_findings_reach_a_webhook_that_was_down_when_the_monitor_was_killed(rig):
    with receiving() as receiver:
        receiver.answer = lambda body: 503
        rig.send_raw(first_step("s"))
        rig.send_raw(last_step("s"))
        monitor = start(rig, TAMIS_WEBHOOK=receiver.url)
        wait_until(lambda: findings(rig) and monitor.events("the webhook failed"))
        monitor.kill()
        assert TOKEN not in monitor.log()

        receiver.answer = lambda body: 200
        monitor = start(rig, TAMIS_WEBHOOK=receiver.url)
        wait_until(lambda: set(receiver.ids()) == {record["finding_id"] for record in rig.verdicts()})
        monitor.finish()


def test_the_webhooks_place_is_saved_only_up_to_the_first_finding_that_waits(rig):
    def take(source, count):
        taken = []
        wait_until(lambda: taken.extend(source.take(10)) or len(taken) >= count)
        return taken

    records = records_of("wipe a", "wipe b", "wipe c")
    for value in ["not a finding", *map(json.dumps, records)]:
        rig.send_raw(value, partition=0)
    cluster = Cluster(rig.brokers, {}, 1 << 20)
    with closing(TopicSource(cluster, rig.group, rig.input)) as source:
        first, _, third = take(source, 3)
        source.settle([first[0], third[0]])
    with closing(TopicSource(cluster, rig.group, rig.input)) as source:
        assert [record for _, record in take(source, 2)] == records[1:]
