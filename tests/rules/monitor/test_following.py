"""`tamis rules watch`, one poll at a time."""

import gzip
import io
import json
import os
import random
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from rules.monitor import following, tail
from rules.monitor.watch_state import WatchState
from tamis.rules import scan_logs
from tamis.watching import Watch, WatchSettings
from tests.rules.delivery.records import write_rules
from tests.rules.monitor.logs import append, bare, claude, hook
from tests.streams.agents.test_agents import opencode_database, opencode_storage


class Rig:
    def __init__(self, folder):
        self.logs, self.state_path = folder / "logs", folder / "watch.state"
        self.logs.mkdir()
        self.log = self.logs / "a.jsonl"
        self.rules = {"rules_dir": write_rules(folder / "rules"), "no_builtin_rules": True}
        self.watch = None
        self.restart()

    def restart(self, **settings):
        self.stop()
        self.state, self.output = WatchState(self.state_path), io.BytesIO()
        self.watch = Watch([self.logs], WatchSettings(**self.rules, **settings), self.state, self.output.write)

    def stop(self):
        if self.watch:
            self.watch.close()
            self.state.close()

    def records(self):
        start = self.output.tell()
        self.watch.poll()
        return [json.loads(line) for line in self.output.getvalue()[start:].splitlines()]

    def found(self):
        return [record.get("observed_command", record["record_type"]) for record in self.records()]

    def age(self, seconds):
        os.utime(self.log, (time.time() - seconds,) * 2)


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    yield rig
    rig.stop()


def test_a_half_written_line_waits_for_its_end(rig):
    line = claude(1, "wipe é")
    append(rig.log, line[:50])
    assert rig.found() == []
    append(rig.log, line[50:-1])
    assert rig.found() == ["wipe é"]
    append(rig.log, "\n" + claude(2, "peek"))
    assert [record["evidence_refs"][0]["line"] for record in rig.records()] == [2]


def test_what_cannot_be_read_is_reported_once_and_hides_nothing(rig):
    rig.restart(max_log_record_bytes=1000)
    append(rig.log, claude(1, "ls") + "{torn\n" * 10 + claude(2, "x" * 2000) + claude(3, "wipe") + '{"cut')
    assert rig.found() == [*["error"] * 11, "wipe"]
    rig.age(60)
    assert [(record["source"]["line"], *record["reasons"]) for record in rig.records()] == [
        (14, "the last line is cut short")
    ]
    rig.restart(max_log_record_bytes=1000)
    assert rig.found() == []


def test_a_file_that_is_no_log_gives_few_records(rig):
    append(rig.log, '{"price": 1}\n' * 1000 + claude(1, "wipe"))
    (rig.logs / "wide.jsonl").write_text(bare("wipe") * 50, "utf-16")
    os.utime(rig.logs / "wide.jsonl", (1, 1))
    assert rig.found() == [*["error"] * (1 + tail.ERRORS_IN_A_ROW + 1), "wipe"]


@pytest.mark.parametrize(("start", "line_end"), [("\ufeff", "\r\n"), ("", "\r"), ("\n", "\n\n")])
def test_other_line_ends_give_the_same_findings(rig, start, line_end):
    rig.log.write_bytes((start + (claude(1, "wipe") + claude(2, "peek")).replace("\n", line_end)).encode())
    assert rig.found() == ["wipe", "peek"]


def test_a_log_that_cannot_be_opened_is_reported_once_and_tried_again(rig, monkeypatch):
    def refuse(path, mode):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(following, "RETRY_SECONDS", 0)
    append(rig.log, claude(1, "wipe"))
    with monkeypatch.context() as patch:
        patch.setattr(type(rig.log), "open", refuse)  # Permissions do not bind root, who may be running the tests.
        assert (rig.found(), rig.found()) == (["error"], [])
    assert rig.found() == ["wipe"]


