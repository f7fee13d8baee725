"""A checkpoint as a trainable module: transformers' layers, run over the runtime's packed layout.

- Parameters have the names of the checkpoint's tensors.
- Frozen weights are held in the precision of training. Trained ones, and the residual stream, are float32.
- On CUDA only each layer's input is kept for the backward pass, and the rest is computed again.
"""

import json
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint as recomputed
from transformers import AttentionInterface, AutoConfig, AutoModel

from model_runtime.decider.batching import Prompt
from model_runtime.decider.checkpoint import MARKER, READOUT, Checkpoint, LocateConfig
from model_runtime.decider.layout import Layout, pack
from model_runtime.decider.prompt import read_tokenizer
from model_runtime.decider.vision import Tower
from tamis.training.decider.mixers import ForkedDeltaNet, attend, sight_of
from tamis.training.decider.passes import DecisionPass, LocatePass
from tamis.training.decider.span_head import Field, SpanHead
from tamis.training.devices import Placement
from tamis.training.lora import Factors, add_lora, lora_factors

EMBEDDING = "language_model.embed_tokens.weight"
WHOLE_SEGMENTS = 2**30
"""As a tile's rows, it gives each context and each block one tile."""

AttentionInterface.register("tamis_packed", attend)
warnings.filterwarnings("ignore", "Triton is not supported on current platform", module="fla")


class Network(nn.Module):
    def __init__(self, checkpoint: Checkpoint, placement: Placement, own_tokens: Mapping[int, int]) -> None:
        """All is frozen. `own_tokens` get embeddings that can be trained without the table, from these rows of it."""
        super().__init__()
        self.checkpoint, self.placement = checkpoint, placement
        self.recompute = placement.device.type == "cuda"
        self.language_model = _read_backbone(checkpoint, placement)
        self.own_tokens = list(own_tokens)
        table = self.language_model.embed_tokens.weight
        self.own_embeddings = nn.Parameter(table[list(own_tokens.values())].float())
        self.requires_grad_(False)

    def hidden_states(
        self, prompts: Sequence[Prompt], openness: float = 1, images: Sequence[Tensor] = ()
    ) -> tuple[Tensor, Layout]:
        """Every token's state after the final norm. `images` are the embeddings of the prompts' images."""
        (device, dtype), model = self.placement, self.language_model
        packed = pack(prompts, 1, WHOLE_SEGMENTS)
        # On a CPU, bfloat16 attention compiles and keeps megabytes of kernels for each new length, and is no faster.
        sight = sight_of(packed.layout(), openness, dtype if device.type == "cuda" else torch.float32, device)
        layout = packed._replace(values=packed.values.to(device)).layout()

        # The id of `<|locate|>` may lie past the table.
        hidden = model.embed_tokens(layout.tokens.clamp(max=model.embed_tokens.num_embeddings - 1)).float()
        for token, embedding in zip(self.own_tokens, self.own_embeddings, strict=True):
            hidden = torch.where((layout.tokens == token)[:, None], embedding, hidden)
        if images:
            hidden = hidden.index_put((layout.image_tokens,), torch.cat(list(images)).float())
        positions = layout.positions.T[:, None]
        rotation = model.rotary_emb(hidden, positions if hasattr(model.rotary_emb, "mrope_section") else positions[0])

        def run(layer: nn.Module, hidden: Tensor) -> Tensor:
            with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
                return layer(hidden, position_embeddings=rotation, sight=sight, layout=layout)

        hidden = hidden[None]
        for layer in model.layers:
            if self.recompute and self.training:
                hidden = recomputed(run, layer, hidden, use_reentrant=False)
            else:
                hidden = run(layer, hidden)
        return model.norm(hidden[0]), layout


