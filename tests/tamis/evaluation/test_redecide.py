import json
import os
import subprocess
import sys

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest

from policies.kinds import KINDS
from policies.loading import builtin_path, load_policy
from policies.pages.verdict import Verdict
from streams.files.parquet import write_parquet
from streams.messages import DeadLetter
from tamis.commands.redecide import verdict_classes
from tamis.evaluation.sharing import LINES_ALONE
from tests.policies.scripted import POLICY, stored
from tests.tamis.evaluation.rig import lines, run, write
from tests.tamis.server.running import until

PAGES = builtin_path("pages").read_text()
DEAD = {"schema": 1, "id": "dead", "action": "error", "reasons": ["broken"], "source": {"path": "a", "line": 9}}
NEW_QUESTION = "questions:\n  ads: {type: noul, instructions: Is it all adverts}\n"


def verdict(name, answers, status=200, located=None, policy=POLICY):
    facts = {"status": status, "has_text": True, "language": None}
    return Verdict(
        **policy.decide(answers, facts, [], located)._asdict(),
        **dict.fromkeys(["url", "language", "url_sha256"]),
        id=name,
        answers=answers,
        unanswered=[each for each in POLICY.questions if each not in answers],
        title="",
        text='Thé ","action":"drop"\n',
        pii=[{"type": "email", "start": 0, "end": 1, "score": 1}],
        noindex=False,
        content_sha256="",
        producer={"crawl": [1, None]},
        facts=facts,
        gaps=[],
        asked=POLICY.digests if answers else {},
        located=located,
        model="m",
        policy=policy.id,
        source={"path": "a", "offset": 0},
    ).model_dump(mode="json")


def changed(tmp_path, *edits):
    text = PAGES
    for old, new in edits:
        assert old in text
        text = text.replace(old, new, 1)
    (tmp_path / "new.yaml").write_text(text)
    return tmp_path / "new.yaml"


def redecided(tmp_path, verdicts, *edits, flags=()):
    return run("redecide", write(tmp_path / "in.jsonl", verdicts), "--policy", changed(tmp_path, *edits), *flags)


@pytest.mark.parametrize("route", ["jsonl jsonl", "parquet parquet", "parquet jsonl", "jsonl parquet", "json jsonl"])
def test_the_result_is_what_a_new_run_would_give_in_any_format(tmp_path, route):
    path = changed(tmp_path, *[("[useful], at_least: 0.7", "[useful], at_least: 0.4")] * 2)
    random, policy = np.random.default_rng(0), load_policy(path)
    answers = [
        stored(["harm", "topic"] * (n % 5 == 0), kind={"spam": a / 2, "captcha": b / 2}, injection=c**4)
        for n, (a, b, c) in enumerate(random.random((60, 3)).tolist())
    ]
    before, after = (
        [DEAD, verdict("gone", {}, 404, policy=each), *(verdict(str(n), a, policy=each) for n, a in enumerate(answers))]
        for each in (POLICY, policy)
    )
    source, target = (tmp_path / f"{name}.{suffix}" for name, suffix in zip("io", route.split(), strict=True))

    def as_parquet(rows, file):
        write_parquet((json.dumps(row).encode() for row in rows), file, [Verdict, DeadLetter])
        return file

    write(source, before)
    if source.suffix == ".parquet":
        as_parquet(before, source)
    elif source.suffix == ".json":
        source.write_text(json.dumps(before, indent=1), "utf-8-sig", newline="\r\n")
    result = run("redecide", source, "--policy", path, "-o", target)
    if target.suffix == ".parquet":
        assert pq.read_table(target) == pq.read_table(as_parquet(after, tmp_path / "wanted.parquet"))
    else:
        assert [json.loads(line) for line in target.read_bytes().splitlines()] == after
    moved = sum(old["action"] != new["action"] for old, new in zip(before, after, strict=True))
    assert moved > 10
    assert f"{moved} changed action" in result.stderr
    assert result.exit_code == 1


def test_only_changed_verdicts_can_be_asked_for_and_ids_stay_text(tmp_path):
    verdicts = [verdict("a", stored()), verdict("\x1b[2Jb", stored(injection=0.5))]
    result = redecided(tmp_path, verdicts, ("at_least: 0.85", "at_least: 0.45"), flags=["--only-changed"])
    assert [each["action"] for each in lines(result)] == ["drop"]
    assert "review -> drop" in result.stderr
    assert "\\x1b[2Jb" in result.stderr


@pytest.mark.parametrize(
    "edit", [("What did the crawler get?", "What is it?"), ("      games:\n", ""), ("[harm, injection, p", "[harm, p")]
)
def test_answers_to_another_question_are_refused(tmp_path, edit):
    result = redecided(tmp_path, [verdict("a", stored())], edit, flags=["-o", tmp_path / "out.jsonl"])
    assert result.exit_code == 2
    assert "given to a different question" in result.stderr
    assert not list(tmp_path.glob("out*"))


def ads(action, safety=""):
    rule = f"rules:\n  ads: {{action: {action}, when: [{{question: ads, at_least: 0.5}}]}}\n"
    return [("questions:\n", NEW_QUESTION), ("\nrules:\n", "\n" + rule), ("safety: [", "safety: [" + safety)]


