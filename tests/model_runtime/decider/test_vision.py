import json
import math
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize

from model_runtime.cache import Cached
from model_runtime.decider import load as loading
from model_runtime.decider import model as deciding
from model_runtime.decider import vision
from model_runtime.decider.batching import Prompt, PromptImage
from model_runtime.decider.layout import pack
from model_runtime.decider.vision import Tower
from model_runtime.images import ImageError, ImageHeader
from model_runtime.protocol import ModelError, Refusal, Request
from tests.model_runtime.decider.cases import IMAGE_REQUESTS, QUESTIONS, REQUESTS, ask, distance, load, probabilities
from tests.model_runtime.decider.oracle import Oracle
from tests.model_runtime.decider.random_checkpoint import RandomCheckpoint
from tests.model_runtime.pictures import as_url, cut_short, patchwork, picture, png_of, saved
from tests.tiny import FLASH, LARGE

SPAM = {"spam": QUESTIONS["spam"]}


@pytest.fixture(scope="module")
def decider(tiny_checkpoint):
    return load(tiny_checkpoint)


@pytest.fixture(scope="module")
def oracle(tiny_checkpoint):
    return Oracle(tiny_checkpoint)


@pytest.fixture
def folder(tiny_checkpoint, tmp_path):
    return shutil.copytree(tiny_checkpoint, tmp_path / "tiny")


def about(*images):
    return {"state": "A river.", "questions": SPAM, "images": images}


def edit(path, **changes):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes))


@pytest.mark.parametrize(("mode", "stock_mode"), [("isolated", "isolated"), ("separate", "whole")])
def test_a_mixed_batch_matches_stock_transformers(tiny_checkpoint, oracle, mode, stock_mode):
    decider = load(tiny_checkpoint, mode=mode, batch_tokens=32_768)
    first, *responses, last = ask(decider, REQUESTS[0], *IMAGE_REQUESTS, REQUESTS[4])
    assert decider.stats()["batches"] == 1
    for request, response in zip(IMAGE_REQUESTS, responses, strict=True):
        assert distance(oracle.probabilities(request, stock_mode), probabilities(response)) < 1e-4
    for request, response in (REQUESTS[0], first), (REQUESTS[4], last):
        assert distance(oracle.probabilities(request, mode), probabilities(response)) < 1e-4


def test_a_large_image_is_shrunk_as_stock_transformers_shrinks_it(decider, oracle):
    request = about(picture(1920, 1080))
    shrunk, blank = ask(decider, request, about())
    assert shrunk.usage.input_tokens - blank.usage.input_tokens == 53 * 30 + 2
    assert distance(oracle.probabilities(request, "whole"), probabilities(shrunk)) < 1e-4


@settings(max_examples=500)
@given(*[st.integers(1, 300) | st.integers(1, 2000) | st.integers(1, 65_535)] * 2)
def test_an_image_gets_the_size_that_stock_transformers_gives_it(decider, width, height):
    tower, header = decider.runner.weights.tower, ImageHeader("image/png", width, height)
    try:
        expected = smart_resize(height, width, 32, 65_536, 1_638_400)[::-1]
    except ValueError:
        with pytest.raises(ImageError):
            tower.input_size(header)
    else:
        assert tower.input_size(header) == expected


@pytest.mark.parametrize("fault", ["one_axis", "swapped_axes", "swapped_images", "bilinear"])
def test_the_comparison_would_catch_a_wrong_port(tiny_checkpoint, decider, fault):
    faulty = Oracle(tiny_checkpoint, fault).probabilities(IMAGE_REQUESTS[3])
    assert distance(faulty, probabilities(ask(decider, IMAGE_REQUESTS[3])[0])) > 1e-3


@settings(max_examples=30)
@given(st.lists(st.lists(st.tuples(st.integers(1, 7), st.integers(1, 7)), max_size=3), min_size=1, max_size=3))
def test_packed_positions_are_those_of_stock_transformers(decider, oracle, prompt_grids):
    prompts = []
    for grids in prompt_grids:
        counts = [rows * columns for rows, columns in grids]
        context = decider.prompter.context(*decider.prompter.encode_states(["A river."]), counts)
        starts = decider.prompter.image_starts(counts)
        images = tuple(PromptImage(start, *grid, None) for start, grid in zip(starts, grids, strict=True))
        prompts.append(Prompt(context, [[1, 2], [3]], images))
    layout = pack(prompts, 1, 64).layout()
    is_image = layout.tokens == oracle.whole.config.image_token_id
    assert layout.image_tokens.tolist() == is_image.nonzero()[:, 0].tolist()
    contexts, blocks = layout.contexts.bounds.tolist(), layout.blocks.bounds.tolist()
    for number, grids in enumerate(prompt_grids):
        stock_grids = torch.tensor([(1, 2 * rows, 2 * columns) for rows, columns in grids])
        for block in 2 * number, 2 * number + 1:
            tokens = [*range(*contexts[number : number + 2]), *range(*blocks[block : block + 2])]
            expected, _ = oracle.whole.get_rope_index(layout.tokens[None, tokens], is_image[None, tokens], stock_grids)
            assert layout.positions[tokens].T.tolist() == expected[:, 0].tolist()


