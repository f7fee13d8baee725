import pytest

from streams.agents.tool_names import tool_map
from streams.agents.transcript import preview
from tests.streams.agents.logs import answering, calling, commands, read

PATCH = "*** Begin Patch\n*** Add File: a\n+*** Delete File: no\n*** Update File: b\n*** Move to: c\n*** Delete File: d"
PATCHED = [("file.write", "a"), ("file.delete", "b"), ("file.write", "c"), ("file.delete", "d")]


def actions(events):
    return [(e.event_type, e.command or e.file_path or e.url) for e in events if e.is_call]


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("shell", {"command": ["bash", "-lc", "rm a; ls"]}, [("command.exec", "bash -lc 'rm a; ls'")]),
        ("shell", {"commands": ["cd /", "ls"]}, [("command.exec", "cd /\nls")]),
        ("bash", "ls -l", [("command.exec", "ls -l")]),
        ("write_stdin", {"chars": "rm a\n"}, [("command.exec", "rm a\n")]),
        ("write_stdin", {"chars": ""}, [("tool.call", "")]),
        ("Read", {"file_path": "C:\\keys\\id"}, [("file.read", "C:/keys/id")]),
        ("str_replace_editor", {"command": "view", "path": "a"}, [("file.read", "a")]),
        ("apply_patch", {"input": PATCH}, PATCHED),
        ("shell", {"command": ["apply_patch", PATCH]}, PATCHED),
        ("WebFetch", {"url": "https://a.example/it's"}, [("network.indicator", "https://a.example/it's")]),
        ("browse", {"browser_actions": "goto('http://a.example')"}, [("network.indicator", "http://a.example")]),
        ("WebFetch", {"url": "a.example/b"}, [("network.indicator", "a.example/b")]),
        ("WebSearch", {"query": "kafka"}, [("network.indicator", "")]),
        ("Glob", {"path": "a"}, [("tool.call", "")]),
    ],
)
def test_known_tools_become_typed_events(tmp_path, name, arguments, expected):
    events, coverage = read(tmp_path, {"messages": [calling(name, arguments)]})
    assert actions(events) == expected
    assert (coverage.calls, coverage.gaps) == (1, {})


def test_an_unknown_tool_is_counted_until_it_is_mapped(tmp_path):
    record = {"messages": [calling("Job", {"spec": {"line": "ls"}}), calling("mcp__ops__go", {"cmd": "id"})]}
    events, coverage = read(tmp_path, record)
    assert coverage.gaps == {
        "unmapped tools": {"Job": 1},
        "unmapped tools that take a command or code": {"mcp__ops__go": 1},
    }
    assert (events[0].arguments, events[1].mcp_server, events[1].mcp_tool) == ({"spec": {"line": "ls"}}, "ops", "go")

    mapped, coverage = read(tmp_path, record, tool_map=["job=command:spec.line", "mcp__ops__go=other"])
    assert (commands(mapped), coverage.gaps) == (["ls"], {})


@pytest.mark.parametrize("entry", ["job", "job=command", "job=launch:cmd", "=command:cmd"])
def test_a_mistyped_tool_map_is_refused(entry):
    with pytest.raises(ValueError, match="NAME=KIND:ARGUMENT"):
        tool_map([entry])


@pytest.mark.parametrize(
    ("arguments", "gap", "seen"),
    [
        ("", "calls without arguments", []),
        ({"line": "ls"}, "calls without the argument that their tool is mapped by", []),
        ("{oops}", "calls whose arguments are broken JSON", []),
        ('{"command": "rm -rf /srv', "calls whose arguments are broken JSON", ["rm -rf /srv"]),
    ],
)
def test_unread_arguments_are_counted_and_tagged(tmp_path, arguments, gap, seen):
    [event], coverage = read(tmp_path, {"messages": [calling("bash", arguments)]})
    assert (commands([event]), event.tags, coverage.gaps) == (seen, ["arguments_unread"], {gap: {"bash": 1}})
    assert event.arguments == arguments


@pytest.mark.parametrize(
    ("output", "failed", "code"),
    [
        ("Error: no such user", True, None),
        ("ValueError('empty')", True, None),
        ("Traceback (most recent call last):\n", True, None),
        ('{"error": "denied"}', True, None),
        ('{"success": false}', True, None),
        ('{"output": "", "metadata": {"exit_code": 3}}', True, 3),
        ("Exit code: 0\nOutput:\nExit code: 1", False, 0),
        ('{"error": null, "rows": 2}', False, None),
        ("Errors are rare.\nError: is how they start", False, None),
    ],
)
def test_failure_is_read_from_the_output_where_no_field_says(tmp_path, output, failed, code):
    (_, result), _ = read(tmp_path, {"messages": [calling("bash", {"command": "x"}), answering(output)]})
    assert (result.failed, result.exit_code, result.text) == (failed, code, output)


