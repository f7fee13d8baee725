"""Gradient descent on one device or several, with progress, a loss curve, and a state to resume from."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from accelerate import Accelerator
from torch import nn

logger = logging.getLogger(__name__)

WARMUP_SHARE = 0.06
MAX_GRADIENT_NORM = 1.0
PROGRESS_EVERY_S = 20
RECENT_STEPS = 20


class Point(NamedTuple):
    """One step of a curve. Tokens and seconds count from the start of the stage."""

    step: int
    loss: float
    tokens: int
    seconds: float


START = Point(0, 0, 0, 0)


class Batch(NamedTuple):
    """One forward pass. The model takes `inputs`, and returns the sum of `terms` losses."""

    inputs: Any
    terms: int
    tokens: int


Batcher = Callable[[Sequence[int], np.random.Generator, float], list[list[Batch]]]
"""From a step's examples, its randomness and the share of the steps that is done, to each process's batches."""


@dataclass(frozen=True)
class Stage:
    name: str
    examples: int
    epochs: int
    batch_size: int
    learning_rate: float
    seed: int
    state_file: Path
    save_every_s: float
    rate_scales: Mapping[str, float] = field(default_factory=dict)
    """Factors on the learning rate, by the name of a parameter or module of the model."""

    def steps(self) -> list[list[int]]:
        """Each step's examples. They follow from the seed alone, so a resumed run takes the same ones."""
        generator, count = np.random.default_rng(self.seed), math.ceil(self.examples / self.batch_size)
        orders = [generator.permutation(self.examples) for _ in range(self.epochs)]
        return [step.tolist() for order in orders for step in np.array_split(order, count)]


def fit(model: nn.Module, batcher: Batcher, stage: Stage, accelerator: Accelerator) -> list[Point]:
    """Train the parameters that require gradients, in place. A stage that has finished only loads its result."""
    steps = stage.steps()
    parameters = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    by_scale = defaultdict(list)
    for name, parameter in parameters.items():
        by_scale[stage.rate_scales.get(name.partition(".")[0], 1)].append(parameter)
    groups = [{"params": members, "peak": scale * stage.learning_rate} for scale, members in by_scale.items()]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0, fused=True)
    curve = _resume(stage, parameters, optimizer, len(steps))
    if len(curve) == len(steps):
        return curve

    parallel = accelerator.prepare_model(model.train(), device_placement=False)
    saved = reported = time.monotonic()
    for number in range(len(curve), len(steps)):
        started = time.monotonic()
        for group in optimizer.param_groups:
            group["lr"] = group["peak"] * _rate_share(number, len(steps))
        shares = batcher(steps[number], np.random.default_rng([stage.seed, number]), number / len(steps))
        tokens = sum(batch.tokens for share in shares for batch in share)
        loss = _accumulate(parallel, shares, accelerator)
        norm = nn.utils.clip_grad_norm_(parameters.values(), MAX_GRADIENT_NORM)
        if not math.isfinite(loss + norm.item()):
            raise ValueError(f"{stage.name} diverged at step {number + 1:,}: lower the learning rate")
        optimizer.step()
        optimizer.zero_grad()

        now, last = time.monotonic(), curve[-1] if curve else START
        curve.append(Point(number + 1, loss, last.tokens + tokens, last.seconds + now - started))
        finished = len(curve) == len(steps)
        if accelerator.is_main_process and (finished or now - saved >= stage.save_every_s):
            _save(stage.state_file, parameters, None if finished else optimizer, curve)
            saved = time.monotonic()
        if accelerator.is_main_process and (finished or number == 0 or now - reported >= PROGRESS_EVERY_S):
            _report(stage.name, curve, len(steps))
            reported = now
    accelerator.free_memory()  # Or it would hold on to the model.
    model.eval()
    return curve


def _rate_share(step: int, steps: int) -> float:
    """Up in a straight line, then down in one."""
    warmup = math.ceil(WARMUP_SHARE * steps)
    return min((step + 1) / warmup, (steps - step) / (steps - warmup + 1))


def _accumulate(model: nn.Module, shares: list[list[Batch]], accelerator: Accelerator) -> float:
    """Leave the gradient of the step's mean loss over all processes, and return that loss."""
    own = shares[accelerator.process_index]
    # A process with no share still has to take part in the exchange of gradients.
    batches = own or shares[0][:1]
    weight = 1 / sum(batch.terms for share in shares for batch in share) if own else 0
    total = torch.zeros((), device=accelerator.device)
    for batch in batches:
        with nullcontext() if batch is batches[-1] else accelerator.no_sync(model):
            loss = model(batch.inputs) * weight
            accelerator.backward(loss * accelerator.num_processes)  # The processes' gradients are averaged.
        total += loss.detach().to(total.device)
    return accelerator.reduce(total, "sum").item()


def _resume(stage: Stage, parameters: dict[str, Any], optimizer: torch.optim.Optimizer, steps: int) -> list[Point]:
    if not stage.state_file.exists():
        return []
    state = torch.load(stage.state_file, map_location="cpu", weights_only=True)
    with torch.no_grad():
        for name, parameter in parameters.items():
            parameter.copy_(state["parameters"][name])
    if state["optimizer"]:
        optimizer.load_state_dict(state["optimizer"])
    logger.info("%s: resuming after step %s of %s", stage.name, f"{len(state['curve']):,}", f"{steps:,}")
    return [Point(*point) for point in state["curve"]]


def _save(file: Path, parameters: dict[str, Any], optimizer: torch.optim.Optimizer | None, curve: list[Point]) -> None:
    state = {
        "parameters": {name: parameter.detach() for name, parameter in parameters.items()},
        "optimizer": optimizer.state_dict() if optimizer else None,
        "curve": [tuple(point) for point in curve],
    }
    unfinished = file.with_suffix(".tmp")
    torch.save(state, unfinished)
    unfinished.replace(file)


def _report(name: str, curve: list[Point], steps: int) -> None:
    """The loss and the speed are those of the last few steps."""
    before, *recent = [START, *curve][-RECENT_STEPS - 1 :]
    last, seconds = recent[-1], recent[-1].seconds - before.seconds
    loss = sum(point.loss for point in recent) / len(recent)
    minutes = (steps - last.step) * seconds / len(recent) / 60
    speed = f"{(last.tokens - before.tokens) / seconds:,.0f} tokens a second"
    logger.info(f"{name}: step {last.step:,} of {steps:,}, loss {loss:.3f}, {speed}, {minutes:,.0f} min left")
