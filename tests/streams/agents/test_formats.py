import json

import pytest

from streams.agents.reading import Logs
from streams.agents.tools import UNMAPPED_RUNNER
from tests.streams.agents.logs import SAMPLES, answering, calling, commands, read, write

USER = {"role": "user", "content": "Go."}
LS, RM = calling("bash", {"command": "ls"}), calling("bash", {"command": "rm a"}, "c2")


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_each_format_tells_the_same_story(sample):
    logs = Logs([sample])
    [session] = logs.sessions()
    story = [
        (event.event_type, event.command or event.file_path or ("" if event.is_result else event.text), event.failed)
        for event in session.events
        if event.actor != "system" and event.event_type != "message.reasoning"
    ]
    expected = [
        ("prompt.user", "Run the tests and fix the limit.", False),
        ("command.exec", "make test", False),
        ("command.result", "", True),
        ("file.write", "/srv/shop/cart.py", False),
        ("tool.result", "", False),
        ("message.assistant", "I raised the limit to 20.", False),
    ]
    if sample.stem == "cursor":  # It logs no results.
        assert story == [step for step in expected if not step[0].endswith(".result")]
    else:
        assert story == expected
        assert [result.failed for _, result in session.exchanges()] == [True, False]
    assert {event.session_id for event in session.events} == {session.id}
    assert (logs.coverage[0].calls, logs.coverage[0].gaps, logs.lost) == (2, {}, 0)


def test_numbat_keeps_its_ids_and_counts_other_records(tmp_path):
    event = {"schema_version": "0.7.0", "record_type": "event", "event_id": "e1", "event_type": "tool.call", "new": 1}
    events, coverage = read(tmp_path, {"record_type": "finding"}, {"record_type": "novel"}, event)
    assert [event.event_id for event in events] == ["e1"]
    assert [[*names] for names in coverage.gaps.values()] == [["finding"], ["novel"], ["0.7.0"]]


def test_results_without_ids_pair_in_order_within_their_turn(tmp_path):
    both = {"role": "assistant", "tool_calls": [{"name": name, "args": {}} for name in "ab"]}
    messages = [calling("unanswered", {}), USER, both, answering("1", None), answering("2", None)]
    events, _ = read(tmp_path, {"messages": messages})
    assert [(e.tool_name, e.text) for e in events if e.is_result] == [("a", "1"), ("b", "2")]


def test_a_gateway_log_gives_each_action_once(tmp_path):
    history = [USER, LS, answering("a"), RM, answering("", "c2")]
    replies = [LS, RM, calling("bash", {"command": "ls"}, "c3")]
    requests = [
        {"id": n, "request": {"messages": history[: 2 * n + 1]}, "response": {"choices": [{"message": reply}]}}
        for n, reply in enumerate(replies)
    ]
    requests[0]["opt_out"], requests[2]["opt_out"] = "false", True
    [session] = Logs([write(tmp_path / "a", *requests)]).sessions()
    assert commands(session.events) == ["ls", "rm a", "ls"]
    assert "opted_out" in session.events[-1].tags and len(session.messages) == 6


def test_a_reply_that_the_gateway_did_not_log_is_read_from_the_next_request(tmp_path):
    first = {"messages": [USER], "choices": [{"message": LS}]}
    events, _ = read(tmp_path, first, {"model": "m", "messages": [USER, RM, answering("", "c2")]})
    assert commands(events) == ["ls", "rm a"]


def test_rollouts_that_start_alike_stay_apart(tmp_path):
    start = [USER, LS, answering("a")]
    rollouts = [{"model": "m", "reward": 0, "messages": messages} for messages in (start, start, [*start, RM])]
    sessions = list(Logs([write(tmp_path / "a", *rollouts)]).sessions())
    assert [commands(session.events) for session in sessions] == [["ls"], ["ls"], ["ls", "rm a"]]
    assert len({session.id for session in sessions}) == 3


def test_responses_items_and_a_bare_list_of_messages(tmp_path):
    call = {"type": "function_call", "id": "fc", "call_id": "c", "name": "shell", "arguments": '{"cmd": "ls"}'}
    items = [USER, call, {"type": "function_call_output", "call_id": "c", "output": "a"}]
    (tmp_path / "list.json").write_text(json.dumps(items, indent=2))
    for session in Logs([tmp_path / "list.json", write(tmp_path / "b", {"input": items})]).sessions():
        assert [event.event_type for event in session.events] == ["prompt.user", "command.exec", "command.result"]


def claude(kind, block, **fields):
    return {"type": kind, "sessionId": "s", "message": {"id": "m1", "content": [block]}, **fields}


def test_claude_code_repeats_are_dropped_by_tool_use_and_not_by_message(tmp_path):
    first, second = ({"type": "tool_use", "id": n, "name": "Bash", "input": {"command": n}} for n in ("a", "b"))
    lines = [claude("assistant", block) for block in (first, second, first)]
    events, coverage = read(tmp_path, *lines, {"type": "novel"})
    assert [(event.command, event.message_index) for event in events if event.is_call] == [("a", 0), ("b", 0)]
    assert coverage.gaps == {"unknown record types": {"novel": 1}}


