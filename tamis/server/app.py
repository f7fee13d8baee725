"""The routes."""

import asyncio
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import orjson
import structlog
from prometheus_client import CONTENT_TYPE_LATEST, Histogram, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from model_runtime import protocol
from model_runtime.batcher import OUTAGES, Batcher, Blamed
from model_runtime.hosted import is_hosted
from policies.pages.sorter import PageSorter
from streams.logs import describe
from streams.messages import Message
from streams.metrics import RECORDS
from streams.pages.fields import to_value
from streams.pages.records import Fetched, Page
from tamis.requests import ApiError
from tamis.server.bodies import Bodies
from tamis.server.gate import OPEN_PATHS, Gate, error_response
from tamis.server.limits import checked_request
from tamis.server.multipart import Body
from tamis.server.settings import ServerSettings

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

DECISION_BATCH_BYTES = 128 << 10
"""About 32,000 tokens: one full pass on a GPU."""
IMAGE_WEIGHT_BYTES = 4 << 10
"""The text that has as many tokens as a screenshot. By their own bytes, requests with images would never be batched."""
PAGE_BATCH_BYTES = 4 << 20
PAGE_LANES = 4
"""Some extract while others wait for the model, and a page that is slow to extract holds up only its own."""

BATCH_REQUESTS = Histogram("tamis_batch_requests", "Requests in a batch.", ["kind"], buckets=[1, 4, 16, 64, 256])
log = structlog.get_logger(__name__)


@contextmanager
def open_app(settings: ServerSettings, sorter: PageSorter) -> Iterator[Starlette]:
    """Both kinds of request go to the sorter's model. Raises ModelError if it cannot answer a good one."""
    lanes = 8 if is_hosted(settings.model or "") else 2  # A distant model has room for more than one device has.
    decide, sort = _counted("decisions", sorter.model.decide), _counted("pages", sorter)
    with (
        Batcher(decide, partial(_good_request, sorter), batch_bytes=DECISION_BATCH_BYTES, lanes=lanes) as decisions,
        Batcher(sort, _good_page, batch_bytes=PAGE_BATCH_BYTES, lanes=max(lanes, PAGE_LANES)) as pages,
    ):
        pages.check()
        if pages.failure:
            raise protocol.ModelError(pages.failure)
        yield _app(settings, sorter.model, decisions, pages)


def _app(settings: ServerSettings, model: protocol.Model, decisions: Batcher, pages: Batcher) -> Starlette:
    bodies = Bodies(settings.max_body_bytes, settings.queue_requests, settings.queue_bytes)
    listing = _listing(model.name)
    parse = partial(checked_request, max_questions=settings.max_questions)

    async def decide(request: Request) -> Response:
        async with bodies.hold(request) as body:
            asked = await bodies.apply(parse, body)
            outcome = await _outcome(request, decisions, asked, _weight(asked, body))
        if isinstance(outcome, protocol.Refusal):
            raise ApiError(outcome.message, code=outcome.code)
        return Response(outcome.model_dump_json(), media_type="application/json")

    async def answerable(request: Request) -> Response:
        async with bodies.hold(request) as body:
            able = await asyncio.to_thread(_answerable, model, await bodies.apply(parse, body))
        return Response(orjson.dumps({"answers": able}), media_type="application/json")

    async def sort(request: Request) -> Response:
        async with bodies.hold(request) as body:
            if body.attachments:
                raise ApiError("a page is one JSON record, with any screenshot inside it", code="bad_page")
            page = Message(body.json, {"request": request.scope["request_id"]})
            result = await _outcome(request, pages, page, body.size)
        RECORDS.labels(result.action).inc()
        if result.action == "error":
            raise ApiError("; ".join(result.reasons), code="bad_page")
        return Response(result.value, media_type="application/json")

    async def models(request: Request) -> Response:
        return Response(listing, media_type="application/json")

    def metrics(request: Request) -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    async def health(request: Request) -> Response:
        stalled = max(decisions.busy_s(), pages.busy_s()) > settings.stall_seconds
        state = "failed" if decisions.failure or pages.failure else "stalled" if stalled else "ok"
        return Response(f"{state}\n", 200 if state == "ok" else 503, media_type="text/plain")

    posted = {"decisions": decide, "systemone": decide, "pages": sort, "answerable": answerable}
    routes = [Route(f"/v1/{name}", endpoint, methods=["POST"]) for name, endpoint in posted.items()]
    routes += [Route("/v1/models", models), Route("/metrics", metrics), *(Route(path, health) for path in OPEN_PATHS)]
    key = settings.api_key.get_secret_value() if settings.api_key else None
    app = Starlette(routes=routes, middleware=[Middleware(Gate, key)], exception_handlers={HTTPException: _no_route})
    app.router.redirect_slashes = False
    return app


