import math

import pytest

from model_runtime.answers import answer
from model_runtime.protocol import Choice, Noul, Score


def test_a_yes_no_answer_is_the_second_probability():
    yes = 1 / (1 + math.exp((7.71875 - 17.125) / 1.3302962111834522))
    assert answer(Noul(), [1 - yes, yes]).noul == pytest.approx(0.99915116)


def test_a_choice_takes_the_first_of_equals_and_measures_confidence_from_chance():
    found = answer(Choice(criteria=dict.fromkeys("zyxw")), [0.1, 0.4, 0.4, 0.1])
    assert (found.choice, found.confidence) == ("y", pytest.approx(0.2))
    assert list(found.probabilities) == list("zyxw")
    assert answer(Choice(criteria={"only": None}), [1.0]).confidence == 1


def test_a_score_is_the_expected_level():
    found = answer(Score(criteria=["low", {"a": 1}, "high"]), [0.05, 0.15, 0.8])
    assert (found.score, found.confidence) == pytest.approx((1.75, 0.625))
    assert found.legend == {"0": "low", "1": {"a": 1}, "2": "high"}
    assert answer(Score(criteria=["a", "b", "c"]), [0.5, 0, 0.5]).confidence == 0
