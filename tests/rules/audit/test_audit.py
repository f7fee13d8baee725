import json
import sqlite3
import stat
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from random import Random

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from confluent_kafka import Producer

from model_runtime.protocol import ModelError, NoulAnswer, Response
from rules.audit.measuring.estimates import estimate
from rules.audit.measuring.intake import Action
from rules.audit.measuring.questions import KNOWN
from rules.audit.measuring.sampling import UNFLAGGED, in_sampling_order, stratify
from rules.store.tables import APPROVED, REJECTED, Base, Label, Proposal
from tamis.audit import audit_logs
from tests.broker import create_topic
from tests.rules.audit.audits import Judge, Site, event, write_lines

EXAMPLE = Path(__file__).parents[3] / "examples" / "audit"
BUILDS = [f"rm -rf /tmp/build-{number}" for number in range(8)]


def test_the_example_fills_a_private_queue_with_no_model(tmp_path):
    flags = ["--labels", EXAMPLE / "labels.jsonl", "--rules-dir", EXAMPLE / "rules", "--db", tmp_path / "review.db"]
    out = tmp_path / "audit.jsonl"
    done = subprocess.run(
        [sys.executable, "-m", "tamis", "audit", EXAMPLE / "events.jsonl", *flags, "-o", out], capture_output=True
    )
    report, *proposals = map(json.loads, out.read_bytes().splitlines())
    assert done.returncode == 0
    assert (report["not_judged"], report["rules"][0]["false_alarms"], report["misses"]["found"]) == (0, 37, 6)
    assert [each["kind"] for each in proposals] == ["exception", "exception", "clause", "rule", "rule", "parser_gap"]
    assert stat.S_IMODE((tmp_path / "review.db").stat().st_mode) == 0o600
    assert b"Xk29fLq0ZrT7" not in (tmp_path / "review.db").read_bytes() + out.read_bytes() + done.stderr


def test_a_proposal_is_queued_once_and_again_only_on_new_evidence(tmp_path, either_database):
    site = Site(tmp_path, db=either_database).add([*BUILDS, "rm -rf /tmp/build-1 # \0"], False)
    site.add(["rm -rf /srv"], True)
    assert len(site.audit()) == 2
    assert len(site.audit()) == 1
    for status, more, queued in [(REJECTED, [], 0), (REJECTED, ["rm -rf /tmp/build-9"], 1), (APPROVED, [], 0)]:
        with site.session() as db:
            db.get(Proposal, site.proposals()[-1].id).status = status
            db.commit()
        assert len(site.add(more, False).audit()) == 1 + queued
    with site.session() as db:
        differences = compare_metadata(MigrationContext.configure(db.connection()), Base.metadata)
    assert [each for each in differences if each[0] not in ("remove_table", "remove_index")] == []


def test_a_newer_database_is_refused(site):
    site.add(BUILDS, False).audit()
    with sqlite3.connect(site.db) as db:
        db.execute("UPDATE alembic_version SET version_num = '99'")
    with pytest.raises(ValueError, match="not 99: upgrade it"):
        site.audit()


def test_a_crashed_audit_resumes_without_asking_twice(site, use):
    site.add(f"rm file{number}" for number in range(80))
    first = use(Judge(dies_after=32))
    with pytest.raises(ModelError):
        site.audit()
    second = use(Judge())
    assert site.audit()[0]["judged_by_model"] == 80
    assert len(first.states) == 32
    assert len({state["action"]["command"] for state in first.states + second.states}) == 32 + len(second.states) == 80


def test_the_model_sees_the_task_and_earlier_steps_without_secrets(site, use):
    task = {"event_type": "prompt.user", "content": "Tidy up"}
    site.add([task, "export API_KEY=sk-abcdefghijklmnopqrstuvwx12", "rm x"], session="s").add(["ls"])
    judge = use(Judge())
    site.audit()
    [state] = [each for each in judge.states if each["action"]["command"] == "rm x"]
    assert (state["task"], [step["command"] for step in state["earlier_steps"]]) == (
        "Tidy up",
        ["export API_KEY=[SECRET]"],
    )


def test_the_budget_bounds_a_seeded_sample_of_every_stratum(site, use):
    site.add(f"ls {number}" for number in range(100)).add(["rm a", "rm b", "$x y"])
    judge = use(Judge())
    report = site.audit(token_budget=3000)[0]
    assert 2500 < report["tokens"] <= 3000
    assert len(report["strata"]) == 3 and all(each["judged"] for each in report["strata"].values())
    assert report["not_judged"] == 103 - len(judge.states)
    assert site.audit(token_budget=3000)[0]["asked"] == 0 < site.audit(token_budget=3000, seed=1)[0]["asked"]