def test_the_tower_reads_each_image_once_however_the_work_is_cut(tiny_checkpoint, monkeypatch):
    whole = ask(load(tiny_checkpoint, mode="separate", batch_tokens=32_768), *IMAGE_REQUESTS)
    monkeypatch.setattr(deciding, "IMAGES_IN_HAND", 4)
    monkeypatch.setattr(vision, "PASS_TOKENS", 100)
    decider = load(tiny_checkpoint, mode="separate", batch_tokens=500)
    with mock.patch.object(Tower, "_patches", autospec=True, side_effect=Tower._patches) as patches:
        in_pieces = ask(decider, *IMAGE_REQUESTS)
    assert patches.call_count == 6
    assert all(distance(probabilities(a), probabilities(b)) < 1e-5 for a, b in zip(whole, in_pieces, strict=True))
    runs = deciding.by_images_in_hand([Request.model_validate(request) for request in IMAGE_REQUESTS + REQUESTS])
    assert [len(run) for run in runs] == [3, 6]


def test_running_out_of_memory_in_the_tower_halves_the_batch(decider):
    def embed(tower, images, embed=Tower.embed):
        if len(images) > 2:
            raise torch.OutOfMemoryError
        return embed(tower, images)

    with mock.patch.object(Tower, "embed", embed):
        halved = ask(decider, *IMAGE_REQUESTS)
    for expected, response in zip(ask(decider, *IMAGE_REQUESTS), halved, strict=True):
        assert distance(probabilities(expected), probabilities(response)) < 1e-5


def test_images_count_toward_the_token_limit_and_go_with_each_half_of_the_questions(decider, oracle):
    request = IMAGE_REQUESTS[0]
    seen, unseen = (response.usage.input_tokens for response in ask(decider, request, request | {"images": []}))
    assert seen - unseen == 10 * 7 + 2

    (halved,) = ask(replace(decider, max_tokens=seen - 1), request)
    items = list(QUESTIONS.items())
    first, second = (oracle.probabilities(request | {"questions": dict(half)}) for half in (items[:2], items[2:]))
    assert distance(first | second, probabilities(halved)) < 1e-4

    with mock.patch.object(deciding, "decode_image", side_effect=AssertionError):
        (refusal,) = ask(replace(decider, max_tokens=1600), about(picture(1280, 1280)))
    assert refusal.code == "too_long"
    assert "with the images; the maximum context length is 1,600" in refusal.message


def test_a_bad_image_is_refused_and_the_rest_of_the_batch_goes_on(decider):
    good = picture(64, 64)
    causes = {
        cut_short(): "the image is damaged or cut short",
        as_url(png_of(9000, 9000)): "9,000 x 9,000 pixels is over the limit",
        as_url(saved(patchwork(9, 9), "GIF")): "not a PNG, JPEG or WebP image",
        picture(402, 2): "one side is over 200 times as long",
    }
    before, *refusals, after = ask(decider, about(good), *(about(good, url) for url in causes), about(good))
    for refusal, cause in zip(refusals, causes.values(), strict=True):
        assert refusal.code == "bad_image"
        assert refusal.message.startswith(f"image 2: {cause}")
    alone = probabilities(ask(decider, about(good))[0])
    assert distance(alone, probabilities(before)) < 1e-5 and distance(alone, probabilities(after)) < 1e-5


def test_a_path_is_not_opened_even_where_validation_is_skipped(decider, tmp_path):
    patchwork(64, 64).save(tmp_path / "a.png")
    questions = Request.model_validate(about()).questions
    (refusal,) = decider.decide([Request.model_construct(state="", questions=questions, images=(f"{tmp_path}/a.png",))])
    assert "paths are not opened" in refusal.message


def test_a_photograph_stored_on_its_side_is_read_upright(decider):
    upright, exif = patchwork(500, 150), Image.Exif()
    exif[0x0112] = 6
    sideways = saved(upright.transpose(Image.Transpose.ROTATE_90), exif=exif)
    assert ask(decider, about(as_url(sideways))) == ask(decider, about(as_url(saved(upright))))


def test_the_cache_tells_images_and_their_order_apart(decider):
    cached, (a, b) = Cached(decider, 10), IMAGE_REQUESTS[3]["images"]
    requests = about(), about(a), about(b), about(a, b), about(b, a)
    first = ask(cached, *requests)
    assert len({response.answers["spam"].noul for response in first}) == 5
    assert (ask(cached, *requests), cached.hits, cached.reads_images) == (first, 5, True)


