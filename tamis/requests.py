"""Decisions API requests from their JSON, the answers to lines of them, and the API's form of an error."""

import codecs
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import orjson
from pydantic import ValidationError

from model_runtime.image_forms import inline_attachments
from model_runtime.protocol import Model, Refusal, Request, Response
from streams.files.lines import parse_object
from streams.messages import BadRecord, Message, Result, Source

MAX_REQUEST_BYTES = 32 << 20


class ApiError(Exception):
    """The message may name a field of the request, and quotes none of its values."""

    def __init__(
        self, message: str, status: int = 400, code: str = "invalid_request", param: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    def json(self) -> bytes:
        kinds = {401: "authentication_error", 429: "rate_limit_error"}
        kind = "server_error" if self.status >= 500 else kinds.get(self.status, "invalid_request_error")
        return orjson.dumps({"error": {"message": str(self), "type": kind, "code": self.code, "param": self.param}})


def parse_request(value: bytes, attachments: Mapping[str, bytes] = {}) -> Request:
    """`attachments` are the other parts of a multipart body."""
    try:
        body = parse_object(value)
        orjson.loads(value.removeprefix(codecs.BOM_UTF8))  # It is stricter, but would round a long integer.
        return Request.model_validate(inline_attachments(body, attachments))
    except BadRecord as error:
        raise ApiError(str(error)) from None
    except orjson.JSONDecodeError:
        raise ApiError("broken JSON: it holds NaN, an infinity or half of a surrogate pair") from None
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        param = ".".join(map(str, problem["loc"][:6]))[:200] or None
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "union_tag_invalid":  # Pydantic's message quotes the value.
            message = "type must be noul, choice, score or locate"
        raise ApiError(f"{param}: {message}" if param else message, param=param) from None
    except ValueError as error:
        raise ApiError(str(error), param="assets") from None


class Unread(NamedTuple):
    """A line that the reader refused. It goes through the handler, to come out in the API's form of an error."""

    reason: str
    source: Source
    value: bytes = b""


def answer_lines(model: Model, lines: Sequence[Message | Unread]) -> list[Result]:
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
