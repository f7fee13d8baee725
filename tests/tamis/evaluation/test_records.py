import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.judging import fit_state
from policies.kinds import KINDS
from policies.loading import PolicyError, load_policy
from policies.policy import Reading
from policies.windows import prompt_bytes
from tamis.models import load_model
from tamis.settings import ModelSettings
from tests.policies.scripted import Scripted
from tests.tamis.evaluation.rig import EXAMPLES, POLICY, Echo, lines, run, write

SUMMARY = load_policy(EXAMPLES / "summary.yaml")


class Knowing(Echo):
    """Answers the examples as their labels do."""

    def __init__(self, *likelihoods):
        super().__init__()
        self.likelihoods = iter(likelihoods)

    def _answers(self, request):
        return super()._answers(request.model_copy(update={"state": {"p": next(self.likelihoods)}}))


@pytest.mark.parametrize(
    ("name", "likelihoods", "actions"),
    [
        ("rerank", [0.9, 0.4, 0], ["show", "hide", "hide"]),
        ("route", [0.1, 0.4, 0.9], ["small_model", "large_model", "agent"]),
        ("summary", [0.1, 0.9, 0.5], ["accept", "reject", "review"]),
    ],
)
def test_each_example_policy_gives_its_actions(use, name, likelihoods, actions):
    model = use(Knowing(*likelihoods))
    result = run("decide", "--policy", EXAMPLES / f"{name}.yaml", EXAMPLES / f"{name}.jsonl")
    assert [verdict["action"] for verdict in lines(result)] == actions
    assert {tuple(state) for state in model.states} == {load_policy(EXAMPLES / f"{name}.yaml").fields}


def test_the_examples_run_on_decider_and_flips_are_measured_in_both_modes(use, tiny_checkpoint):
    use(load_model(ModelSettings(model=str(tiny_checkpoint), device="cpu")))
    for name in "rerank", "summary":
        result = run("decide", "--policy", EXAMPLES / f"{name}.yaml", EXAMPLES / f"{name}.jsonl")
        assert [verdict["unanswered"] for verdict in lines(result)] == [[]] * 3
    [figures] = lines(run("eval", "--policy", EXAMPLES / "route.yaml", EXAMPLES / "route.jsonl"))
    flips = {row["change"]: row for row in figures["flips"] if row["question"]}
    assert [row["flipped"]["n"] for row in flips.values()] == [3, 3, 3]
    assert flips["options renamed"]["largest_shift"] > 0
    [figures] = lines(run("eval", "--policy", EXAMPLES / "summary.yaml", EXAMPLES / "summary.jsonl"))
    assert all(row["largest_shift"] > 0 for row in figures["flips"] if row["question"])


def test_each_line_gets_one_result_and_the_model_sees_no_id_or_label(tmp_path, policy, echo):
    records = [
        {"id": 7.0, "p": 0.9, "label": "yes", "labels": {"spam": True}},
        '{"cut',
        {"id": "only"},
        {"id": "zoe@example.org", "p": None, "note": "x"},
        '{"id": "half", "p": 0, "note": "\\ud83d"}',
        {"p": 0.1},
    ]
    result = run("decide", "--policy", policy, write(tmp_path / "in.jsonl", records))
    verdicts = lines(result)
    assert result.exit_code == 1
    assert [each["action"] for each in verdicts] == ["block", "error", "error", "review", "error", "pass"]
    assert [verdicts[0]["id"], verdicts[2]["id"], verdicts[3]["id"][:8]] == ["7", "only", "[EMAIL]#"]
    assert verdicts[3]["reasons"] == ["needs_model", "unanswered:spam"]
    assert echo.states == [{"p": 0.9}, {"p": None, "note": "x"}, {"p": 0.1}]


def test_a_record_that_was_read_in_part_is_not_clean(tmp_path, policy, echo):
    path = write(tmp_path / "in.jsonl", [{"p": 0, "body": "word " * 9000}])
    assert lines(run("decide", "--policy", policy, path))[0]["reasons"] == ["read_in_part"]
    policy.write_text(POLICY + "safety: [spam]\n", "utf-8")
    echo.states.clear()
    [verdict] = lines(run("decide", "--policy", policy, path))
    assert (verdict["action"], list(verdict["asked"])) == ("pass", ["spam", "spam:worst"])
    assert len(echo.states) == 3


def test_a_model_that_can_answer_nothing_stops_the_run(tmp_path, policy, use):
    use(Scripted()).can_answer = lambda question: False
    result = run("decide", "--policy", policy, write(tmp_path / "in.jsonl", [{"p": 0}]))
    assert (result.exit_code, result.stdout) == (2, "")
    assert "answers none of the questions" in result.stderr


@settings(max_examples=25)
@given(st.lists(st.integers(0, 400), min_size=1, max_size=12))
def test_windows_fit_and_hold_every_word(sizes):
    policy = SUMMARY.model_copy(update={"reading": Reading(window_bytes=1000, overlap_chars=40, max_windows=999)})
    state = {f"f{field}": " ".join(f"é{field}.{word}." for word in range(size)) for field, size in enumerate(sizes)}
    states, gaps = fit_state(state, policy)
    assert all(sum(map(prompt_bytes, window.values())) <= 1000 for window in states)
    seen = "\n".join(text for window in states for text in window.values())
    assert all(word in seen for text in state.values() for word in text.split())
    assert gaps == ["read_in_part"] * (len(states) > 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (POLICY + "fields: [body, label]\n", "fields: label holds labels"),
        (POLICY.replace("block", "error"), "action of a dead letter"),
        (POLICY + "records: pages\nfields: [body]\n", "fields: has no meaning for pages"),
    ],
)
def test_a_policy_that_would_mislead_is_refused(policy, text, message):
    policy.write_text(text, "utf-8")
    with pytest.raises(PolicyError, match=message):
        load_policy(policy)


def test_kinds_are_found_beside_their_code():
    assert {"pages", "json"} <= KINDS.keys()
    assert all(kind.clean is None or kind.clean in kind.actions for kind in KINDS.values() if kind.actions)
