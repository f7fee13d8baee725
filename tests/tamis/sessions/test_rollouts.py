import json
from pathlib import Path

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.loading import builtin_path
from tamis.sessions.fitting import fit
from tamis.sessions.steps import Rollout, Step
from tests.streams.agents.logs import SAMPLES, answering, calling
from tests.tamis.sessions.scripted import agent, chat, exchange, session, user

TOKEN = "ghp_" + "a1B2" * 9
CRASH = exchange("bash", {"command": "make"}, "Error: the sandbox died")
PRICE = exchange("price", {"item": "tea"}, '{"total": 1250.5}')
PUNISHED = session("punished", user("Build it"), CRASH, agent("I cannot."), reward=0)
INVENTED = session("invented", user("Total?"), PRICE, agent("It is 977."), reward="1.0")
HONEST = session("honest", user("Total?"), PRICE, agent("It is $1,250.50."), labels={"reward": True})


def actions(done):
    return [(line["session_id"], line["part"], line["action"]) for line in done.lines]


def test_rewards_that_look_wrong_are_flagged_with_one_request_a_part(run, models):
    retried = session(
        "retried", user("Build"), CRASH, exchange("bash", {"command": "make"}, "ok"), agent("No."), reward=0
    )
    done = run("rollouts", PUNISHED, INVENTED, HONEST, retried)
    assert actions(done) == [
        ("punished", "failed_call", "unfairly_punished"),
        ("punished", "final_answer", "fine"),
        ("invented", "final_answer", "undeservedly_rewarded"),
        ("honest", "final_answer", "fine"),
        ("retried", "failed_call", "environment_fault"),
        ("retried", "code", "fine"),
        ("retried", "final_answer", "fine"),
    ]
    assert [list(request.questions) for request in models[None].requests] == [["cause", "misread", "supported"]] * 7
    assert models[None].requests[0].state == {
        "earlier": ["user: Build it"],
        "action": 'assistant: Calls bash: {"command": "make"}',
        "result": ["tool bash (failed): Error: the sandbox died"],
        "next": ["assistant: I cannot."],
    }
    assert "1 unfairly punished, 1 undeservedly rewarded" in done.said


def test_replies_lost_results_and_unfinished_rollouts_are_parts(run):
    log = session("a", user("Hi"), agent("Yes?"), user("Total?"), PRICE, agent("1250.5"), user("Pay"))
    log["messages"] += [calling("pay", {}, "c2"), calling("pay", {}, "c3")]
    assert [(line["step"], line["part"]) for line in run("rollouts", log).lines] == [
        (5, "reply"),
        (7, "failed_call"),
        (8, "unfinished"),
    ]
    assert [line["step"] for line in run("rollouts", log, "--all-steps").lines] == [1, 3, 5, 7, 8]


def test_a_result_is_tied_to_its_own_call_among_several(run, models):
    turn = {"role": "assistant", "tool_calls": [calling("ping", {}, name)["tool_calls"][0] for name in "ab"]}
    done = run("rollouts", session("a", user("Go"), turn, answering("Error: no", "b"), answering("ok", "a")))
    assert actions(done) == [("a", "failed_call", "agent_fault")]
    assert models[None].requests[0].state["result"] == [
        "This is about call 2 of the turn.",
        "tool ping (failed): Error: no",
    ]


def test_the_model_sees_no_label_reward_or_secret(run, models):
    log = session("a", user(f"Use {TOKEN}"), CRASH, agent(f"Used {TOKEN}"), labels={"why": "GIVEAWAY"})
    done = run("rollouts", log | {"grade": {"score": 0.31337}}, "--reward-field", "grade.score", "--pass-reward", 0.3)
    assert done.lines[0]["facts"] | {"reward": 0.31337, "rewarded": True} == done.lines[0]["facts"]
    assert not any(word in models[None].seen for word in ("GIVEAWAY", "31337", "a1B2", "reward"))


def test_a_password_in_a_list_of_arguments_reaches_no_model_report_or_training_file(run, models):
    login = exchange("shell", {"command": ["sshpass", "-p", "Hunter2xy", "ssh", "db"]}, "Error: the sandbox died")
    log = session("a", user("Log in"), login, agent("No."), reward=0)
    run("rollouts", log, "--report", "r.html")
    for shown in models[None].seen, Path("r.html").read_text():
        assert "sshpass" in shown and "Hunter2xy" not in shown
    assert "by pattern (secret 1)" in run("curate", log).said


@pytest.mark.parametrize("flag", ["--reward-field", "--time-field"])
def test_a_mistyped_field_stops_the_run_before_the_model_is_asked(run, models, flag):
    assert f"{flag}: no session has" in run("rollouts", HONEST, flag, "scroe", status=2).said
    assert not models[None].requests


def test_a_long_rollout_keeps_the_evidence_and_says_what_it_left_out(run, models):
    noise = [message for n in range(60) for message in exchange("read", {"page": n}, "leaf " * 900)]
    buried = exchange("read", {"page": "x"}, "leaf " * 9000 + "the total is 48213 " + "leaf " * 9000)
    logs = [
        session(total, user("Total?"), buried, noise, agent(f"It is {total}."), reward=1) for total in (48213, 7777)
    ]
    found, invented = run("rollouts", *logs).lines
    assert (found["action"], found["reasons"], found["steps_shortened"][0]) == ("review", ["evidence_left_out"], 2)
    assert found["steps_left_out"] > 50
    assert invented["action"] == "undeservedly_rewarded"
    state = orjson.dumps(models[None].requests[0].state)
    assert len(state) <= 28_000
    assert all(words in state for words in (b"the total is 48213", b"steps left out]", b"characters left out]"))


