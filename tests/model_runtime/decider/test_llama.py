import pytest

from tests.model_runtime.decider.cases import LOCATE_STATES, REQUESTS, ask, distance, load, probabilities
from tests.model_runtime.decider.oracle import LlamaOracle
from tests.tiny_llama import write_llama_checkpoint


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_llama_checkpoint(tmp_path_factory.mktemp("llama") / "model", cached=True)


@pytest.fixture(scope="module")
def oracle(folder):
    return LlamaOracle(folder, folder / "base")


@pytest.mark.parametrize("mode", ["isolated", "separate", "cached"])
def test_probabilities_match_stock_transformers(folder, oracle, mode):
    for request, response in zip(REQUESTS, ask(load(folder, mode=mode), *REQUESTS), strict=True):
        assert distance(oracle.probabilities(request, mode), probabilities(response)) < 1e-4


def test_spans_match_stock_transformers(folder, oracle):
    decider, found = load(folder, mode="isolated"), 0
    for state in LOCATE_STATES:
        (response,) = ask(
            decider, {"state": state, "questions": {name: {"type": "locate"} for name in ("who", "city")}}
        )
        for spans, answer in zip(oracle.spans(state, ["who", "city"]), response.answers.values(), strict=True):
            assert {(span.start, span.end): span.score for span in answer.spans} == pytest.approx(spans, abs=1e-4)
            found += len(spans)
    assert found > 10