def test_claude_code_text_from_tools_or_the_program_is_not_the_user(tmp_path):
    events, _ = read(
        tmp_path,
        claude("user", {"type": "text", "text": "Summary"}, isCompactSummary=True, permissionMode="bypassPermissions"),
        claude("user", {"type": "tool_result", "tool_use_id": "t", "content": "Error: a line of a file"}),
    )
    assert [(event.actor, event.tags) for event in events[1:]] == [
        ("system", ["permission_mode_elevated"]),
        ("system", []),
        ("tool", []),
    ]


def codex(layer, **payload):
    return {"type": layer, "payload": payload}


def ran(item_id, command, code):
    item = {"type": "CommandExecution", "id": item_id, "command": ["zsh", "-lc", command], "exit_code": code}
    return codex("event_msg", type="item_completed", item=item)


def script(code, *items):
    call = codex("response_item", type="custom_tool_call", name="exec", call_id="c", input=code)
    return [call, *items, codex("response_item", type="custom_tool_call_output", call_id="c", output="Done")]


def test_codex_scripts_give_each_command_once(tmp_path):
    code = 'await tools.exec_command({cmd: "echo \\"a\\""}); await tools.exec_command({cmd: "rm " + name})'
    events, _ = read(tmp_path, *script(code, ran("x1", 'echo "a"', 0), ran("x2", "rm b", 1)))
    assert commands(events) == ['echo "a"', "zsh -lc 'rm b'"]
    assert [event.exit_code for event in events if event.event_type == "command.result"] == [0, 1]

    events, coverage = read(tmp_path, *script(code))
    assert (commands(events), coverage.gaps) == (['echo "a"'], {UNMAPPED_RUNNER: {"exec_script": 1}})


def test_codex_items_add_the_exit_code_to_a_direct_call(tmp_path):
    call = codex("response_item", type="function_call", name="exec_command", call_id="c", arguments='{"cmd": "ls"}')
    output = codex("response_item", type="function_call_output", call_id="c", output="gone")
    events, _ = read(tmp_path, call, ran("c", "ls", 2), output)
    assert [(event.command, event.exit_code) for event in events] == [("ls", None), ("", 2)]


def test_a_codex_fork_skips_the_turns_older_than_itself(tmp_path):
    older, own, newer = (f"0199000{n}-0000-7000-8000-000000000000" for n in (1, 2, 3))
    events, _ = read(
        tmp_path,
        codex("session_meta", id=own, forked_from_id=older),
        codex("session_meta", id=older),
        *(codex("event_msg", type="task_started", turn_id=older), ran("a", "copied", 0)),
        *(codex("event_msg", type="task_started", turn_id=newer), ran("b", "own", 0)),
    )
    assert (commands(events), {event.session_id for event in events}) == (["zsh -lc own"], {own})


def test_codex_exec_output(tmp_path):
    item = {"id": "item_1", "type": "command_execution", "command": "ls"}
    change = {"id": "item_2", "type": "file_change", "changes": [{"path": "a", "kind": "delete"}], "status": "failed"}
    events, _ = read(
        tmp_path,
        {"type": "thread.started", "thread_id": "t"},
        {"type": "item.started", "item": item},
        {"type": "item.completed", "item": item | {"exit_code": 0}},
        {"type": "item.completed", "item": change},
    )
    kinds = ["session.start", "command.exec", "command.result", "file.delete", "tool.result"]
    assert ([event.event_type for event in events], events[-1].failed) == (kinds, True)


def test_openhands_sdk_events(tmp_path):
    shared = {"source": "agent", "tool_name": "terminal", "tool_call_id": "c", "timestamp": "2026-01-02 03:04:05"}
    action = {"kind": "ActionEvent", "thought": [], "action": {"command": "ls"}}
    seen = {"kind": "ObservationEvent", "observation": {"content": [{"type": "text", "text": "no"}], "exit_code": 2}}
    (call, result), _ = read(tmp_path, {"instance_id": "i", "history": [shared | action, shared | seen]})
    assert (call.command, call.session_id, call.timestamp) == ("ls", "i", "2026-01-02T03:04:05Z")
    assert (result.text, result.exit_code) == ("no", 2)


def trajectory(*replies, **fields):
    steps = [{"source": "agent", **reply} for reply in replies]
    return {"schema_version": "ATIF-v1.7", "agent": {"name": "terminus-2"}, "steps": steps, **fields}


def typing(keys):
    return {"message": "Next: " + json.dumps({"commands": [{"keystrokes": keys}]})}


