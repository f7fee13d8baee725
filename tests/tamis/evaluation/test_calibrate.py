import numpy as np
import pytest

from policies.loading import builtin_path, load_policy
from tamis.evaluation.aims import Aim, find_knob
from tamis.evaluation.calibrate import Calibrator
from tamis.evaluation.cases import Case
from tamis.evaluation.editing import edited_policy
from tamis.evaluation.stored import StoredVerdict
from tests.policies import scripted
from tests.tamis.evaluation.rig import EXAMPLES, POLICY, lines, mail, run, write

AIM = "--aim", "lose at most 1%"


def case(number, answers, labels, group=None, facts=None):
    verdict = StoredVerdict("", [], 1, facts=facts)
    return Case(str(number), labels, answers, verdict, None, str(number if group is None else group), None, {})


def spam_case(number, p, label, group=None):
    return case(number, {"spam": {"type": "noul", "noul": p}}, {"spam": label}, group)


def calibrated(policy, cases, text, confidence=0.95):
    aim = Aim.parse(text)
    return Calibrator(find_knob(policy, list(cases[0].labels), None, aim), cases, 0.25, aim).for_aim(aim, confidence)


@pytest.mark.parametrize("test", ["at_least", "below"])
@pytest.mark.parametrize("error", ["lose", "miss"])
def test_the_aim_is_met_at_its_confidence_and_not_by_far(policy, test, error):
    """With uniform scores, a threshold is its own true error."""
    policy.write_text(POLICY.replace("at_least", test), "utf-8")
    policy, random = load_policy(policy), np.random.default_rng(0)
    high_is_wrong = (test == "at_least") == (error == "lose")
    rates = []
    for _ in range(100):
        cases = [
            spam_case(n, p, "false" if high_is_wrong else "true") for n, p in enumerate(random.random(60).tolist())
        ]
        if threshold := calibrated(policy, cases, f"{error} at most 20%", 0.9).threshold:
            rates.append(1 - threshold if high_is_wrong else threshold)
    assert len(rates) > 95
    assert np.mean(np.array(rates) > 0.2) <= 0.12
    assert np.mean(rates) > 0.09


def test_the_number_of_labels_that_it_asks_for_is_just_enough(tmp_path, policy, echo):
    def attempt(size, **fields):
        records = [each | fields for each in mail(np.linspace(0, 0.6, size).tolist(), [0.8, 0.9])]
        return run("calibrate", write(tmp_path / "in.jsonl", records), "--policy", policy, *AIM, "-o", policy)

    for few in attempt(397), attempt(500, group="one site"):
        assert few.exit_code == 1
        assert "it takes 398 independent ones" in few.stderr
        assert policy.read_text("utf-8") == POLICY
    assert attempt(398).exit_code == 0
    assert policy.read_text("utf-8") == POLICY.replace("at_least: 0.5", "at_least: 0.7")


