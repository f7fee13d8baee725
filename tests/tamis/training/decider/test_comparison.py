import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tamis.training.bootstrap import auc_of, bootstrap, mean_of
from tamis.training.charts import Chart, Series
from tamis.training.decider.comparison import compare
from tamis.training.decider.examples import parse_example
from tamis.training.decider.predictions import Decided, Located, Predictions, predict
from tests.tamis.evaluation.rig import Echo


def decided(every=2, **questions):
    """For each question, the probabilities that a model gave to the right answers. One in `every` of those is no."""
    rows = []
    for name, probabilities in questions.items():
        for number, p in enumerate(probabilities):
            target = np.eye(2)[min(number % every, 1)]
            rows.append(Decided(name, f"{name}{number}", target, np.where(target, p, 1 - p), None))
    return Predictions(rows, [])


def located(counts):
    return Predictions([], [Located("name", str(number), counts) for number in range(10)])


def test_the_weighted_auc_is_scikit_learns():
    rng = np.random.default_rng(0)
    scores, truth, weights = rng.integers(8, size=200) / 8, rng.random(200) < 0.3, rng.integers(4, size=200)
    assert auc_of(scores, truth)(weights) == pytest.approx(roc_auc_score(truth, scores, sample_weight=weights))


def test_copies_in_a_group_do_not_narrow_an_interval():
    values, groups = np.arange(100) % 2, list(map(str, range(100)))
    once, repeated = bootstrap(mean_of(values), groups), bootstrap(mean_of(np.tile(values, 9)), groups * 9)
    assert (once.low, once.high) == pytest.approx((repeated.low, repeated.high))
    assert (once.low, once.value, once.high) == pytest.approx((0.4, 0.5, 0.6), abs=0.015)


@pytest.mark.parametrize(
    ("base", "trained", "conclusion"),
    [
        (decided(a=[0.4] * 9), decided(a=[0.9] * 9), "better than its base: accuracy rose from 0.0% to 100.0%"),
        (decided(a=[0.4] * 2), decided(a=[0.9] * 2), "no clear difference"),
        (decided(a=[0.9] * 9), decided(a=[0.9] * 9), "no clear difference"),
        (decided(a=[0.9] * 9), decided(a=[0.6] * 9), "worse than its base: log loss rose from 0.105 to 0.511."),
        (decided(a=[0.99] * 9 + [1e-6]), decided(a=[0.49] * 10), "worse than its base: accuracy fell from 90.0%"),
        (
            decided(a=[0.1] * 50, b=[0.9] * 9),
            decided(a=[0.9] * 50, b=[0.1] * 9),
            "worse than its base: accuracy on `b` fell from 100.0% to 0.0%.",
        ),
        (
            decided(rare=[0.9] * 5, **{f"q{number}": [0.1] * 6 for number in range(21)}, every=1),
            decided(rare=[0.1] * 5, **{f"q{number}": [0.9] * 6 for number in range(21)}, every=1),
            "worse than its base: accuracy on `rare` fell",
        ),
        (
            decided(a=([0.99] + [0.4] * 9) * 5, every=10),
            decided(a=([0.1] + [0.9] * 9) * 5, every=10),
            "worse than its base: AUC fell from 1.000 to 0.500.",
        ),
        (
            decided(a=[0.1] * 9, every=1),
            decided(a=[0.99] * 9, every=1),
            "not shown to be better: accuracy rose from 0.0% to 100.0%; log loss fell from 2.303 to 0.010, but it",
        ),
        (decided(a=[0.1] * 12), decided(a=[0.7, 0.7, 0.4, 0.4] * 3), "not shown to be better"),
        (decided(a=[0.45] + [0.6] * 9, every=10), decided(a=[0.05] + [0.9] * 9, every=10), "no clear difference"),
        (located((1, 1, 1)), located((1, 1, 3)), "worse than its base: locate's F1 fell from 100.0% to 50.0%."),
    ],
)
def test_the_conclusion(base, trained, conclusion):
    assert conclusion in compare(base, trained).conclusion


def test_a_rare_questions_name_is_not_given():
    predictions = decided(common=[0.9] * 5, private=[0.9] * 4)
    assert {part.question for part in compare(predictions, predictions).parts} == {"common"}


def test_a_question_without_a_target_is_asked_as_in_training():
    class Listening(Echo):
        def _answers(self, request):
            asked.append(list(request.questions))
            return super()._answers(request)

    asked, choice = [], {"type": "choice", "criteria": {"a": None, "b": None}}
    questions = {"team": choice, "spam": {"type": "noul"}}
    predict(Listening(), [parse_example({"state": {"p": 0.8}, "questions": questions, "targets": {"team": "a"}}, "")])
    assert asked == [["team", "spam"]] * 2


def test_a_model_that_goes_by_position_flips_and_one_without_locate_finds_nothing():
    questions = {"team": {"type": "choice", "criteria": {"a": None, "b": None}}, "spam": {"type": "noul"}}
    example = parse_example({"state": {"p": 0.8}, "questions": questions, "targets": {"team": "b", "spam": 0}}, "")
    team, spam = predict(Echo(), [example]).decided
    assert (team.is_right, team.flipped, spam.is_right, spam.flipped) == (True, True, False, None)
    assert spam.loss == pytest.approx(-np.log(0.2))

    class Silent(Echo):
        def _answers(self, request):
            return {}

    asked = {"questions": {"name": {"type": "locate"}}, "targets": {"name": {"spans": [{"start": 0, "end": 3}]}}}
    assert predict(Silent(), [parse_example({"state": "Ada", **asked}, "")]).located[0].counts == (0, 1, 0)


@pytest.mark.parametrize(("loss", "top"), [(-1e-9, 0.01), (0, 0.01), (0.7, 0.8), (1, 1), (2_400, 2_500)])
def test_an_axis_ends_on_a_round_number_above_any_loss(loss, top):
    assert Chart("", "", "", [Series("", [(1, loss)])]).ticks(1)[-1] == top
