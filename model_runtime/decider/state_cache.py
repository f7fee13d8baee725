"""Keep what a state leaves in each layer, so that later questions about it need not read it again.

This is exact only in the cached mode, where a state never sees a question.
"""

import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor

from model_runtime.decider.batching import Prompt
from model_runtime.decider.layout import WINDOW
from model_runtime.decider.weights import Weights


@dataclass
class State:
    size_bytes: int
    tensors: dict[tuple[int, str], Tensor] = field(default_factory=dict)
    """By layer and name: attention's keys and values, and DeltaNet's convolution window and recurrent state."""


@dataclass
class Recording:
    """A state that a pass reads anew, and where that pass has it."""

    prompt: int
    tokens: slice
    state: State


@dataclass
class Reuse:
    """One pass's dealings with the cache. With none, its methods change nothing."""

    held: dict[int, State] = field(default_factory=dict)
    """The states that the pass does not read, by the numbers of their prompts, in order."""
    recordings: dict[bytes, Recording] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.held or self.recordings)

    def rows(self, layer: int, name: str, rows: Tensor, last: int | None = None) -> Tensor:
        """Record each new state's rows, or its `last` ones, and append the held states' rows to the pass's own."""
        for recording in self.recordings.values():
            own = rows[recording.tokens]
            recording.state.tensors[layer, name] = (own[-last:] if last else own).clone()
        return torch.cat([rows, *self._held(layer, name)]) if self.held else rows

    def recurrent_states(self, layer: int) -> Tensor | None:
        return torch.stack(self._held(layer, "recurrent")) if self.held else None

    def record_recurrent_states(self, layer: int, states: Tensor) -> None:
        for recording in self.recordings.values():
            recording.state.tensors[layer, "recurrent"] = states[recording.prompt].clone()

    def _held(self, layer: int, name: str) -> list[Tensor]:
        return [state.tensors[layer, name] for state in self.held.values()]


class StateCache:
    """The least recently used states go before a pass records new ones, so `max_bytes` holds during a pass too."""

    def __init__(self, weights: Weights, activations: torch.dtype, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.used_bytes = self.hits = 0
        self._states: OrderedDict[bytes, State] = OrderedDict()
        self._lock = threading.Lock()

        g = weights.geometry
        window = WINDOW * (2 * g.key_width + g.value_width) * activations.itemsize
        recurrent = g.linear_key_head_dim * g.value_width * torch.float32.itemsize
        keys_and_values = 2 * g.num_key_value_heads * g.head_dim * activations.itemsize
        self._state_bytes = g.layer_types.count("linear_attention") * (window + recurrent)
        self._token_bytes = g.layer_types.count("full_attention") * keys_and_values

    @contextmanager
    def reuse(self, prompts: Sequence[Prompt]) -> Iterator[Reuse]:
        """Run one pass inside. Its new states are kept only if it ends well."""
        if not self.max_bytes or not all(prompt.cached for prompt in prompts):
            yield Reuse()
            return
        keys = [prompt.state_key() for prompt in prompts]
        with self._lock:
            reuse = self._plan(prompts, keys)
            yield reuse
            self.hits += len(reuse.held)
            for key, recording in reuse.recordings.items():
                self._states[key] = recording.state
                self.used_bytes += recording.state.size_bytes

    def clear(self) -> None:
        with self._lock:
            self._states.clear()
            self.used_bytes = self.hits = 0

    def _plan(self, prompts: Sequence[Prompt], keys: list[bytes]) -> Reuse:
        reuse = Reuse({number: self._states[key] for number, key in enumerate(keys) if key in self._states})
        in_use = dict.fromkeys(keys[number] for number in reuse.held)
        for key in in_use:
            self._states.move_to_end(key)

        room = self.max_bytes - sum(self._states[key].size_bytes for key in in_use)
        start = new_bytes = 0
        for number, (prompt, key) in enumerate(zip(prompts, keys, strict=True)):
            if key in in_use:
                continue
            size = self._state_bytes + self._token_bytes * len(prompt.context)
            if key not in reuse.recordings and new_bytes + size <= room:
                reuse.recordings[key] = Recording(number, slice(start, start + len(prompt.context)), State(size))
                new_bytes += size
            start += len(prompt.context)

        while self.used_bytes + new_bytes > self.max_bytes:
            self.used_bytes -= self._states.popitem(last=False)[1].size_bytes
        return reuse