class DecisionNetwork(Network):
    def __init__(
        self, checkpoint: Checkpoint, placement: Placement, tower: Tower, own_tokens: Sequence[int] = ()
    ) -> None:
        super().__init__(checkpoint, placement, {token: token for token in own_tokens})
        self.tower = tower
        shape = len(checkpoint.decision.codes), checkpoint.geometry.hidden_size
        readout = checkpoint.tensor("weight", shape, READOUT).to(placement.device, torch.float32)
        self.readout = nn.Parameter(readout, requires_grad=False)

    def scored(self, passes: Sequence[DecisionPass], openness: float = 1) -> list[tuple[Tensor, Tensor]]:
        """For each question that has a target: its options' logits, before the temperature, and the target."""
        prompts = [item.prompt for item in passes]
        images = [image for prompt in prompts for image in prompt.images]
        with torch.no_grad():
            embedded = self.tower.embed(list(dict.fromkeys(images)))
        hidden, layout = self.hidden_states(prompts, openness, [embedded[image] for image in images])
        rows = functional.linear(hidden[layout.markers], self.readout)
        targets = [target for item in passes for target in item.targets]
        return [
            (logits[: len(target)], logits.new_tensor(target))
            for logits, target in zip(rows, targets, strict=True)
            if target is not None
        ]

    def forward(self, inputs: tuple[Sequence[DecisionPass], float]) -> Tensor:
        """The sum of the KL divergences from the targets. For a label, that is its cross-entropy."""
        temperature = self.checkpoint.decision.temperature
        losses = [
            functional.kl_div((logits / temperature).log_softmax(0), target, reduction="sum")
            for logits, target in self.scored(*inputs)
        ]
        return torch.stack(losses).sum()


class LocateNetwork(Network):
    def __init__(self, checkpoint: Checkpoint, placement: Placement, config: LocateConfig, rank: int) -> None:
        """Ready to train: `<|locate|>` starts from the marker's embedding, and the adapter from no change."""
        super().__init__(checkpoint, placement, {config.marker_id: token_id(checkpoint, MARKER)})
        self.head = SpanHead(checkpoint.geometry.hidden_size, config).to(placement.device)
        self.own_embeddings.requires_grad_()
        add_lora(self.language_model, rank)

    def adapter_factors(self) -> dict[str, Factors]:
        return {f"language_model.{name}": factors for name, factors in lora_factors(self.language_model).items()}

    def scored(self, passes: Sequence[LocatePass], openness: float = 1) -> list[Field]:
        hidden, layout = self.hidden_states([item.prompt for item in passes], openness)
        markers = hidden[layout.markers].split([len(item.targets) for item in passes])
        lengths = [len(item.prompt.context) for item in passes]
        contexts = hidden[: sum(lengths)].split(lengths)
        return [
            field
            for item, context, own_markers in zip(passes, contexts, markers, strict=True)
            for field in self.head(context[item.state_tokens], own_markers, item.targets)
        ]

    def forward(self, inputs: tuple[Sequence[LocatePass], float]) -> Tensor:
        return torch.stack([field.loss() for field in self.scored(*inputs)]).sum()


def token_id(checkpoint: Checkpoint, token: str) -> int:
    return read_tokenizer(checkpoint.path("tokenizer.json")).get_vocab()[token]


def _read_backbone(checkpoint: Checkpoint, placement: Placement) -> Any:
    stored = json.loads(checkpoint.path("config.json").read_text("utf-8-sig"))
    config = AutoConfig.for_model(**stored.get("text_config", stored) | {"attn_implementation": "tamis_packed"})
    with torch.device("meta"):
        model = AutoModel.from_config(config)
    tensors = {}
    for name, empty in model.state_dict().items():
        dtype = placement.dtype if empty.dim() == 2 else torch.float32
        tensors[name] = checkpoint.tensor(f"language_model.{name}", tuple(empty.shape)).to(placement.device, dtype)
    model.load_state_dict(tensors, assign=True)
    model.rotary_emb = type(model.rotary_emb)(config).to(placement.device)  # No checkpoint holds its frequencies.
    for layer in model.layers:
        if hasattr(layer, "linear_attn"):
            layer.linear_attn = ForkedDeltaNet(layer.linear_attn, checkpoint.geometry)
    return model.eval()
