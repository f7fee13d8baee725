"""Answer a repeated request from memory: walls and error pages come by the million."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Sequence

from model_runtime.protocol import Model, Refusal, Request, Response
from model_runtime.wrapper import ModelWrapper

MAX_BYTES = 256 * 2**20


class Cached(ModelWrapper):
    """Wraps one loaded model, so an entry belongs to its weights, precision and mode. The least recently used goes.

    The key is the whole request in its own order: the state reads every question, so nothing less may be shared.
    """

    def __init__(self, model: Model, size: int) -> None:
        super().__init__(model)
        self.hits = 0
        self._size = size
        self._bytes = 0
        self._entries: OrderedDict[bytes, str] = OrderedDict()
        self._lock = threading.Lock()

    def decide(self, requests: Sequence[Request]) -> list[Response | Refusal]:
        keys = [_key(request) for request in requests]
        with self._lock:
            stored = {key: self._entries[key] for key in keys if key in self._entries}
            for key in stored:
                self._entries.move_to_end(key)
        new = {key: request for key, request in zip(keys, requests, strict=True) if key not in stored}
        results = dict(zip(new, self.model.decide(list(new.values())) if new else [], strict=True))
        with self._lock:
            self.hits += len(keys) - len(new)
            for key, result in results.items():
                if isinstance(result, Response) and key not in self._entries and self._is_whole(new[key], result):
                    self._store(key, result)
        results |= {key: Response.model_validate_json(text) for key, text in stored.items()}
        return [results[key] for key in keys]

    def _is_whole(self, request: Request, response: Response) -> bool:
        """A hosted model may give next time an answer that it left out. A screen's pointers are not in the JSON."""
        skipped = any(self.can_answer(request.questions[name]) for name in response.unanswered)
        return not skipped and not response.pointers

    def _store(self, key: bytes, response: Response) -> None:
        try:
            self._entries[key] = response.model_dump_json()
        except ValueError:  # A lone surrogate in a span or legend: JSON cannot hold it.
            return
        self._bytes += len(self._entries[key])
        while len(self._entries) > self._size or self._bytes > MAX_BYTES:
            self._bytes -= len(self._entries.popitem(last=False)[1])


def _key(request: Request) -> bytes:
    return hashlib.sha256(repr(request.model_dump(exclude={"model"})).encode()).digest()
