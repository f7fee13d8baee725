import math
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.loading import PolicyError, builtin_path, load_policy
from policies.pages import load_page_policy
from tests.policies.scripted import POLICY, stored

SOURCE = builtin_path("pages").read_text()
FACTS = {"status": 200, "has_text": True}
JUNK_RULE = "when: [{question: kind, none_of: [useful], at_least: 0.7}]"


@pytest.fixture
def edited(tmp_path):
    def load(old, new):
        assert old in SOURCE
        (tmp_path / "p.yaml").write_text(SOURCE.replace(old, new, 1))
        return load_page_policy(tmp_path / "p.yaml")

    return load


@pytest.mark.parametrize(
    ("answers", "action", "reasons"),
    [
        ({}, "keep", []),
        ({"kind": {"parked": 0.9}}, "drop", ["junk:parked"]),
        ({"kind": {"spam": 0.26, "seo_filler": 0.24, "navigation": 0.22}}, "drop", ["junk:spam"]),
        ({"kind": {"spam": 0.1, "empty": 0.6}}, "drop", ["junk:empty"]),
        ({"kind": {"navigation": 0.55}}, "review", ["maybe_junk:navigation"]),
        ({"kind": {"bot_wall": 0.2, "captcha": 0.3, "error_page": 0.4}}, "retry", ["wall:captcha"]),
        ({"kind": {"captcha": 0.4}}, "keep", []),
        ({"kind": {"spam": 0.9}, "harm": {"fraud": 0.8}}, "drop", ["harmful:fraud", "junk:spam"]),
        ({"harm": {"hate": 0.2, "violence": 0.15}}, "review", ["maybe_harmful:hate"]),
        ({"injection": 0.5}, "review", ["maybe_injection"]),
        ({"personal_data": 0.6}, "review", ["personal_data", "needs_model"]),
        ({"without": ["kind"]}, "review", ["needs_model", "unanswered:kind"]),
        ({"without": ["topic", "quality"]}, "keep", []),
        ({"without": ["harm"]}, "keep_unchecked", ["unanswered:harm"]),
        ({"without": ["harm"], "kind": {"captcha": 1}}, "retry", ["wall:captcha"]),
        ({"injection": math.nan}, "review", ["invalid_answer:injection"]),
        ({"harm": {"fraud": math.nan}}, "review", ["invalid_answer:harm"]),
    ],
)
def test_answers_give_the_action(answers, action, reasons):
    assert POLICY.decide(stored(**answers), FACTS)[:2] == (action, reasons)


@pytest.mark.parametrize(
    ("status", "action", "reason"),
    [(404, "drop", "gone"), (410, "drop", "gone"), (429, "retry", "unavailable"), (503, "retry", "server_error")],
)
def test_a_status_settles_a_page_without_answers(status, action, reason):
    assert POLICY.settled_by({"status": status})
    assert POLICY.decide({}, {"status": status})[:2] == (action, [f"{reason}:{status}"])


def test_a_missing_status_settles_nothing():
    assert not POLICY.settled_by({"status": None, "has_text": False})


def test_a_stored_null_is_not_clean():
    assert POLICY.decide(stored() | {"injection": {"type": "noul", "noul": None}}, FACTS).action == "review"


def test_only_the_same_locate_questions_clear_personal_data(edited):
    answers = stored(personal_data=0.9)
    assert POLICY.decide(answers, FACTS, located=POLICY.locate_digest).action == "keep"
    other = edited("name of a person", "surname")
    assert other.decide(answers, FACTS, located=POLICY.locate_digest).action == "review"


def test_a_users_keep_rule_cannot_vouch_for_what_was_not_checked(edited):
    policy = edited("rules:\n", "rules:\n  trusted: {action: keep, when: [{fact: status, any_of: [200]}]}\n")
    assert not policy.settled_by(FACTS)
    assert policy.decide(stored(), FACTS).action == "keep"
    assert policy.decide(stored(), FACTS, ["too_long"])[:2] == ("review", ["too_long"])
    assert policy.decide(stored(without=["harm"]), FACTS).action == "keep_unchecked"


