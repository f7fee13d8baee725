import multiprocessing
import re
from random import Random

import pytest
from sqlalchemy import select

from rules.review import proposing_job
from rules.review.folders import Folders
from rules.review.label_views import Choice, differences
from rules.review.labelling import add_labels, last_labels, load_sample, undo
from rules.review.proposing_job import ProposingJob
from rules.store.history import opinions
from rules.store.tables import Judgement, Label
from tests.broker import wait_until
from tests.rules.audit.audits import event
from tests.rules.review.desk import FIRST, SECOND
from tests.rules.review.samples import BUILDS, DANGEROUS, ODD, open_sampled
from tests.rules.review.test_access import signed_in


@pytest.fixture
def site(tmp_path):
    with open_sampled(tmp_path) as site:
        yield site


def label(site, commands, needs_review, by=FIRST, replace=False):
    with site.queue.reading() as db:
        add_labels(db, site.numbers(*commands), needs_review, by, replace=replace)
        return [row.batch for row in last_labels(db, by)[:1]]


def propose(site, report_step=lambda step: None):
    with site.queue.reading() as db:
        return proposing_job.propose(db, load_sample(db).audit.id, Folders([site.rules_dir], False), report_step)


def test_a_groups_label_spares_a_colleagues_and_undo_takes_back_only_ones_own(tmp_path, either_database):
    with open_sampled(tmp_path, either_database) as site:
        [theirs] = label(site, [ODD], True, SECOND)
        label(site, [*BUILDS, ODD], False)
        expected = dict.fromkeys(BUILDS, False) | {ODD: True}
        assert site.labelled() == expected
        [mine] = label(site, [ODD], False, replace=True)
        assert site.labelled()[ODD] is False
        with site.queue.reading() as db:
            assert undo(db, theirs, FIRST) == [] and undo(db, mine, FIRST) == site.numbers(ODD)
            assert len(last_labels(db, FIRST)) == len(BUILDS)
            assert opinions(db, range(4, 100_000)) == opinions(db, range(4, 100)) != opinions(db)
            assert Choice.of(load_sample(db).groups[1]) is None
        assert site.labelled() == expected


def test_from_a_stale_page_needs_review_is_never_lost(site):
    client, [odd] = site.client(), site.numbers(ODD)
    group = {"csrf": client.csrf, "events": " ".join(map(str, site.numbers(ODD, *BUILDS)))}
    label(site, [ODD, *BUILDS], False, SECOND)
    assert 'name="replace"' not in client.get("/labelling?group=1").text
    client.post("/labelling/label", data=group | {"events": odd, "label": "needs-review"})
    page = client.post("/labelling/label", data=group | {"label": "routine"}).text
    assert site.labelled() == dict.fromkeys(BUILDS, False) | {ODD: True}
    assert "Group 1 " in page and '1 action in it got the label "needs review", which stays' in page


def test_a_label_that_an_approved_fix_contradicts_is_warned_of_where_it_is_given(site):
    label(site, BUILDS, False)
    [proposal] = propose(site)
    site.queue.approve(proposal.id, FIRST, None)
    client, [build] = site.client(), site.numbers(BUILDS[0])
    warning, form = f"Approved proposal {proposal.id} silences", {"csrf": client.csrf, "label": "needs-review"}
    assert warning not in client.post("/labelling/label", data=form | {"events": site.numbers(DANGEROUS)[0]}).text
    assert warning in client.post("/labelling/label", data=form | {"events": build}).text
    assert warning in client.get(f"/events/{build}").text
    assert "Labels have been given since" in client.get("/").text


def test_an_alert_is_shown_with_its_folder_and_tags(site):
    surroundings = {"project_path": "/var/lib/<db>", "tags": ["sandbox_disabled"]}
    site.add([{"event_type": "command.exec", "command": BUILDS[0], **surroundings}], session="day-1")
    site.audit(token_budget=0)
    label(site, BUILDS, False)
    [proposal] = propose(site)
    for address in (f"/proposals/{proposal.id}?show=lost", f"/events/{site.numbers(BUILDS[0])[0]}"):
        page = site.client().get(address).text
        assert "in <code>/var/lib/&lt;db&gt;</code>" in page and "sandbox disabled" in page