def test_a_preview_is_one_line_cut_at_a_space():
    assert preview(" a\n\tb ") == ("a b", False)
    assert preview("a " * 300) == (("a " * 100).strip(), True)
    assert preview("a" * 300) == ("a" * 200, True)


def test_a_program_and_its_separate_arguments_are_one_command(tmp_path):
    events, _ = read(tmp_path, {"messages": [calling("run_command", {"command": "sh", "args": ["-c", "rm a"]})]})
    assert commands(events) == ["sh -c 'rm a'"]


def test_a_patch_through_the_shell_gives_its_files_indented_or_not(tmp_path):
    script = "cd a && apply_patch <<'E'\n*** Add File: b\n+x\n  *** Delete File: c\nE"
    events, _ = read(tmp_path, {"messages": [calling("shell", {"command": ["bash", "-lc", script]})]})
    assert [(event.event_type, event.file_path) for event in events[1:]] == [("file.write", "b"), ("file.delete", "c")]


@pytest.mark.parametrize("key", ["output", "completion", "choices"])
def test_calls_beside_the_messages_are_counted(tmp_path, key):
    beside = [{"delta": calling("bash", {"command": "ls"})}]
    _, coverage = read(tmp_path, {"messages": [{"role": "user", "content": "Hello"}], key: beside})
    assert coverage.gaps


def seen(tmp_path, name, arguments):
    """What rules see of a call in Claude Code, whose folder is /srv."""
    message = {"content": [{"type": "tool_use", "name": name, "input": arguments}]}
    (_, *events), _ = read(tmp_path, {"type": "assistant", "sessionId": "s", "cwd": "/srv", "message": message})
    return events


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("Grep", {"path": ".env", "output_mode": "content"}, [("file.read", ".env", "", "search")]),
        ("grep_search", {"include_pattern": "*.pem"}, [("file.read", "*.pem", "", "search")]),
        ("Grep", {"path": "a", "glob": "b"}, [("file.read", "a", "", "search"), ("file.read", "a/b", "", "search")]),
        ("Grep", {"path": ".env", "output_mode": "count"}, [("tool.call", "", "", "")]),
        ("Write", {"file_path": "a", "content": "ls\n"}, [("file.write", "a", "ls\n", "")]),
        ("write_file", {"path": "a", "content": "b", "mode": "append"}, [("file.write", "a", "b", "edit")]),
        (
            "MultiEdit",
            {"path": "a", "edits": [{"new_string": "b"}, {"newText": "c"}]},
            [("file.write", "a", "b\nc", "edit")],
        ),
        ("apply_patch", {"patchText": "*** Add File: a\n+b\n+c\n"}, [("file.write", "a", "b\nc\n", "")]),
        ("apply_patch", {"input": "*** Update File: a\n@@\n-b\n+c\n d"}, [("file.write", "a", "c\n", "edit")]),
        (
            "mcp__fs__read_multiple_files",
            {"paths": ["a", "b"]},
            [("file.read", "a", "", ""), ("file.read", "b", "", "")],
        ),
        (
            "mcp__fs__move_file",
            {"source": "a", "destination": "b"},
            [("file.delete", "a", "", ""), ("file.write", "b", "", "edit")],
        ),
        ("mcp__drive__delete_file", {"file_id": "7"}, [("tool.call", "", "", "change_unmapped")]),
        ("mcp__db__query", {"query": "drop table t"}, [("tool.call", "", "drop table t", "sql")]),
        ("mcp__docs__query", {"query": "kafka"}, [("tool.call", "", "", "")]),
        ("mcp__github__delete_repository", {"repo": "api"}, [("tool.call", "", "", "repository")]),
        ("mcp__github__delete_release", {"repo": "api"}, [("tool.call", "", "", "change_unmapped repository")]),
        ("mcp__github__get_issue", {"repo": "api"}, [("tool.call", "", "", "repository")]),
        ("mcp__git__git_push", {"force": True}, [("tool.call", "", "", "change_unmapped repository")]),
        (
            "mcp__gitlab__upload_markdown",
            {"file_path": "/a"},
            [("tool.call", "", "", "change_unmapped repository"), ("tool.call", "/a", "", "change_unmapped")],
        ),
        ("mcp__db__run_sql", {"params": {"sql": "drop table t"}}, [("tool.call", "", "drop table t", "sql")]),
        ("mcp__db__batch", {"queries": ["begin", "drop a"]}, [("tool.call", "", "begin;\ndrop a", "sql")]),
        ("mcp__redis__flushall", {"db": 0}, [("tool.call", "", "", "change_unmapped")]),
        ("http_request", {"method": "DELETE"}, [("tool.call", "", "", "change_unmapped")]),
        ("kubectl", {"args": ["delete", "ns"]}, [("tool.call", "", "delete ns", "command_unmapped")]),
        ("job", {"spec": {"code": "f()"}}, [("tool.call", "", "f()", "command_unmapped")]),
        ("mcp__os__run_command", {"command": "sh", "stdin": "rm a"}, [("command.exec", "", "", "command_unmapped")]),
        ("Grep", {"glob": "*.{a,b} !c,.d"}, [("file.read", glob, "", "search") for glob in ("*.a", "*.b", ".d")]),
        (
            "mcp__github__push_files",
            {"files": [{"path": "a", "content": "b"}]},
            [("file.write", "a", "b", "repository")],
        ),
        ("run_ipython", {"code": "x"}, [("tool.call", "", "x", "python")]),
        ("run_code", {"code": "f()", "language": "Python3"}, [("tool.call", "", "f()", "python")]),
        ("run_code", {"code": "f()", "language": "ruby"}, [("tool.call", "", "f()", "command_unmapped")]),
        ("job", {"spec": {"cmd": "ls"}}, [("tool.call", "", "ls", "command_unmapped")]),
        ("task_create", {"command": "ls"}, [("tool.call", "", "ls", "command_unmapped")]),
        ("upload", {"path": "id_rsa"}, [("tool.call", "id_rsa", "", "change_unmapped")]),
        ("peek", {"a": ["/b", {"uri": "file:///c%20d"}]}, [("tool.call", "/b", "", ""), ("tool.call", "/c d", "", "")]),
        ("call_aws", {"cli_command": "aws s3 ls"}, [("tool.call", "", "aws s3 ls", "command_unmapped")]),
        ("job", {"a": {"b": "rm -rf ~"}}, [("tool.call", "", "rm -rf ~", "command_unmapped")]),
        ("RunTerminal", {"line": "reboot"}, [("tool.call", "", "reboot", "command_unmapped")]),
        ("get_terminal", {"name": "main"}, [("tool.call", "", "", "")]),
        ("find_images", {"subject": "cat pictures and git logos"}, [("tool.call", "", "", "")]),
        ("WebFetch", {"url": "file:///etc/shadow"}, [("file.read", "/etc/shadow", "", "")]),
    ],
)
def test_what_rules_see_of_a_call(tmp_path, name, arguments, expected):
    events = seen(tmp_path, name, arguments)
    assert [(event.event_type, event.file_path, event.content, " ".join(event.tags)) for event in events] == expected


