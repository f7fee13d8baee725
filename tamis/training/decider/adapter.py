"""Locate's files: the adapter that stays unmerged, the `<|locate|>` embedding and the span head."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor

from model_runtime.decider.checkpoint import ADAPTER, LOCATE_CONFIG, READOUT, SPAN_HEAD, Checkpoint
from model_runtime.decider.prompt import read_tokenizer
from tamis.training.decider.changes import Change
from tamis.training.decider.files import INDEX, digest_of, read_json, write_json, write_tensors
from tamis.training.decider.network import LocateNetwork
from tamis.training.lora import Factors, weighted_sum

LOCATE_EMBEDDING = "language_model.embed_tokens.locate"
BASE_FILES = "config.json", "joint_config.json", "tokenizer.json", INDEX, READOUT
"""The runtime refuses an adapter beside other versions of these."""


class Adapter(NamedTuple):
    config: dict[str, Any]
    factors: dict[str, Factors]
    """By linear layer, at a scale of 1."""
    embedding: Tensor
    head: dict[str, Tensor]

    @property
    def rank(self) -> int:
        return len(next(iter(self.factors.values())).down)

    def undoing(self, change: Change) -> "Adapter":
        """The adapter with which the changed weights find the same spans: (W + change) + (adapter - change)."""
        factors = {
            name: weighted_sum([(1, own), (-1, change.low_rank[f"{name}.weight"])])
            for name, own in self.factors.items()
        }
        return self._replace(factors=factors)

    @torch.no_grad()
    def load(self, other: "Adapter") -> None:
        """Give these tensors, which are a network's own, the values of `other`."""
        self.embedding.copy_(other.embedding)
        for name, tensor in self.head.items():
            tensor.copy_(other.head[name].view_as(tensor))
        for name, (down, up) in self.factors.items():
            down.copy_(other.factors[name].down)
            up.copy_(other.factors[name].up)

    def write(self, folder: Path) -> None:
        """Into a checkpoint whose other files are written."""
        (folder / LOCATE_CONFIG).parent.mkdir()
        tensors = {LOCATE_EMBEDDING: self.embedding}
        for name, (down, up) in self.factors.items():
            tensors |= {f"{name}.lora_a": down, f"{name}.lora_b": up}
        write_tensors(folder / ADAPTER, tensors)
        write_tensors(folder / SPAN_HEAD, self.head)
        lora = self.config["lora"] | {"rank": self.rank, "alpha": self.rank}
        base = {"sha256": {file: digest_of(folder / file) for file in BASE_FILES}}
        write_json(folder / LOCATE_CONFIG, self.config | {"lora": lora, "base": base})


def adapter_of(network: LocateNetwork, config: dict[str, Any]) -> Adapter:
    """Its tensors are the network's own, and follow its training."""
    return Adapter(config, network.adapter_factors(), network.own_embeddings.detach()[0], network.head.state_dict())


def read_adapter(checkpoint: Checkpoint) -> Adapter:
    assert checkpoint.locate
    tensors, scale = load_file(checkpoint.path(ADAPTER)), checkpoint.locate.alpha / checkpoint.locate.rank
    layers = [name.removesuffix(".lora_a") for name in tensors if name.endswith(".lora_a")]
    return Adapter(
        config=read_json(checkpoint.path(LOCATE_CONFIG)),
        factors={name: Factors(tensors[f"{name}.lora_a"], scale * tensors[f"{name}.lora_b"]) for name in layers},
        embedding=tensors[LOCATE_EMBEDDING],
        head=load_file(checkpoint.path(SPAN_HEAD)),
    )


def new_config(checkpoint: Checkpoint, rank: int) -> dict[str, Any]:
    """As released, but for the rank."""
    return {
        "format": "pplx-decider-locate-span-v1",
        "marker": "<|locate|>",
        "marker_id": max(read_tokenizer(checkpoint.path("tokenizer.json")).get_vocab().values()) + 1,
        "lora": {"rank": rank, "alpha": rank, "layers": 0, "merged": False},
        "head": {"name": "span", "width": 128, "max_span": 128, "proposals": 128},
        "thresholds": {"default": 0.5},
    }
