import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import tamis.models
import tamis.requests
from model_runtime.protocol import Response
from policies.pages.verdict import Verdict
from streams.files.pipeline import Tally
from streams.messages import DeadLetter
from tamis import sort_pages
from tamis.commands.decide import run_requests
from tamis.pages import PageFileSettings, PageSettings, run_pages
from tamis.runs import run_key
from tamis.settings import ModelSettings
from tests.streams.agents.logs import write
from tests.tamis.commands import fake

ROOT = Path(__file__).parents[3]
FAKE = [sys.executable, "-m", "tests.tamis.commands.fake"]
QUICK = ["--extractor", "resiliparse", "--workers", "1"]
PROSE = "The river rises in the hills and reaches the sea after two hundred miles of farmland. " * 4


def page(number, words=""):
    return {"id": f"p{number}", "html": f"<html><title>Page {number}</title><p>{words} {PROSE}</p></html>"}


@pytest.fixture
def fake_model(monkeypatch):
    monkeypatch.setattr(tamis.models, "load_model", fake.load_model)


def test_an_interrupted_run_resumes_into_one_whole_parquet_file(tmp_path):
    records = [page(number, "STALL" if number == 150 else "") for number in range(160)]
    records[3] = '{"broken'
    crawl, out, stall = write(tmp_path / "in.jsonl", *records), tmp_path / "out.parquet", tmp_path / "stall"
    command = [*FAKE, "pages", crawl, "-o", out, "--report", tmp_path / "report.html", *QUICK]
    options = {"cwd": ROOT, "env": os.environ | {"FAKE_STALL": str(stall)}, "stderr": subprocess.PIPE, "text": True}
    stall.touch()
    with subprocess.Popen(command, **options) as first:
        while first.poll() is None and sum(path.read_bytes().count(b"\n") for path in tmp_path.glob("*.partial")) < 64:
            time.sleep(0.02)
        first.send_signal(signal.SIGKILL)
    assert not out.exists()

    stall.unlink()
    second = subprocess.run(command, **options)
    assert second.returncode == 1, second.stderr
    assert "160 pages" in second.stderr
    assert "from an interrupted run" in second.stderr
    rows = pq.read_table(out).to_pylist(maps_as_pydicts="strict")
    assert [row["source"]["line"] for row in rows] == list(range(1, 161))
    assert [row["action"] for row in rows] == ["keep"] * 3 + ["error"] + ["keep"] * 156
    [kind] = (answer["value"] for answer in rows[0]["answers"] if answer["key"] == "kind")
    assert {"key": "useful", "value": 1} in kind["probabilities"]
    assert "159" in (tmp_path / "report.html").read_text()
    assert not list(tmp_path.glob("*.partial"))


def test_standard_input_is_answered_while_it_stays_open_and_ctrl_c_ends_the_run():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*FAKE, "pages", "-", "-o", "/dev/stdout", *QUICK], cwd=ROOT, text=True, **pipes) as run:
        for number in range(2):
            print(json.dumps(page(number)), file=run.stdin, flush=True)
            assert json.loads(run.stdout.readline())["id"] == f"p{number}"
        run.send_signal(signal.SIGINT)
        assert run.wait() == 130
        assert run.stderr.read().splitlines()[-1].startswith("Interrupted after")


