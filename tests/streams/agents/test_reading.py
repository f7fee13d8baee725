import copy
import gzip
import json
import os
import random
import shutil
from typing import get_args

import pytest

from streams.agents.coverage import summary
from streams.agents.events import parse_event
from streams.agents.reading import Logs
from streams.agents.recognition import READERS
from tamis.agent_logs import LogFormat
from tests.streams.agents.logs import SAMPLES, answering, calling, commands, places, read, records_of, write

SESSION = {"messages": [{"role": "user", "content": "Go."}, calling("bash", {"command": "ls"}), answering("a")]}


def ids(*paths):
    return [event.event_id for event in Logs(paths).events()]


def test_the_flag_offers_every_format():
    assert set(get_args(LogFormat)) == set(READERS)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_ids_do_not_depend_on_the_name_or_the_layout_of_a_file(tmp_path, sample):
    (moved := tmp_path / "moved.gz").write_bytes(gzip.compress(sample.read_bytes()))
    (array := tmp_path / "array").write_text(json.dumps(records_of(sample), indent=2), "utf-8-sig", newline="\r\n")
    assert ids(sample) == ids(moved) == ids(array)


def test_ids_outlast_relabelling_and_reordering_and_never_repeat(tmp_path):
    plain = write(tmp_path / "a", SESSION)
    assert ids(write(tmp_path / "b", {"command": "id"}, SESSION | {"labels": {"bad": 1}}))[1:] == ids(plain)
    many = ids(plain, shutil.copy(plain, tmp_path / "c"), write(tmp_path / "d", SESSION, SESSION), *SAMPLES)
    assert len(set(many)) == len(many)


def test_a_session_keeps_its_fields_and_messages_and_labels_stay_out_of_events(tmp_path):
    fields = {"id": 7, "reward": 0.5, "opt_out": True, "tools": [{"name": "bash"}], "labels": {"why": "giveaway"}}
    [session] = Logs([write(tmp_path / "a", SESSION | fields)]).sessions()
    assert (session.id, session.fields, session.messages) == ("7", fields, SESSION["messages"])
    assert [event.message_index for event in session.events] == [0, 1, 2]
    assert session.events[1].evidence.json_pointer == "/messages/1"
    assert not any(b"giveaway" in event.to_json() for event in session.events)


def test_sessions_come_before_the_file_is_read_to_its_end(tmp_path):
    logs = Logs([write(tmp_path / "a", *[SESSION] * 50)])
    assert len(next(logs.sessions()).events) == 3
    assert logs.coverage[0].sessions == 2


def test_interleaved_sessions_are_gathered(tmp_path):
    lines = [{"session_id": name, "command": command} for name, command in ("a1", "b2", "a3")]
    sessions = Logs([write(tmp_path / "a", *lines)]).sessions()
    assert [(session.id, commands(session.events)) for session in sessions] == [("a", ["1", "3"]), ("b", ["2"])]


def test_exchanges_follow_reused_ids_and_count_a_patch_once(tmp_path):
    patch = calling("apply_patch", {"input": "*** Add File: a\n*** Add File: b"})
    messages = [patch, answering("1"), calling("x", {}), answering("2"), calling("y", {})]
    [session] = Logs([write(tmp_path / "a", {"messages": messages})]).sessions()
    pairs = [(call.tool_name, result and result.text) for call, result in session.exchanges()]
    assert pairs == [("apply_patch", "1"), ("x", "2"), ("y", None)]


def test_what_cannot_be_read_is_named_and_the_rest_goes_on(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"command": "a"}\n{"command": "hunter2\n{"what": 1}\n{"command": "b"}\n')
    (tmp_path / "b.jsonl").write_text("hunter2\n" * 100)
    (tmp_path / "c.eval").write_bytes(b"PK")
    write(tmp_path / "d.jsonl", {"command": "hunter2" * 99}, {"messages": [5, calling("\x1b[2J", {})]})
    logs = Logs([tmp_path], max_bytes=500)
    assert commands(logs.events()) == ["a", "b"]
    assert logs.lost == 6
    text = summary(logs.coverage)
    for cause in ("line 2: not JSON", "line 3: the log format", "known log format", "Inspect", "limit", "/messages/0"):
        assert cause in text
    assert "hunter2" not in text and "\x1b" not in text


def test_a_named_format_is_the_only_one_read(tmp_path):
    both = SESSION | {"command": "id"}
    events, coverage = read(tmp_path, both, SESSION, format="commands")
    assert (commands(events), coverage.problems) == (["id"], ["line 2: not in the format commands"])


ODD = [None, True, 0, -1, 1e308, 2**63, "", "x", "{", "[1]", '{"type": {}}', "\ud800", "\0", [], [None], [[]], {}]


def mutated(records, donors, rng):
    records = copy.deepcopy(records)
    for _ in range(rng.randint(1, 5)):
        parent, key = rng.choice(list(places(records)))
        donor, donated = rng.choice(donors)
        if isinstance(parent, dict) and rng.random() < 0.3:
            parent.pop(key) if rng.random() < 0.5 else parent.update({str(donated): copy.deepcopy(donor[donated])})
        else:
            parent[key] = copy.deepcopy(rng.choice([rng.choice(ODD), donor[donated], [parent[key]]]))
    content = bytearray("\n".join(map(json.dumps, records)).encode())
    if rng.random() < 0.2:
        start = rng.randrange(len(content))
        content[start : start + rng.randint(0, 40)] = rng.randbytes(rng.randint(0, 3))
    return content


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_no_mutation_of_a_sample_crashes_a_reader(tmp_path, sample):
    rng, records = random.Random(sample.name), records_of(sample)
    donors = list(places([records_of(each) for each in SAMPLES]))
    for _ in range(60):
        (tmp_path / "log").write_bytes(mutated(records, donors, rng))
        logs = Logs([tmp_path / "log"])
        events = [event for session in logs.sessions() for event in session.events]
        assert [parse_event(event.to_json(), {}) for event in events] == events
        assert len(events) == logs.coverage[0].events


def test_a_folder_gives_its_logs_rotated_ones_too_but_no_unfinished_output(tmp_path):
    for name in ("a.jsonl", "a.jsonl.1", "out.jsonl.0123abcd.partial"):
        write(tmp_path / name, {"command": name})
    assert commands(Logs([tmp_path]).events()) == ["a.jsonl", "a.jsonl.1"]


def test_a_linked_folder_is_read_once(tmp_path):
    for folder in "logs", "elsewhere":
        (tmp_path / folder).mkdir()
        write(tmp_path / folder / "a.jsonl", {"command": folder})
    for link, target in ("once", "elsewhere"), ("twice", "elsewhere"), ("loop", "logs"):
        (tmp_path / "logs" / link).symlink_to(tmp_path / target)
    assert commands(Logs([tmp_path / "logs"]).events()) == ["logs", "elsewhere"]


def test_a_folder_that_cannot_be_listed_is_reported(tmp_path, monkeypatch):
    def refusing(path, scandir=os.scandir):
        if path.endswith("closed"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    (tmp_path / "closed").mkdir()
    write(tmp_path / "a.jsonl", SESSION)
    monkeypatch.setattr(os, "scandir", refusing)  # The tests may run as root.
    logs = Logs([tmp_path])
    assert list(logs.events()) and logs.lost == 1
