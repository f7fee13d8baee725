import json
from pathlib import Path

import pytest

from model_runtime.protocol import ModelError
from policies.loading import builtin_path
from tests.model_runtime.hosted.provider import Handler, Provider
from tests.streams.agents.logs import calling, write
from tests.tamis.sessions.scripted import TOOLS, Scripted, agent, chat, exchange, session, user

GOOD = exchange("search", {"query": "tea"}, "Three shops")
YEAR = exchange("search", {"query": "tea", "recency_filter": "year"}, "Error: bad request")
BROKE_SCHEMA = session("schema", user("Find tea"), YEAR, GOOD, agent("Three."), tools=TOOLS)
COMPLAINED = session(
    "complaint",
    user("Book for Monday"),
    agent("Looking."),
    agent("WRONG: Tuesday it is"),
    GOOD,
    agent("Booked."),
    user("I said Monday. AFTERWARDS"),
    agent("Moved."),
    labels={"why": "GIVEAWAY"},
)


def treatments(done, index=0):
    return [each["treatment"] for each in done.lines[index]["messages"] if each["role"] == "assistant"]


def hints(done):
    return [each["hint"] for line in done.lines for each in line["messages"] if each["hint"]]


class ChatHandler(Handler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append(body)
        is_hint = "You coach" in body["messages"][0]["content"]
        message = agent(self.server.hint) if is_hint else self.server.turn("Hint: " in body["messages"][-1]["content"])
        reply = {"choices": [{"index": 0, "finish_reason": "stop", "message": message}]}
        self.send(*(200, reply) if message else (400, {}), {"Content-Type": "application/json"})


@pytest.fixture
def endpoint():
    with Provider() as server:
        server.RequestHandlerClass, server.hint = ChatHandler, "Check the day that the user asked for."
        server.turn = lambda hinted: agent("Monday it is" if hinted else "WRONG again")
        server.flags = ["--chat-url", server.url, "--chat-model", "coach"]
        yield server
        server.shutdown()


def test_each_turn_gets_one_treatment(run):
    down = exchange("search", {"query": "tea"}, "Error: 503 Service Unavailable")
    own = exchange("search", {"query": "tae"}, "Error: no such product")
    lost = session("lost", user("Find tea"), YEAR, GOOD, agent("I give up."), tools=TOOLS)
    done = run("curate", BROKE_SCHEMA, lost, session("mixed", user("Find tea"), down, own, GOOD, agent("Three.")))
    assert [treatments(done, index) for index in range(3)] == [
        ["correct", "imitate", "imitate"],
        ["correct", "context", "context"],
        ["imitate", "context", "imitate", "imitate"],
    ]
    assert (
        hints(done) == ['In the call to `search`, `recency_filter` was "year"; it allows "day", "week" or "month".'] * 2
    )
    assert "3 of 7 calls. Infrastructure faults, not counted: 1" in done.said


def test_every_candidate_is_scored_and_the_turn_at_fault_need_not_be_the_last(run, models):
    done = run("curate", COMPLAINED)
    assert treatments(done) == ["imitate", "context", "imitate", "imitate", "imitate"]
    assert [each["error"] for each in done.lines[0]["messages"]][:3] == ["", "", "complaint"]
    assert len(models[None].states("at_fault")) == 4 and "GIVEAWAY" not in models[None].seen + json.dumps(done.lines)


def test_judges_vote_on_the_turn_and_must_agree_on_the_rest(run, models):
    models["same"] = Scripted("same")
    models["blames"] = Scripted("blames", at_fault=lambda state: "Booked" in state["turn"])
    models["deaf"] = Scripted("deaf", feedback=lambda state: None)
    models["harsh"] = Scripted("harsh", success=lambda state: False)
    majority = run("curate", COMPLAINED, "--judge", "same", "--judge", "blames")
    assert treatments(majority) == ["imitate", "context", "imitate", "context", "imitate"]
    assert "1 were traced" in majority.said
    for judge, words in ("blames", "Complaints: 1, of which 0"), ("deaf", "Complaints: 0"):
        split = run("curate", COMPLAINED, "--judge", judge)
        assert treatments(split) == ["context"] * 4 + ["imitate"] and words in split.said
    disputed = run("curate", chat("a"), "--judge", "harsh")
    assert (disputed.lines[0]["outcome"], treatments(disputed)) == ("unknown", ["context"])
    assert "named twice" in run("curate", chat("a"), "--judge", "same", "--judge", "same", status=2).said


def test_a_hint_is_written_and_checked_without_the_future_then_tried(run, models, endpoint):
    private = [json.loads(json.dumps(COMPLAINED).replace("Monday", text)) for text in ("Zoe Quill", "ann@mail.org")]
    done = run("curate", COMPLAINED, private[0] | {"id": "p"}, private[1] | {"id": "q"}, *endpoint.flags)
    assert treatments(done)[1] == "correct" and hints(done) == [endpoint.hint]
    shown = json.dumps([endpoint.seen, models[None].states("hindsight")])
    assert not any(text in shown for text in ("AFTERWARDS", "Booked", "GIVEAWAY", "Zoe", "ann@"))
    assert endpoint.seen[1]["messages"] == COMPLAINED["messages"][:2]
    assert "without the hint: 0.0% (0.0% to 97.5%), 0 of 1" in done.said and "with the hint: 100.0%" in done.said


@pytest.mark.parametrize("hint", ["The user will later object.", "NONE", "", "Ask ann@mail.org", "Long. " * 200])
def test_a_bad_hint_is_dropped(run, endpoint, hint):
    endpoint.hint = hint
    done = run("curate", COMPLAINED, *endpoint.flags)
    assert treatments(done)[1] == "context" and not hints(done) and len(endpoint.seen) == 1


def test_a_schema_hint_needs_every_judge_too(run, models):
    models["wary"] = Scripted("wary", hindsight=lambda state: 0.6)
    assert treatments(run("curate", BROKE_SCHEMA, "--judge", "wary"))[0] == "context"


def test_a_regenerated_call_is_checked_against_the_schema(run, endpoint):
    def turn(hinted):
        message = calling("search", {"query": "tea", "recency_filter": "month" if hinted else "decade"})
        return message | {"tool_calls": [message["tool_calls"][0] | {"type": "function"}]}

    endpoint.turn = turn
    Path("tools.json").write_text(json.dumps(TOOLS, indent=2), "utf-8-sig")
    said = run("curate", BROKE_SCHEMA | {"tools": None}, "--tools", "tools.json", *endpoint.flags).said
    assert "without the hint: 0.0%" in said and "with the hint: 100.0%" in said
    assert endpoint.seen[0]["tools"][0]["function"]["parameters"] == TOOLS[0]["function"]["parameters"]
    endpoint.turn = lambda hinted: None
    assert "written again or judged, left out: 1" in run("curate", BROKE_SCHEMA, *endpoint.flags).said


def test_a_comparison_counts_sessions_not_calls(run):
    def logs(name, errors):
        calls = [[message for n in range(10) for message in (YEAR if n < count else GOOD)] for count in errors]
        return [session(f"{name}{n}", user("Find tea"), each, agent("Done.")) for n, each in enumerate(calls)]

    write(Path("old.jsonl"), *logs("old", [0] * 11 + [1]), BROKE_SCHEMA | {"opt_out": True})
    spread = run("curate", *logs("new", [4] * 6 + [6] * 6), "--compare", "old.jsonl")
    assert "1 of 120 calls, after exclusions left 12 of 13 sessions" in spread.said
    assert "+49.2 points" in spread.said and "more than chance" in spread.said and len(spread.lines) == 12
    lumped = run("curate", *logs("new", [10] * 2 + [0] * 10), "--compare", "old.jsonl").said
    assert "+15.8 points" in lumped and "chance could explain" in lumped


def test_redecide_eval_and_reuse_work_on_the_stored_probabilities(run, models):
    failed = session("f", user("Book"), agent("WRONG"), agent("I give up."), labels={"failures": [{"step_number": 2}]})
    logs, stored = (failed, COMPLAINED, BROKE_SCHEMA), "train.verdicts.jsonl"
    run("curate", *logs, "-o", "train.jsonl", "--write-labels", "labels.jsonl")
    [scores] = run("eval", stored, "--labels", "labels.jsonl").lines
    assert {name: (each["labelled"], each["accuracy"]["value"]) for name, each in scores["questions"].items()} == {
        "success": (1, 1),
        "at_fault": (2, 1),
    }
    same = run("redecide", stored)
    assert "0 changed action" in same.said and "other reasons" not in same.said
    Path("mine.yaml").write_text(
        builtin_path("curate").read_text().replace("success, at_least: 0.7", "success, at_least: 0.99")
    )
    changed = run("redecide", stored, "--policy", "mine.yaml", "--only-changed")
    assert changed.ids == ["complaint#outcome", "schema#outcome"]
    models[None].requests.clear()
    again = run("curate", *logs, "--policy", "mine.yaml", "--reuse", stored)
    assert treatments(again, 2) == ["correct", "context", "context"] and not models[None].requests
    assert "both an input and an output" in run("curate", *logs, "--reuse", stored, "-o", "train.jsonl", status=2).said


def test_an_interrupted_run_exports_nothing_and_keeps_its_answers(run, models):
    def outage(state):
        raise ModelError("the model is down")

    models[None].script["success"] = outage
    run("curate", BROKE_SCHEMA, "-o", "train.jsonl", status=2)
    assert not Path("train.jsonl").exists()
    models[None] = Scripted()
    run("curate", BROKE_SCHEMA, "-o", "train.jsonl")
    assert not models[None].states("personal_data") and models[None].states("success")
    assert Path("train.verdicts.jsonl").read_text().count("#privacy") == 1


def test_a_hosted_models_key_is_not_sent_to_another_judge(run):
    first, second = Provider(), Provider()
    first.reply = lambda body: (200, {"answers": {"personal_data": {"type": "noul", "noul": 0}}})
    assert run("curate", chat("a"), "--model", first.url, "--model-api-key", "k1", "--judge", second.url).ids == ["a"]
    for server in first, second:
        server.shutdown()
        server.server_close()
    assert "Bearer k1" in first.seen[0] and second.seen and "k1" not in str([second.seen, second.probes])
