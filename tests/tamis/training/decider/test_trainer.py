import json
import logging
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from model_runtime.decider.checkpoint import ADAPTER, READOUT, SPAN_HEAD, Checkpoint
from model_runtime.decider.load import load_decider
from model_runtime.images import solid_image
from model_runtime.protocol import ModelError, Request
from tamis.training.decider import merging
from tamis.training.decider.predictions import predict
from tamis.training.decider.settings import Recipe
from tamis.training.decider.teacher import with_teachers_targets
from tamis.training.decider.trainer import train
from tests.model_runtime.pictures import as_url, cut_short, saved
from tests.tamis.training.decider import two_processes
from tests.tamis.training.decider.toy_tasks import (
    QUICK,
    RIVER,
    accuracy,
    decided,
    example,
    number_examples,
    river_examples,
    served,
    trained,
)
from tests.tiny import TINY, write_checkpoint
from tests.tiny_llama import write_generative, write_llama_checkpoint

UNSEEN = river_examples(20, seed=2)


@pytest.fixture(scope="module")
def generative(tmp_path_factory):
    return write_generative(tmp_path_factory.mktemp("bases") / "generative")


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return write_llama_checkpoint(tmp_path_factory.mktemp("bases") / "llama")


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    geometry = TINY | {"layer_types": ["linear_attention", "full_attention"]}
    folder = write_checkpoint(tmp_path_factory.mktemp("bases") / "qwen", geometry)
    (folder / "processor_config.json").write_text(json.dumps({"image_processor": {"size": {"shortest_edge": 1}}}))
    return folder


def weights(folder):
    files = {READOUT, *Checkpoint(folder).shards.values()}
    return {name: tensor.float() for file in files for name, tensor in load_file(folder / file).items()}


def test_a_generative_model_learns_decisions_and_then_locate(generative, tmp_path):
    development, output = river_examples(8, seed=1), tmp_path / "out"
    result = trained(generative, output, river_examples(160) + number_examples(240), development)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert accuracy(output, UNSEEN) >= 0.9
    located = predict(served(output), number_examples(20, seed=2)).located
    matched, labelled, found = np.sum([row.counts for row in located], 0)
    assert 2 * matched / (labelled + found) >= 0.9

    served_loss = np.mean([row.loss for row in decided(output, development)])
    assert result.merge_losses[result.merge_weight] == pytest.approx(served_loss, abs=1e-4)
    assert (output / READOUT).stat().st_mode == (output / "config.json").stat().st_mode


def test_qwen_learns_from_images_in_the_cached_mode(qwen, tmp_path):
    images = {
        True: as_url(saved(Image.new("RGB", (192, 192), "red"))),
        False: as_url(saved(Image.new("RGB", (192, 192), "blue"))),
    }
    examples = [example("page", {"red": RIVER}, {"red": red}, images=[image]) for red, image in images.items()]
    trained(qwen, tmp_path / "out", examples * 20, examples * 4, batch_size=2, cached_state=True)
    assert served(tmp_path / "out").mode == "cached"
    assert max([row.loss for row in decided(tmp_path / "out", examples)]) < 0.3


def test_full_fine_tuning_learns_and_moves_the_norms_too(generative, tmp_path):
    trained(generative, tmp_path / "out", river_examples(160), method="full", learning_rate=3e-3)
    assert accuracy(tmp_path / "out", UNSEEN) >= 0.9
    before = load_file(generative / "model.safetensors")["model.norm.weight"]
    assert not torch.equal(weights(tmp_path / "out")["language_model.norm.weight"], before.float())


def test_a_generative_qwen_keeps_its_tower_and_the_rows_of_its_codes(qwen, tmp_path):
    base = tmp_path / "base"
    base.mkdir()
    for name in "config.json", "tokenizer.json", "tokenizer_config.json":
        shutil.copy(qwen / name, base)
    tensors = {f"model.{name}": tensor for name, tensor in weights(qwen).items() if name.count(".") > 1}
    head = torch.randn(512, 48).bfloat16()
    save_file(tensors | {"lm_head.weight": head, "mtp.fc.weight": torch.zeros(2)}, base / "model.safetensors")
    result = train(Recipe(model=str(base), output=tmp_path / "out", **QUICK), UNSEEN[:2], UNSEEN[2:4])
    token_ids = json.loads((result.base / "decision_config.json").read_text())["token_ids"]
    assert torch.equal(load_file(result.base / READOUT)["weight"], head[token_ids])
    assert weights(result.folder).keys() == weights(qwen).keys() - {"unused.weight"}
    assert served(result.folder).reads_images


