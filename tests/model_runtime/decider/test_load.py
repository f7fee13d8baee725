"""What a machine must have, checked before any weights are read."""

import subprocess
from unittest import mock

import pytest
import torch

from model_runtime.decider.load import fp8_obstacle
from model_runtime.protocol import ModelError
from tests.model_runtime.decider.cases import load


@pytest.fixture
def gpu(monkeypatch):
    def pretend(capability, torch_version):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
        monkeypatch.setattr(torch, "__version__", torch_version)

    return pretend


@pytest.mark.parametrize(
    ("capability", "torch_version", "cause"),
    [((8, 6), "2.12.0", "capability 8.9 or later"), ((8, 9), "2.11.0+cu130", "can hang .* upgrade to torch 2.12")],
)
def test_fp8_is_refused_where_it_is_missing_or_can_hang(tiny_checkpoint, gpu, capability, torch_version, cause):
    gpu(capability, torch_version)
    with pytest.raises(ModelError, match=cause):
        load(tiny_checkpoint, device="cuda", precision="fp8")


@pytest.mark.parametrize(("capability", "torch_version"), [((8, 9), "2.12.0+cu130"), ((9, 0), "2.11.0")])
def test_fp8_is_allowed_elsewhere(gpu, capability, torch_version):
    gpu(capability, torch_version)
    assert fp8_obstacle(torch.device("cuda")) is None


@pytest.mark.parametrize("error", [RuntimeError("Failed to find C compiler."), subprocess.CalledProcessError(1, "gcc")])
def test_a_missing_compiler_or_header_is_named(tiny_checkpoint, gpu, error):
    triton = pytest.importorskip("triton", reason="Triton exists on Linux only")
    gpu((9, 0), torch.__version__)
    with (
        mock.patch.object(type(triton.runtime.driver), "active", mock.PropertyMock(side_effect=error)),
        pytest.raises(ModelError, match=r"needs a C compiler and Python\.h"),
    ):
        load(tiny_checkpoint, device="cuda")
