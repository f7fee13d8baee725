"""A file of Decisions API requests to a file of responses, or of any records to their verdicts."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from model_runtime.protocol import Model, Refusal, Request, Response
from streams.files import pipeline
from streams.files.folders import check_inputs
from streams.files.lines import read_lines
from streams.files.writers import check_outputs
from streams.messages import DeadLetter, Message, Result, Source
from tamis.models import load_model
from tamis.pages import PageFileSettings, run_pages
from tamis.requests import MAX_REQUEST_BYTES, ApiError, parse_request
from tamis.runs import open_run, run_key
from tamis.settings import ModelSettings

BATCH_REQUESTS = 256


class Unread(NamedTuple):
    """A line that the reader refused. It goes through the handler, to come out in the API's form of an error."""

    reason: str
    source: Source
    value: bytes = b""


def run_requests(path: str, settings: ModelSettings, target: Path | None) -> pipeline.Tally:
    model, tally, key = _start([path], settings, target)
    lines = (
        Unread(line.reasons[0], line.source) if isinstance(line, DeadLetter) else line
        for line in read_lines(path, MAX_REQUEST_BYTES, tally.on_read)
    )
    with open_run(target, key, tally, "requests") as output:
        pipeline.run(lines, partial(_answer, model), output, tally, batch_records=BATCH_REQUESTS)
    return tally


def run_records(path: str, settings: ModelSettings, target: Path | None, policy_path: Path) -> pipeline.Tally:
    from policies.json.records import MAX_RECORD_BYTES, JsonHandler, JsonVerdict
    from policies.loading import load_policy

    policy = load_policy(policy_path)
    if policy.records == "pages":
        return run_pages(
            path, PageFileSettings.model_validate(dict(settings) | {"policy": policy_path, "output": target})
        )
    if policy.records != "json":
        raise ValueError(f"{policy_path} is for {policy.records}, which has its own command: see tamis --help")
    model, tally, key = _start([path, str(policy_path)], settings, target)
    lines = read_lines(path, MAX_RECORD_BYTES, tally.on_read)
    with open_run(target, key, tally, "records", [JsonVerdict, DeadLetter]) as output:
        pipeline.run(lines, JsonHandler(policy, model), output, tally, batch_records=BATCH_REQUESTS)
    return tally


def _start(paths: list[str], settings: ModelSettings, target: Path | None) -> tuple[Model, pipeline.Tally, str | None]:
    """The model, and the key under which an interrupted run of the same job left its results."""
    check_inputs(paths)
    check_outputs([target], paths)
    model, tally = load_model(settings), pipeline.Tally()
    return model, tally, run_key(settings, paths, tally, model.name)


def _answer(model: Model, lines: Sequence[Message | Unread]) -> list[Result]:
    parsed = [_parse(line) for line in lines]
    requests = [each for each in parsed if isinstance(each, Request)]
    outcomes = iter(model.decide(requests) if requests else ())
    return [
        _result(next(outcomes), line.source) if isinstance(each, Request) else each
        for line, each in zip(lines, parsed, strict=True)
    ]


def _parse(line: Message | Unread) -> Request | Result:
    if isinstance(line, Unread):
        return _error(line.reason, line.source)
    try:
        return parse_request(line.value)
    except ApiError as error:
        return _error(str(error), line.source, param=error.param)


def _result(outcome: Response | Refusal, source: Source) -> Result:
    if isinstance(outcome, Refusal):
        return _error(outcome.message, source, outcome.code)
    if not outcome.answers:
        return _error(
            f"{outcome.model} answered none of the questions: choose Decider with --model", source, "unanswered"
        )
    return Result("done", (), outcome.model_dump_json().encode())


def _error(message: str, source: Source, code: str = "invalid_request", param: str | None = None) -> Result:
    error = ApiError(f"line {source['line']}: {message}", code=code, param=param)
    return Result("error", [str(error)], error.json())