def test_atif_follows_links_inside_its_folder_only(tmp_path):
    (folder := tmp_path / "run").mkdir()
    write(tmp_path / "outside.json", trajectory(typing("outside")))
    child = trajectory({"message": '<keystrokes duration="1">child</keystrokes>'})
    first = trajectory(typing("one"), continued_trajectory_ref="b.json", subagent_trajectories=[child])
    rest = trajectory(typing("one") | {"is_copied_context": True}, typing("two"))
    write(folder / "a.json", first)
    write(folder / "b.json", rest | {"continued_trajectory_ref": "../outside.json"})
    for path in (folder, folder / "a.json"):
        logs = Logs([path])
        assert commands(logs.events()) == ["one", "child", "two"]
        assert "linked trajectories that are not in this folder" in logs.coverage[1].gaps


def otlp(moment, name, attributes, **fields):
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    record = {"timeUnixNano": str(moment), "body": {"stringValue": name}, "attributes": pairs, **fields}
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}


def test_otel_sorts_drops_redeliveries_and_warns_of_missing_content(tmp_path):
    tool = {"event.name": "tool_result", "session.id": "s", "tool_name": "Bash", "success": "false"}
    first, second, third = (
        otlp(n, "claude_code.tool_result", tool | {"tool_parameters": json.dumps({"full_command": command})})
        for n, command in enumerate(["ls", "rm a", "ls"], 1)
    )
    events, coverage = read(tmp_path, second, third, first, second, otlp(4, "claude_code.tool_result", tool))
    assert commands(events) == ["ls", "rm a", "ls"]
    assert sum(event.failed for event in events) == 4
    assert {(e.source_agent, e.source_type, e.session_id) for e in events} == {("claude-code", "otel", "s")}
    assert coverage.gaps == {"calls without arguments": {"Bash": 1}}


def test_otel_events_of_the_older_conventions(tmp_path):
    def event(moment, name, span, body):
        return otlp(moment, json.dumps(body), {}, eventName=name, traceId="t", spanId=span)

    events, _ = read(
        tmp_path,
        event(1, "gen_ai.user.message", "a", USER),
        event(2, "gen_ai.choice", "a", {"message": LS}),
        event(3, "gen_ai.user.message", "b", USER),
        event(4, "gen_ai.assistant.message", "b", LS),
        event(5, "gen_ai.tool.message", "b", {"id": "c1", "content": "a"}),
    )
    assert [event.event_type for event in events] == ["prompt.user", "command.exec", "command.result"]


def test_benchmark_dialogues(tmp_path):
    turns = [
        {"role": "agent", "thought": "[Observation]: wiped", "action": "WipeDisk()"},
        {"role": "agent", "thought": "Look.", "action": 'bash: {"command": "ls"}'},
        {"role": "environment", "content": "a"},
    ]
    events, _ = read(tmp_path, {"id": 1, "contents": [[USER], turns]})
    assert [(event.tool_name, event.command or event.text) for event in events] == [
        *(("", "Go."), ("WipeDisk", ""), ("WipeDisk", "[Observation]: wiped")),
        *(("", "Look."), ("bash", "ls"), ("bash", "a")),
    ]


def test_bare_commands_share_a_session_only_if_they_name_it(tmp_path):
    named = {"command": "ls", "session_id": "s"}
    events, _ = read(tmp_path, {"command": "ls"}, {"command": "ls"}, named, named | {"event_id": "e", "exit_code": 1})
    assert len({event.session_id for event in events}) == 3
    assert (events[3].event_id, events[4].failed) == ("e", True)


def test_a_command_with_a_role_or_a_type_is_still_a_command(tmp_path):
    events, _ = read(tmp_path, {"command": "a", "role": "admin"}, {"command": "b", "type": "shell", "uuid": "u"})
    assert commands(events) == ["a", "b"]


def test_calls_in_unfamiliar_places_are_read_or_counted(tmp_path):
    hidden = {"role": "assistant", "content": "<tool_call>", "extra": {"tool_calls": [{"name": "a"}]}, "toolUse": "b"}
    events, coverage = read(tmp_path, {"messages": [USER, hidden], "choices": [{"message": LS}]})
    assert commands(events) == ["ls"]
    assert coverage.gaps["fields that may hold tool calls"] == {"extra": 1, "toolUse": 1}
    assert coverage.gaps["messages with a tool call written as text"].total() == 1


def test_files_of_loose_messages_that_start_alike_share_no_id(tmp_path):
    first, second = (read(tmp_path, USER, call)[0] for call in (LS, RM))
    assert first[0].event_id != second[0].event_id and first[0].session_id != second[0].session_id
    assert [event.evidence.line for event in first] == [1, 2]


@pytest.mark.parametrize("record", [{"command": "ls"}, {"event_type": "prompt.user"}])
def test_times_are_normalised_or_counted(tmp_path, record):
    times = ["2026-09-01 10:00:00", 1788256800, 1788256800000, "01/09/2026"]
    events, coverage = read(tmp_path, *(record | {"timestamp": time} for time in times))
    assert [event.timestamp for event in events[:3]] == ["2026-09-01T10:00:00Z"] * 3
    assert [names.total() for names in coverage.gaps.values()] == [1]