def test_an_output_that_is_an_input_is_refused(tmp_path):
    crawl = write(tmp_path / "in.jsonl", page(0))
    run = subprocess.run([*FAKE, "pages", tmp_path, "-o", crawl], cwd=ROOT, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (2, "")
    assert "both an input and an output" in run.stderr
    assert json.loads(crawl.read_text()) == page(0)


def test_one_call_sorts_paths_and_dicts(fake_model, tmp_path, capfd):
    pages = [
        {"id": "deep", "html": "<div>" * 300 + PROSE},
        {"id": "bytes", "html": f"<meta charset=koi8-r><p>Привет. {PROSE}".encode("koi8-r")},
        {"id": "pdf", "html": "<body>%PDF-1.4"},
        7,
    ]
    *demo, deep, legacy, pdf, number = sort_pages([ROOT / "examples/crawl", *pages], workers=1)
    assert len(demo) == 15
    assert all(isinstance(verdict, Verdict) for verdict in demo)
    by_id = {verdict.id: verdict for verdict in demo}
    assert (by_id["old-guide"].action, by_id["timetable"].action) == ("drop", "retry")
    assert "[EMAIL]" in by_id["repair-cafe"].text
    assert "The river rises" in deep.text
    assert "Привет" in legacy.text
    assert (type(pdf), pdf.id, pdf.source) == (DeadLetter, "pdf", {"record": 4})
    assert number.action == "error"
    assert capfd.readouterr() == ("", "")


def test_one_call_streams_dicts_to_a_file(fake_model, tmp_path):
    pages = ({"key": number, "got": {"body": page(number)["html"]}} for number in range(3))
    mapping = {"id": "key", "html": "got.body"}
    results = sort_pages(pages, tmp_path / "new/out.jsonl", field=mapping, extractor="resiliparse", workers=1)
    written = [Verdict.model_validate_json(line) for line in (tmp_path / "new/out.jsonl").read_text().splitlines()]
    assert [verdict.id for verdict in results] == ["0", "1", "2"]
    assert (results[:], results[-1]) == (written, written[-1])


def test_the_name_of_a_saved_page_is_masked_wherever_it_appears(fake_model, tmp_path):
    for number, body in enumerate([PROSE, "%PDF-1.4", PROSE * 9]):
        (tmp_path / f"{number}?to=jo@example.org&token=a1b2c3&.html").write_text(body)
    results = sort_pages(tmp_path, max_page_bytes=1000, extractor="resiliparse", workers=1)
    assert [each.action for each in results] == ["keep", "error", "error"]
    for each in results:
        assert each.id == each.source["path"]
        assert "?to=[EMAIL]&token=[SECRET]&" in each.id


@pytest.mark.parametrize(("name", "cause"), [("in.jsonl/out.jsonl", "not a writable folder"), ("out.csv", "csv")])
def test_an_output_that_cannot_be_written_is_refused_before_the_model_loads(tmp_path, name, cause):
    with pytest.raises(ValueError, match=cause):
        sort_pages(write(tmp_path / "in.jsonl", page(0)), tmp_path / name, model="no such model")


def test_a_gentler_pace_does_not_restart_a_run():
    gentle = PageSettings(model_concurrency=2, model_timeout_s=300, cache_size=0)
    keys = [run_key(each, [], Tally()) for each in (gentle, PageSettings(), PageSettings(mode="separate"))]
    assert keys[0] == keys[1] != keys[2]


def test_one_call_warns_of_what_it_skips(fake_model, tmp_path):
    (tmp_path / "notes.txt").write_text(PROSE)
    write(tmp_path / "in.jsonl", page(0))
    with pytest.warns(UserWarning, match="Skipped 1 files"):
        assert [verdict.id for verdict in sort_pages(tmp_path, extractor="resiliparse", workers=1)] == ["p0"]


def test_a_report_goes_to_standard_output_only_if_the_verdicts_do_not(fake_model, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    sort_pages([page(0)], "out.jsonl", "-", extractor="resiliparse")
    assert capfd.readouterr().out.startswith("<!doctype html>")
    assert [path.name for path in tmp_path.iterdir()] == ["out.jsonl"]
    with pytest.raises(ValueError, match="both go to standard output"):
        run_pages([page(0)], PageFileSettings(report="-"))


def test_a_request_that_the_model_cannot_answer_at_all_is_an_error(monkeypatch, fake_model, tmp_path):
    monkeypatch.setattr(fake.FakeModel, "respond", lambda *_: Response(model="fake@1", answers={}, unanswered=["q"]))
    tally = run_requests(str(ROOT / "examples/requests.jsonl"), ModelSettings(), tmp_path / "out.jsonl")
    assert tally.actions == {"error": 3}
    assert "fake@1 answered none" in (tmp_path / "out.jsonl").read_text()


@pytest.mark.parametrize(
    ("field", "cause"), [("html", "NAME=PATH"), ("html=a url=b", "NAME=PATH"), ("body=a", "no field body")]
)
def test_a_wrong_mapping_is_named(field, cause):
    with pytest.raises(ValueError, match=cause):
        PageSettings(field=[field])


def test_decide_gives_one_line_for_each_request(fake_model, tmp_path, monkeypatch):
    monkeypatch.setattr(tamis.requests, "MAX_REQUEST_BYTES", 1000)
    questions = {"z": {"type": "choice", "criteria": {"b": None, "a": None}}, "a": {"type": "noul"}}
    bad = [
        '{"secret',
        {"state": "secret", "questions": {"q": {"type": "secret"}}},
        {"state": "TOO LONG", "questions": questions},
        {"state": "secret" * 200, "questions": questions},
        {"state": "\ud800", "questions": questions},
        {"state": {"type": "image_url", "image_url": "secret"}, "questions": questions},
    ]
    examples = (ROOT / "examples/requests.jsonl").read_text().splitlines()
    requests = write(tmp_path / "in.jsonl", *bad, {"state": "", "questions": questions}, *examples)
    tally = run_requests(str(requests), ModelSettings(), tmp_path / "out.jsonl")
    written = (tmp_path / "out.jsonl").read_text()
    lines = [json.loads(line) for line in written.splitlines()]
    assert (tally.exit_status, tally.actions) == (1, {"error": 6, "done": 4})
    for number, line in enumerate(lines[:6], 1):
        assert list(line["error"]) == ["message", "type", "code", "param"]
        assert line["error"]["message"].startswith(f"line {number}: ")
    assert (lines[1]["error"]["param"], lines[2]["error"]["code"]) == ("questions.q", "too_long")
    assert list(lines[6]["answers"]) == ["z", "a"]
    assert list(lines[6]["answers"]["z"]["probabilities"]) == ["b", "a"]
    assert "secret" not in written