def _weight(request: protocol.Request, body: Body) -> int:
    """A request's share of a batch, in bytes of text."""
    inline = 0 if body.attachments else sum(map(len, request.images))
    return max(0, len(body.json) - inline) + IMAGE_WEIGHT_BYTES * len(request.images)


def _answerable(model: protocol.Model, request: protocol.Request) -> dict[str, bool]:
    readable = not request.images or model.reads_images
    return {name: readable and model.can_answer(question) for name, question in request.questions.items()}


async def _outcome(request: Request, batcher: Batcher[Item, Outcome], item: Item, size: int) -> Outcome:
    """A request whose client leaves while it waits never reaches the model."""
    work = batcher.submit(item, size)
    answered = asyncio.wrap_future(work)
    left = asyncio.ensure_future(request.receive())  # After the body, the only message is the disconnection.
    left.add_done_callback(lambda _: work.cancel())
    try:
        return await answered  # Work that has begun keeps its place in the queue, client or no client.
    except asyncio.CancelledError:
        if left.done():
            raise ClientDisconnect from None
        raise ApiError("the server is stopping", 503, "stopping") from None
    except Blamed as error:
        log.error("request blamed", request_id=request.scope["request_id"], error=describe(error.__cause__ or error))
        raise ApiError("the model fails on this request, though it answers others", 422, "unprocessable") from None
    except OUTAGES as error:
        log.error("model failed", request_id=request.scope["request_id"], error=str(error))
        raise ApiError("the model has failed: the server's log says why", 503, "model_unavailable") from None
    finally:
        left.cancel()


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    routes = "POST /v1/decisions, /v1/systemone or /v1/pages, or GET /v1/models"
    response = error_response(ApiError(f"{error.detail}: {routes}", error.status_code, "no_route"))
    response.headers.update(error.headers or {})
    return response


def _listing(model: str) -> bytes:
    """Perplexity's SDK reads `data` and TypeSafe's reads `models`. The date is when this server loaded the model."""
    entry = {"id": model, "object": "model", "created": int(time.time()), "owned_by": "tamis"}
    card = {"name": model, "description": "Answers for any model name.", "release_date": time.strftime("%Y-%m-%d")}
    return orjson.dumps({"object": "list", "data": [entry], "models": [card]})


def _counted(
    kind: str, handler: Callable[[Sequence[Item]], list[Outcome]]
) -> Callable[[Sequence[Item]], list[Outcome]]:
    def counted(items: Sequence[Item]) -> list[Outcome]:
        BATCH_REQUESTS.labels(kind).observe(len(items))
        return handler(items)

    return counted


def _good_text() -> str:
    name = uuid.uuid4().hex.translate(str.maketrans("0123456789", "ghijklmnop"))  # Masking would make numbers alike.
    return f"The {name} mill sifts its flour twice, so that the bread is lighter."


def _good_request(sorter: PageSorter) -> protocol.Request:
    """With the policy's questions, since a student runs for no others."""
    return protocol.Request(state={"text": _good_text()}, questions=dict(sorter.policy.questions))


def _good_page() -> Message:
    return Message(to_value(Fetched(Page(html=f"<p>{_good_text()}</p>"), {})), {"canary": 1})
