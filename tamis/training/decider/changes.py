"""What training did to a checkpoint's weights, kept apart from them so that it can be averaged and weighted."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from model_runtime.decider.checkpoint import READOUT
from tamis.training.decider.network import EMBEDDING, DecisionNetwork
from tamis.training.lora import Factors, lora_factors, weighted_sum

STORED = torch.bfloat16


class Change(NamedTuple):
    """On the host, by the name of the tensor that each part is added to. The readout goes by its file's name."""

    low_rank: dict[str, Factors]
    dense: dict[str, Tensor]
    embeddings: dict[int, Tensor]
    """Single rows of the table, by token."""

    def applied(self, name: str, tensor: Tensor) -> Tensor:
        """The changed tensor, rounded as it is stored."""
        rows = self.embeddings if name == EMBEDDING else {}
        if not (name in self.low_rank or name in self.dense or rows):
            return tensor
        changed = tensor.to(torch.float32, copy=True)
        if name in self.low_rank:
            down, up = (factor.to(tensor.device) for factor in self.low_rank[name])
            changed.addmm_(up, down)
        if name in self.dense:
            changed += self.dense[name].to(tensor.device).view_as(changed)
        for token, row in rows.items():
            changed[token] += row.to(tensor.device)
        return changed.to(STORED)


def stored_tensor(network: DecisionNetwork, name: str, like: Tensor) -> Tensor:
    """One of the network's tensors as its checkpoint has it."""
    location = ("weight", tuple(like.shape), READOUT) if name == READOUT else (name, tuple(like.shape))
    return network.checkpoint.tensor(*location)


def weights_of(network: DecisionNetwork) -> dict[str, Tensor]:
    """The parameters that a checkpoint stores, of a network with no adapter."""
    return dict(network.language_model.named_parameters("language_model")) | {READOUT: network.readout}


@torch.no_grad()
def change_of(network: DecisionNetwork) -> Change:
    low_rank = {
        f"language_model.{name}.weight": Factors(down.detach().cpu(), up.detach().cpu())
        for name, (down, up) in lora_factors(network.language_model).items()
    }
    weights = {READOUT: network.readout} if low_rank else weights_of(network)
    dense = {
        name: weight.cpu() - stored_tensor(network, name, weight)
        for name, weight in weights.items()
        if weight.requires_grad
    }
    table = network.language_model.embed_tokens.weight
    rows = (network.own_embeddings - table[network.own_tokens]).cpu()
    return Change(low_rank, dense, dict(zip(network.own_tokens, rows, strict=True)))


def mean(changes: Sequence[Change], weight: float = 1) -> Change:
    """Adding it gives the mean of the runs' weights, moved `weight` of the way from the base."""
    share, first = weight / len(changes), changes[0]
    return Change(
        {name: weighted_sum([(share, change.low_rank[name]) for change in changes]) for name in first.low_rank},
        {name: torch.stack([change.dense[name] for change in changes]).sum(0) * share for name in first.dense},
        {row: torch.stack([change.embeddings[row] for change in changes]).sum(0) * share for row in first.embeddings},
    )


@torch.no_grad()
def load_changed(network: DecisionNetwork, change: Change) -> None:
    """Give a network with no adapter the very weights that a checkpoint with this change would store."""
    for name, weight in weights_of(network).items():
        weight.copy_(change.applied(name, stored_tensor(network, name, weight).to(weight.device)))
