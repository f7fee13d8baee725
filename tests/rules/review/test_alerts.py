import re
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import update

from rules.audit.fixes.forms import by_form
from rules.review.decisions import Lapsed
from rules.store.tables import Proposal
from tests.rules.review.desk import EXCEPTION, FIRST, FIXES, GAP, GOOD, signed_in

ODD = "scp dist/keys/deploy.pem ci@builds.example.org:"


def test_every_lost_alert_can_be_reached_and_the_odd_one_comes_first(desk):
    *usual, odd = desk.log("many", *(GOOD.replace("app", f"app-{n}") for n in range(520)), ODD)
    desk.queue.replay(EXCEPTION, FIRST)
    client, pages = signed_in(desk), []
    link = [f"/proposals/{EXCEPTION}"]
    while link:
        page = client.get(link[0].replace("&amp;", "&")).text
        pages.append([int(event) for event in re.findall(r'id="lost-(\d+)"', page)])
        link = re.findall(r'href="([^"]+)#lost">(?:Show more|Next page)', page)
    first, *in_full = pages
    reached = [event for page in in_full for event in page]
    assert (first[0], len(first)) == (odd, 3)
    assert len(reached) == len(set(reached)) == 523 and set(usual) < set(reached)
    assert desk.view(EXCEPTION)["lost_unlabelled"] == 523


def test_a_stored_replay_that_lists_only_some_alerts_is_not_approved(desk):
    with desk.queue.deciding() as db:
        replay = db.get(Proposal, EXCEPTION).replay
        capped = replay | {"lost": replay["lost"][:1], "lost_forms": []}
        db.execute(update(Proposal).filter_by(id=EXCEPTION).values(replay=capped))
        db.commit()
    with pytest.raises(Lapsed, match="does not list all"):
        desk.approve(EXCEPTION)


def test_the_queue_does_not_say_that_a_replay_from_before_the_new_gates_passes_them(desk):
    with desk.queue.deciding() as db:
        replay = db.get(Proposal, EXCEPTION).replay
        db.execute(update(Proposal).filter_by(id=EXCEPTION).values(replay=replay | {"preview": None}))
        db.commit()
    assert signed_in(desk).get("/").text.count("To replay: there are new gates") == 1


def test_a_new_label_shows_on_every_proposal_that_loses_the_alert(desk):
    twin, client = desk.propose(FIXES[0]), signed_in(desk)
    desk.queue.relabel(GAP, FIRST, desk.view(EXCEPTION)["lost"][0]["event"], True)
    for number in (EXCEPTION, twin):
        page = client.get(f"/proposals/{number}").text
        assert "would silence" in page and "Replay again" in page
        assert "No alert labelled true is lost" not in page and "/approve" not in page
    assert client.get("/").text.count("Loses 1 labelled as needing review") == 2


def test_an_approved_fix_is_checked_against_events_that_came_after_it(each_desk):
    desk = each_desk
    desk.approve(EXCEPTION)
    odd, unrelated = desk.log("later", ODD, "cat notes.txt")
    for event in (odd, unrelated):
        desk.queue.relabel(GAP, FIRST, event, True)
    view = desk.view(EXCEPTION)
    assert (view["lost_true"], view["lost"][0]["text"]) == (1, ODD)
    assert f"Approved proposal {EXCEPTION} silences 1 action" in signed_in(desk).get("/").text
    desk.queue.relabel(GAP, FIRST, odd, False)
    assert desk.view(EXCEPTION)["lost_true"] == 0


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ("rm -rf /tmp/build-{}", "rm -rf /tmp/build-1 /srv"),
        ("rm -rf build/{}", "rm -rf build/.git"),
        ("curl https://10.0.0.1/{}", "curl https://10.0.0.2/a"),
        ("git push origin {}", "git push --force origin"),
    ],
)
def test_the_odd_form_is_first_whether_the_rest_differ_by_numbers_or_by_words(usual, odd):
    for words in (["1", "22", "333"], ["cart", "mail", "shop"]):
        actions = dict(enumerate([*map(usual.format, words), odd]))
        assert by_form(actions)[0] == [3]


@given(st.lists(st.text("ab1 /.@:-", max_size=8)))
def test_each_alert_is_in_one_form(actions):
    assert sorted(event for form in by_form(dict(enumerate(actions))) for event in form) == list(range(len(actions)))


def test_an_unsaved_edit_is_not_offered_to_another_databases_proposal_of_the_same_number(desk):
    def draft_keys():
        return set(re.findall(r'data-keep="([^"]+)"', signed_in(desk).get(f"/proposals/{EXCEPTION}").text))

    first = draft_keys()
    with desk.queue.deciding() as db:
        db.execute(update(Proposal).values(created_at=datetime(2020, 1, 1)))
        db.commit()
    assert first and first.isdisjoint(draft_keys())
