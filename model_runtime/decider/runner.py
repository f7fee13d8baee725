"""Run batches of prompts on a device, without waiting for one batch before queueing the next."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from operator import le
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from model_runtime.decider.batching import Prompt, PromptImage, batches
from model_runtime.decider.forward import Operations, forward
from model_runtime.decider.layout import Capacity, Packed, pack
from model_runtime.decider.state_cache import Reuse, StateCache
from model_runtime.decider.weights import Weights
from model_runtime.protocol import ModelError

# Past 2,048 tokens the GPU takes longer over a pass than Python takes to launch it.
GRAPHS = [
    Capacity(tokens, prompts=max(2, tokens // 192), blocks=max(8, tokens // 96))
    for tokens in (128, 256, 384, 512, 640, 768, 896, 1024, 1280, 1536, 1792, 2048)
]

REGROWTH_TOKENS = 16
"""What each batch gives back to a budget that was halved, since the shortage may pass."""


class Features(NamedTuple):
    """What the forward pass gives for one prompt."""

    markers: np.ndarray
    tokens: np.ndarray | None
    """Those of the context, from a locate pass only."""


class Graph(NamedTuple):
    capacity: Capacity
    inputs: Packed
    graph: torch.cuda.CUDAGraph
    outputs: tuple[Tensor, ...]


class Queued(NamedTuple):
    indices: list[int]
    outputs: list[Tensor]
    done: torch.cuda.Event | None


class Runner:
    def __init__(
        self, weights: Weights, operations: Sequence[Operations[Any]], budget: int, state_cache_bytes: int = 0
    ) -> None:
        self.weights = weights
        self.states = StateCache(weights, operations[0].activations, state_cache_bytes)
        self.budget = self._full_budget = budget
        self.counts: Counter[str] = Counter()
        self.operations = {ops.locate: ops for ops in operations}
        self._graphs: dict[bool, list[Graph]] = {locate: [] for locate in self.operations}
        self._device = weights.embedding.device
        self._cuda = self._device.index if self._device.type == "cuda" else -1
        self._lock = threading.Lock()

    def run(self, prompts: Sequence[Prompt], locate: bool) -> Iterator[tuple[int, Features]]:
        """Yield each prompt's index and features as its batch completes, while the device works on the next."""
        pending = list(batches([prompt.cost for prompt in prompts], self.budget))[::-1]
        queued: list[Queued] = []
        embedded: dict[PromptImage, Tensor] = {}  # Prompts that share an image may fall in different batches.
        while pending or queued:
            while pending and len(queued) < 2:
                indices = pending.pop()
                try:
                    batch = [prompts[index] for index in indices]
                    with self.states.reuse(batch) as reuse:
                        queued.append(Queued(indices, *self._queue(batch, locate, embedded, reuse)))
                except torch.OutOfMemoryError:
                    pending += self._halve(indices, prompts)
                if embedded:
                    needed = {image for index in chain.from_iterable(pending) for image in prompts[index].images}
                    embedded = {image: rows for image, rows in embedded.items() if image in needed}
            yield from _collect(queued.pop(0), prompts)

    def stats(self) -> dict[str, float]:
        with self._lock:
            counts: dict[str, float] = dict(self.counts)
        if self.states.max_bytes:
            counts |= {"state_cache_hits": self.states.hits, "state_cache_bytes": self.states.used_bytes}
        return counts | ({"gpu_memory_bytes": torch.cuda.memory_reserved(self._device)} if self._cuda >= 0 else {})

    def warm_up(self) -> None:
        """Compile and tune every kernel, on a batch like a crawl's, then record the small passes as CUDA graphs."""
        typical = Prompt([0] * 1400, [[0] * 90] * 7)
        for locate in self.operations:
            list(self.run([typical] * max(1, self.budget // 2 // typical.length), locate))
        with torch.inference_mode(), torch.cuda.device(self._cuda), torch.cuda.stream(torch.cuda.Stream(self._device)):
            torch.cuda.empty_cache()  # The graphs have their own pool, and no memory can be freed during a capture.
            pool = torch.cuda.graph_pool_handle()
            for locate, ops in self.operations.items():
                for capacity in reversed(GRAPHS):
                    packed = pack([Prompt([0], [[0]])], self.weights.geometry.group, ops.tile_rows, capacity)
                    inputs, graph = packed._replace(values=packed.values.to(self._device)), torch.cuda.CUDAGraph()
                    forward(self.weights, ops, inputs.layout())
                    torch.cuda.synchronize()
                    graph.capture_begin(pool, capture_error_mode="thread_local")
                    outputs = forward(self.weights, ops, inputs.layout())
                    graph.capture_end()
                    self._graphs[locate].insert(0, Graph(capacity, inputs, graph, outputs))
            torch.cuda.empty_cache()

    def _queue(
        self, prompts: list[Prompt], locate: bool, embedded: dict[PromptImage, Tensor], reuse: Reuse
    ) -> tuple[list[Tensor], torch.cuda.Event | None]:
        """Adds to `embedded` those of the prompts' images that it lacks."""
        ops, tokens = self.operations[locate], sum(prompt.length for prompt in prompts)
        tokens -= sum(len(prompts[number].context) for number in reuse.held)
        needed = Capacity(tokens, len(prompts), sum(len(prompt.blocks) for prompt in prompts))
        images = [image for number, prompt in enumerate(prompts) if number not in reuse.held for image in prompt.images]
        graphs = [] if images or reuse else self._graphs[locate]  # They were recorded with no place for either.
        graph = next((graph for graph in graphs if all(map(le, needed, graph.capacity))), None)
        packed = pack(
            prompts, self.weights.geometry.group, ops.tile_rows, graph.capacity if graph else None, reuse.held
        )
        with self._lock, torch.inference_mode(), torch.cuda.device(self._cuda):
            values = packed.values.pin_memory() if self._cuda >= 0 else packed.values
            if graph:
                graph.inputs.values.copy_(values, non_blocking=True)
                graph.graph.replay()
                outputs = graph.outputs
            else:
                packed = packed._replace(values=values.to(self._device, non_blocking=True))
                if new := [image for image in dict.fromkeys(images) if image not in embedded]:
                    embedded |= self.weights.tower.embed(new)
                outputs = forward(self.weights, ops, packed.layout(), [embedded[image] for image in images], reuse)
            copies = [output.to("cpu", non_blocking=self._cuda >= 0) for output in outputs]
            done = torch.cuda.Event(blocking=True) if self._cuda >= 0 else None
            if done:
                done.record()
            self.counts.update(tokens=tokens, batches=1, batch_capacity_tokens=max(tokens, self.budget))
            self.budget = min(self._full_budget, self.budget + REGROWTH_TOKENS)
        return copies, done

    def _halve(self, indices: list[int], prompts: Sequence[Prompt]) -> list[list[int]]:
        tokens = sum(prompts[index].length for index in indices)
        if len(indices) == 1:
            raise ModelError(f"the GPU has no memory left for one sequence of {tokens:,} tokens")
        self.budget = min(self.budget, max(tokens // 2, GRAPHS[-1].tokens))
        return [indices[1::2], indices[::2]]


def _collect(batch: Queued, prompts: Sequence[Prompt]) -> Iterator[tuple[int, Features]]:
    if batch.done:
        batch.done.synchronize()
    markers, *rest = (output.numpy() for output in batch.outputs)
    marker = token = 0
    for index in batch.indices:
        prompt = prompts[index]
        tokens = rest[0][token : token + len(prompt.context)] if rest else None
        features = Features(markers[marker : marker + len(prompt.blocks)], tokens)
        if not all(part is None or np.isfinite(part).all() for part in features):
            raise ModelError("the model computed values that are not finite")
        yield index, features
        marker, token = marker + len(prompt.blocks), token + len(prompt.context)
