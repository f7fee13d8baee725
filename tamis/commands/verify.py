import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from model_runtime.protocol import ModelError, Request
from tamis.cli import command
from tamis.installation import has_extra
from tamis.settings import ModelSettings

if TYPE_CHECKING:
    from model_runtime.known_answers import Check

REQUESTS = typer.Argument(metavar="[REQUESTS.jsonl]", help="Measure the drift on these. Default: built-in ones.")


@command("verify")
def verify(settings: ModelSettings, requests: Annotated[Path | None, REQUESTS] = None) -> int:
    """Check a model on this machine: known answers, and the fast path against the plain one."""
    failed = []
    for check in run_checks(settings, read_requests(requests) if requests else ()):
        print(json.dumps({"check": check.name, "passed": check.passed, **check.details}), flush=True)
        # FP8 is reported to everyone, and binds only those who chose it.
        if not check.passed and check.required and (settings.dtype == "fp8" or "fp8" not in check.name):
            failed.append(check.name)
    print(f"Failed: {', '.join(failed)}." if failed else "The model passed.", file=sys.stderr)
    return 1 if failed else 0


def read_requests(path: Path) -> list[Request]:
    from streams.files.lines import read_lines
    from streams.messages import DeadLetter
    from tamis.requests import MAX_REQUEST_BYTES, ApiError, parse_request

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


def run_checks(settings: ModelSettings, requests: Sequence[Request] = ()) -> Iterator["Check"]:
    """FP8 is measured too, wherever it can run. One model is in memory at a time."""
    from model_runtime.known_answers import Check, check_known_answers, check_known_images, sample_requests
    from tamis.models import choose_model, open_model

    name = choose_model(settings)
    first = settings.model_copy(update={"dtype": None}) if settings.dtype == "fp8" else settings
    model = open_model(name, first, check=False)
    known = check_known_answers(model)
    if not known.details["asked"]:
        raise ValueError(f"{model.name} answers only the questions it was fitted for: measure it with `tamis eval`")
    general_purpose = not getattr(model, "user_trained", False)
    if not general_purpose:
        advice = "it was trained for its own questions, so measure it with `tamis eval`"
        print(f"The known answers do not count for {model.name}: {advice}.", file=sys.stderr)
    yield known._replace(required=general_purpose)
    if model.reads_images:
        yield check_known_images(model)._replace(required=general_purpose)
    else:
        cause = getattr(model, "vision_obstacle", None) or "it did not show that it sees one"
        print(f"Not measured: {model.name} cannot read images: {cause}.", file=sys.stderr)
    if not has_extra("decider"):
        return  # The model is a hosted one, and the imports below need torch.

    from model_runtime.decider.drift import check_drift, check_images, decisions, drift, plain_twin
    from model_runtime.decider.load import find_device, fp8_obstacle
    from model_runtime.decider.model import Decider
    from model_runtime.decider.verify import check_tokenizer

    if not isinstance(model, Decider):
        return
    device = find_device(settings.device)
    obstacle = fp8_obstacle(device)
    if obstacle and settings.dtype == "fp8":
        raise ModelError(obstacle)
    yield check_tokenizer(model)
    requests = requests or sample_requests(longest=7 if device.type == "cuda" else 2)
    yield from check_drift(model, requests)
    if model.reads_images:
        yield from check_images(model)

    if settings.dtype not in (None, "fp8"):
        return
    if obstacle:
        print(f"Not measured: {obstacle}.", file=sys.stderr)
        return
    unrounded = decisions(plain_twin(model), requests)
    del model
    try:
        model = open_model(name, settings.model_copy(update={"dtype": "fp8"}), check=False)
        assert isinstance(model, Decider)
        yield check_known_answers(model)._replace(name="known_answers.fp8", required=general_purpose)
        yield from check_drift(model, requests)
        if model.reads_images:
            yield check_known_images(model)._replace(name="known_images.fp8", required=general_purpose)
            yield from check_images(model)
        yield Check("cost.fp8", True, drift(unrounded, decisions(model, requests))._asdict())
    except (ModelError, RuntimeError) as error:  # torch raises the second where its build lacks the FP8 kernel.
        yield Check("runs.fp8", False, {"error": str(error)})
