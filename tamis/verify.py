"""Every check that a model allows, on this machine."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from model_runtime.decider.drift import Reference
from model_runtime.decider.load import find_device, has_fp8
from model_runtime.decider.model import Decider
from model_runtime.decider.verify import check_prefix
from model_runtime.known_answers import Check, check_known_answers, sample_requests
from model_runtime.protocol import Request
from streams.lines import read_lines
from streams.messages import DeadLetter
from tamis.decide import MAX_REQUEST_BYTES
from tamis.models import choose_model, open_model
from tamis.requests import ApiError, parse_request
from tamis.settings import ModelSettings


def read_requests(path: Path) -> list[Request]:
    requests = []
    for line in read_lines(path, MAX_REQUEST_BYTES):
        try:
            if isinstance(line, DeadLetter):
                raise ApiError(line.reasons[0])
            requests.append(parse_request(line.value))
        except ApiError as error:
            raise ValueError(f"{path}, line {line.source['line']}: {error}") from None
    if not requests:
        raise ValueError(f"{path} holds no request")
    return requests


def run_checks(settings: ModelSettings, requests: Sequence[Request] = ()) -> Iterator[Check]:
    """FP8 is measured wherever the GPU has it, against the unrounded weights. One model is in memory at a time."""
    name = choose_model(settings)
    first = settings.model_copy(update={"dtype": None}) if settings.dtype == "fp8" else settings
    model = open_model(name, first, check=False)
    known = check_known_answers(model)
    if not known.details["asked"]:
        raise ValueError(f"{model.name} answers only the questions it was fitted for: measure it with `tamis eval`")
    yield known
    if not isinstance(model, Decider):
        return
    yield check_prefix(model)
    device = find_device(settings.device)
    reference = Reference(model, requests or sample_requests(longest=7 if device.type == "cuda" else 2))
    yield from reference.compare(model)
    if settings.dtype == "fp8" or (settings.dtype is None and has_fp8(device)):
        del model
        model = open_model(name, settings.model_copy(update={"dtype": "fp8"}), check=False)
        assert isinstance(model, Decider)
        yield check_known_answers(model)._replace(name="known_answers.fp8")
        yield from reference.compare(model)
