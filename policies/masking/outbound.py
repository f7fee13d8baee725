"""Keeps keys, tokens and passwords on this machine when the model is on another."""

from collections.abc import Sequence

from model_runtime.protocol import Locate, LocateAnswer, Refusal, Request, Response
from model_runtime.wrapper import ModelWrapper
from policies.masking.text import find_personal, mask_json


class MaskSecrets(ModelWrapper):
    """Masks every state on its way to `model`. Callers see answers about their own states."""

    def decide(self, requests: Sequence[Request]) -> list[Response | Refusal]:
        results = self.model.decide([_masked(request) for request in requests])
        for request, result in zip(requests, results, strict=True):
            if isinstance(result, Response) and isinstance(request.state, str):
                _restore_spans(result, request.state)
        return results

    def stats(self) -> dict[str, float]:
        return self.model.stats() if hasattr(self.model, "stats") else {}


def _masked(request: Request) -> Request:
    state = request.state
    if isinstance(state, str) and any(isinstance(question, Locate) for question in request.questions.values()):
        return request.model_copy(update={"state": _starred(state)})
    return request.model_copy(update={"state": mask_json(state, secrets_only=True)})


def _starred(text: str) -> str:
    """A star for each character of a secret, so that offsets hold for the original."""
    characters = list(text)
    for span in find_personal(text):
        if span.type == "secret":
            characters[span.start : span.end] = "*" * (span.end - span.start)
    return "".join(characters)


def _restore_spans(response: Response, state: str) -> None:
    for answer in response.answers.values():
        for span in answer.spans if isinstance(answer, LocateAnswer) else ():
            span.text = state[span.start : span.end]
