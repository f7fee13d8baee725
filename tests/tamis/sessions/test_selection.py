import json
import os
import threading
from pathlib import Path

import pytest

from tests.streams.agents.logs import write
from tests.tamis.sessions.scripted import TOOLS, Scripted, agent, chat, exchange, session, user

BOTH = pytest.mark.parametrize("command", ["rollouts", "curate"])


def kept(done):
    return list(dict.fromkeys(line["session_id"] for line in done.lines if "session_id" in line))


@BOTH
def test_an_opt_out_holds_however_it_is_written(run, models, command):
    ways = [{"opt_out": value} for value in (True, "true", " TRUE ", 1, "yes", "on request")]
    ways += [{"optOut": True}, {"metadata": {"opt_out": True}}]
    out = [chat(f"out{n}", "HIDDEN", **way) for n, way in enumerate(ways)]
    out.append(session("inner", user("HIDDEN") | {"opt_out": True}, agent("Done.")))
    stay = [chat(f"in{n}", opt_out=value) for n, value in enumerate([False, "false", "No", 0, "", None])]
    assert kept(run(command, *out, *stay)) == [each["id"] for each in stay]
    assert "HIDDEN" not in models[None].seen


@BOTH
@pytest.mark.parametrize(
    "notice",
    [
        json.dumps(chat("7", opt_out=True)),
        '{"id": 7.0, "opt_out": "true", "messages": []}',
        '{"session_id": 7, "opt_out": true}',
        '{"id": "7", "opt_out": true, "messages": [{"role": "us',
    ],
)
def test_an_opt_out_in_a_later_file_covers_the_same_id_and_its_sub_agents(run, models, command, notice):
    child = {"event_type": "message.assistant", "session_id": "kid", "parent_session_id": "7", "content": "HIDDEN"}
    Path("later.jsonl").write_text(json.dumps(chat("b")) + "\n" + notice)
    status = 0 if notice.endswith("}") and "messages" in notice else 1
    done = run(
        command,
        child | {"session_id": "grandkid", "parent_session_id": "kid"},
        child,
        chat(7, "HIDDEN"),
        "later.jsonl",
        status=status,
    )
    assert kept(done) == ["b"] and "HIDDEN" not in models[None].seen


def test_an_opt_out_in_one_of_a_gateways_requests_covers_the_conversation(run):
    history = [user("A"), agent("B"), user("C"), agent("D"), user("E")]
    requests = [
        {"id": f"req{size}", "model": "m", "messages": history[:size], "opt_out": value}
        for size, value in [(1, "false"), (3, "true"), (5, "false")]
    ]
    assert kept(run("curate", *requests, chat("b"))) == ["b"]


def test_an_opt_out_holds_in_a_pipe_and_for_a_linked_continuation(run):
    atif = {"schema_version": "ATIF-v1.6", "steps": [{"source": "agent", "message": "Done."}]}
    write(Path("more.json"), atif | {"session_id": "a-cont-1"})
    write(Path("first.json"), atif | {"session_id": "a", "continued_trajectory_ref": "more.json"})
    os.mkfifo("pipe")
    threading.Thread(target=write, args=[Path("pipe"), chat("b"), session("a", opt_out=True)], daemon=True).start()
    assert kept(run("curate", "more.json", "first.json", "pipe")) == ["b"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff7\r\n\r\n Run/Café 1 \r\n",
        "7.0\rrun/cafe\u0301 1",
        '[7, "run\\/caf\\u00e9 1"]',
        '{"id":7}\n{"id":"run/café 1"}',
        'id;asked on\n007;Monday\n"run/café 1";Friday',
    ],
)
def test_a_list_of_ids_holds_as_people_save_it(run, text):
    Path("ids").write_text(text, "utf-8", newline="")
    done = run("curate", chat(7), chat("run/café 1"), chat(70), "--opt-out", "ids")
    assert kept(done) == ["70"] and "3 sessions read -2 opted out" in done.said


@pytest.mark.parametrize(
    ("saved", "cause"), [("7".encode("utf-16"), "UTF-8"), (b"1.23457E+17", "rounded"), (b"\n", "empty"), (None, "ids")]
)
def test_a_list_that_cannot_be_trusted_stops_the_run(run, models, saved, cause):
    if saved:
        Path("ids").write_bytes(saved)
    assert cause in run("curate", chat(7), "--opt-out", "ids", status=2).said
    assert not models[None].requests


