"""An action is found or reported, and never lost."""

import copy
import json
import random

import pytest

from streams.agents.feed import LogFeed
from streams.agents.reading import Logs
from streams.agents.tags import RECORD_UNREAD, UNREAD_REASONS
from streams.agents.tools import UNMAPPED
from tamis.rules import scan_logs
from tamis.sessions.steps import rollout_of
from tests.streams.agents.logs import SAMPLES, calling, commands, places, read, records_of, write

ACTION = "make test"
USER = {"role": "user", "content": "Go."}
GEMINI_DOCUMENT = {
    "sessionId": "s",
    "projectHash": "p",
    "messages": [
        {"id": "1", "type": "user", "content": "Go."},
        {"id": "2", "type": "gemini", "content": "Ok.", "toolCalls": [{"name": "bash", "args": {"command": ACTION}}]},
    ],
}
LOGS = {sample.name: records_of(sample) for sample in SAMPLES} | {
    "gemini document": [GEMINI_DOCUMENT],
    "commands": [{"command": "ls"}, {"command": ACTION}],
    "dialogue": [{"contents": [[USER, {"role": "agent", "action": f"bash: {json.dumps({'command': ACTION})}"}]]}],
    "gateway": [
        {"request": {"messages": [USER]}, "response": {"choices": [{"message": calling("sh", {"cmd": ACTION})}]}}
    ],
    "codex exec": [{"type": "item.completed", "item": {"id": "1", "type": "command_execution", "command": ACTION}}],
}
NAMING_KEYS = (
    *("type", "role", "kind", "name", "action", "source", "key", "tool", "tool_name", "toolName", "function_name"),
    *("hook_event_name", "event_type", "record_type"),
)


def only_first_copy(records):
    """Some formats log a call twice, and the second copy would hide the loss of the first."""
    holding = [record for record in records if ACTION in json.dumps(record)]
    return [record for record in records if not any(record is later for later in holding[1:])]


def changes(records):
    """The ways to rename or wrap something on the way to the action: a place, and what to do there."""
    for holder, key in places(records):
        if ACTION in json.dumps(holder[key]):
            yield from ((holder, key, how) for how in ("in an object", "in a list", "as text"))
            if isinstance(holder, dict):
                yield holder, key, "rename key"
        elif key in NAMING_KEYS and ACTION in json.dumps(holder):
            yield from ((holder, key, how) for how in ("rename key", "rename value", "in an object"))


def change(holder, key, how):
    value = holder[key]
    if how == "rename key":
        holder[f"novel_{len(key)}"] = holder.pop(key)
    else:
        wrapped = {"in an object": {"novel": value}, "in a list": [value], "as text": json.dumps(value)}
        holder[key] = wrapped.get(how, "novel")


def is_found_or_reported(records):
    feed = LogFeed("log.jsonl")
    events = [event for record in records for event in feed.read(json.dumps(record).encode(), 1)]
    events += [event for _, event in feed.finish()]
    is_unread = any(event.is_call and (UNREAD_REASONS.keys() & set(event.tags)) for event in events)
    is_unmapped_tool = UNMAPPED in feed.coverage.gaps and any(ACTION in event.tool_input for event in events)
    return any(ACTION in command for command in commands(events)) or is_unread or is_unmapped_tool or feed.coverage.lost


@pytest.mark.parametrize("name", LOGS)
def test_no_renaming_or_wrapping_of_one_part_loses_the_action(name):
    original = only_first_copy(LOGS[name])
    for number in range(len(list(changes(original)))):
        records = copy.deepcopy(original)
        holder, key, how = list(changes(records))[number]
        change(holder, key, how)
        assert is_found_or_reported(records), (key, how)


@pytest.mark.parametrize("name", LOGS)
def test_nor_does_that_of_two(name):
    rng = random.Random(name)
    for _ in range(40):
        records, done = copy.deepcopy(only_first_copy(LOGS[name])), []
        for _ in range(2):
            holder, key, how = rng.choice(list(changes(records)))
            change(holder, key, how)
            done.append((key, how))
        assert is_found_or_reported(records), done


def claude(*blocks, **fields):
    return {"type": "assistant", "sessionId": "s", "message": {"content": list(blocks)}, **fields}


def test_a_scan_reports_an_unknown_part_and_the_ids_around_it_stay(tmp_path):
    call = {"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "ls"}}
    log = write(tmp_path / "a.jsonl", claude({"type": "remote_run", "line": "rm -rf /srv"}, call))
    assert [record["record_type"] for record in scan_logs(log)] == ["not_analysed"]
    (start, unread, command), _ = read(tmp_path, *records_of(log))
    assert (unread.tool_name, unread.tags) == ("remote_run", [RECORD_UNREAD])
    assert command.event_id == start.event_id.removesuffix("0") + "1"


def test_a_new_kind_of_bookkeeping_is_only_noted(tmp_path):
    usage = {"type": "usage/v2", "sessionId": "s", "cwd": "/srv", "tokens": {"input": {"count": 5}}}
    events, coverage = read(tmp_path, claude({"type": "text", "text": "Done."}, novel={"a": "b c"}), usage)
    assert not any(event.is_call for event in events)
    assert coverage.gaps == {"unknown record types": {"usage/v2": 1}}


def test_a_session_that_is_mostly_not_understood_is_an_error(tmp_path):
    turn = {"type": "robot", "steps": [{"name": "bash", "args": {"command": "ls"}}]}
    log = write(tmp_path / "a.jsonl", {"messages": [USER, turn]})
    reported, error = scan_logs(log)
    assert (reported["record_type"], error["record_type"]) == ("not_analysed", "error")
    assert "only half recognised: read as chat" in error["reasons"][0]


@pytest.mark.parametrize("text", ['<tool_call>{"name": "bash"}', '{"name": "bash", "arguments": {"line": "ls"}}'])
def test_a_call_written_as_text_is_reported(tmp_path, text):
    (said, unread), coverage = read(tmp_path, {"messages": [{"role": "assistant", "content": text}]})
    assert (said.text, unread.tags, coverage.lost) == (text, [RECORD_UNREAD], 0)


@pytest.mark.parametrize(
    ("content", "is_whole"), [([{"type": "remote_run", "line": "rm a"}], False), ("<tool_call>ls</tool_call>", True)]
)
def test_what_was_not_understood_is_no_call_in_a_rollout(tmp_path, content, is_whole):
    log = write(tmp_path / "a", {"messages": [USER, {"role": "assistant", "content": content}]})
    [rollout] = [rollout_of(session, "a") for session in Logs([log]).sessions()]
    assert ([step.calls for step in rollout.steps], rollout.is_whole) == ([[], []], is_whole)
