"""The two kinds of training: of the decisions, and of locate on weights that stay frozen."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object

from model_runtime.decider.batching import batches
from model_runtime.decider.checkpoint import MARKER, SEPARATOR, Checkpoint
from model_runtime.decider.prompt import read_tokenizer
from tamis.training.decider.adapter import Adapter
from tamis.training.decider.calibration import Scored, cross_entropy, fit_temperature
from tamis.training.decider.changes import Change, change_of, load_changed, mean
from tamis.training.decider.examples import Example
from tamis.training.decider.network import DecisionNetwork, LocateNetwork, Placement
from tamis.training.decider.passes import DecisionPass, Encoder, LocatePass
from tamis.training.decider.settings import Recipe
from tamis.training.loop import Batch, Point, Stage, fit
from tamis.training.lora import Factors, add_lora, lora_factors
from tamis.training.workspace import Workspace

logger = logging.getLogger(__name__)

LEARNING_RATES = {"lora": 2e-4, "full": 2e-5}
MERGE_WEIGHTS = 0.25, 0.5, 0.75, 1.0

Encode = Callable[[Example, np.random.Generator], Sequence[DecisionPass | LocatePass]]


class Merge(NamedTuple):
    weight: float
    temperature: float
    losses: dict[float, float]
    """The held-out cross-entropy of each weight that was tried, at its own best temperature."""


@dataclass
class Stages:
    recipe: Recipe
    encoder: Encoder
    placement: Placement
    accelerator: Accelerator
    workspace: Workspace
    is_generative: bool
    """The base has only ever attended backwards, and has not learnt what the marker and the separator are."""
    curves: dict[str, list[Point]] = field(default_factory=dict)

    def train_decisions(self, base: Checkpoint, examples: Sequence[Example], run: int) -> Change:
        recipe, is_full = self.recipe, self.recipe.method == "full"
        torch.manual_seed(recipe.seed + run)
        own_tokens = _token_ids(base, SEPARATOR, MARKER) if self.is_generative and not is_full else []
        network = DecisionNetwork(base, self.placement, self.encoder.tower, own_tokens)
        if is_full:
            network.language_model.float().requires_grad_()
        else:
            add_lora(network.language_model, recipe.lora_rank)
        network.own_embeddings.requires_grad_(bool(own_tokens))
        network.readout.requires_grad_(self.is_generative or is_full)
        name = "decisions" if recipe.runs == 1 else f"decisions, run {run + 1}"
        rate = recipe.learning_rate or LEARNING_RATES[recipe.method]
        self._fit(name, network, self.encoder.decisions, examples, recipe.epochs, rate, run, self.is_generative)
        return change_of(network)

    def choose_merge(self, base: Checkpoint, changes: Sequence[Change], development: Sequence[Example]) -> Merge:
        network = DecisionNetwork(base, self.placement, self.encoder.tower)
        losses, temperatures = {}, {}
        for weight in sorted(set(self.recipe.merge_weight or MERGE_WEIGHTS)):
            load_changed(network, mean(changes, weight))
            questions = self._score(network, development)
            temperatures[weight] = fit_temperature(questions)
            losses[weight] = cross_entropy(questions, temperatures[weight])
            if self.accelerator.is_main_process:
                logger.info("merge weight %g: held-out loss %.3f", weight, losses[weight])
        best = min(losses, key=losses.__getitem__)
        return Merge(best, temperatures[best], losses)

    def train_locate(
        self, checkpoint: Checkpoint, start: Adapter | None, config: dict[str, Any], examples: Sequence[Example], warm: bool
    ) -> Adapter:
        """Goes on from `start`, if there is one. `warm` is for weights that have not yet attended both ways."""
        recipe = self.recipe
        torch.manual_seed(recipe.seed)
        assert self.encoder.checkpoint.locate
        network = LocateNetwork(checkpoint, self.placement, self.encoder.checkpoint.locate, _token_ids(checkpoint, MARKER)[0])
        add_lora(network.language_model, start.rank if start else recipe.lora_rank)
        factors = {f"language_model.{name}": own for name, own in lora_factors(network.language_model).items()}
        if start:
            with torch.no_grad():
                network.own_embeddings.copy_(start.embedding)
                network.head.load_state_dict({name: start.head[name].view_as(own) for name, own in network.head.state_dict().items()})
                for name, (down, up) in factors.items():
                    down.copy_(start.factors[name].down)
                    up.copy_(start.factors[name].up)
        network.own_embeddings.requires_grad_()
        lora_rate = recipe.learning_rate if recipe.method == "lora" else None
        rate = recipe.locate_learning_rate or lora_rate or LEARNING_RATES["lora"]
        self._fit("locate", network, self.encoder.locate, examples, recipe.locate_epochs or recipe.epochs, rate, 0, warm)
        return Adapter(config, factors, network.own_embeddings[0], network.head.state_dict())

    def _fit(
        self,
        name: str,
        network: DecisionNetwork | LocateNetwork,
        encode: Encode,
        examples: Sequence[Example],
        epochs: int,
        learning_rate: float,
        run: int,
        warm: bool,
    ) -> None:
        recipe = self.recipe

        def batcher(numbers: Sequence[int], generator: np.random.Generator, done: float) -> list[Batch]:
            openness = min(1, done / recipe.attention_warmup) if warm and recipe.attention_warmup else 1
            passes = [item for number in numbers for item in encode(examples[number], generator)]
            return [
                Batch(
                    inputs=(packed, openness),
                    terms=sum(target is not None for item in packed for target in item.targets),
                    tokens=sum(item.prompt.length for item in packed),
                )
                for packed in self._packed(passes)
            ]

        state_file = self.workspace.folder / f"{name}.pt"
        seed = recipe.seed + run
        stage = Stage(name, len(examples), epochs, recipe.batch_size, learning_rate, seed, state_file, recipe.save_every_s)
        self.curves[name] = fit(network, batcher, stage, self.accelerator)

    @torch.no_grad()
    def _score(self, network: DecisionNetwork, examples: Sequence[Example]) -> list[Scored]:
        """Each process takes a share of the examples, and gets the results of all."""
        own = examples[self.accelerator.process_index :: self.accelerator.num_processes]
        questions = []
        for start in range(0, len(own), self.recipe.batch_size):  # Decoded images are large.
            passes = [item for example in own[start : start + self.recipe.batch_size] for item in self.encoder.decisions(example)]
            for packed in self._packed(passes):
                questions += [Scored(logits.cpu().double().numpy(), target.cpu().numpy()) for logits, target in network.scored(packed)]
        return gather_object(questions)

    def _packed(self, passes: Sequence[Any]) -> list[list[Any]]:
        costs = [item.prompt.cost for item in passes]
        return [[passes[number] for number in numbers] for numbers in batches(costs, self.recipe.batch_tokens)]


def _token_ids(checkpoint: Checkpoint, *tokens: str) -> list[int]:
    tokenizer = read_tokenizer(checkpoint.path("tokenizer.json"))
    return [tokenizer.token_to_id(token) for token in tokens]
