"""Reads request bodies, within a bound on each and on all that are in hand."""

import asyncio
import io
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import TypeVar

from prometheus_client import Gauge
from python_multipart.multipart import parse_options_header
from starlette.requests import Request

from streams.files.inputs import READ_ERRORS, decompressed
from tamis.requests import ApiError
from tamis.server.multipart import Body, split_form

Value = TypeVar("Value")

INLINE_BYTES = 64 << 10
"""Up to this size, a step takes less time than handing it to a thread."""
ENCODINGS = ("identity", "gzip", "x-gzip", "zstd")

QUEUE_REQUESTS = Gauge("tamis_queue_requests", "Requests that have been received and not yet answered.")
QUEUE_BYTES = Gauge("tamis_queue_bytes", "Bytes of the bodies in hand, with those that are still arriving.")


class Bodies:
    """Used from the event loop alone, so the counts need no lock."""

    def __init__(self, max_bytes: int, queue_requests: int, queue_bytes: int) -> None:
        self._max_bytes = min(max_bytes, queue_bytes)  # A larger one would be told to try again, for ever.
        self._queue_requests, self._queue_bytes = queue_requests, queue_bytes
        self._requests = self._bytes = 0
        self._thread = ThreadPoolExecutor(1, "bodies")  # One, which bounds the memory that unpacking takes.
        QUEUE_REQUESTS.set_function(lambda: self._requests)
        QUEUE_BYTES.set_function(lambda: self._bytes)

    @asynccontextmanager
    async def hold(self, request: Request) -> AsyncIterator[Body]:
        """The plain body, counted in the queue until the block ends. A slow sender holds only the bytes it has sent."""
        encoding = request.headers.get("content-encoding", "").lower() or "identity"
        if encoding not in ENCODINGS:
            raise ApiError("Content-Encoding must be zstd or gzip", 415, "unsupported_encoding")
        self._check(int(request.headers.get("content-length", 0)), 0)
        held = counted = 0
        try:
            pieces = []
            async for piece in request.stream():
                held = self._resize(held, held + len(piece))
                pieces.append(piece)
            body = b"".join(pieces)
            pieces.clear()
            if encoding != "identity":
                body = await asyncio.wrap_future(self._thread.submit(_inflate, body, self._max_bytes + 1))
            held = self._resize(held, len(body))
            self._requests += (counted := 1)
            kind, options = parse_options_header(request.headers.get("content-type"))
            plain = Body(body)
            del body  # Of a form, only the parts are kept.
            if kind.lower() == b"multipart/form-data":
                plain = await self.apply(lambda form: split_form(form.json, options.get(b"boundary", b"")), plain)
            yield plain
        finally:
            self._requests -= counted
            self._bytes -= held

    async def apply(self, step: Callable[[Body], Value], body: Body) -> Value:
        return step(body) if body.size <= INLINE_BYTES else await asyncio.wrap_future(self._thread.submit(step, body))

    def _resize(self, held: int, size: int) -> int:
        self._check(size, held)
        self._bytes += size - held
        return size

    def _check(self, size: int, held: int) -> None:
        if size > self._max_bytes:
            raise ApiError(f"the body is over the limit of {self._max_bytes:,} bytes", 413, "too_large")
        if self._requests >= self._queue_requests or self._bytes - held + size > self._queue_bytes:
            raise ApiError("the server's queue is full: try again shortly", 429, "queue_full")


def _inflate(body: bytes, most: int) -> bytes:
    try:
        return decompressed(io.BufferedReader(io.BytesIO(body))).read(most)
    except READ_ERRORS:
        raise ApiError("the compressed body is cut short or damaged") from None