def test_held_out_labels_do_not_choose_and_can_veto(policy):
    policy, aim = load_policy(policy), Aim.parse("lose at most 5%")
    cases = [spam_case(n, n / 1000, "false", n // 2) for n in range(400)]
    calibrator = Calibrator(find_knob(policy, ["spam"], None, aim), cases, 0.25, aim)
    held = calibrator._all.held
    assert (held.sum(), list(held[::2])) == (100, list(held[1::2]))
    for p, wanted in (0, calibrator.for_aim(aim, 0.95).threshold), (0.99, None):
        altered = [spam_case(n, p, "false", n // 2) if held[n] else each for n, each in enumerate(cases)]
        assert calibrated(policy, altered, "lose at most 5%").threshold == wanted


def test_costs_give_the_threshold_of_decision_theory(tmp_path, policy, echo):
    random = np.random.default_rng(0)
    p = random.random(2000)
    spam = random.random(2000) < p
    records = write(tmp_path / "in.jsonl", mail(p[~spam].tolist(), p[spam].tolist()))
    costs = "--policy", policy, "--lose-cost", 4, "--miss-cost", 1
    run("calibrate", records, *costs, "-o", tmp_path / "new.yaml")
    assert load_policy(tmp_path / "new.yaml").rules["spam"].when[0].at_least == pytest.approx(0.8, abs=0.06)
    assert "Too few labels" in run("calibrate", write(records, mail([0] * 99, [1] * 29)), *costs).stderr
    assert run("calibrate", write(records, mail([0.1] * 40, [0.7] * 40)), *costs).stdout == POLICY


def test_a_tuned_policy_redecides_its_verdicts(tmp_path, policy, echo):
    records = write(tmp_path / "in.jsonl", mail([0.1] * 40, np.linspace(0.2, 1, 200).tolist()))
    verdicts, new = tmp_path / "verdicts.jsonl", tmp_path / "new.yaml"
    run("decide", "--policy", policy, records, "-o", verdicts)
    run("calibrate", verdicts, "--labels", records, "--policy", policy, "--aim", "Miss at most 10 % of spam", "-o", new)
    actions = [each["action"] for each in lines(run("redecide", verdicts, "--policy", new))]
    assert set(actions[:40]) == {"pass"}
    assert 0 < actions[40:].count("pass") <= 20


def test_for_pages_walls_move_with_junk_and_other_losses_are_told():
    useful = {"kind": "useful"}
    cases = [case(n, scripted.stored(kind={"captcha": n / 1000}), useful) for n in range(400)]
    cases.append(case("gone", {}, useful, facts={"status": 404}))
    threshold, told = calibrated(scripted.POLICY, cases, "lose at most 5% of useful pages")
    assert 0.38 < threshold < 0.4
    assert all(words in "\n".join(told) for words in ("wall and junk", "(gone 1)", "maybe_junk can no longer"))
    knob = find_knob(scripted.POLICY, ["kind", "harm"], None, Aim.parse("lose at most 1% of useful"))
    old, new = builtin_path("pages").read_bytes(), edited_policy(builtin_path("pages"), knob, 0.00001)
    assert new == old.replace(b"[useful], at_least: 0.7", b"[useful], at_least: 0.00001")


def test_no_threshold_is_offered_when_the_model_is_certain_and_wrong(policy):
    cases = [spam_case(n, float(n % 2), "false") for n in range(200)]
    threshold, told = calibrated(load_policy(policy), cases, "lose at most 5%")
    assert threshold is None
    assert "No threshold meets the aim" in told[-1]


def test_editing_keeps_a_byte_order_mark_and_line_ends_and_refuses_a_shared_alias(policy):
    def edit(text):
        policy.write_text(text, "utf-8-sig", newline="\r\n")
        return edited_policy(policy, find_knob(load_policy(policy), ["spam"], "spam", None), 0.25)

    anchored = POLICY.replace("at_least: 0.5", "at_least: &cut 0.5")
    assert edit(anchored) == policy.read_bytes().replace(b"&cut 0.5", b"&cut 0.25")
    with pytest.raises(ValueError, match="alias"):
        edit(anchored.replace("otherwise", "  ham: {action: file, when: [{question: spam, below: *cut}]}\notherwise"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "give either --aim"),
        ([*AIM, "--lose-cost", 1], "give either --aim"),
        (["--aim", "be good"], "--aim: write"),
        (["--aim", "lose at most 1% of good mail"], "choose from false"),
        (AIM, "with --rule: unsupported, maybe_unsupported, omits"),
        ([*AIM, "--rule", "junk"], "these labels can tune"),
    ],
)
def test_an_unclear_request_is_refused(echo, flags, message):
    result = run("calibrate", EXAMPLES / "summary.jsonl", "--policy", EXAMPLES / "summary.yaml", *flags)
    assert result.exit_code == 2
    assert message in result.stderr


def page_cases(size, group=None, start=0):
    spam = np.random.default_rng(start).random(size) * 0.5
    return [
        case(start + n, scripted.stored(kind={"spam": p}), {"kind": "useful"}, group, {})
        for n, p in enumerate(spam.tolist())
    ]


@pytest.mark.parametrize("others", [0, 120, 2_000])
def test_many_labels_from_the_users_own_site_help(others):
    cases = [*page_cases(others), *page_cases(163, "group mine.org", 5_000)]
    threshold, lines = calibrated(scripted.POLICY, cases, "lose at most 5% of useful pages")
    assert 0.45 < threshold < 0.8
    assert any("mine.org (163)" in line and "not for other sites" in line for line in lines)
    assert any("On the other sites alone" in line for line in lines) == bool(others)


def test_a_few_sites_of_equal_weight_promise_nothing_and_the_advice_works(tmp_path, policy, echo):
    cases = [each for site in range(8) for each in page_cases(50, f"group {site}.org", 100 * site)]
    threshold, lines = calibrated(scripted.POLICY, cases, "lose at most 5% of useful pages")
    assert threshold is None and "--ignore-groups" in lines[-1]
    records = write(tmp_path / "in.jsonl", [record | {"group": "a"} for record in mail([0.1] * 500, [0.9])])
    assert run("calibrate", records, "--policy", policy, *AIM, "--ignore-groups").exit_code == 0
