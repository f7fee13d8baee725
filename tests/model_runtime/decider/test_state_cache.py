from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest import mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import tamis
from model_runtime.decider import runner
from model_runtime.decider.batching import Prompt
from model_runtime.decider.drift import check_fast_path
from model_runtime.decider.layout import dense
from model_runtime.decider.runner import Runner
from model_runtime.decider.state_cache import Reuse
from model_runtime.protocol import ModelError
from tests.model_runtime.decider.cases import (
    IMAGE_REQUESTS,
    LOCATE_STATES,
    QUESTIONS,
    REQUESTS,
    STATES,
    ask,
    distance,
    load,
    probabilities,
    stored_bytes,
)
from tests.model_runtime.decider.faults import Sound, stand_in
from tests.model_runtime.decider.oracle import Oracle
from tests.model_runtime.pictures import picture
from tests.tiny import write_checkpoint


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("cached") / "model", cached=True)


@pytest.fixture(scope="module")
def uncached(folder):
    return load(folder, state_cache_bytes=0)


def about(state, *names, **more):
    return {"state": state, "questions": {name: QUESTIONS[name] for name in names or QUESTIONS}, **more}


def assert_as_if_alone(uncached, requests, responses):
    for request, response in zip(requests, responses, strict=True):
        (alone,) = ask(uncached, request)
        assert distance(probabilities(alone), probabilities(response)) < 1e-5
        assert response.usage == alone.usage


def test_only_a_checkpoint_that_was_trained_for_it_takes_the_mode(folder, tiny_checkpoint):
    modes = [tamis.load(str(path), device="cpu", cache_size=0).mode for path in (folder, tiny_checkpoint)]
    assert modes == ["cached", "isolated"]
    with pytest.raises(ModelError, match="was not trained for --mode cached"):
        tamis.load(str(tiny_checkpoint), device="cpu", mode="cached")


def test_new_and_kept_states_match_stock_transformers_asked_one_question_at_a_time(folder):
    decider, oracle = load(folder, batch_tokens=32_768), Oracle(folder)
    requests = [REQUESTS[0], IMAGE_REQUESTS[2], REQUESTS[1], REQUESTS[3]]
    expected = [oracle.probabilities(request, "cached") for request in requests]
    for count, hits in (2, 0), (4, 2), (4, 6):
        for wanted, response in zip(expected, ask(decider, *requests[:count]), strict=False):
            assert distance(wanted, probabilities(response)) < 1e-4
        assert decider.stats()["state_cache_hits"] == hits
    assert distance(expected[0], oracle.probabilities(requests[0], "separate")) > 1e-2


@settings(max_examples=10, deadline=None)
@given(
    calls=st.lists(
        st.lists(st.tuples(st.sampled_from(STATES[:4]), st.sampled_from(list(QUESTIONS))), min_size=1, max_size=4),
        min_size=2,
        max_size=3,
    ),
    max_bytes=st.integers(1, 500_000),
    batch_tokens=st.sampled_from([200, 2048]),
)
def test_answers_never_depend_on_the_cache_which_keeps_its_bound(uncached, calls, max_bytes, batch_tokens):
    plain = uncached.runner
    decider = replace(uncached, runner=Runner(plain.weights, [plain.operations[False]], batch_tokens, max_bytes))
    for call in calls:
        requests = [about(*asked) for asked in call]
        assert_as_if_alone(uncached, requests, ask(decider, *requests))
        assert decider.runner.states.used_bytes == stored_bytes(decider.runner.states) <= max_bytes


def test_a_state_is_read_once_in_a_batch_and_not_at_all_later(folder):
    decider, requests = load(folder), [about(STATES[4], name) for name in QUESTIONS]
    whole = ask(load(folder), about(STATES[4]))[0].usage.input_tokens
    ask(decider, *requests)
    assert decider.stats()["tokens"] == whole
    ask(decider, *requests)
    assert decider.stats()["tokens"] == 2 * whole - len(
        decider.plan([tamis.Request(**requests[0])])[0][0].prompts[0].context
    )


