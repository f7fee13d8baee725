"""What every request passes before its body is read: an id, the key, and the checks that keep web pages out."""

import hashlib
import hmac
import re
import time
import uuid

import structlog
from prometheus_client import Counter, Histogram
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from model_runtime.hosted.targets import is_loopback
from streams.logs import describe
from tamis.requests import ApiError

OPEN_PATHS = ("/healthz", "/readyz")
CLIENT_LEFT = 499

REQUESTS = Counter("tamis_http_requests", "HTTP requests. The status is 499 if the client left.", ["route", "status"])
SECONDS = Histogram(
    "tamis_http_request_seconds", "From headers to response.", ["route"], buckets=[0.01, 0.05, 0.25, 1, 5, 25, 125]
)
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "5"}}


class Gate:
    def __init__(self, app: ASGIApp, key: str | None) -> None:
        self._app = app
        self._log = structlog.get_logger(__name__).bind()  # Or each call would look up the configuration.
        self._digest = _digest(key) if key else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, status = time.monotonic(), CLIENT_LEFT
        identifier = scope["request_id"] = uuid.uuid4().hex

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                ids = [(name, identifier.encode()) for name in (b"x-request-id", b"x-typesafe-request-id")]
                message["headers"] = [*message["headers"], *ids]
            await send(message)

        try:
            if scope["path"] not in OPEN_PATHS:
                self._admit(Headers(scope=scope))
            await self._app(scope, receive, stamped)
        except ClientDisconnect:
            pass
        except ApiError as error:
            await error_response(error)(scope, receive, stamped)
        except Exception as error:  # uvicorn would log its message, which may quote the request.
            self._log.error("request failed", request_id=identifier, error=describe(error))
            await error_response(ApiError("the server failed", 500, "internal_error"))(scope, receive, stamped)
        route = scope["path"] if "endpoint" in scope else "other"
        REQUESTS.labels(route, status).inc()
        SECONDS.labels(route).observe(time.monotonic() - start)
        self._log.debug("request", request_id=identifier, route=route, status=status)

    def _admit(self, headers: Headers) -> None:
        if self._digest:
            scheme, _, key = headers.get("authorization", "").partition(" ")
            if not hmac.compare_digest(_digest(key.strip()), self._digest) or scheme.lower() != "bearer":
                raise ApiError("send the server's key as Authorization: Bearer KEY", 401, "invalid_api_key")
        # Any page can post a form to loopback, and one whose name is rebound to it can also read the reply.
        elif "origin" in headers or not is_loopback(re.sub(r":\d+$", "", headers.get("host", "")).strip("[]")):
            message = "a server with no --api-key answers only to localhost or a loopback address, and not to web pages"
            raise ApiError(message, 403, "forbidden")


def error_response(error: ApiError) -> Response:
    return Response(error.json(), error.status, _HEADERS.get(error.status), "application/json")


def _digest(key: str) -> bytes:
    """Digests have one length, so comparing them does not tell the key's."""
    return hashlib.sha256(key.encode()).digest()