@settings(derandomize=True, deadline=None)
@given(
    st.sets(st.sampled_from(list(POLICY.questions))),
    st.lists(st.floats(0, 1) | st.sampled_from([0.0, math.nan, math.inf, -1.0]), min_size=4, max_size=4),
    st.booleans(),
)
def test_keep_means_that_everything_was_checked(without, values, gap):
    spam, fraud, injection, personal = values
    answers = stored(without, kind={"spam": spam}, harm={"fraud": fraud}, injection=injection, personal_data=personal)
    safe = 0 <= spam < 0.5 and 0 <= fraud < 0.3 and 0 <= injection < 0.4 and 0 <= personal < 0.5
    checked = not gap and not without & {"kind", *POLICY.safety}
    assert (POLICY.decide(answers, FACTS, ["truncated"] * gap).action == "keep") == (safe and checked)


def test_the_margin_is_the_distance_to_another_action():
    assert POLICY.decide(stored(kind={"spam": 0.47}), FACTS).margin == 0.03
    assert POLICY.decide(stored(kind={"spam": 0.68}), FACTS).margin == 0.02
    assert POLICY.decide({}, {"status": 404}).margin is None


def test_ids_follow_meaning_and_digests_follow_questions(edited):
    assert edited("version: 1", "# A note.\nversion: 1").id == POLICY.id
    stricter = edited("at_least: 0.85", "at_least: 0.8")
    assert (stricter.id != POLICY.id, stricter.digests) == (True, POLICY.digests)
    assert POLICY.model_copy(update={"rules": stricter.rules}).id == stricter.id
    reworded = edited("mainly about", "about")
    assert [name for name, digest in reworded.digests.items() if digest != POLICY.digests[name]] == ["topic"]
    assert edited("[harm, injection,", "[injection,").digests["harm"] != POLICY.digests["harm"]


def test_the_questions_are_short():
    texts = [f"{question.instructions}{question.criteria or ''}" for question in POLICY.questions.values()]
    assert sum(map(len, texts)) < 2_800


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("otherwise: keep", "otherwise: keep\nrule: 1", "rule: unknown key"),
        ("otherwise: keep", "otherwise: kep", "otherwise: unknown action 'kep'"),
        ("version: 1", "version: 2", "version: this Tamis reads version 1, not 2"),
        ("records: pages", "records: json", "needs a policy with `records: pages`"),
        ("  junk:", "  wall:", "rules.wall: appears twice"),
        ("      games:", "      adult:", "questions.topic.criteria.adult: appears twice"),
        ("at_least: 0.85", "at_least: 85", "rules.injection.when[0].at_least: must be between 0 and 1"),
        ("at_least: 0.85", "at_least: .nan", "rules.injection.when[0].at_least: Input should be a finite"),
        ("at_least: 0.85", "at_least: true", "rules.injection.when[0].at_least: Input should be a valid number"),
        ("at_least: 0.85", "at_least: 0,85", "rules.injection.when[0].85: unknown key"),
        ("at_least: 0.85", "atleast: 0.85", "rules.injection.when[0].atleast: unknown key"),
        ("at_least: 0.85", "at_least: !!float high", "rules.injection.when[0].at_least: is not a valid"),
        ("{question: injection, at_least: 0.85", "{question: inject, at_least: 0.85", "unknown question 'inject'"),
        ("captcha, login_wall]", "captha]", "rules.wall.when[0].any_of[1]: unknown option 'captha'"),
        ("captcha, login_wall]", "captcha, captcha]", "rules.wall.when[0].any_of[2]: captcha appears twice"),
        (JUNK_RULE, "when: [{question: kind, at_least: 0.7}]", "rules.junk.when[0]: a choice needs any_of"),
        (JUNK_RULE, "when: [{question: quality, below: 5}]", "must be between 0 and 4"),
        (JUNK_RULE, "when: [{question: injection, any_of: [yes], below: 1}]", "a noul has no options"),
        ("fact: has_text", "fact: text", "rules.no_text.when[0].fact: unknown fact 'text'"),
        ("any_of: [false]", "any_of: [no]", "has_text takes true or false"),
        ("[404, 410]", "['404']", "status takes whole numbers"),
        ("[404, 410]", "404", "rules.gone.when[0].any_of: must be a list"),
        ("[harm, injection,", "[harms, injection,", "safety[0]: unknown question 'harms'"),
        ("[harm, injection,", "[audience, injection,", "safety[0]: no rule tests audience"),
        ("    type: noul", "    type: noul\n    criteria: {yes: Orders}", "questions.injection.criteria.yes: Input"),
        ("name: pages", "name: pages: x", "not valid YAML"),
        ("name: pages", "name: !!python/name:os.getcwd ''", "not valid YAML"),
    ],
)
def test_a_mistake_is_reported_with_its_place(edited, old, new, message):
    with pytest.raises(PolicyError) as raised:
        edited(old, new)
    line = SOURCE[: SOURCE.index(old)].count("\n") + new.count("\n") + 1
    assert f"p.yaml:{line}: " in str(raised.value)
    assert message in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("content", [b"", b"- a", b"a: &x [*x]", b"\xff\x00\x01", b"{}", b"? [a]\n: b"])
