import json
import subprocess
import sys

import pytest

from policies.masking.events import mask_event
from tamis.agent_logs import LogSettings, open_logs
from tests.streams.agents.logs import answering, calling, read, write

TOKEN = "ghp_" + "a1B2" * 9


def test_events_go_to_stdout_masked_and_the_account_to_stderr():
    log = (
        json.dumps(
            {"messages": [calling("job", {"script": f"echo {TOKEN}"}), calling(f"mcp__{TOKEN}__listPullRequests", {})]}
        )
        + "\n{\n"
    )
    command = [sys.executable, "-m", "tamis", "events", "-", "--tool-map", "job=command:script"]
    done = subprocess.run(command, input=log, capture_output=True, text=True)
    assert [json.loads(line).get("command") for line in done.stdout.splitlines()] == ["echo [SECRET]", None]
    assert "Read 2 events (2 tool calls) in 1 session from 1 file: chat" in done.stderr
    assert "unmapped tools: 1 (mcp__…__listPullRequests 1)" in done.stderr and "line 2: not JSON" in done.stderr
    assert TOKEN not in done.stdout + done.stderr
    assert done.returncode == 1


@pytest.mark.parametrize(("name", "cause"), [("pages", "no event could be read"), ("absent", "no such file")])
def test_a_run_that_reads_nothing_is_an_error(tmp_path, name, cause):
    write(tmp_path / "pages", {"html": "<p>"})
    with (
        pytest.raises((ValueError, FileNotFoundError), match=cause),
        open_logs([tmp_path / name], LogSettings()) as logs,
    ):
        list(logs.events())


@pytest.mark.parametrize("depth", [99, 254, 1000])
def test_deeply_nested_arguments_cost_no_event_and_hide_no_secret(tmp_path, depth):
    nested = "[" * depth + f'"{TOKEN}"' + "]" * depth
    records = {"event_type": "tool.call", "tool_input": nested}, {"messages": [calling("x", nested), answering("a")]}
    masked = [mask_event(event).to_json() for event in read(tmp_path, *records)[0]]
    assert len(masked) == 3 and TOKEN.encode() not in b"".join(masked)


def test_secrets_are_masked_wherever_an_event_holds_them(tmp_path):
    messages = [
        calling("login", {"user": "ann", "password": "Tr0ub4dor-x9"}),
        answering("x" * 180 + "=" + TOKEN),
        calling("shell", {"command": ["sshpass", "-p", "Tr0ub4dor-x9", "ssh", "host"]}),
        calling("job", {"cmd": ["sshpass", "-p", "Tr0ub4dor-x9", "ssh", "host"]}),
        calling("write", {"path": "a.json", "content": json.dumps({"run": ["sshpass", "-p", "Tr0ub4dor-x9", "ssh"]})}),
        calling("python", {"code": "#" * 170 + f"\nlogin('{TOKEN}')"}),
        {"role": "assistant", "content": [{"type": "novel", "password": "Tr0ub4dor-x9", "line": "a b"}]},
        answering(json.dumps({"api_key": "Tr0ub4dor-x9"})),
        calling("bash", '{"command": "echo ' + TOKEN),
    ]
    masked = [mask_event(event) for event in read(tmp_path, {"messages": messages})[0]]
    assert masked[0].arguments == {"user": "ann", "password": "[SECRET]"}
    assert not [event for event in masked if b"Tr0ub" in event.to_json() or b"ghp_" in event.to_json()]