@pytest.mark.parametrize(
    ("old", "edits"),
    [
        (verdict("new question", stored()), ads("drop")),
        (verdict("new safety question", stored()), ads("drop", "ads, ")),
        (verdict("a wall that a new safety rule might drop", stored(kind={"captcha": 1})), ads("drop", "ads, ")),
        (verdict("never asked", {}, 404), [("[404, 410]", "[410]"), ("at_least: 300", "at_least: 405")]),
        (
            verdict("no locate", stored(personal_data=0.3)),
            [("personal_data, at_least: 0.5", "personal_data, at_least: 0.2")],
        ),
        (verdict("other locate", stored(personal_data=0.9), located=POLICY.locate_digest), [("phone number", "fax")]),
    ],
)
def test_what_never_ran_sends_a_verdict_to_review(tmp_path, old, edits):
    [new] = lines(redecided(tmp_path, [old], *edits))
    assert old["action"] != "review" == new["action"]
    assert "needs_model" in new["reasons"]


def test_a_new_question_that_could_not_change_the_action_is_not_needed(tmp_path):
    [new] = lines(redecided(tmp_path, [verdict("a", stored(kind={"spam": 1}))], *ads("drop", "ads, ")))
    assert (new["action"], new["unanswered"]) == ("drop", ["ads"])


def test_bad_lines_become_dead_letters_and_a_newer_schema_stops_the_run(tmp_path):
    good = verdict("a", stored())
    odd = good | {"answers": good["answers"] | {"kind": {"type": "choice", "probabilities": {"x": 1}}}}
    path = write(tmp_path / "in.jsonl", ['{"cut', {"id": "x"}, good | {"gaps": 3}, odd, good])
    result = run("redecide", path)
    assert [each["action"] for each in lines(result)] == ["error"] * 4 + ["keep"]
    assert lines(result)[-1] == good
    result = redecided(tmp_path, [{"schema": 2}])
    assert result.exit_code == 2
    assert "upgrade" in result.stderr
    assert "both an input and an output" in run("redecide", path, "-o", path).stderr


def test_the_built_in_policy_never_replaces_an_edited_copy_unasked(tmp_path):
    tuned = load_policy(changed(tmp_path, ("at_least: 0.85", "at_least: 0.45")))
    result = run("redecide", write(tmp_path / "in.jsonl", [verdict("a", stored(injection=0.5), policy=tuned)]))
    assert (result.exit_code, result.stdout) == (2, "")
    assert tuned.id in result.stderr


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_verdict_has_parquet_columns(tmp_path, kind):
    write_parquet([], tmp_path / "o.parquet", [verdict_classes()[kind], DeadLetter])
    assert set(pq.read_schema(tmp_path / "o.parquet").names) > {"action", "answers", "asked"}


def test_verdicts_from_kafka_or_the_server_become_parquet_and_no_field_is_lost(tmp_path):
    sources = [{"topic": "pages", "partition": 0, "offset": 3}, {"request": "a1"}]
    verdicts = [verdict("a", stored()) | {"source": source} for source in sources]
    target = tmp_path / "out.parquet"
    assert run("redecide", write(tmp_path / "in.jsonl", verdicts), "-o", target).exit_code == 0
    assert lines(run("redecide", target)) == verdicts
    result = run("redecide", write(tmp_path / "in.jsonl", [verdicts[0] | {"mine": 1}]), "-o", target)
    assert result.exit_code == 2
    assert "no column for the field 'mine'" in result.stderr


def test_the_worst_of_several_windows_vouches_only_for_what_it_was_worst_at(tmp_path):
    short = verdict("short", stored(harm={"fraud": 0.2}))
    long = short | {"asked": POLICY.asked(2)}
    lower = ("[none], at_least: 0.3", "[none], at_least: 0.25")
    assert [each["action"] for each in lines(redecided(tmp_path, [short, long], lower))] == ["keep", "keep"]
    other = ("none_of: [none], at_least: 0.3", "any_of: [malware], at_least: 0.1")
    reasons = [each["reasons"] for each in lines(redecided(tmp_path, [short, long], other))]
    assert reasons == [[], ["needs_model", "other_windows:harm"]]


def test_a_file_shared_among_processes_gives_the_same_lines_and_summary(tmp_path, monkeypatch):
    monkeypatch.setattr("tamis.evaluation.sharing.BATCH_BYTES", 3000)
    monkeypatch.setattr("tamis.evaluation.sharing.LINES_ALONE", 3)
    odd = ["", '{"cut":1,', '"a": 1}', "[{", DEAD, "x" * 12_000]
    verdicts = [each for n in range(30) for each in (verdict(str(n), stored(injection=n / 30)), odd[n % 6])]
    alone, shared = (redecided(tmp_path, verdicts, ("0.85", "0.5"), flags=["--workers", n]) for n in (1, 2))
    assert (shared.stdout, shared.stderr) == (alone.stdout, alone.stderr)
    assert len(lines(shared)) == 55
    late = verdict("late", stored()) | {"asked": POLICY.digests | {"kind": "other"}}
    result = redecided(tmp_path, [*verdicts, late], flags=["--workers", 2, "-o", tmp_path / "out.jsonl"])
    assert (result.exit_code, list(tmp_path.glob("out*"))) == (2, [])
    assert "in.jsonl:61: the stored answers to kind" in result.stderr


def test_a_killed_run_leaves_no_process_and_no_scratch_file(tmp_path):
    command = [sys.executable, "-m", "tamis", "redecide", "-", "--workers", "2", "--only-changed"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes) as process:
        process.stdin.write((json.dumps(verdict("a", stored())) + "\n").encode() * (LINES_ALONE + 1_500))
        process.stdin.flush()
        parent = psutil.Process(process.pid)
        until(lambda: len(parent.children(recursive=True)) > 1)  # The fork server and a worker.
        children = parent.children(recursive=True)
        process.kill()
    until(lambda: all(map(has_ended, children)))
    assert not list(tmp_path.iterdir())


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