@pytest.mark.parametrize("method", ["lora", "full"])
def test_runs_are_averaged_and_merged_with_their_weight(llama, tmp_path, method):
    settings = {"method": method, "learning_rate": 0.1, "batch_size": 2, "drop_locate": True}
    for seed in 0, 1:
        trained(llama, tmp_path / str(seed), UNSEEN[:6], UNSEEN[:2], seed=seed, **settings)
    trained(llama, tmp_path / "both", UNSEEN[:6], UNSEEN[:2], runs=2, merge_weight=[0.5], **settings)
    base, first, second, both = map(weights, [llama, tmp_path / "0", tmp_path / "1", tmp_path / "both"])
    name = "language_model.layers.0.mlp.up_proj.weight"
    expected = 0.5 * ((first[name] + second[name]) / 2 - base[name])
    assert (both[name] - base[name] - expected).norm() < 0.15 * expected.norm()
    assert (first[name] - second[name]).norm() > expected.norm()


def test_what_the_base_could_do_holds_the_merge_weight_down(llama, tmp_path, monkeypatch):
    """The general tasks are the river's, which the base knows and the new labels contradict."""
    trained(llama, tmp_path / "base", river_examples(160), UNSEEN, drop_locate=True)
    contrary = [example(one.request.state, {"river": RIVER}, {"river": True}) for one in UNSEEN]

    def weight(name, general):
        monkeypatch.setattr(merging, "general_examples", lambda: general)
        return trained(
            tmp_path / "base", tmp_path / name, contrary * 2, contrary[:2], merge_weight=[0.01, 1]
        ).merge_weight

    assert weight("free", []) == 1
    assert weight("held", UNSEEN) == 0.01


@pytest.mark.parametrize("family", ["llama", "qwen"])
def test_locate_finds_what_it_did_after_the_decisions_are_tuned(family, request, tmp_path):
    base, output = request.getfixturevalue(family), tmp_path / "out"
    result = trained(base, output, UNSEEN, batch_size=4, learning_rate=0.05)
    assert result.locate.startswith("Locate is the base's")

    def scores(folder):
        checkpoint = Checkpoint(folder)
        checkpoint.locate = checkpoint.locate.model_copy(update={"threshold": 1e-9})
        asked = Request(state="QZXJK", questions={"place": {"type": "locate"}})
        [response] = load_decider(checkpoint, device="cpu").decide([asked])
        return np.array([np.log(span.score / (1 - span.score)) for span in response.answers["place"].spans])

    kept = np.abs(scores(output) - scores(base)).max()
    shutil.copytree(base / "locate-span", output / "locate-span", dirs_exist_ok=True)
    assert kept < 0.1 * np.abs(scores(output) - scores(base)).max()


def test_full_fine_tuning_never_leaves_locate_on_other_weights(llama, tmp_path):
    with pytest.raises(ValueError, match="--drop-locate"):
        trained(llama, tmp_path / "out", UNSEEN[:2], method="full")
    assert not any(tmp_path.iterdir())
    assert "dropped" in trained(llama, tmp_path / "out", UNSEEN[:2], method="full", drop_locate=True).locate
    assert Checkpoint(tmp_path / "out").locate is None


def test_training_locate_goes_on_from_the_adapter_and_leaves_the_decisions(llama, tmp_path):
    trained(llama, tmp_path / "out", number_examples(4), [], learning_rate=1e-6)
    for file in READOUT, "decision_config.json", *Checkpoint(llama).shards.values():
        assert (tmp_path / "out" / file).read_bytes() == (llama / file).read_bytes()
    before, after = (load_file(folder / SPAN_HEAD) for folder in (llama, tmp_path / "out"))
    torch.testing.assert_close(after, before, atol=1e-4, rtol=0)


