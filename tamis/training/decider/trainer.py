"""Train a Decider checkpoint: convert a generative base, train the decisions, merge them, then train locate."""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from model_runtime.decider.checkpoint import Checkpoint, LocateConfig
from model_runtime.decider.load import check_kernels, find_device
from model_runtime.decider.vision import Tower
from model_runtime.hub import find_model
from tamis.training.decider.adapter import new_config, read_adapter
from tamis.training.decider.changes import mean
from tamis.training.decider.conversion import check_generative, convert, is_decider
from tamis.training.decider.examples import Example, Splits
from tamis.training.decider.files import check_shard_names, copy_decisions, write_decisions
from tamis.training.decider.passes import Encoder
from tamis.training.decider.settings import Recipe
from tamis.training.decider.stages import Stages
from tamis.training.devices import start_devices
from tamis.training.loop import Point
from tamis.training.workspace import Workspace

NOT_IN_THE_KEY = {"output", "device", "batch_tokens", "save_every_s"}
"""Settings that may change when a run resumes."""


@dataclass(frozen=True)
class Trained:
    folder: Path
    """The whole checkpoint, not yet at the output."""
    base: Path
    """The base as a checkpoint."""
    base_is_converted: bool
    """From a generative model, and otherwise untrained."""
    curves: dict[str, list[Point]]
    merge_weight: float | None
    """None if only locate was trained."""
    merge_losses: dict[float, float]
    temperature: float
    locate: str
    """What became of locate."""
    workspace: Workspace

    @property
    def tokens_per_second(self) -> float:
        ends = [curve[-1] for curve in self.curves.values()]
        return sum(end.tokens for end in ends) / sum(end.seconds for end in ends)

    def publish(self) -> None:
        self.workspace.publish(self.folder)


def train(
    recipe: Recipe, training: Sequence[Example], development: Sequence[Example], evaluation: Sequence[Example] = ()
) -> Trained | None:
    """Returns None in all processes but the main one. The same call goes on where a killed one stopped.

    `evaluation` is only checked, so that a bad example in it does not show after the training.
    """
    splits = Splits(list(training), list(development), list(evaluation))
    _check_targets(recipe, splits)
    accelerator, placement = start_devices(find_device(recipe.device), recipe.dtype)
    source, name = find_model(recipe.model, generative=True)
    if is_causal := not is_decider(source):
        check_generative(source, recipe.model)

    workspace = Workspace(recipe.output, _key(recipe, source, splits), accelerator)
    try:
        if is_causal:
            source = workspace.build("base", partial(convert, source, name or source.resolve().name, placement))
        base = Checkpoint(source)
        check_shard_names(base)
        if placement.device.type == "cuda" and placement.dtype != torch.float32:
            check_kernels(base.geometry, placement.device, "bfloat16")  # Or the comparison would fail, after training.
        config = read_adapter(base).config if base.locate else new_config(base, recipe.lora_rank)
        cached = recipe.cached_state or base.decision.cached
        encoder = Encoder(_with_locate(base, config), Tower(base, *placement), recipe.max_tokens, cached)
        encoder.check([example for split in splits for example in split])
        trained = _run(Stages(recipe, encoder, placement, accelerator, workspace), base, config, splits, is_causal)
    except BaseException as error:
        workspace.close()
        if isinstance(error, torch.OutOfMemoryError):
            raise ValueError("the GPU ran out of memory: lower --batch-tokens and --max-tokens") from None
        raise
    return trained if accelerator.is_main_process else None