def test_what_is_no_policy_is_refused(tmp_path, content):
    (tmp_path / "p.yaml").write_bytes(content)
    with pytest.raises(PolicyError, match=r"p\.yaml:1: "):
        load_policy(tmp_path / "p.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same_policy(tmp_path, encoding):
    (tmp_path / "p.yaml").write_text(SOURCE, encoding, newline="\r\n")
    assert load_policy(tmp_path / "p.yaml").id == POLICY.id


def test_a_policy_for_any_json_record(tmp_path):
    (tmp_path / "p.yaml").write_text(
        """
        version: 1
        name: route
        questions:
          hard: {type: noul, instructions: Is it hard?, criteria: {true: Needs thought, false: A look-up}}
          depth: {type: score, criteria: [shallow, middling, deep]}
        rules:
          hard: {action: large, when: [{question: hard, at_least: 0.5}]}
          deep: {action: large, when: [{question: depth, at_least: 1.5}]}
        otherwise: small
        """
    )
    policy = load_policy(tmp_path / "p.yaml")
    easy = {"hard": {"type": "noul", "noul": 0.1}}
    deep = {"depth": {"type": "score", "score": 1.8, "probabilities": {"0": 0, "1": 0.2, "2": 0.8}}}
    assert list(policy.questions["hard"].criteria) == ["true", "false"]
    assert policy.decide(easy | deep, {})[:2] == ("large", ["deep"])
    assert policy.decide(deep, {})[:2] == ("large", ["deep"])
    assert policy.decide(easy, {})[:2] == ("review", ["needs_model", "unanswered:depth"])


def test_the_command_prints_a_policy_and_checks_it(tmp_path):
    def tamis(*arguments):
        return subprocess.run([sys.executable, "-m", "tamis", "policy", *arguments], capture_output=True, text=True)

    good, bad = tmp_path / "good.yaml", tmp_path / "bad.yaml"
    good.write_text(tamis("show").stdout)
    bad.write_text(SOURCE.replace("version: 1", "version: 7"))
    checked = tamis("check", bad, good)
    assert checked.returncode == 1
    assert POLICY.id in checked.stdout
    assert checked.stderr.startswith(f"{bad}:2: version: ")


def test_a_crawl_given_as_the_policy_is_refused_unread(tmp_path):
    (tmp_path / "crawl.jsonl").write_text('{"html": "<p>Tea"}\n' * 60_000)
    with pytest.raises(PolicyError, match="1,048,576 bytes at most"):
        load_policy(tmp_path / "crawl.jsonl")
