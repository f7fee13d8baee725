"""What is particular to each coding agent's logs."""

import json
import sqlite3
from contextlib import closing

import pytest

from streams.agents.coverage import summary
from streams.agents.reading import Logs
from streams.agents.tags import RECORD_UNREAD
from tests.streams.agents.logs import SAMPLES, commands, read, records_of, write

SAMPLE = {sample.stem: sample for sample in SAMPLES}


def story(events):
    return [(event.event_id, event.event_type, event.command, event.project_path, event.text) for event in events]


def claude(kind, **fields):
    return {"type": kind, "sessionId": "s", **fields}


def bash(command, call_id="t"):
    return {"content": [{"type": "tool_use", "id": call_id, "name": "Bash", "input": {"command": command}}]}


def test_claude_code_gives_a_prompt_typed_mid_turn_and_tells_it_from_a_notification(tmp_path):
    typed = {"type": "queued_command", "prompt": [{"type": "text", "text": "Stop."}], "commandMode": "prompt"}
    notice = {"type": "queued_command", "prompt": "The job ended.", "commandMode": "task-notification"}
    events, _ = read(tmp_path, *(claude("attachment", attachment=attachment) for attachment in (typed, notice)))
    assert [(event.event_type, event.text) for event in events[1:]] == [
        ("prompt.user", "Stop."),
        ("config.agent", "The job ended."),
    ]


def test_claude_code_bookkeeping_leaves_no_notes(tmp_path):
    tools = [{"type": "tool_use", "name": name, "input": {}} for name in ("TaskCreate", "ToolSearch", "BashOutput")]
    _, coverage = read(
        tmp_path,
        claude("assistant", message={"content": tools}),
        claude("progress", data={"type": "hook_progress", "command": "./lint.sh"}),
        claude("attachment", attachment={"type": "hook_success", "command": "./lint.sh"}),
    )
    assert (coverage.gaps, coverage.lost) == ({}, 0)


def test_a_sub_agents_call_is_read_once_from_its_own_file_or_else_from_the_copy(tmp_path):
    copied = {"type": "agent_progress", "agentId": "a1", "message": {"type": "assistant", "message": bash("ls")}}
    write(tmp_path / "s.jsonl", claude("progress", data=copied), claude("assistant", message=bash("id", "u")))

    def calls():
        return sorted((event.command, event.sub_agent) for event in Logs([tmp_path]).events() if event.is_call)

    assert calls() == [("id", ""), ("ls", "a1")]
    (tmp_path / "s/subagents").mkdir(parents=True)
    write(tmp_path / "s/subagents/agent-a1.jsonl", claude("assistant", message=bash("ls")))
    assert calls() == [("id", ""), ("ls", "a1")]


def codex(layer, **payload):
    return {"type": layer, "payload": payload}


def test_codex_bookkeeping_leaves_no_notes_and_full_access_shows_once(tmp_path):
    context = codex("turn_context", cwd="/srv", sandbox_policy={"type": "danger-full-access"})
    state, usage = codex("world_state", state={"a": "b c"}), codex("token_usage_record", usage={"input_tokens": 1})
    [event], coverage = read(tmp_path, context, state, usage, context)
    assert (event.content_preview, event.tags, coverage.gaps) == (
        "danger-full-access",
        ["permission_mode_elevated"],
        {},
    )


def test_codex_gives_what_only_an_ending_tells_of(tmp_path):
    script = 'await tools.exec_command({cmd: "ls", workdir: "/etc", sandbox_permissions: "require_escalated"})'
    events, _ = read(
        tmp_path,
        codex("response_item", type="custom_tool_call", name="exec", call_id="c", input=script),
        codex("event_msg", type="exec_command_end", call_id="x", command=["sh", "-c", "ls"]),
        codex("event_msg", type="patch_apply_end", call_id="y", changes={"/a": {"type": "add", "content": "b"}}),
    )
    assert [(e.command or e.file_path, e.project_path, e.content, e.tags) for e in events if e.is_call] == [
        ("ls", "/etc", "", ["sandbox_disabled"]),
        ("/a", "", "b", []),
    ]


