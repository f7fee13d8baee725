"""The real command, with a home folder of the test's own."""

import json
import os
import sys

import pytest

from streams.agents.discovery import VARIABLES
from tamis.rules import scan_logs
from tests.broker import wait_until
from tests.rules.delivery.receiver import TOKEN, receiving
from tests.rules.delivery.records import write_rules
from tests.rules.monitor.logs import append, claude
from tests.streams.kafka.rig import WorkerProcess


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in {*VARIABLES, "XDG_STATE_HOME"} - {"HOME"}:
        monkeypatch.delenv(name, raising=False)
    append(tmp_path / "home/.claude/projects/p/s.jsonl", claude(1, "look") + claude(2, "wipe"))
    return tmp_path / "home"


def test_a_scan_with_no_path_reads_this_machines_logs_and_names_the_host(home, tmp_path, capsys):
    (finding,) = scan_logs(rules_dir=write_rules(tmp_path / "rules"), no_builtin_rules=True)
    assert finding["endpoint"]["hostname"] == os.uname().nodename
    assert "Claude Code" in capsys.readouterr().err


def test_a_kill_while_the_webhook_is_down_and_a_rotated_output_lose_no_finding(home, tmp_path):
    log, output = home / ".claude/projects/p/s.jsonl", home / ".claude/projects/p/findings.jsonl"
    flags = ["--rules-dir", write_rules(tmp_path / "rules"), "--no-builtin-rules", "-o", output]
    processes = []

    def start():
        command = [sys.executable, "-m", "tamis", "rules", "watch", *map(str, flags)]
        processes.append(WorkerProcess(command, tmp_path / f"{len(processes)}.log", {"TAMIS_WEBHOOK": receiver.url}))
        processes[-1].wait_for("watching")
        return processes[-1]

    with receiving() as receiver:
        try:
            receiver.answer = lambda body: 503
            watch = start()
            watch.wait_for("the webhook failed")
            watch.kill()
            watch.wait()
            append(log, claude(3, "send"))
            receiver.answer = lambda body: 200
            watch = start()
            append(home / ".claude/projects/new/t.jsonl", claude(4, "peek", "t"))
            wait_until(lambda: len(receiver.ids()) >= 3)
            rotated = output.rename(tmp_path / "findings.jsonl.1")
            append(log, claude(5, "wipe again"))
            wait_until(lambda: len(receiver.ids()) >= 4)
            watch.finish()
        finally:
            for process in processes:
                process.kill()
    written = [json.loads(line) for line in [*rotated.read_text().splitlines(), output.read_text()]]
    assert [record["rule_id"] for record in written] == ["wipe", "leak", "peek", "wipe"]
    assert sorted(receiver.ids()) == sorted(record["finding_id"] for record in written)
    assert written[0]["endpoint"]["hostname"] == os.uname().nodename
    assert not any(TOKEN in process.log() for process in processes)
    assert not any(TOKEN.encode() in path.read_bytes() for path in (home / ".local/state/tamis").iterdir())