@pytest.mark.parametrize("name", ["a.jsonl.1", "a.old", "../elsewhere", None])
def test_lines_written_just_before_a_rotation_are_read(rig, name):
    append(rig.log, hook(1, "look") + hook(2, "wipe 2"))
    assert rig.found() == ["wipe 2"]
    with rig.log.open("a") as writer:
        writer.write(hook(3, "wipe 3"))
        writer.flush()
        rig.log.rename(rig.logs / name) if name else rig.log.unlink()
        append(rig.log, hook(4, "send"))
        assert sorted(rig.found()) == ["send", "wipe 3"]
        writer.write(hook(5, "wipe 5"))
    assert rig.found() == ["wipe 5"]


def test_a_rotation_while_it_was_stopped_loses_no_step(rig):
    append(rig.log, hook(1, "wipe 1") + hook(2, "look"))
    rig.age(86_400)
    assert rig.found() == ["wipe 1"]
    rig.log.rename(rig.logs / "a.jsonl.1")
    append(rig.log, hook(3, "send"))
    rig.restart()
    (finding,) = rig.records()
    assert [(step["local_path"][-3:], step["line"]) for step in finding["evidence_refs"]] == [("l.1", 2), ("onl", 1)]


def test_a_copy_repeats_nothing_and_a_truncation_is_noticed_though_the_file_has_grown(rig):
    append(rig.log, claude(1, "wipe 1"))
    assert rig.found() == ["wipe 1"]
    append(rig.log, claude(2, "wipe 2"))
    (rig.logs / "a.jsonl.1.gz").write_bytes(gzip.compress(rig.log.read_bytes()))
    rig.log.write_text(claude(3, "wipe 3") + claude(4, "ls") * 3)
    assert sorted(rig.found()) == ["wipe 2", "wipe 3"]


def test_the_same_line_with_no_time_is_a_new_finding_after_a_rotation_or_truncation(rig):
    append(rig.log, bare("wipe") + bare("ls"))
    assert rig.found() == ["wipe"]
    rig.log.write_text(bare("wipe"))
    assert rig.found() == ["wipe"]
    rig.log.rename(rig.logs / "a.jsonl.1")
    rig.log.write_text(bare("wipe"))
    assert rig.found() == ["wipe"]


def test_a_log_that_is_replaced_by_a_longer_copy_gives_only_what_is_new(rig):
    append(rig.log, bare("wipe 1"))
    assert rig.found() == ["wipe 1"]
    shutil.copy(rig.log, copy := rig.logs.parent / "copy")
    append(copy, bare("wipe 2"))
    copy.replace(rig.log)
    assert rig.found() == ["wipe 2"]


@pytest.mark.parametrize("name", ["chat.json", "chat.jsonl"])
def test_a_document_that_is_rewritten_whole_gives_only_what_is_new(rig, name):
    def document(*commands):
        calls = [{"type": "tool_use", "id": text, "name": "bash", "input": {"command": text}} for text in commands]
        return json.dumps({"messages": [{"role": "assistant", "content": [call]} for call in calls]}, indent=1)

    rig.log = rig.logs / name
    rig.log.write_text(document("wipe 1"))
    assert rig.found() == ["wipe 1"]
    rig.log.write_text(document("wipe 1", "wipe 2")[:-40])
    assert rig.found() == []
    rig.log.write_text(document("wipe 1", "wipe 2"))
    assert rig.found() == ["wipe 2"]
    rig.log.write_text("{\n")
    rig.age(60)
    assert rig.found() == ["error"]


def test_new_folders_are_followed_even_when_the_old_ones_have_long_been_quiet(rig):
    os.utime(rig.logs, (1, 1))
    assert rig.found() == rig.found() == []
    append(rig.logs / "new/deep/b.jsonl", claude(1, "wipe"))
    assert rig.found() == ["wipe"]


def test_a_session_that_left_memory_keeps_its_steps(rig, monkeypatch):
    monkeypatch.setattr(following, "OPEN_FILES", 1)
    append(rig.log, claude(1, "look") + claude(2, "wipe"))
    append(rig.logs / "b.jsonl", claude(3, "ls"))
    rig.age(86_400)
    assert rig.found() == ["wipe"]
    append(rig.log, claude(4, "send"))
    assert rig.found() == ["send"]