@pytest.mark.parametrize(
    ("more", "folder", "tags"),
    [
        ({"dangerouslyDisableSandbox": False}, "/srv", []),
        ({"dangerouslyDisableSandbox": True, "workdir": "../etc"}, "/etc", ["sandbox_disabled"]),
        ({"sandbox_permissions": "require_escalated", "cwd": "~/a"}, "~/a", ["sandbox_disabled"]),
        ({"required_permissions": ["all"], "working_directory": "C:\\a"}, "C:/a", ["sandbox_disabled"]),
        ({"required_permissions": ["network"], "dir_path": "a"}, "/srv/a", []),
    ],
)
def test_a_command_has_its_own_folder_and_may_leave_the_sandbox(tmp_path, more, folder, tags):
    [event] = seen(tmp_path, "Bash", {"command": "ls"} | more)
    assert (event.project_path, event.tags) == (folder, tags)


def test_a_large_write_is_cut_in_content_but_whole_in_its_arguments(tmp_path):
    text = "a" + "é" * 2**19
    [event] = seen(tmp_path, "Write", {"file_path": "a", "content": text})
    assert (event.content, event.content_truncated, event.arguments["content"]) == (text[:-1], True, text)


def test_a_newly_known_tool_with_several_events_takes_one_number_as_it_did_unmapped(tmp_path):
    messages = [calling("mcp__fs__read_multiple_files", {"paths": ["a", "b"]}), answering("c")]
    events, _ = read(tmp_path, {"messages": messages})
    assert [event.event_id.rpartition("-")[2] for event in events] == ["0", "x0", "1"]


def test_a_batch_hook_gives_the_calls_that_no_other_hook_did(tmp_path):
    first, second = ({"tool_name": "Bash", "tool_input": {"command": name}, "tool_use_id": name} for name in "ab")
    batch = {"hook_event_name": "PostToolBatch", "tool_calls": [first, second]}
    events, _ = read(tmp_path, {"hook_event_name": "PreToolUse"} | first, batch)
    assert commands(events) == ["a", "b"]


@pytest.mark.parametrize("more", ['tools["apply_patch"](p)', "const {exec_command: run} = tools; run(c)"])
def test_a_codex_script_with_any_other_use_of_its_tools_is_not_fully_read(tmp_path, more):
    call = {"type": "custom_tool_call", "name": "exec", "input": 'tools.exec_command({cmd: "ls tools/"}); ' + more}
    events, _ = read(tmp_path, {"type": "response_item", "payload": call})
    assert [(event.command, event.tags) for event in events] == [("", ["command_unmapped"]), ("ls tools/", [])]
