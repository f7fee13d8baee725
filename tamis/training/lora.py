"""LoRA on every linear layer of a model, by PEFT, and the changes that it stands for."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn

ADAPTER_NAME = "default"


class Factors(NamedTuple):
    """A low-rank change to a linear layer's weight: `up @ down`."""

    down: Tensor
    up: Tensor


def add_lora(model: nn.Module, rank: int) -> None:
    """Freeze the model, and give each linear layer a float32 adapter of scale 1, drawn from torch's generator."""
    targets = {name.rpartition(".")[2] for name, module in model.named_modules() if isinstance(module, nn.Linear)}
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=sorted(targets)), model)
    for layer in _layers(model).values():
        layer.lora_A.float()
        layer.lora_B.float()
        layer.cast_input_dtype_enabled = False  # Autocast does it, without a float32 copy of each input.


def lora_factors(model: nn.Module) -> dict[str, Factors]:
    """The adapters' own parameters, by the name of their linear layer."""
    return {
        name: Factors(layer.lora_A[ADAPTER_NAME].weight, layer.lora_B[ADAPTER_NAME].weight)
        for name, layer in _layers(model).items()
    }


def weighted_sum(terms: Sequence[tuple[float, Factors]]) -> Factors:
    """Exact, at the sum of the ranks. The mean of two adapters' factors is not the mean of their changes."""
    return Factors(
        down=torch.cat([factors.down for _, factors in terms]),
        up=torch.cat([weight * factors.up for weight, factors in terms], 1),
    )


def _layers(model: nn.Module) -> dict[str, Any]:
    return {name: module for name, module in model.named_modules() if isinstance(module, LoraLayer)}
