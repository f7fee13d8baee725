"""Which files are read: in a folder, on this machine, and line by line."""

import bz2
import getpass
import lzma
import os
import shutil
import socket
import zipfile

import pytest

from streams.agents.coverage import summary
from streams.agents.discovery import VARIABLES
from streams.agents.reading import LogFeed, Logs
from tamis.agent_logs import LogSettings, local_logs, open_logs
from tests.streams.agents.logs import SAMPLES, commands, write

SAMPLE = {sample.stem: sample for sample in SAMPLES}


def test_every_file_of_a_folder_is_read_or_named(tmp_path):
    (tmp_path / "a.xz").write_bytes(lzma.compress(b'{"command": "xz"}'))
    (tmp_path / "b.jsonl.bz2").write_bytes(bz2.compress(b'{"command": "bz2"}'))
    write(tmp_path / "c.log", {"command": "log"})
    write(tmp_path / "d.meta.json", {"command": "hidden"})
    write(tmp_path / "agent-1.meta.json", {"agentType": "Explore"})
    write(tmp_path / "notes\x1b.md", "# Notes")
    (tmp_path / "gone.jsonl").symlink_to(tmp_path / "nowhere")
    logs = Logs([tmp_path])
    assert (commands(logs.events()), logs.lost) == (["xz", "bz2", "log", "hidden"], 0)
    text = summary(logs.coverage, logs.skipped)
    assert "Skipped 3 files with no log: agent-1.meta.json, notes" in text and "gone.jsonl" in text
    assert "\x1b" not in text


def test_an_agents_side_file_is_no_error_when_a_shell_glob_names_it(tmp_path):
    logs = Logs([write(tmp_path / "agent-1.meta.json", {"agentType": "Explore"}), SAMPLE["claude-code"]])
    assert (commands(logs.events()), logs.lost, len(logs.skipped)) == (["make test"], 0, 1)


def test_an_archive_is_an_error(tmp_path):
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as archive:
        archive.write(SAMPLE["codex"], "a.jsonl")
    logs = Logs([tmp_path])
    assert not list(logs.events()) and "unpack it" in logs.dead_letters()[0].reasons[0]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_a_feed_gives_a_call_with_its_line_and_the_events_of_a_scan(sample):
    feed, lines = LogFeed(sample), sample.read_bytes().splitlines(keepends=True)
    batches = [feed.read(line, number) for number, line in enumerate(lines, 1)]
    assert feed.needs_whole_file == (sample.stem in ("atif", "openhands", "opencode", "otel"))
    if not feed.needs_whole_file:
        assert [event for batch in batches for event in batch] == list(Logs([sample]).events())
        assert commands(next(batch for batch, line in zip(batches, lines, strict=True) if b"make test" in line))


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def put(name, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(SAMPLE[name], path)


def test_the_logs_of_this_machine_are_found_named_and_given_its_host_and_user(home, monkeypatch, capsys):
    monkeypatch.setenv("CODEX_HOME", str(home / "moved"))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / ".claude"))
    put("claude-code", home / ".claude/projects/-srv-shop/s.jsonl")
    put("codex", home / "moved/sessions/2026/09/01/rollout-1.jsonl")
    put("gemini-cli", home / ".gemini/tmp/shop/chats/session-1.jsonl")
    put("qwen-code", home / ".qwen/projects/-srv-shop/chats/s.jsonl")
    put("cursor", home / ".cursor/projects/srv-shop/agent-transcripts/s/s.jsonl")
    put("copilot", home / ".copilot/session-state/s/events.jsonl")
    (session := home / ".local/share/opencode/storage/session/shop/ses_1.json").parent.mkdir(parents=True)
    write(session, {"id": "ses_1", "directory": "/srv/shop"})
    write(home / ".claude/.credentials.json", {"command": "not a log"})

    paths, endpoint = local_logs()
    with open_logs(paths, LogSettings(), endpoint) as logs:
        events = list(logs.events())
    assert len({event.source_agent for event in events}) == len(paths) == 7
    assert (commands(events), logs.lost) == (["make test"] * 6, 0)
    assert {(event.endpoint["hostname"], event.endpoint["username"]) for event in events} == {
        (socket.gethostname(), getpass.getuser())
    }
    assert f"Codex: 1 file in {home}/moved/sessions\n" in capsys.readouterr().err


def test_rotated_and_compressed_logs_are_found_and_so_is_a_folder_that_cannot_be_listed(home, monkeypatch):
    project, closed = home / ".claude/projects/shop", home / ".codex/sessions/2026/09"
    for name in ("a.jsonl.1", "b.jsonl.xz", "c.jsonl.lock"):
        put("claude-code", project / name)
    closed.mkdir(parents=True)
    monkeypatch.setattr(os, "access", lambda path, _: path != closed)  # Root may list any folder.
    assert local_logs()[0] == [str(project / "a.jsonl.1"), str(project / "b.jsonl.xz"), str(closed)]


def test_a_machine_without_logs_says_so(home):
    with pytest.raises(ValueError, match="no logs of Claude Code"):
        local_logs()