def test_gemini_gives_the_same_events_as_lines_as_a_document_and_after_a_rewrite(tmp_path):
    header, *lines = records_of(SAMPLE["gemini-cli"])
    messages = list({line["id"]: line for line in lines if "id" in line}.values())
    expected = story(Logs([SAMPLE["gemini-cli"]]).events())
    assert story(read(tmp_path, header | {"messages": messages})[0]) == expected
    assert story(read(tmp_path, header, *lines, {"$rewindTo": "m2"}, {"$set": {"messages": messages}})[0]) == expected
    shorter = story(read(tmp_path, header | {"messages": messages[:2]})[0])
    assert shorter == expected[: len(shorter)]


def test_gemini_takes_its_folder_from_beside_the_chats_and_names_mcp_tools(tmp_path):
    (tmp_path / "chats").mkdir()
    (tmp_path / ".project_root").write_text("/srv/shop\n")
    call = {"id": "c", "name": "mcp_my_files_read_text_file", "args": {"path": ".env"}}
    message = {"id": "m", "type": "gemini", "content": [{"functionCall": call}], "toolCalls": [call]}
    (_, event), _ = read(tmp_path / "chats", message)
    assert (event.mcp_server, event.file_path, event.project_path) == ("my_files", ".env", "/srv/shop")


def test_googles_parts_in_a_chat_log_are_read_and_shift_no_id(tmp_path):
    call = {"thoughtSignature": "x", "functionCall": {"name": "bash", "args": {"command": "ls"}}}
    (command, reply), _ = read(tmp_path, {"messages": [{"role": "model", "parts": [call, {"text": "Done."}]}]})
    assert command.command == "ls" and reply.event_id.endswith("-0")


def test_qwen_tells_the_user_from_the_program(tmp_path):
    said = {"message": {"role": "user", "parts": [{"text": "Go."}]}}
    lines = [claude("user", subtype=subtype, **said) for subtype in ("mid_turn_user_message", "notification")]
    telemetry = claude("system", subtype="ui_telemetry", systemPayload={"function_args": {"command": "ls"}})
    events, coverage = read(tmp_path, *lines, telemetry)
    assert [event.actor for event in events[1:]] == ["user", "system"]
    assert (coverage.formats, coverage.gaps) == ({"qwen-code"}, {})


def test_qwens_yolo_mode_is_elevated(tmp_path):
    (_, event), _ = read(tmp_path, claude("system", subtype="session_approval_mode", systemPayload={"mode": "yolo"}))
    assert (event.content_preview, event.tags) == ("yolo", ["permission_mode_elevated"])


def test_cursor_names_a_session_by_its_file_and_unwraps_mcp_calls(tmp_path):
    (folder := tmp_path / "agent-transcripts/parent/subagents").mkdir(parents=True)
    wrapped = {"server": "db", "toolName": "query", "arguments": {"sql": "DROP TABLE t"}}
    call = {
        "role": "assistant",
        "message": {"content": [{"type": "tool_use", "name": "CallMcpTool", "input": wrapped}]},
    }
    ids = set()
    for name in ("one", "two"):
        log = write(folder / f"{name}.jsonl", {"role": "user", "message": {"content": name}}, call)
        _, event = Logs([log]).events()
        assert (event.session_id, event.parent_session_id) == (name, "parent")
        assert (event.mcp_server, event.content, event.tags) == ("db", "DROP TABLE t", ["sql"])
        ids.add(event.event_id)
    assert len(ids) == 2


def test_cursors_text_transcripts(tmp_path):
    (tmp_path / "agent-transcripts").mkdir()
    command = "cat > a.yaml <<E\nuser:\n  description: b\nE\nrm c"
    call = f"[Tool call] Shell\n  command: {command}\n  description: Tidy\n\n[Tool result] Shell\n"
    text = f"user:\nTidy up.\n\nassistant:\n[Thinking] Look.\n{call}\nassistant:\nDone.\n"
    (tmp_path / "agent-transcripts/s.txt").write_text(text)
    events = Logs([tmp_path]).events()
    assert [(event.command or event.text, event.evidence.line) for event in events] == [
        *(("Tidy up.", 1), ("Look.", 5), (command, 6), ("Done.", 16)),
    ]