def test_questions_that_do_not_fit_together_keep_their_answers(folder, uncached):
    requests = [about(STATES[0]), about(STATES[0], "safe", "spam")]
    limit = ask(uncached, requests[0])[0].usage.input_tokens - 1
    for request, response in zip(requests, ask(load(folder, max_tokens=limit), *requests), strict=True):
        assert distance(probabilities(ask(uncached, request)[0]), probabilities(response)) < 1e-5


def test_the_least_recently_used_state_goes(folder):
    measuring = load(folder)
    ask(measuring, about("1", "spam"))
    decider, hits = load(folder, state_cache_bytes=2 * measuring.stats()["state_cache_bytes"]), []
    for state in "121312":
        ask(decider, about(state, "spam"))
        hits.append(decider.stats()["state_cache_hits"])
    assert hits == [0, 0, 1, 1, 2, 2]


def test_images_their_shapes_and_their_order_are_in_the_key(folder, uncached):
    decider, first, second = load(folder), picture(256, 256, seed=1), picture(256, 256, seed=2)
    choices = [[], [first], [second], [first, second], [second, first], [picture(512, 128)], [picture(128, 512)]]
    requests = [about("A page.", "topic", images=images) for images in choices]
    assert_as_if_alone(uncached, requests, ask(decider, *requests))
    assert decider.stats()["state_cache_hits"] == 0
    with mock.patch.object(decider.runner.weights.tower, "embed", side_effect=AssertionError):
        assert_as_if_alone(uncached, requests, ask(decider, *requests))


def test_spans_do_not_depend_on_the_other_questions(uncached):
    questions = {"person": {"type": "locate"}, "place": {"type": "locate"}}
    (both,) = ask(uncached, {"state": LOCATE_STATES[0], "questions": questions})
    for name, question in questions.items():
        (alone,) = ask(uncached, {"state": LOCATE_STATES[0], "questions": {name: question}})
        found, expected = (
            {(span.start, span.end): span.score for span in r.answers[name].spans} for r in (both, alone)
        )
        assert found == pytest.approx(expected, abs=1e-5)
    assert any(answer.spans for answer in both.answers.values())


def test_a_pass_that_fails_leaves_no_half_state(folder, uncached):
    decider, request = load(folder), about(STATES[0])
    with mock.patch.object(runner.Runner, "_queue", side_effect=RuntimeError), pytest.raises(ModelError):
        ask(decider, request)
    assert decider.stats()["state_cache_bytes"] == 0
    assert_as_if_alone(uncached, [request], ask(decider, request))


def test_threads_share_a_small_cache(folder, uncached):
    decider, requests = load(folder, state_cache_bytes=250_000), [about(str(n % 3), "spam") for n in range(12)]
    with ThreadPoolExecutor(4) as threads:
        responses = list(threads.map(lambda request: ask(decider, request)[0], requests))
    assert_as_if_alone(uncached, requests, responses)
    assert 0 < stored_bytes(decider.runner.states) == decider.runner.states.used_bytes <= 250_000


def test_a_kept_state_that_is_read_back_wrongly_stops_the_start(folder):
    def forgotten(self, layer, read=Reuse.recurrent_states):
        return torch.zeros_like(read(self, layer)) if self.held else None

    decider = stand_in(load(folder), "bfloat16", Sound)
    with mock.patch.object(Reuse, "recurrent_states", forgotten), pytest.raises(ModelError, match=r"bfloat16\.alone"):
        check_fast_path(decider)


@pytest.mark.parametrize("cached", [False, True])
def test_the_dense_form_says_who_sees_whom(cached):
    found = dense(Prompt([1, 2], [[3, 4], [5]], cached=cached))
    state = [1, 1, 0, 0, 0] if cached else [1, 1, 1, 1, 1]
    assert found.visible.tolist() == [state, state, [1, 1, 1, 1, 0], [1, 1, 1, 1, 0], [1, 1, 0, 0, 1]]
    assert (found.positions[:, 0].tolist(), found.markers.tolist()) == ([0, 1, 2, 3, 2], [3, 4])
