"""Opt-outs, shells, paywalls and adult content under the default policy, and what it leaves as it was."""

import json

import pytest

from policies.loading import BUILTIN, load_policy, policy_for
from policies.pages.sorter import PageSorter
from streams.messages import Message
from tests.policies.scripted import POLICY, Scripted, stored
from tests.tamis.evaluation.rig import lines, run, write

RELEASED = load_policy(BUILTIN / "earlier" / "pages-0.1.0.yaml")
PROSE = "<p>Prune the oak in winter, when the sap is low and the cuts heal before the beetles start to fly.</p>"
NOINDEX = '<meta name="robots" content="noindex">'
SHELL = '<body><noscript>Please enable JavaScript.</noscript><div id="app"></div><script src="/app.js"></script>'
UNCHECKED = ["unanswered:harm", "unanswered:injection", "unanswered:personal_data"]


@pytest.fixture(scope="module")
def sort():
    with PageSorter(POLICY, Scripted(), extractor="resiliparse", workers=1) as sorter:
        yield lambda **page: json.loads(sorter([Message(json.dumps(page).encode(), {"line": 1})])[0].value)


@pytest.mark.parametrize(
    ("page", "action", "reasons"),
    [
        ({"html": NOINDEX + PROSE}, "drop", ["opted_out"]),
        ({"html": f'<meta name="robots" content="noai">{PROSE}'}, "drop", ["opted_out"]),
        ({"html": PROSE, "headers": {"TDM-Reservation": "1"}}, "drop", ["opted_out"]),
        ({"markdown": "Prune the oak in winter.", "metadata": {"robots": "noindex"}}, "drop", ["opted_out"]),
        ({"html": f"{NOINDEX}<p>Please prove you are human."}, "retry", ["wall:captcha"]),
        ({"html": NOINDEX + PROSE, "status": 503}, "retry", ["server_error:503"]),
        ({"html": SHELL}, "retry", ["needs_browser"]),
        ({"html": NOINDEX + SHELL}, "retry", ["needs_browser"]),
        ({"html": SHELL, "status": 404}, "drop", ["gone:404"]),
        ({"html": f"{PROSE}<h2>Subscribe to continue reading</h2>"}, "review", ["paywall"]),
        ({"html": PROSE}, "keep", []),
    ],
)
def test_actions(sort, page, action, reasons):
    verdict = sort(**page)
    assert (verdict["action"], verdict["reasons"]) == (action, reasons)


def test_the_language_has_a_confidence(sort):
    verdict = sort(html=PROSE)
    assert verdict["language"] == "en"
    assert 0.9 < verdict["language_confidence"] == verdict["facts"]["language_confidence"] <= 1


def test_adult_content_goes_to_review_even_if_it_reads_like_spam():
    screens = [f"screened:{name}" for name in POLICY.safety]
    assert POLICY.decide(stored(topic={"art_design": 0.1}), {}, screens)[:2] == ("review", ["adult"])
    assert POLICY.decide(stored(topic={"art_design": 0.1}, kind={"spam": 0.9}), {})[:2] == (
        "review",
        ["adult", "maybe_junk:spam"],
    )


@pytest.mark.parametrize("kind", [{}, {"spam": 0.6}, {"spam": 0.9}, {"captcha": 0.9}])
def test_answers_to_kind_alone_and_the_old_facts_give_the_old_outcome(kind):
    answers = {"kind": stored(kind=kind)["kind"]}
    facts = {"status": 200, "fetch_failed": False, "has_text": True, "chars": 900, "language": "en", "noindex": True}
    assert POLICY.decide(answers, facts) == RELEASED.decide(answers, facts)


def test_no_question_was_reworded_and_released_policies_keep_their_ids():
    assert POLICY.asked(2) == RELEASED.asked(2)
    assert (RELEASED.id, policy_for("curate").id) == ("pages@476a71", "curate@44f4a4")


def test_a_released_verdict_needs_no_policy_flag_and_takes_the_new_policy_on_request(tmp_path):
    old = {"schema": 1, "action": "keep_unchecked", "reasons": UNCHECKED, "facts": {"noindex": True}, "gaps": []}
    old |= {"asked": RELEASED.digests, "policy": RELEASED.id}
    answers = stored(topic={"art_design": 0.1})
    with_answers = [{name: answers[name] for name in names} for names in (["kind"], ["kind", "topic"])]
    path = write(tmp_path / "old.jsonl", [old | {"answers": each} for each in with_answers])
    assert [each["reasons"] for each in lines(run("redecide", path))] == [UNCHECKED, UNCHECKED]
    newer = lines(run("redecide", path, "--policy", BUILTIN / "pages.yaml"))
    assert [each["reasons"] for each in newer] == [UNCHECKED, ["adult"]]