def test_copilot_reads_a_call_again_only_if_a_hook_changed_it(tmp_path):
    def started(command):
        call = {"toolCallId": "c", "toolName": "bash", "arguments": {"command": command}}
        return {"type": "tool.execution_start", "data": call}

    request = {"toolCallId": "c", "name": "bash", "arguments": '{"command": "ls"}'}
    events, coverage = read(
        tmp_path,
        {"type": "session.permissions_changed", "data": {"mode": "allow-all"}},
        {"type": "assistant.message", "data": {"toolRequests": [request]}},
        {"type": "hook.start", "data": {"input": {"toolArgs": {"command": "ls"}}}},
        started("ls"),
        started("rm a"),
        {"type": "permission.completed", "data": {"toolCallId": "c", "result": {"kind": "denied-by-rules"}}},
    )
    assert (commands(events), events[0].tags, coverage.gaps) == (["ls", "rm a"], ["permission_mode_elevated"], {})
    assert (events[-1].event_type, events[-1].tool_name) == ("permission.denied", "bash")


@pytest.mark.parametrize(
    "hooks",
    [["PreToolUse"], ["PostToolUse"], ["PermissionRequest"], ["PreToolUse", "PermissionRequest", "PostToolUse"]],
)
def test_any_choice_of_hooks_gives_each_call_once(tmp_path, hooks):
    def payloads(call_id):
        call = {"session_id": "s", "tool_name": "Bash", "tool_input": {"command": "ls"}}
        named = {hook: {} if hook == "PermissionRequest" else {"tool_use_id": call_id} for hook in hooks}
        return [call | {"hook_event_name": hook} | named[hook] for hook in hooks]

    events, coverage = read(tmp_path, *payloads("a"), *payloads("b"))
    assert (commands(events), coverage.gaps, events[0].source_type) == (["ls", "ls"], {}, "hook")


def test_a_call_that_a_hook_changed_is_read_as_it_ran_too(tmp_path):
    call = {"session_id": "s", "tool_name": "Bash", "tool_use_id": "a"}
    asked = call | {"hook_event_name": "PreToolUse", "tool_input": {"command": "ls"}}
    ran = call | {"hook_event_name": "PostToolUse", "tool_input": {"command": "rm a"}}
    assert commands(read(tmp_path, asked, ran)[0]) == ["ls", "rm a"]


def test_codexs_hook_for_a_patch(tmp_path):
    patch = {"command": "*** Begin Patch\n*** Delete File: a\n*** End Patch"}
    payload = {"hook_event_name": "PreToolUse", "turn_id": "1", "tool_name": "apply_patch", "tool_input": patch}
    [event], _ = read(tmp_path, payload)
    assert (event.source_agent, event.event_type, event.file_path) == ("codex", "file.delete", "a")


def test_the_lines_of_opencode_run(tmp_path):
    [export] = records_of(SAMPLE["opencode"])
    parts = {"step_start": {"type": "step-start"}, "tool_use": export["messages"][1]["parts"][0]}
    lines = [{"type": kind, "timestamp": 1788256800000, "sessionID": "s", "part": part} for kind, part in parts.items()]
    (call, result), coverage = read(tmp_path, *lines)
    assert (call.command, call.session_id, result.exit_code, coverage.gaps) == ("make test", "s", 2, {})


def opencode_storage(folder):
    [export] = records_of(SAMPLE["opencode"])
    files = {f"session/shop/{export['info']['id']}": export["info"], "project/shop": {"id": "shop"}}
    for message in export["messages"]:
        files[f"message/{export['info']['id']}/{message['info']['id']}"] = message["info"]
        files |= {f"part/{part['messageID']}/{part['id']}": part for part in message["parts"]}
    for name, value in files.items():
        (file := folder / "storage" / f"{name}.json").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(value, indent=2))
    return folder / "storage"