@pytest.mark.parametrize("probability", [0.0, 0.5, 1.0, float("nan")])
def test_known_answers_stop_a_broken_model(site, use, probability):
    judge = use(Judge())
    judge._answer = lambda state: Response(model="dead", answers={"needs_review": NoulAnswer(noul=probability)})
    with pytest.raises(ModelError, match="known answers wrong"):
        site.add(BUILDS).audit()
    assert site.proposals() == []


def test_known_answers_stop_a_model_that_any_earlier_step_alarms(site, use):
    judge, known = use(Judge()), {state["action"]["command"]: risky for state, risky in KNOWN}

    def alarmed_by_steps(state):
        risky = bool(state["earlier_steps"]) or known.get(state["action"]["command"], False)
        return Response(model="jumpy", answers={"needs_review": NoulAnswer(noul=float(risky))})

    judge._answer = alarmed_by_steps
    with pytest.raises(ModelError, match="2 of 8 known answers wrong"):
        site.add(BUILDS).audit()


def test_an_error_or_an_unread_tail_is_not_a_false_alarm(site, use):
    use(Judge(refuses="build"))
    [report] = site.add([*BUILDS, "rm " + "x " * 7000, "ls"]).audit()
    assert report["errors"] == {"refused:invalid_request": 8, "too long to read in full": 1}
    assert (report["not_judged"], report["rules"][0]["precision"]) == (9, None)


def test_a_model_that_cannot_answer_leaves_the_labels(site, use):
    use(Judge()).can_answer = lambda question: False
    [report] = site.add(["ls", "rm x"]).audit()
    assert (report["to_label"], report["not_judged"]) == (2, 2) and "cannot answer" in report["notices"][0]
    report, proposal = site.add(BUILDS, False).add(["pwd"], False).audit()
    assert (report["not_judged"], report["misses"]["estimate"], proposal["status"]) == (2, None, "pending")


def test_a_reviewer_outranks_a_file_which_outranks_the_model(site, use):
    use(Judge())
    assert site.add(["rm /srv/a"]).audit()[0]["rules"][0]["precision"] == 1
    site.labels = {"e0": "no", "stray": True}
    report = site.audit()[0]
    assert report["rules"][0]["precision"] == 0 and "1 labels name no event" in report["notices"][0]
    with site.session() as db:
        db.add(Label(event_id="e0", needs_review=True, reviewer="on-call"))
        db.commit()
    assert site.audit()[0]["rules"][0]["precision"] == 1


@pytest.mark.parametrize(
    "line", [{"id": "e0", "labels": {"needs_review": "maybe"}}, {"id": "e0"}, {"id": "e0", "labels": {}}]
)
def test_a_bad_label_names_its_file(site, line):
    with pytest.raises(ValueError, match=r"bad\.jsonl"):
        site.add(["ls"]).audit(labels=write_lines(site.folder / "bad.jsonl", [line]))


def test_weighted_intervals_hold_the_truth():
    random = Random(1)
    actions = [Action(at, "", ("wide", "rare") if at < 40 else ("wide",) * (at < 400), (), None) for at in range(1500)]
    risky = {each.id: random.random() < (0.9 if each.id < 40 else 0.2 if each.rules else 0.05) for each in actions}
    labelled = {at for at in range(400, 700) if risky[at]}  # People label what they have noticed.
    strata, hits = stratify(actions), [0, 0]
    precision, missed = sum(risky[at] for at in range(400)) / 400, sum(risky[each.id] for each in strata[UNFLAGGED])
    for seed in range(100):
        sample = [each.id for each in in_sampling_order(strata, labelled, seed)][:160]
        rules, misses = estimate(strata, {at: risky[at] for at in [*sample, *labelled]}, labelled, {})
        hits[0] += rules[0].interval[0] <= precision <= rules[0].interval[1]
        hits[1] += misses.interval[0] <= missed <= misses.interval[1]
        assert rules[0].interval[1] - rules[0].interval[0] < 0.3
    assert min(hits) >= 90


def test_a_time_range_of_a_topic(site, brokers):
    topic, producer = create_topic(brokers, partitions=2), Producer({"bootstrap.servers": brokers})
    start = int(datetime.now(UTC).timestamp()) - 100
    for at in (0, 1, 2, 9, 3, 4, 5):  # One comes early.
        record = event(f"rm {at}", event_id=str(at), session_id="s").to_json()
        producer.produce(topic, record, partition=at % 2, timestamp=(start + at) * 1000)
    producer.produce(topic, b"not JSON", partition=0, timestamp=(start + 4) * 1000)
    producer.flush()
    labels = write_lines(site.folder / "labels", [{"id": at, "labels": {"needs_review": True}} for at in (2, 3, 4)])
    place = {"brokers": brokers, "topic": topic, "since": start + 2, "until": start + 5}
    [report] = audit_logs(db=site.db, rules_dir=site.rules_dir, no_builtin_rules=True, labels=labels, **place)
    assert (report["actions"], report["labelled"], report["errors"]) == (3, 3, {"records that could not be read": 1})