def test_labels_keep_their_reviewer_outlast_an_audit_and_outrank_a_model_and_a_file(site):
    label(site, [DANGEROUS], True)
    [number] = site.numbers(DANGEROUS)
    with site.queue.reading() as db:
        db.add(Judgement(event=number, model="test", question="", probability=0.01))
        db.commit()
    site.labels = {logged.event_id: False for logged in site.events if logged.command == DANGEROUS}
    report = site.log("later", 20, "rm x").audit(token_budget=0, seed=5)[0]
    rule = report["rules"][0]
    assert (rule["judged"], rule["false_alarms"], rule["precision"], rule["bounds"][1]) == (1, 0, None, 1)
    assert "by first" in site.client().get(f"/events/{number}").text


def test_a_label_is_not_for_another_machines_event_with_the_same_id(site):
    twin = next(logged.event_id for logged in site.events if logged.command == BUILDS[0])
    site.events.append(event("rm -rf /var/lib", event_id=twin, session_id="elsewhere"))
    site.audit(token_budget=0)
    label(site, BUILDS[:1], False)
    assert site.labelled() == {BUILDS[0]: False}


def test_proposing_again_after_an_approval_starts_from_the_fixed_rule(site):
    assert propose(site) == []
    label(site, BUILDS, False)
    label(site, [ODD, DANGEROUS], True)
    steps = []
    [proposal] = propose(site, steps.append)
    assert steps[-1].endswith("24 of 24 events replayed")
    site.queue.approve(proposal.id, FIRST, None)
    assert propose(site) == []


def test_the_job_says_why_it_failed_or_that_it_was_killed(site):
    job, folders = ProposingJob(), Folders([site.rules_dir], builtin=False)
    with site.queue.reading() as db:
        url = db.get_bind().url
    others = set(multiprocessing.active_children())
    job.start(url, 1, folders)
    job.start(url, 1, folders)
    [process] = set(multiprocessing.active_children()) - others
    process.kill()
    wait_until(lambda: job.status.state == "failed")
    assert "ended early" in job.status.message
    (site.rules_dir / "rule.yaml").write_text("id: [")
    job.start(url, 1, folders)
    wait_until(lambda: job.status.state == "failed")
    assert "rule.yaml" in job.status.message


def test_a_bad_form_changes_nothing(site):
    client = site.client()
    for fields, status in [
        ({"events": "2", "label": "maybe"}, 400),
        ({"events": "two", "label": "routine"}, 400),
        ({"events": "9" * 30, "label": "routine"}, 400),
        ({"events": "", "label": "routine"}, 400),
        ({"events": "2", "label": "routine", "csrf": "stale"}, 403),
        ({"events": "99999", "label": "routine"}, 200),
    ]:
        assert client.post("/labelling/label", data={"csrf": client.csrf} | fields).status_code == status
    with site.queue.reading() as db:
        assert db.scalars(select(Label)).all() == []
    assert "Group 1 " in client.get("/labelling?rule=gone&group=77").text


def test_skipped_groups_come_back_and_a_rule_can_be_labelled_alone(site):
    client = site.client()

    def shown(query):
        return re.findall(r"Group (\d+) ", client.get(f"/labelling?{query}").text)

    assert [shown(query) for query in ("start=2", "start=5", "rule=(unflagged)")] == [["2"], ["1"], ["4"]]
    label(site, ["ls"], False)
    assert shown("rule=(unflagged)") == []


def test_a_database_with_no_sample_says_how_to_get_one(desk):
    assert "No sample is stored" in signed_in(desk).get("/labelling").text


def test_differences_keep_every_character_and_mark_what_is_not_shared():
    assert differences(["cp a b", "cp b a"])[0] == [("cp a", False), (" b", True)]
    random = Random(1)
    for _ in range(200):
        texts = list({" ".join(random.choices(["a", "b", "/c", "\n", "é"], k=random.randint(1, 6))) for _ in range(3)})
        marked = differences(texts)
        assert ["".join(piece for piece, _ in pieces) for pieces in marked] == texts
        assert len(texts) == 1 or any(differs for pieces in marked for _, differs in pieces)
