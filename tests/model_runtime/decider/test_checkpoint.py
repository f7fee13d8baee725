import json
import shutil
from unittest import mock

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import Qwen3_5Config, Qwen3_5Model

from model_runtime.decider.checkpoint import Checkpoint
from model_runtime.decider.weights import load_weights
from model_runtime.hub import find_model
from model_runtime.protocol import ModelError
from tests.model_runtime.decider.cases import IMAGE_REQUESTS, QUESTIONS, REQUESTS, ask, load
from tests.model_runtime.decider.random_checkpoint import RandomCheckpoint
from tests.tiny import FLASH, LARGE, write_checkpoint


@pytest.fixture
def folder(tiny_checkpoint, tmp_path):
    return shutil.copytree(tiny_checkpoint, tmp_path / "tiny")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(("geometry", "tensors", "adapted"), [(FLASH, 426, 248), (LARGE, 850, 496)])
def test_both_sizes_read_exactly_the_tensors_of_the_stock_text_model(tmp_path, geometry, tensors, adapted):
    checkpoint = RandomCheckpoint(tmp_path / "m", geometry, "meta")
    load_weights(checkpoint, torch.device("meta"), "bfloat16")
    with torch.device("meta"):
        stock = Qwen3_5Model(Qwen3_5Config.from_pretrained(tmp_path / "m")).state_dict()
    expected = {name: tuple(t.shape) for name, t in stock.items() if name.startswith("language_model.")}
    assert len(expected) == tensors
    assert {name: checkpoint.read[name] for name in expected} == expected
    assert sum(name.endswith("lora_a") for name in checkpoint.read) == adapted


@pytest.mark.parametrize(
    ("file", "changes", "cause"),
    [
        ("joint_config.json", {"version": 3}, r"joint_config.json is not in Decider v1.3's format \(version"),
        ("decision_config.json", {"format_version": 3}, "format_version"),
        ("decision_config.json", {"attention_mode": "causal"}, "attention_mode"),
        ("config.json", {"model_type": "gpt2"}, "model_type"),
        ("tokenizer.json", {"padding": None}, "adapter was trained for another tokenizer.json"),
        ("model.safetensors.index.json", {"weight_map": {}}, "no tensor language_model.embed_tokens.weight"),
    ],
)
def test_another_format_is_refused_by_name(folder, file, changes, cause):
    edit(folder / file, **changes)
    with pytest.raises(ModelError, match=cause):
        load(folder)


def test_missing_cut_and_misshapen_files_are_named(folder):
    save_file({"weight": torch.zeros(255, 7)}, folder / "readout.safetensors")
    with pytest.raises(ModelError, match=r"weight has the shape \(255, 7\), not \(255, 48\)"):
        load(folder)
    shard = folder / "model-00002-of-00002.safetensors"
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(ModelError, match=f"{shard.name} is damaged"):
        load(folder)
    shard.unlink()
    with pytest.raises(ModelError, match=f"it has no {shard.name}"):
        load(folder)


def test_values_that_are_not_finite_are_an_outage_and_not_an_answer(folder):
    save_file(
        {"weight": load_file(folder / "readout.safetensors")["weight"] * torch.inf}, folder / "readout.safetensors"
    )
    with pytest.raises(ModelError, match="not finite"):
        ask(load(folder), REQUESTS[0])


def test_without_the_adapter_locate_is_unanswered_and_decisions_are_the_same(tiny_checkpoint, folder):
    shutil.rmtree(folder / "locate-span")
    request = {"state": "A river.", "questions": QUESTIONS | {"where": {"type": "locate"}}}
    (without,), (whole,) = ask(load(folder), request), ask(load(tiny_checkpoint), request)
    assert without.unanswered == ["where"]
    assert without.answers["spam"].noul == pytest.approx(whole.answers["spam"].noul, abs=1e-6)


@pytest.mark.parametrize("text_config_alone", [False, True])
def test_without_a_vision_tower_text_is_answered_and_images_are_refused(tiny_checkpoint, folder, text_config_alone):
    index, config = folder / "model.safetensors.index.json", folder / "config.json"
    shards = json.loads(index.read_text())["weight_map"]
    edit(index, weight_map={name: file for name, file in shards.items() if not name.startswith("visual.")})
    (folder / "model-vision.safetensors").unlink()
    if text_config_alone:
        config.write_text(json.dumps(json.loads(config.read_text())["text_config"]))
    decider = load(folder)
    response, refusal = ask(decider, REQUESTS[0], IMAGE_REQUESTS[0])
    assert response.answers == ask(load(tiny_checkpoint), REQUESTS[0])[0].answers
    assert (decider.reads_images, refusal.code) == (False, "images_unsupported")
    assert "no vision tower" in refusal.message


def test_a_folders_name_follows_its_weights(tiny_checkpoint, folder, tmp_path):
    other = write_checkpoint(tmp_path / "other" / "tiny", seed=1)
    assert Checkpoint(tiny_checkpoint).name == Checkpoint(folder).name != Checkpoint(other).name


def test_the_hub_is_asked_for_the_pinned_revision_and_for_no_code(folder):
    snapshot = folder.rename(folder.with_name("d06fb3f2d97e0a52325a0d463c450cf0338f44fe"))
    with mock.patch("huggingface_hub.snapshot_download", return_value=str(snapshot)) as download:
        assert find_model("flash") == (snapshot, "perplexity-ai/pplx-decider-flash-v1.3@d06fb3f2")
    assert {call.kwargs["revision"] for call in download.call_args_list} == {snapshot.name}
    assert download.call_args.kwargs["allow_patterns"] == ["*.json", "*.safetensors"]


@pytest.mark.parametrize("name", ["flsh", "./missing", "/no/such/folder"])
def test_a_name_that_is_no_model_lists_the_choices(name):
    with pytest.raises(ModelError, match="give flash, decider, starter"):
        find_model(name)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"precision": "fp8"}, "fp8 needs"), ({"device": "tpu"}, "unknown device"), ({"device": "cuda:99"}, "no device")],
)
def test_an_impossible_device_or_precision_is_an_error(tiny_checkpoint, options, cause):
    with pytest.raises(ModelError, match=cause):
        load(tiny_checkpoint, **options)
