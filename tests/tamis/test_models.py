from unittest import mock

import pytest

import tamis
from tamis import models
from tamis.settings import ModelSettings

GIB = 2**30


def choose(free, service=False, **settings):
    with mock.patch.object(models, "_gpu_bytes", return_value=free):
        return models.choose_model(ModelSettings(**settings), service=service)


@pytest.mark.parametrize(("free", "chosen"), [(0, "starter"), (8 * GIB, "starter"), (15 * GIB, "flash")])
def test_a_file_command_says_in_one_line_which_model_it_took(capsys, free, chosen):
    assert choose(free) == chosen
    (line,) = capsys.readouterr().err.splitlines()
    assert f"--model {chosen}" in line


@pytest.mark.parametrize("model", [None, "flash", "decider"])
def test_a_service_does_not_start_without_a_gpu_unless_told_to(model):
    with pytest.raises(tamis.ModelError, match="--model starter"):
        choose(0, service=True, model=model)
    assert choose(0, service=True, model=model, device="cpu") == (model or "flash")
    assert choose(8 * GIB, service=True, model=model) == (model or "flash")


def test_a_service_needs_a_gpu_for_a_checkpoint_in_a_folder_too(tiny_checkpoint):
    with mock.patch.object(models, "_gpu_bytes", return_value=0), pytest.raises(tamis.ModelError, match="--device cpu"):
        models.load_model(ModelSettings(model=str(tiny_checkpoint)), service=True)


def test_a_model_loads_and_answers_from_python(tiny_checkpoint):
    model = tamis.load(str(tiny_checkpoint), mode="separate", device="cpu")
    request = tamis.Request(state="A river.", questions={"a": {"type": "noul"}, "b": {"type": "noul"}})
    first, again = model.decide([request]) + model.decide([request])
    assert first == again
    assert first.usage.sequences == 2
    stats = models.model_stats(model)
    assert (stats["cache_hits"], stats["tokens"]) == (1, first.usage.input_tokens)