def test_the_checkpoints_own_processor_settings_are_used(folder):
    settings = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}
    size = {"shortest_edge": 10_000, "longest_edge": 2**24}
    edit(folder / "processor_config.json", image_processor=settings | {"size": size}, video_processor={})
    edit(folder / "decision_config.json", max_pixels=50_000)
    oracle = Oracle(folder, size=size | {"longest_edge": 50_000}, **settings)
    request = about(picture(40, 90), picture(700, 300))
    assert distance(oracle.probabilities(request), probabilities(ask(load(folder), request)[0])) < 1e-4


@pytest.mark.parametrize("cause", ["has no vision tower", "processor_config.json .*resample", "needs transformers"])
def test_a_decider_that_cannot_see_says_why_and_still_reads_text(folder, monkeypatch, cause):
    index = folder / "model.safetensors.index.json"
    if "tower" in cause:
        shards = json.loads(index.read_text())["weight_map"]
        edit(index, weight_map={name: file for name, file in shards.items() if not name.startswith("visual.")})
    elif "resample" in cause:
        edit(folder / "processor_config.json", image_processor={"resample": 2})
    else:
        monkeypatch.setattr(vision, "find_spec", lambda name: None)
    decider = load(folder)
    refusal, response = ask(decider, IMAGE_REQUESTS[0], about())
    assert (decider.reads_images, refusal.code, list(response.answers)) == (False, "images_unsupported", ["spam"])
    assert re.search(cause, refusal.message)


def test_a_gpu_keeps_room_for_the_tower_or_reads_text_alone(tmp_path):
    checkpoint = RandomCheckpoint(tmp_path / "m", FLASH, "meta")
    weights = loading.load_weights(checkpoint, torch.device("meta"), "bfloat16")

    def obstacle(free_gib):
        memory = {"mem_get_info": lambda device: (int(free_gib * 2**30), 2**40), "memory_reserved": lambda device: 0}
        with (
            mock.patch.multiple(
                loading, find_device=lambda name: torch.device("cuda"), load_weights=lambda *_: weights
            ),
            mock.patch.multiple(torch.cuda, get_per_process_memory_fraction=lambda device: 1, **memory),
        ):
            return loading.load_decider(checkpoint, precision="float32").vision_obstacle

    assert obstacle(9) is None
    assert "no memory left for the vision tower" in obstacle(8.3)


def test_damaged_tower_weights_are_an_outage_for_images_alone(folder):
    (folder / "model-vision.safetensors").write_bytes(b"damaged")
    decider = load(folder)
    with pytest.raises(ModelError, match=r"model-vision\.safetensors is damaged"):
        ask(decider, IMAGE_REQUESTS[0])
    assert not isinstance(ask(decider, about())[0], Refusal)


def test_threads_that_bring_the_first_images_load_the_tower_once(tiny_checkpoint):
    decider = load(tiny_checkpoint)
    with (
        mock.patch.object(Tower, "_read_model", autospec=True, side_effect=Tower._read_model) as read,
        ThreadPoolExecutor(4) as threads,
    ):
        first, *others = threads.map(lambda _: ask(decider, IMAGE_REQUESTS[0]), range(4))
    assert (read.call_count, others) == (1, [first] * 3)


def test_text_and_a_refused_image_load_no_tower(tiny_checkpoint):
    script = f"""
import sys, tamis
model = tamis.load({str(tiny_checkpoint)!r}, device="cpu")
(response,) = model.decide([tamis.Request(state="A river.", questions={SPAM!r})])
print(model.reads_images, list(response.answers), sorted({{"transformers", "PIL"}} & sys.modules.keys()))
(refusal,) = model.decide([tamis.Request(**{about(cut_short())!r})])
print(refusal.code, "transformers" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True ['spam'] []\nbad_image False\n"


def test_bfloat16_stays_close(tiny_checkpoint, oracle):
    (response,) = ask(load(tiny_checkpoint, precision="bfloat16"), IMAGE_REQUESTS[2])
    assert 0 < distance(oracle.probabilities(IMAGE_REQUESTS[2]), probabilities(response)) < 0.03


@pytest.mark.parametrize(("geometry", "tensors"), [(FLASH, 297), (LARGE, 333)])
def test_the_released_towers_run_without_reading_anything_back_from_their_device(tmp_path, geometry, tensors):
    """A meta tensor has no values to read, and cannot be mixed with one that was left on the host."""
    checkpoint = RandomCheckpoint(tmp_path / "m", geometry, "meta")
    tower = Tower(checkpoint, torch.device("meta"), torch.bfloat16)
    tower.load()
    assert len(checkpoint.read) == tensors
    assert tower.weight_bytes() == pytest.approx(2 * sum(map(math.prod, checkpoint.read.values())), rel=0.01)
    images = [PromptImage(0, rows, 40, np.zeros((32 * rows, 1280, 3), np.uint8)) for rows in (25, 3)]
    embeddings = tower.embed(images)
    assert [embeddings[image].shape for image in images] == [(n, geometry["hidden_size"]) for n in (1000, 120)]
    assert {(rows.device.type, rows.dtype) for rows in embeddings.values()} == {("meta", torch.bfloat16)}
