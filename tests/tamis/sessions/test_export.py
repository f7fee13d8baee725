import json
from pathlib import Path

from tests.streams.agents.logs import SAMPLES, answering, calling
from tests.tamis.sessions.scripted import TOOLS, agent, chat, exchange, session, user

ARGUMENTS = '{ "n":1.50,\n "big": 1e3, "s": "caf\\u00e9" }'
WORDY = session(
    "wordy",
    {"role": "system", "content": " Be brief.\r\n"},
    user('  {"a": 1}\u2028😀 ') | {"name": "buyer"},
    agent(""),
    agent("\n") | calling("other", ARGUMENTS) | {"reasoning_content": "Hm.\n"},
    answering('"quoted"'),
    exchange("other", '{"cut": ', ""),
    exchange("other", '"text"', '{ "total" : 1.0 }'),
    agent("One."),
    agent("Two.\n\n"),
)


def said(messages):
    return [
        (
            each["role"],
            each.get("content") or "",
            each.get("reasoning_content", ""),
            each.get("tool_call_id", ""),
            [(call["id"], call["function"]) for call in each.get("tool_calls", [])],
        )
        for each in messages
    ]


def test_datasets_loads_the_export_with_every_word_unchanged(run, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    import datasets

    plain = [chat(n, "leaf " * 2000) for n in range(40)]
    hinted = session("hinted", user("Tea"), exchange("search", {"query": 1}, "Error: no"), agent("No."), tools=TOOLS)
    logs = [*plain, WORDY, hinted]
    run("curate", *logs, "-o", "train.jsonl")
    # With a small block, these few lines stand for an export whose first tool call comes late.
    rows = datasets.Dataset.from_json("train.jsonl", cache_dir="cache", chunksize=300_000).to_list()
    assert rows == [json.loads(line) for line in Path("train.jsonl").read_bytes().splitlines()]
    rows = {row["id"]: row for row in rows}
    assert {name: said(row["messages"]) for name, row in rows.items()} == {
        str(log["id"]): said(log["messages"]) for log in logs
    }
    assert rows["wordy"]["messages"][1]["name"] == "buyer" and json.loads(rows["hinted"]["tools"]) == TOOLS
    assert rows["hinted"]["messages"][1]["treatment"] == "correct"


def test_other_formats_become_chat_turns_whose_results_follow_their_calls(run):
    done = run("curate", *(sample for sample in SAMPLES if sample.stem != "numbat"))
    assert len(done.lines) >= len(SAMPLES) - 1
    for line in done.lines:
        open_calls = []
        for message in line["messages"]:
            assert bool(message["treatment"]) == (message["role"] == "assistant")
            if message["role"] == "tool":
                assert message["tool_call_id"] in open_calls
            else:
                open_calls = [call["id"] for call in message["tool_calls"]]
        assert any(message["tool_calls"] for message in line["messages"])


def test_the_items_of_one_response_are_one_turn(run):
    call = {"type": "function_call", "name": "search", "arguments": ARGUMENTS}
    items = [
        {"type": "reasoning", "summary": "Hm."},
        agent("Looking."),
        call | {"call_id": "a"},
        call | {"call_id": "b"},
    ]
    results = [{"type": "function_call_output", "call_id": name, "output": name} for name in "ab"]
    [line] = run("curate", session("a", user("Tea"), items, results, agent("Done."))).lines
    assert [(each["content"], each["reasoning_content"], len(each["tool_calls"])) for each in line["messages"]] == [
        ("Tea", "", 0),
        ("Looking.", "Hm.", 2),
        ("a", "", 0),
        ("b", "", 0),
        ("Done.", "", 0),
    ]
    assert [each["function"]["arguments"] for each in line["messages"][1]["tool_calls"]] == [ARGUMENTS] * 2
