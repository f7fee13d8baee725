import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from model_runtime.student.encoder import Granite
from model_runtime.student.passages import (
    LINE_BREAK,
    STEP,
    best_stretches,
    in_steps,
    line_around,
    passage_at,
    token_ids,
    tokens_with_offsets,
)


@pytest.fixture(scope="module")
def encoder():
    return Granite()


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text(max_size=80))
def test_tokens_are_the_same_with_offsets_and_stay_in_order(encoder, text):
    ids, offsets = tokens_with_offsets(encoder, text)
    assert (ids.tolist() or [LINE_BREAK]) == token_ids(encoder, text).tolist()
    assert (np.diff(offsets[:, 0]) >= 0).all() and (offsets <= len(text)).all()


@pytest.mark.parametrize("length", [1, 15, 16, 32, 33, 200])
def test_every_token_is_in_the_passage_of_some_stretch(length):
    ids = np.arange(10, 10 + length)
    stretches = len(in_steps(ids)) - 1
    assert stretches == max(1, -(-length // STEP) - 1)
    assert {int(token) for stretch in range(stretches) for token in passage_at(ids, stretch)} == set(ids.tolist())


def test_a_line_is_cut_at_its_breaks_or_at_the_length_of_a_passage():
    ids = np.array([10, 11, LINE_BREAK, 12, 13, 14, LINE_BREAK, 15])
    assert [line_around(ids, place).tolist() for place in (0, 4, 7)] == [[10, 11, 2], [12, 13, 14, 2], [15]]
    assert line_around(np.arange(10, 500), 100).tolist() == list(range(82, 138))


def test_the_bar_rises_for_later_stretches_and_overlapping_ones_are_left_out():
    scores = np.array([5, 4, -9, 0.5, -9, 3, -9, 0.4, -9, 2])
    assert list(best_stretches(scores, [0])) == [0, 5, 9, 3, 7]
    assert list(best_stretches(scores, [0, 0, 1])) == [0, 5, 9]
    assert list(best_stretches(scores, [6])) == []