def test_a_student_moves_towards_its_teacher(llama, tmp_path):
    teacher = served(write_llama_checkpoint(tmp_path / "teacher", seed=5))
    taught = with_teachers_targets(UNSEEN[:4], teacher)
    for row in predict(teacher, taught).decided:
        assert row.target == pytest.approx(row.probabilities, abs=1e-5)
    curve = trained(llama, tmp_path / "out", taught, taught, epochs=15, learning_rate=2e-3).curves["decisions"]
    assert 0 <= curve[-1].loss < 0.2 * curve[0].loss


def test_two_processes_train_what_one_does_and_a_killed_run_resumes(generative, tmp_path, caplog):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [sys.executable, "-m", *launch, "-m", two_processes.__name__, generative, tmp_path]
    errors = subprocess.run(command, capture_output=True, text=True).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["killed.partial", "whole"], errors

    with caplog.at_level(logging.INFO, "tamis.training"):
        resumed = trained(generative, tmp_path / "killed", two_processes.EXAMPLES, **two_processes.SETTINGS)
    assert "decisions: resuming after step 3 of 5" in caplog.text
    assert "locate: step 3 of 3, loss" in caplog.text
    alone = trained(generative, tmp_path / "alone", two_processes.EXAMPLES, **two_processes.SETTINGS)
    for stage, curve in alone.curves.items():
        assert [point.loss for point in resumed.curves[stage]] == pytest.approx(
            [point.loss for point in curve], abs=1e-2
        )
    for other in "whole", "killed":
        for row, expected in zip(decided(tmp_path / other, UNSEEN), decided(tmp_path / "alone", UNSEEN), strict=True):
            assert row.probabilities == pytest.approx(expected.probabilities, abs=2e-3)
        assert (tmp_path / other / ADAPTER).exists()


def test_other_settings_resume_nothing_and_two_runs_cannot_share_an_output(llama, tmp_path, caplog):
    recipe = Recipe(model=str(llama), output=tmp_path / "out", **QUICK)
    first = train(recipe, UNSEEN[:2], UNSEEN[2:4])
    with pytest.raises(OSError, match="another run is writing"):
        train(recipe, UNSEEN[:2], UNSEEN[2:4])
    first.workspace.close()
    assert not recipe.output.exists()
    with caplog.at_level(logging.INFO, "tamis.training"):
        train(recipe, UNSEEN[1:3], UNSEEN[2:4]).publish()
    assert "resuming" not in caplog.text
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    with pytest.raises(ValueError, match="exists: give a new or empty folder"):
        train(recipe, UNSEEN[:2], UNSEEN[2:4])


@pytest.mark.parametrize(
    ("family", "bad", "cause"),
    [
        ("llama", example("river " * 400, {"river": RIVER}, {"river": True}), "--max-tokens is 300"),
        (
            "llama",
            example("QZXJQKZ", {"a": {"type": "locate"}}, {"a": {"spans": [{"start": 0, "end": 7}]}}),
            "7 tokens",
        ),
        ("llama", example("page", {"river": RIVER}, {"river": True}, images=[solid_image("red")]), "no vision tower"),
        ("qwen", example("page", {"river": RIVER}, {"river": True}, images=[cut_short()]), "image 1"),
    ],
)
def test_examples_that_the_model_cannot_take_are_named_before_training(family, bad, cause, request, tmp_path):
    with pytest.raises(ValueError, match=f"(?s)1 bad example.*examples.jsonl:7: .*{cause}"):
        trained(request.getfixturevalue(family), tmp_path / "out", [*UNSEEN, bad], max_tokens=300)
    assert not any(tmp_path.iterdir())


def test_a_run_that_diverges_or_has_a_wrong_base_writes_nothing(llama, tmp_path):
    with pytest.raises(ValueError, match="diverged at step"):
        trained(llama, tmp_path / "out", UNSEEN, learning_rate=1e30)
    other = write_generative(tmp_path / "other", model_type="gpt2")
    with pytest.raises(ModelError, match=r"is no Qwen3\.5 or Llama model"):
        trained(other, tmp_path / "out", UNSEEN)
    assert [path.name for path in tmp_path.iterdir()] == ["other"]


def test_a_base_whose_index_points_outside_its_folder_is_refused(tmp_path):
    base = write_llama_checkpoint(tmp_path / "base")
    index = base / "model.safetensors.index.json"
    index.write_text(index.read_text().replace('"model-', f'"{base}/model-'))
    with pytest.raises(ModelError, match="a shard in another folder"):
        trained(base, tmp_path / "out", UNSEEN)