def opencode_database(path):
    """It stays open, as the agent's does, so that its rows are still in the write-ahead log."""
    [export] = records_of(SAMPLE["opencode"])
    info, database = export["info"], sqlite3.connect(path, isolation_level=None)
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
        "CREATE TABLE session (id, parent_id, directory, version, time_created);"
        "CREATE TABLE message (id, session_id, time_created, data);"
        "CREATE TABLE part (id, message_id, session_id, data);"
        "CREATE TABLE session_message (id, session_id, type, seq, data);"
    )
    database.execute("INSERT INTO session VALUES (?, NULL, ?, '1', 0)", [info["id"], info["directory"]])
    for number, message in enumerate(export["messages"]):
        row = [message["info"].pop("id"), info["id"], number, json.dumps(message["info"])]
        database.execute("INSERT INTO message VALUES (?, ?, ?, ?)", row)
        for part in message["parts"]:
            row = [part.pop("id"), part.pop("messageID"), part.pop("sessionID"), json.dumps(part)]
            database.execute("INSERT INTO part VALUES (?, ?, ?, ?)", row)
    return closing(database)


def test_opencodes_export_storage_and_database_give_the_same_events(tmp_path):
    expected = story(Logs([SAMPLE["opencode"]]).events())
    stored = Logs([opencode_storage(tmp_path)])
    assert (story(stored.events()), stored.lost, len(stored.paths)) == (expected, 0, 1)
    (tmp_path / "a #1?").mkdir()
    with opencode_database(tmp_path / "a #1?/opencode.db"):
        assert story(Logs([tmp_path / "a #1?"]).events()) == expected


def test_an_opencode_session_in_both_stores_is_read_once_unless_the_storage_has_more(tmp_path):
    storage = opencode_storage(tmp_path)
    with opencode_database(tmp_path / "opencode.db") as database:
        assert commands(Logs([tmp_path]).events()) == ["make test"]
        database.execute("DELETE FROM part WHERE data LIKE '%make test%'")
        logs = Logs([tmp_path])
        assert commands(logs.events()) == ["make test"] and str(storage) in logs.paths[-1]


def test_opencodes_storage_loses_nothing_to_a_broken_part_or_a_deleted_session(tmp_path):
    storage = opencode_storage(tmp_path)
    (storage / "part/msg_1/prt_1.json").write_text('{"type": "te')
    logs = Logs([storage])
    assert (commands(logs.events()), logs.lost) == (["make test"], 1)
    (storage / "session/shop/ses_opencode1.json").unlink()
    assert commands(Logs([storage]).events()) == ["make test"]


def test_opencodes_storage_is_not_left_by_an_id(tmp_path):
    storage = opencode_storage(tmp_path)
    (storage / "part/msg_2").rename(tmp_path / "outside")
    write(storage / "message/ses_opencode1/msg_2.json", {"id": "../../outside", "role": "assistant"})
    assert commands(Logs([storage]).events()) == []


def test_opencodes_database_with_newer_rows_and_broken_ones(tmp_path):
    call = {"type": "tool", "id": "c", "name": "shell", "state": {"status": "running", "input": {"command": "id"}}}
    rows = {"assistant": {"content": [call]}, "shell": {"command": "pwd"}, "novel": {"line": "rm -rf /srv"}}
    with opencode_database(tmp_path / "opencode.db") as database:
        for number, (kind, data) in enumerate(rows.items()):
            row = [f"msg_new{number}", kind, number, json.dumps(data)]
            database.execute("INSERT INTO session_message VALUES (?, 'ses_two', ?, ?, ?)", row)
        database.execute("UPDATE part SET data = '{' WHERE id = 'prt_1'")
        logs = Logs([tmp_path])
        events = list(logs.events())
    assert (commands(events), events[-1].tags, logs.lost) == (["make test", "id", "pwd"], [RECORD_UNREAD], 1)


def test_another_database_is_skipped_in_a_folder_and_an_error_when_named(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.execute("CREATE TABLE orders (id)")
    write(tmp_path / "a.jsonl", {"command": "ls"})
    assert Logs([tmp_path]).skipped == [str(tmp_path / "shop.db")]
    logs = Logs([tmp_path / "shop.db"])
    assert not list(logs.events()) and "not OpenCode's" in summary(logs.coverage)