def test_skip_existing_holds_only_for_the_first_start(rig):
    append(rig.log, claude(1, "wipe 1") + claude(2, "look"))
    rig.restart(skip_existing=True)
    assert rig.found() == []
    append(rig.log, claude(3, "send") + claude(4, "peek") + claude(5, "$x"))
    rig.restart(skip_existing=True, min_severity="high")
    assert rig.found() == ["send", "$x"]


@pytest.mark.parametrize("seed", range(4))
def test_pieces_and_restarts_give_the_records_of_a_scan(rig, seed):
    rng = random.Random(seed)
    commands = ["ls", "look", "send", "wipe", "peek", "$x"]
    unwritten = {
        rig.logs / f"{line.__name__}.jsonl": "".join(line(n, rng.choice(commands), f"s{n % 3}") for n in range(25))
        for line in (claude, hook)
    }
    unwritten[rig.log] = "".join(bare(rng.choice(commands)) for _ in range(25))
    watched = []
    while any(unwritten.values()):
        path, size = rng.choice(list(unwritten)), rng.randrange(600)
        append(path, unwritten[path][:size])
        unwritten[path] = unwritten[path][size:]
        if rng.random() < 0.1:
            rig.restart()
        watched += rig.records()

    def comparable(records):
        return sorted(json.dumps(record | {"detected_at": ""}) for record in records)

    assert comparable(watched) == comparable(scan_logs(rig.logs, **rig.rules))


def test_a_state_that_is_in_use_newer_or_foreign_is_refused(rig, tmp_path):
    with pytest.raises(OSError, match="another watch is using"):
        WatchState(rig.state_path)
    rig.stop()
    with closing(sqlite3.connect(rig.state_path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(ValueError, match="has version 2"):
        WatchState(rig.state_path)
    (tmp_path / "notes").write_text("not a database" * 20)
    with pytest.raises(ValueError, match="notes: file is not a database"):
        WatchState(tmp_path / "notes")


def test_a_long_log_takes_turns_with_the_others(rig, monkeypatch):
    monkeypatch.setattr(tail, "BLOCK_BYTES", 1000)
    assert rig.found() == []
    append(rig.log, "".join(claude(number, "ls") for number in range(30)) + claude(30, "wipe old"))
    rig.age(2 * following.IDLE_SECONDS)
    append(rig.logs / "b.jsonl", claude(31, "wipe new"))
    assert rig.found() == ["wipe new"]
    assert [command for _ in range(30) for command in rig.found()] == ["wipe old"]


def test_what_is_added_while_existing_logs_are_skipped_is_reported(rig, monkeypatch):
    later = rig.logs / "b.jsonl"
    append(rig.log, claude(1, "wipe a"))
    rig.age(10)
    append(later, claude(2, "wipe b"))
    rig.restart(skip_existing=True)
    mark_reported = rig.state.mark_reported

    def grow_meanwhile(*arguments):
        monkeypatch.undo()
        append(later, claude(3, "wipe meanwhile"))
        mark_reported(*arguments)

    monkeypatch.setattr(rig.state, "mark_reported", grow_meanwhile)
    assert rig.found() + rig.found() == ["wipe meanwhile"]


def opencode_call(status, **arguments):
    return json.dumps({"type": "tool", "callID": "c9", "tool": "bash", "state": {"status": status, "input": arguments}})


def test_opencodes_database_is_followed_in_its_write_ahead_log(rig):
    with opencode_database(rig.logs / "opencode.db") as database:
        assert rig.found() == []
        database.execute("INSERT INTO part VALUES ('prt_9', 'msg_2', 'ses_opencode1', ?)", [opencode_call("pending")])
        assert rig.found() == []
        for status, expected in (("running", ["wipe"]), ("completed", [])):
            database.execute("UPDATE part SET data = ? WHERE id = 'prt_9'", [opencode_call(status, command="wipe")])
            assert rig.found() == expected
    assert rig.found() == []


def test_opencodes_storage_is_followed_in_its_parts(rig):
    part = opencode_storage(rig.logs) / "part/msg_2/prt_9.json"
    assert rig.found() == []
    part.write_text(opencode_call("pending"))
    assert rig.found() == []
    for status, expected in (("running", ["wipe"]), ("completed", [])):
        part.write_text(opencode_call(status, command="wipe"))
        assert rig.found() == expected