def _run(stages: Stages, base: Checkpoint, config: dict[str, Any], splits: Splits, is_causal: bool) -> Trained:
    recipe, workspace = stages.recipe, stages.workspace
    decisions = [example for example in splits.training if example.distributions]
    spans = [example for example in splits.training if example.spans]
    locate = _fate_of_locate(recipe, base, bool(decisions), bool(spans), is_causal)
    adapter = read_adapter(base) if base.locate and not recipe.drop_locate else None

    tuned, merge = base, None
    if decisions:
        changes = [stages.train_decisions(base, decisions, run, is_causal) for run in range(recipe.runs)]
        merge = stages.merge(base, changes, [example for example in splits.development if example.distributions])
        change = mean(changes, merge.weight)
        write = partial(write_decisions, base, change, merge.temperature, stages.encoder.cached)
        tuned = Checkpoint(workspace.build("decisions", write))
        if adapter and recipe.method == "lora":
            adapter = adapter.undoing(change)
    if spans:
        adapter = stages.train_locate(tuned, spans, config, adapter, is_causal and not decisions)

    def assemble(folder: Path) -> None:
        copy_decisions(tuned, folder)
        if adapter:
            adapter.write(folder)

    return Trained(
        folder=workspace.build(f"result/{workspace.output.name}", assemble),
        base=base.folder,
        base_is_converted=is_causal,
        curves=stages.curves,
        merge_weight=merge.weight if merge else None,
        merge_losses=merge.losses if merge else {},
        temperature=tuned.decision.temperature,
        locate=locate,
        workspace=workspace,
    )


def _check_targets(recipe: Recipe, splits: Splits) -> None:
    trains_decisions = any(example.distributions for example in splits.training)
    if not trains_decisions and not any(example.spans for example in splits.training):
        raise ValueError("no training example has a target")
    if trains_decisions and not any(example.distributions for example in splits.development):
        raise ValueError("the temperature needs held-out decisions: add examples, or give --development")
    if recipe.cached_state and not trains_decisions:
        raise ValueError("--cached-state trains the decisions, and these examples have only spans")


def _fate_of_locate(recipe: Recipe, base: Checkpoint, decisions: bool, spans: bool, is_causal: bool) -> str:
    """For the card. Raises ValueError if the base's locate would be left on weights that it was not trained for."""
    if spans and (recipe.drop_locate or not base.locate):
        untrained = " The decisions were not trained: do not rely on them." if is_causal and not decisions else ""
        return f"Locate was trained anew, on the final weights.{untrained}"
    if not base.locate:
        return "This checkpoint has no locate, like its base: such questions come back unanswered."
    if recipe.drop_locate:
        return "The base's locate was dropped: such questions come back unanswered."
    if spans:
        under = ", after every weight under it had changed" if decisions and recipe.method == "full" else ""
        return (
            f"Locate was trained further from the base's{under}. Only the fields in the evaluation examples were "
            "measured: on others it may have become worse."
        )
    if recipe.method == "full":
        raise ValueError(
            "full fine-tuning changes the weights under the base's locate adapter: "
            "add examples with spans to train it again, use --method lora, which keeps it, or give --drop-locate"
        )
    kept = (
        "Locate is the base's: its adapter now also takes back the change to the weights, "
        "so it computes what it did, up to their rounding to bfloat16."
    )
    if recipe.cached_state and not base.decision.cached:
        return f"{kept} But the cached mode asks each field alone, so a request with several may get other spans."
    return kept


def _with_locate(base: Checkpoint, config: dict[str, Any]) -> Checkpoint:
    """For writing the prompts of an adapter that may not exist yet."""
    checkpoint = copy.copy(base)
    checkpoint.locate = LocateConfig.model_validate(config)
    return checkpoint


def _key(recipe: Recipe, base: Path, splits: Splits) -> str:
    """Changes with all that decides the result, so that a run resumes only its own work."""
    digest = hashlib.sha256(recipe.model_dump_json(include=set(Recipe.model_fields) - NOT_IN_THE_KEY).encode())
    for path in sorted([*base.glob("*.json"), *base.glob("*.safetensors"), *base.glob("locate-span/*")]):
        digest.update(ascii((path.name, path.stat().st_size, path.stat().st_mtime_ns)).encode())
    for examples in splits.training, splits.development:
        digest.update(f"{len(examples)} examples".encode())
        for example in examples:
            distributions = {name: target.tolist() for name, target in example.distributions.items()}
            digest.update(ascii((example.request.model_dump(), distributions, example.spans)).encode())
    return digest.hexdigest()[:12]