def test_patterns_exclude_a_session_before_any_model_sees_it(run, models):
    image = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:"}}]}
    sample = [{"name": "mail", "description": "Such as someone@example.com."}]
    logs = [
        chat("a", "HIDDEN"),
        chat("a", "Write to ann@mail.org"),
        session("b", user("HIDDEN"), exchange("crm", {}, '{"to": "ann\\u0040mail.org"}'), agent("Done.")),
        session("c", user("HIDDEN"), exchange("save", {"note": "SSN\n536-90-4399"}, "ok"), agent("Done.")),
        session("d", user("HIDDEN"), agent("Done.") | {"reasoning_content": "Use ghp_" + "a1B2" * 9}),
        session("e", user("HIDDEN"), image, agent("A cat.")),
        chat("f", "HIDDEN", tools=[{"name": "mail", "description": "Mails ann@mail.org"}]),
        chat("g", tools=sample),
    ]
    done = run("curate", *logs)
    assert kept(done) == ["g"] and "HIDDEN" not in models[None].seen
    assert "-1 hold attachments or cut text -6 hold personal data, by pattern (email 4, ssn 1, secret 1)" in done.said
    assert kept(run("curate", *logs, "--allow-pattern", "email")) == ["a", "b", "f", "g"]


def test_a_session_whose_reader_dropped_an_image_is_not_exported(run):
    line = {
        "type": "user",
        "sessionId": "a",
        "message": {"content": [{"type": "image"}, {"type": "text", "text": "Fix"}]},
    }
    done = run("curate", line, line | {"type": "assistant", "message": {"content": "Done."}})
    assert not done.lines and "-1 hold attachments" in done.said


def test_only_the_first_model_sees_what_it_excludes_or_cannot_check(run, models):
    models[None].refuses, models["second"] = "REFUSED", Scripted("second")
    late = chat("a", "HIDDEN " + "leaf " * 20_000 + "for Zoe Quill")
    logs = [chat("a", "HIDDEN"), *[chat("b")] * 40, late, chat("c", "HIDDEN REFUSED")]
    done = run("curate", *logs, "--judge", "second", "--verdicts-output", "v.jsonl")
    assert kept(done) == ["b"] and "HIDDEN" not in models["second"].seen + Path("v.jsonl").read_text()
    assert all("personal_data" in each.questions for each in models[None].requests if "HIDDEN" in str(each.state))
    assert "-2 hold personal data, by the model -1 could not be checked by the model" in done.said


def test_the_difficulty_floor_is_optional(run):
    logs = chat("easy", "Hello", tools=TOOLS), chat("hard")
    assert kept(run("curate", *logs)) == ["easy", "hard"]
    done = run("curate", *logs, "--min-difficulty", 2)
    assert kept(done) == ["hard"] and "-1 are below the difficulty floor 1 selected" in done.said


def trajectory(name, *references, **fields):
    step = {
        "source": "agent",
        "message": "HIDDEN",
        "observation": {"results": [{"subagent_trajectory_ref": references}]},
    }
    return {"schema_version": "ATIF-v1.6", "session_id": name, "steps": [step]} | fields


@BOTH
@pytest.mark.parametrize("files", [["parent.json"], ["kid.json", "grandkid.json", "parent.json"]])
@pytest.mark.parametrize("listed", [False, True])
def test_an_opt_out_reaches_sub_agents_in_files_of_their_own(run, models, command, files, listed):
    write(
        Path("parent.json"),
        trajectory("a", {"trajectory_path": "./kid.json"}, {"session_id": "far"}, opt_out=not listed),
    )
    write(Path("kid.json"), trajectory("kid", {"trajectory_path": "grandkid.json"}, opt_out="false"))
    write(Path("grandkid.json"), trajectory("grandkid"))
    Path("ids").write_text("a" if listed else "other")
    assert kept(run(command, trajectory("far"), chat("b"), *files, "--opt-out", "ids")) == ["b"]
    assert "HIDDEN" not in models[None].seen


def test_a_listed_request_of_a_gateway_covers_the_conversation(run):
    history = [user("A"), agent("B"), user("C"), agent("D"), user("E")]
    Path("ids").write_text("req3")
    requests = [{"id": f"req{size}", "model": "m", "messages": history[:size]} for size in (1, 3, 5)]
    assert kept(run("curate", *requests, chat("b"), "--opt-out", "ids")) == ["b"]
