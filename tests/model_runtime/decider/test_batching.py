from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from model_runtime.decider import runner
from model_runtime.decider.batching import Prompt, batches, split
from model_runtime.decider.layout import Capacity, pack
from model_runtime.protocol import ModelError
from tests.model_runtime.decider.cases import REQUESTS, ask, distance, load, probabilities

PARTS = st.integers(1, 140).map(lambda size: [1] * size)
PROMPTS = st.builds(Prompt, PARTS, st.lists(PARTS, min_size=1, max_size=6), st.just(()))


@given(st.lists(st.integers(1, 500)), st.integers(1, 700))
def test_each_sequence_is_in_one_batch_within_the_budget(lengths, budget):
    made = list(batches(lengths, budget))
    assert sorted(index for batch in made for index in batch) == list(range(len(lengths)))
    assert all(len(batch) == 1 or sum(lengths[index] for index in batch) <= budget for batch in made)


@given(PROMPTS, st.integers(280, 600))
def test_splitting_keeps_the_questions_in_order_within_the_limit(prompt, limit):
    parts = split(prompt, limit)
    assert [block for part in parts for block in part.blocks] == prompt.blocks
    assert all(part.length <= limit for part in parts)


@given(st.lists(PROMPTS, min_size=1, max_size=4), st.sampled_from([4, 6]), st.integers(0, 130))
def test_a_graphs_tables_hold_any_batch_that_it_accepts(prompts, group, spare):
    tokens, blocks = sum(prompt.length for prompt in prompts), sum(len(prompt.blocks) for prompt in prompts)
    capacity = Capacity(tokens + spare, len(prompts), blocks)
    assert pack(prompts, group, 64, capacity).shapes == pack([Prompt([0], [[0]])], group, 64, capacity).shapes


def test_a_blocks_window_and_positions_go_on_from_its_context():
    layout = pack([Prompt([1, 2], [[3], [4, 5]]), Prompt([6], [[7]])], 1, 64).layout()
    seen = torch.cat([layout.tokens, torch.tensor([0])])[layout.window]
    assert layout.tokens.tolist() == [1, 2, 6, 3, 4, 5, 7]
    assert layout.positions.T.tolist() == [[0, 1, 0, 2, 2, 3, 1]] * 3
    assert seen.tolist() == [[0, 0, 0], [0, 0, 1], [0, 0, 0], [0, 1, 2], [0, 1, 2], [1, 2, 4], [0, 0, 6]]


def test_out_of_memory_halves_the_batch_until_one_sequence_is_left(tiny_checkpoint):
    decider, forward = load(tiny_checkpoint, batch_tokens=10_000), runner.forward
    expected = ask(decider, *REQUESTS)

    def holding(tokens):
        def limited(weights, ops, layout, *rest):
            if len(layout.tokens) > tokens:
                raise torch.OutOfMemoryError
            return forward(weights, ops, layout, *rest)

        return mock.patch.object(runner, "forward", limited)

    with holding(max(response.usage.input_tokens for response in expected)):
        for a, b in zip(expected, ask(decider, *REQUESTS), strict=True):
            assert distance(probabilities(a), probabilities(b)) < 1e-5
    assert decider.runner.budget < 10_000
    with holding(10), pytest.raises(ModelError, match="no memory left"):
        ask(decider, *REQUESTS)
