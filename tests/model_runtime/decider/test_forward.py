import pytest

from tests.model_runtime.decider.cases import LOCATE_STATES, QUESTIONS, REQUESTS, ask, distance, load, probabilities
from tests.model_runtime.decider.oracle import Oracle
from tests.tiny import TINY, write_checkpoint

LOCATE = {"person": {"type": "locate"}, "place": {"type": "locate", "instructions": "a city or a river"}}


@pytest.fixture(scope="module")
def decider(tiny_checkpoint):
    return load(tiny_checkpoint)


@pytest.fixture(scope="module")
def oracle(tiny_checkpoint):
    return Oracle(tiny_checkpoint)


@pytest.mark.parametrize("mode", ["isolated", "separate"])
def test_probabilities_match_stock_transformers(tiny_checkpoint, oracle, mode):
    responses = ask(load(tiny_checkpoint, mode=mode), *REQUESTS)
    for request, response in zip(REQUESTS, responses, strict=True):
        assert distance(oracle.probabilities(request, mode), probabilities(response)) < 1e-4
        assert response.usage.sequences == (1 if mode == "isolated" else len(QUESTIONS))


@pytest.mark.parametrize("fault", ["causal", "window", "state", "positions", "peers"])
def test_the_comparison_would_catch_a_wrong_port(tiny_checkpoint, decider, fault):
    faulty = Oracle(tiny_checkpoint, fault).probabilities(REQUESTS[0])
    assert distance(faulty, probabilities(ask(decider, REQUESTS[0])[0])) > 1e-2


def test_a_model_may_end_on_a_delta_net_layer(tmp_path):
    folder = write_checkpoint(tmp_path / "m", TINY | {"layer_types": ["full_attention", "linear_attention"]})
    assert distance(Oracle(folder).probabilities(REQUESTS[0]), probabilities(ask(load(folder), REQUESTS[0])[0])) < 1e-4


def test_all_255_options_use_the_stored_codes(decider, oracle):
    request = {"state": "s", "questions": {"q": {"type": "choice", "criteria": dict.fromkeys(map(str, range(255)))}}}
    assert distance(oracle.probabilities(request), probabilities(ask(decider, request)[0])) < 1e-4


def test_an_answer_does_not_depend_on_its_batch(tiny_checkpoint, decider):
    together = ask(decider, *REQUESTS)
    in_small_batches = ask(load(tiny_checkpoint, batch_tokens=400), *REQUESTS[::-1])[::-1]
    for request, *responses in zip(REQUESTS, together, in_small_batches, strict=True):
        alone = probabilities(ask(decider, request)[0])
        assert all(distance(alone, probabilities(response)) < 1e-5 for response in responses)


def test_questions_that_do_not_fit_together_are_halved(tiny_checkpoint, decider, oracle):
    whole = ask(decider, REQUESTS[0])[0].usage.input_tokens
    (response,) = ask(load(tiny_checkpoint, max_tokens=whole - 1), REQUESTS[0])
    items = list(QUESTIONS.items())
    first, second = (oracle.probabilities(REQUESTS[0] | {"questions": dict(half)}) for half in (items[:2], items[2:]))
    assert response.usage.sequences == 2
    assert distance(first | second, probabilities(response)) < 1e-4


def test_bfloat16_on_a_cpu_stays_close(tiny_checkpoint, oracle):
    (response,) = ask(load(tiny_checkpoint, precision="bfloat16"), REQUESTS[0])
    assert 0 < distance(oracle.probabilities(REQUESTS[0]), probabilities(response)) < 0.03


def test_spans_match_the_oracle_in_code_points(decider, oracle):
    responses = ask(decider, *({"state": state, "questions": LOCATE} for state in LOCATE_STATES))
    found = 0
    for state, response in zip(LOCATE_STATES, responses, strict=True):
        expected = oracle.spans(state, ["person", "a city or a river"])
        for spans, answer in zip(expected, response.answers.values(), strict=True):
            assert [(span.start, span.end) for span in answer.spans] == sorted(spans)
            assert [span.score for span in answer.spans] == pytest.approx([spans[at] for at in sorted(spans)], abs=1e-4)
            assert all(span.text == state[span.start : span.end] for span in answer.spans)
            found += len(spans)
    assert found > 10


@pytest.mark.parametrize("mode", ["isolated", "separate"])
def test_decisions_and_locate_do_not_disturb_each_other(tiny_checkpoint, mode):
    decider, state = load(tiny_checkpoint, mode=mode), LOCATE_STATES[0]
    questions = {"person": LOCATE["person"]} | QUESTIONS | {"place": LOCATE["place"]}
    (mixed,), (decided,), (located,) = (
        ask(decider, {"state": state, "questions": each}) for each in (questions, QUESTIONS, LOCATE)
    )
    assert list(mixed.answers) == list(questions)
    assert mixed.answers == decided.answers | located.answers
    assert mixed.usage.input_tokens == decided.usage.input_tokens + located.usage.input_tokens
    assert located.usage.sequences == 1
