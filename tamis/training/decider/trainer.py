"""Train a Decider checkpoint: convert a generative base, train the decisions, merge and calibrate, then train locate."""

import copy
import hashlib
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

import torch
from accelerate import Accelerator, InitProcessGroupKwargs

from model_runtime.decider.checkpoint import Checkpoint, LocateConfig
from model_runtime.decider.load import find_device
from model_runtime.decider.vision import Tower
from model_runtime.hub import find_model
from tamis.training.decider.adapter import Adapter, new_config, read_adapter
from tamis.training.decider.changes import Change, mean
from tamis.training.decider.conversion import check_generative, convert, is_decider
from tamis.training.decider.examples import Example
from tamis.training.decider.files import link_decisions, write_decisions
from tamis.training.decider.network import Placement
from tamis.training.decider.passes import Encoder
from tamis.training.decider.settings import Recipe
from tamis.training.decider.stages import Merge, Stages
from tamis.training.loop import Point
from tamis.training.workspace import Workspace

logger = logging.getLogger(__name__)

LONGEST_WAIT = timedelta(hours=2)
"""For the other processes, while the main one writes a checkpoint."""
NOT_IN_THE_KEY = {"output", "device", "batch_tokens", "save_every_s"}
"""Settings that may change when a run resumes."""


@dataclass(frozen=True)
class Trained:
    folder: Path
    """The whole checkpoint, not yet at the output."""
    base: Path
    """The base as a checkpoint. A generative model is converted, and otherwise untrained."""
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
    accelerator, placement = _start(recipe)
    source, name = find_model(recipe.model, generative=True)
    if is_generative := not is_decider(source):
        check_generative(source, recipe.model)
    workspace = Workspace(recipe.output, _key(recipe, source, [training, development]), accelerator)
    try:
        base = workspace.build("base", partial(convert, source, name or source.resolve().name)) if is_generative else source
        trained = _train(recipe, Checkpoint(base), is_generative, training, development, evaluation, accelerator, placement, workspace)
    except BaseException as error:
        workspace.close()
        if isinstance(error, torch.OutOfMemoryError):
            raise ValueError("the GPU ran out of memory: lower --batch-tokens and --max-tokens") from None
        raise
    return trained if accelerator.is_main_process else None


def _train(
    recipe: Recipe,
    base: Checkpoint,
    is_generative: bool,
    training: Sequence[Example],
    development: Sequence[Example],
    evaluation: Sequence[Example],
    accelerator: Accelerator,
    placement: Placement,
    workspace: Workspace,
) -> Trained:
    decisions = [example for example in training if example.distributions]
    spans = [example for example in training if example.spans]
    held_out = [example for example in development if example.distributions]
    cached = recipe.cached_state or base.decision.cached
    adapter = read_adapter(base) if base.locate else None
    config = adapter.config if adapter else new_config(base, recipe.lora_rank)
    view = copy.copy(base)
    view.locate = LocateConfig.model_validate(config)
    encoder = Encoder(view, Tower(base, *placement), recipe.max_tokens, cached)
    encoder.check([*training, *held_out, *evaluation])
    stages = Stages(recipe, encoder, placement, accelerator, workspace, is_generative)

    tuned, merge = base, None
    if decisions:
        changes = [stages.train_decisions(base, decisions, run) for run in range(recipe.runs)]
        merge = stages.choose_merge(base, changes, held_out)
        change = mean(changes, merge.weight)
        write = partial(write_decisions, base=base, change=change, temperature=merge.temperature, cached=cached)
        tuned = Checkpoint(workspace.build("decisions", write))
        if adapter and recipe.method == "lora":
            adapter = adapter.undoing(change)
        elif not spans:
            adapter = None
    if spans:
        adapter = stages.train_locate(tuned, adapter, config, spans, is_generative and not decisions)

    def assemble(folder: Path) -> None:
        link_decisions(folder, tuned)
        if adapter:
            adapter.write(folder)

    folder = workspace.build(f"result/{workspace.output.name}", assemble)
    return Trained(
        folder, base.folder, stages.curves, merge and merge.weight, merge.losses if merge else {},
        tuned.decision.temperature, "", workspace,
    )


def _start(recipe: Recipe) -> tuple[Accelerator, Placement]:
    device = find_device(recipe.device)
    waiting = InitProcessGroupKwargs(backend=None, timeout=LONGEST_WAIT)
    accelerator = Accelerator(cpu=device.type == "cpu", mixed_precision="no", kwargs_handlers=[waiting])
    if device.type == "cuda":
        device = accelerator.device if accelerator.num_processes > 1 else device
        torch.cuda.set_device(device)
    dtype = recipe.dtype or ("bfloat16" if device.type == "cuda" else "float32")
    return accelerator, Placement(device, getattr(torch, dtype))


def _key(recipe: Recipe, base: Path, splits: Sequence[Sequence[Example]]) -> str:
    """Changes with all that decides the result, so that a run resumes only its own work."""
    digest = hashlib.sha256(recipe.model_dump_json(include=set(Recipe.model_fields) - NOT_IN_THE_KEY).encode())
    for path in sorted([*base.rglob("*.json"), *base.rglob("*.safetensors")]):
        digest.update(f"{path.relative_to(base)} {path.stat().st_size} {path.stat().st_mtime_ns}\n".encode())
    for examples in splits:
        digest.update(f"{len(examples)}\n".encode())
        for example in examples:
            targets = {name: target.tolist() for name, target in example.distributions.items()}, example.spans
            digest.update(f"{example.request.model_dump_json()} {targets}\n".encode(errors="surrogatepass"))
    return digest.hexdigest()[:12]
