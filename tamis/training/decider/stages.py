"""The two kinds of training: of the decisions, and of locate on weights that stay frozen."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator

from model_runtime.decider.checkpoint import MARKER, SEPARATOR, Checkpoint, LocateConfig
from streams.files.writers import write_whole
from tamis.training.decider.adapter import Adapter, adapter_of
from tamis.training.decider.changes import Change, change_of
from tamis.training.decider.examples import Example
from tamis.training.decider.merging import Merge, choose_merge
from tamis.training.decider.network import DecisionNetwork, LocateNetwork, token_id
from tamis.training.decider.passes import DecisionPass, Encoder, LocatePass, even_shares, packed
from tamis.training.decider.settings import Recipe
from tamis.training.devices import Placement
from tamis.training.loop import Batch, Point, Stage, fit
from tamis.training.lora import add_lora
from tamis.training.workspace import Workspace

LEARNING_RATES = {"lora": 2e-4, "full": 2e-5}
RATE_SCALES = {"readout": 0.1, "head": 0.25}
"""These layers give the logits directly, and at an adapter's rate one step would move a logit by about 1."""


@dataclass
class Stages:
    recipe: Recipe
    encoder: Encoder
    placement: Placement
    accelerator: Accelerator
    workspace: Workspace
    curves: dict[str, list[Point]] = field(default_factory=dict)

    def train_decisions(self, base: Checkpoint, examples: Sequence[Example], run: int, is_causal: bool) -> Change:
        """A causal base has yet to learn the marker, the separator, the readout, and attention in both directions."""
        recipe, is_full = self.recipe, self.recipe.method == "full"
        torch.manual_seed(recipe.seed + run)
        own_tokens = [token_id(base, SEPARATOR), token_id(base, MARKER)] if is_causal and not is_full else []
        network = DecisionNetwork(base, self.placement, self.encoder.tower, own_tokens)
        if is_full:
            network.language_model.float().requires_grad_()
        else:
            add_lora(network.language_model, recipe.lora_rank)
        network.own_embeddings.requires_grad_(bool(own_tokens))
        network.readout.requires_grad_(is_causal or is_full)

        name = "decisions" if recipe.runs == 1 else f"decisions, run {run + 1}"
        rate = recipe.learning_rate or LEARNING_RATES[recipe.method]
        self._fit(network, examples, self._stage(name, examples, recipe.epochs, rate, recipe.seed + run), is_causal)
        return change_of(network)

    def merge(self, base: Checkpoint, changes: Sequence[Change], development: Sequence[Example]) -> Merge:
        if (file := self.workspace.folder / "merge.json").exists():
            return Merge.model_validate_json(file.read_bytes())
        network = DecisionNetwork(base, self.placement, self.encoder.tower)
        merge = choose_merge(network, changes, development, self.encoder, self.recipe, self.accelerator)
        if self.accelerator.is_main_process:
            with write_whole(file) as unfinished:
                unfinished.write_text(merge.model_dump_json())
        return merge

    def train_locate(
        self,
        checkpoint: Checkpoint,
        examples: Sequence[Example],
        config: dict[str, Any],
        start: Adapter | None,
        is_causal: bool,
    ) -> Adapter:
        """Goes on from `start`, if there is one."""
        recipe = self.recipe
        torch.manual_seed(recipe.seed)
        rank = start.rank if start else recipe.lora_rank
        network = LocateNetwork(checkpoint, self.placement, LocateConfig.model_validate(config), rank)
        adapter = adapter_of(network, config)
        if start:
            adapter.load(start)

        rate = recipe.locate_learning_rate or (recipe.learning_rate if recipe.method == "lora" else None)
        epochs = recipe.locate_epochs or recipe.epochs
        stage = self._stage("locate", examples, epochs, rate or LEARNING_RATES["lora"], recipe.seed)
        self._fit(network, examples, stage, is_causal)
        return adapter

    def _stage(self, name: str, examples: Sequence[Example], epochs: int, learning_rate: float, seed: int) -> Stage:
        recipe, state_file = self.recipe, self.workspace.folder / f"{name}.pt"
        return Stage(
            name,
            len(examples),
            epochs,
            recipe.batch_size,
            learning_rate,
            seed,
            state_file,
            recipe.save_every_s,
            RATE_SCALES,
        )

    def _fit(
        self, network: DecisionNetwork | LocateNetwork, examples: Sequence[Example], stage: Stage, is_causal: bool
    ) -> None:
        encode = self.encoder.locate if isinstance(network, LocateNetwork) else self.encoder.decisions
        warmup = self.recipe.attention_warmup if is_causal else 0

        def batcher(numbers: Sequence[int], generator: np.random.Generator, done: float) -> list[list[Batch]]:
            openness = done / warmup if done < warmup else 1
            passes = [item for number in numbers for item in encode(examples[number], generator)]
            return [
                [_batch(together, openness) for together in packed(share, self.recipe.batch_tokens)]
                for share in even_shares(passes, self.accelerator.num_processes)
            ]

        self.curves[stage.name] = fit(network, batcher, stage, self.accelerator)


def _batch(passes: Sequence[DecisionPass | LocatePass], openness: float) -> Batch:
    terms = sum(target is not None for item in passes for target in item.targets)
    return Batch((passes, openness), terms, tokens=sum(item.prompt.length for item in passes))
