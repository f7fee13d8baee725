"""Keeps a teacher's answers on disk: a run that resumes, and each process of a run, must have the very same targets."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from model_runtime.protocol import Model, Refusal, Request, Response
from model_runtime.wrapper import ModelWrapper


class StoredAnswers(ModelWrapper):
    """Stands in for a model, and asks it only the batches that it has not answered in full before."""

    def __init__(self, model: Model, folder: Path) -> None:
        super().__init__(model)
        self._folder = folder

    def decide(self, requests: Sequence[Request]) -> list[Response | Refusal]:
        batch = json.dumps([self.name, *(request.model_dump() for request in requests)])
        path = self._folder / f"{hashlib.sha256(batch.encode()).hexdigest()}.json"
        with suppress(FileNotFoundError, ValueError):  # A kill may have cut the file short.
            return [Response.model_validate(reply) for reply in json.loads(path.read_bytes())]
        replies = self.model.decide(requests)
        if all(isinstance(reply, Response) for reply in replies):
            path.write_text(json.dumps([reply.model_dump() for reply in replies]))
        return replies