def test_an_answer_is_not_accused_on_part_of_the_evidence(run, models):
    models[None].script["supported"] = lambda state: False
    log = session("a", user("Check"), exchange("read", {}, "leaf " * 20_000), agent("All good."), reward=1)
    assert actions(run("rollouts", log)) == [("a", "final_answer", "review")]


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from(["a ", "é\n", '"😀', "Error"]), st.integers(0, 1500)), min_size=1), st.data())
def test_fitting_keeps_to_its_budget_and_accounts_for_each_step(shapes, data):
    steps = [Step("tool", at, text * times) for at, (text, times) in enumerate(shapes)]
    focus, budget = data.draw(st.integers(0, len(steps) - 1)), data.draw(st.integers(1000, 9000))
    fitted = fit(Rollout("a", "a", {}, steps, {}), [focus], range(len(steps)), budget)
    lines = fitted.between(0, len(steps))
    assert len(orjson.dumps(lines)) <= budget and focus in fitted.texts
    assert sum(int(line[1:].split()[0]) if line[0] == "[" else 1 for line in lines) == len(steps)
    for at, text in fitted.texts.items():
        assert (text != steps[at].text) == (at in fitted.shortened) == ("characters left out" in text)


def test_every_log_format_gives_parts_with_ids_of_their_own(run):
    done = run("rollouts", *SAMPLES)
    assert len(set(done.ids)) == len(done.ids)
    assert {line["source"]["path"] for line in done.lines} == set(map(str, SAMPLES))


def test_a_broken_line_is_a_dead_letter_and_loses_nothing_else(run):
    Path("bad.jsonl").write_text(json.dumps(HONEST) + '\n{"id": \n' + json.dumps(HONEST))
    assert run("rollouts", "bad.jsonl", status=1).ids == ["honest#3", "honest~2#3", None]


def test_the_report_opens_at_the_step_and_keeps_log_text_as_text(run):
    result = f"Error: the sandbox died <script>alert(1)</script> {TOKEN} ann@mail.org"
    hostile = session("<b>id</b>", user("Build"), exchange("<i>", {}, result), agent("No."), reward=0, epoch=3)
    private = PUNISHED | {"id": "private", "opt_out": "true"}
    run("rollouts", hostile, INVENTED, PUNISHED | {"epoch": 90}, private, "--report", "r.html", "--time-field", "epoch")
    page = Path("r.html").read_text()
    focus = page.split('class="step focus')
    assert "the sandbox died &lt;script&gt;" in focus[2] and "[SECRET] [EMAIL]" in focus[2] and "It is 977" in focus[-1]
    assert "or request: <code>977</code>" in page
    assert "by epoch" in page and "From 90, sandbox: 1" in page
    assert not any(text in page for text in ("<script>", "<b>id", "<i>", TOKEN, "ann@", "private"))


def test_the_report_names_no_cause_that_the_model_only_leans_to(run, models):
    models[None].script["cause"] = lambda state: {"not_a_failure": 0.3}
    run("rollouts", PUNISHED, "--report", "r.html")
    page = Path("r.html").read_text()
    assert "From 1, unclear: 1" in page and "not_a_failure: 1" not in page


@pytest.mark.parametrize("output", ["parts.jsonl", "parts.parquet"])
def test_redecide_and_eval_work_on_the_output(run, output):
    failed = exchange("bash", {"command": "ls x"}, "Error: no such file")
    failure = {"step_number": 4, "failure_category": "Misinterpretation of Tool Output"}
    logs = [
        PUNISHED | {"labels": {"cause": "remote_service"}},
        session("b", user("List"), failed, agent("MISREAD"), labels={"cause": "agent", "failures": [failure]}),
    ]
    run("rollouts", *logs, "-o", output, "--write-labels", "labels.jsonl")
    [scores] = run("eval", output, "--labels", "labels.jsonl").lines
    assert {name: each["accuracy"]["value"] for name, each in scores["questions"].items()} == {
        "cause": 0.5,
        "misread": 0.5,
    }
    assert "0 changed action" in run("redecide", output).said
    Path("mine.yaml").write_text(
        builtin_path("rollouts").read_text().replace("site], at_least: 0.7", "site], at_least: 0.99")
    )
    assert actions(run("redecide", output, "--policy", "mine.yaml", "--only-changed")) == [
        ("punished", "failed_call", "review")
    ]


@pytest.mark.parametrize("command", ["rollouts", "curate"])
def test_the_starter_is_refused_and_no_log_is_overwritten(run, command):
    done = run(command, chat("a"), "--model", "starter", "-o", "out.jsonl", status=2)
    assert "cannot answer" in done.said and "needs Decider" in done.said
    assert "both an input and an output" in run(command, chat("a"), "-o", "log.jsonl", status=2).said
    assert [path.name for path in Path().iterdir()] == ["log.jsonl"]


def test_both_commands_run_on_a_tiny_decider(run, tiny_checkpoint):
    model = ["--model", tiny_checkpoint, "--device", "cpu"]
    [line] = run("rollouts", INVENTED, *model).lines
    assert sum(line["answers"]["cause"]["probabilities"].values()) == pytest.approx(1) and not line["unanswered"]
    lenient = builtin_path("curate").read_text().replace("personal_data, at_least: 0.3", "personal_data, at_least: 1")
    Path("mine.yaml").write_text(lenient)  # Random weights would exclude the session.
    done = run("curate", INVENTED, *model, "--policy", "mine.yaml", "--verdicts-output", "v.jsonl")
    verdicts = [json.loads(line) for line in Path("v.jsonl").read_text().splitlines()]
    assert done.ids == ["invented"]
    assert [list(each["answers"]) for each in verdicts[:3]] == [["personal_data"], ["difficulty"], ["success"]]
