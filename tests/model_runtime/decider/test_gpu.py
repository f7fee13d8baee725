"""The fast path on a real GPU. `python -m benchmarks.gpu` runs these first."""

from unittest import mock

import pytest
import torch

from model_runtime.decider.drift import check_drift, check_images, decisions, drift
from model_runtime.decider.load import fp8_obstacle, load_decider
from model_runtime.known_answers import sample_requests
from model_runtime.protocol import ModelError
from tests.model_runtime.decider.cases import IMAGE_REQUESTS, REQUESTS, ask, distance, load, probabilities
from tests.model_runtime.decider.random_checkpoint import RandomCheckpoint
from tests.tiny import FLASH, LARGE
from tests.tiny_llama import SMOLLM2, write_llama_checkpoint

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"),
    pytest.mark.timeout(1200),  # The first load of each geometry compiles and tunes every kernel.
]
FOUR_LAYERS = {"layer_types": FLASH["layer_types"][:4], "vocab_size": 512}


@pytest.fixture(scope="module")
def short_flash(tmp_path_factory):
    return RandomCheckpoint(tmp_path_factory.mktemp("flash") / "m", FLASH | FOUR_LAYERS, "cuda")


def assert_close_to_plain(decider):
    checks = *check_drift(decider, sample_requests(6)), *check_images(decider)
    assert [check for check in checks if not check.passed] == []


def skip_without(precision):
    if precision == "fp8" and (obstacle := fp8_obstacle(torch.device("cuda"))):
        pytest.skip(obstacle)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.03)])
def test_the_gpu_matches_stock_transformers_on_the_cpu(tiny_checkpoint, precision, tolerance):
    from tests.model_runtime.decider.oracle import Oracle

    oracle, decider = Oracle(tiny_checkpoint), load(tiny_checkpoint, device="cuda", precision=precision)
    requests = REQUESTS + IMAGE_REQUESTS
    for request, together in zip(requests, ask(decider, *requests), strict=True):
        for response in together, *ask(decider, request):
            assert distance(oracle.probabilities(request), probabilities(response)) < tolerance


@pytest.mark.parametrize("mode", ["isolated", "cached"])
def test_a_llama_matches_the_plain_path(tmp_path, mode):
    folder = write_llama_checkpoint(tmp_path / "m", cached=True, **SMOLLM2 | {"num_hidden_layers": 4})
    assert all(check.passed for check in check_drift(load(folder, device="cuda", mode=mode), sample_requests(3)))


def test_kept_states_match_the_plain_path(tmp_path):
    decider = load_decider(RandomCheckpoint(tmp_path / "m", FLASH | FOUR_LAYERS, "cuda", cached=True))
    assert_close_to_plain(decider)
    assert decider.stats()["state_cache_hits"] > 0


@pytest.mark.parametrize("precision", ["bfloat16", "fp8"])
def test_flash_heads_match_the_plain_path_and_new_shapes_compile_nothing(short_flash, precision):
    import triton

    skip_without(precision)
    decider = load_decider(short_flash, precision=precision)
    with mock.patch.object(triton.JITFunction, "_do_compile", side_effect=AssertionError):
        assert_close_to_plain(decider)


def test_the_27b_heads_match_the_plain_path(tmp_path):
    assert_close_to_plain(load_decider(RandomCheckpoint(tmp_path / "m", LARGE | FOUR_LAYERS, "cuda")))


@pytest.mark.parametrize("tuning", ["WIDE", "NARROW"])
def test_the_tiles_of_other_cards_match_the_plain_path(short_flash, tuning):
    from model_runtime.decider import fused

    if tuning == "WIDE" and torch.cuda.get_device_properties(0).shared_memory_per_block_optin < fused.WIDE_SHARED_BYTES:
        pytest.skip("this GPU has too little shared memory")
    with mock.patch.object(fused, "choose_tuning", return_value=getattr(fused, tuning)):
        assert_close_to_plain(load_decider(short_flash))


@pytest.mark.parametrize("precision", ["bfloat16", "fp8"])
def test_a_kernel_that_is_wrong_stops_the_start(short_flash, precision):
    from model_runtime.decider.fused import Fused

    skip_without(precision)

    def rotate_backwards(self, heads, weight, cos, sin, rotate=Fused.rotate):
        return rotate(self, heads, weight, cos, -sin)

    with mock.patch.object(Fused, "rotate", rotate_backwards), pytest.raises(ModelError, match=r"disagrees.*rotate"):
        load_decider(short_flash, precision=precision)


def test_running_out_of_memory_halves_the_batch(short_flash):
    decider, requests = load_decider(short_flash), sample_requests(4)[-1:] * 12
    expected, budget = decisions(decider, requests), decider.runner.budget
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**30) / torch.cuda.mem_get_info()[1])
    try:
        assert drift(expected, decisions(decider, requests)).largest < 0.03
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert decider.runner.budget < budget
