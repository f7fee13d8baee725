"""Files that Tamis 0.1.0 (commit 7e53696) wrote still open whole. They are never written again.

The verdicts are the starter's. The database is an audit of examples/audit, in which proposal 2 was then approved and 4
rejected: proposals.jsonl and history.jsonl are what `tamis review list` and `history` printed.
"""

import gzip
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import tamis
from policies.loading import load_policy

STORED = Path(__file__).with_name("stored_by_0_1_0")
RULE_FLAGS = ["--rules-dir", "rules", "--no-builtin-rules"]


@pytest.fixture
def run(tmp_path):
    """Runs a command in a copy of the files, and gives the records that it prints."""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    (tmp_path / "review.db").write_bytes(gzip.decompress((STORED / "review.db.gz").read_bytes()))

    def run(*arguments, status=0):
        done = subprocess.run([sys.executable, "-m", "tamis", *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def stored(name):
    return [json.loads(line) for line in (STORED / name).read_text().splitlines()]


def assert_all_kept(old_records, new_records):
    """A newer Tamis may add fields, and loses or changes none."""
    assert old_records
    for old, new in zip(old_records, new_records, strict=True):
        assert {name: new.get(name) for name in old} == old


@pytest.mark.parametrize(("policy", "verdicts"), [("pages", "verdicts"), ("tickets", "tickets.verdicts")])
def test_a_policy_keeps_its_id_and_the_digests_of_its_questions(policy, verdicts):
    loaded, verdict = load_policy(STORED / f"{policy}.yaml"), stored(f"{verdicts}.jsonl")[0]
    assert (loaded.id, loaded.digests) == (verdict["policy"], verdict["asked"])


@pytest.mark.parametrize("name", ["verdicts.jsonl", "verdicts.parquet"])
def test_verdicts_are_decided_again_unchanged(run, name):
    assert_all_kept(stored("verdicts.jsonl"), run("redecide", name, "--policy", "pages.yaml", status=1))


@pytest.mark.parametrize("name", ["verdicts.jsonl", "verdicts.parquet"])
def test_verdicts_are_written_to_parquet_whole(run, tmp_path, name):
    run("redecide", name, "--policy", "pages.yaml", "-o", "again.parquet", status=1)
    assert_all_kept(stored("verdicts.jsonl"), run("redecide", "again.parquet", "--policy", "pages.yaml", status=1))
    assert set(pq.read_schema(STORED / "verdicts.parquet").names) <= set(
        pq.read_schema(tmp_path / "again.parquet").names
    )


def test_verdicts_load_in_python():
    verdicts = [line for line in stored("verdicts.jsonl") if line["action"] != "error"]
    loaded = [tamis.Verdict.model_validate(line).model_dump(mode="json", by_alias=True) for line in verdicts]
    assert_all_kept(verdicts, loaded)


def test_a_student_gives_the_same_answers(run):
    verdicts = run("decide", "tickets.jsonl", "--policy", "tickets.yaml", "--model", "student")
    for old, new in zip(stored("tickets.verdicts.jsonl"), verdicts, strict=True):
        assert (new["action"], new["model"]) == (old["action"], old["model"])
        assert new["answers"]["urgent"]["noul"] == pytest.approx(old["answers"]["urgent"]["noul"], abs=1e-3)


def test_exceptions_still_excuse_and_their_tests_pass(run, tmp_path):
    def uploads():
        log = Path(__file__).parents[2] / "examples/audit/events.jsonl"
        return sum(record.get("rule_id") == "team.upload" for record in run("rules", "scan", log, *RULE_FLAGS))

    assert run("rules", "check", *RULE_FLAGS) == []
    assert uploads() == 2
    (tmp_path / "rules/team.upload.89dd4169_exceptions.yaml").unlink()
    assert uploads() > 2


def test_a_review_database_keeps_its_queue_and_history_and_takes_new_decisions(run, tmp_path):
    assert_all_kept(stored("proposals.jsonl"), run("review", "list", "--db", "review.db"))
    assert_all_kept(stored("history.jsonl"), run("review", "history", "--db", "review.db"))
    flags = ["--db", "review.db", "--reviewer", "grace", *RULE_FLAGS]
    assert run("review", "approve", "1", *flags)[0]["status"] == "approved"
    assert list(tmp_path.glob("rules/team.recursive_delete*_exceptions.yaml"))
    assert run("review", "rollback", "1", *flags)[0]["status"] == "rolled_back"
