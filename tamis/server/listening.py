"""The socket, and uvicorn on it."""

import asyncio
import signal
import socket
import sys
from functools import partial
from typing import Any

import structlog
import uvicorn
from prometheus_client import REGISTRY
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from model_runtime.hosted.targets import is_loopback
from streams import logs
from streams.metrics import ModelCollector
from tamis.models import model_stats
from tamis.pages import open_sorter
from tamis.server.app import open_app
from tamis.server.settings import ServerSettings

DRAIN_S = 20
"""With the closing that follows, within the 30 s that Kubernetes gives a pod."""
KEEP_ALIVE_S = 75
"""Longer than clients and load balancers keep an idle connection, or they would write to a closing one."""
MAX_FRAMING_BYTES = 1 << 20


def serve(settings: ServerSettings) -> None:
    """Run until SIGTERM or SIGINT, then answer the requests in hand."""
    logs.configure(settings.log_level)
    log = structlog.get_logger(__name__)
    for each in (signal.SIGTERM, signal.SIGINT):
        signal.signal(each, lambda *_: sys.exit(0))  # uvicorn takes the signal first, and passes it on once drained.
    with (
        # First: a taken port should not cost a model's loading.
        listen(settings.host, settings.port, authenticated=bool(settings.api_key)) as listener,
        # With no --policy the server may be there for decisions alone, with a student of other questions.
        open_sorter(settings, service=True, refuse=settings.policy is not None) as sorter,
        open_app(settings, sorter) as app,
    ):
        REGISTRY.register(ModelCollector(lambda: model_stats(sorter.model)))
        log.info("started", url=url_of(listener), model=sorter.model.name, policy=sorter.policy.id)
        http_server(app, settings).run([listener])


def listen(host: str, port: int, *, authenticated: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0])  # IPv4, if the name has both.
        if not (authenticated or is_loopback(str(address[0]))):
            raise ValueError(f"--host {host} is open to other machines: set TAMIS_API_KEY or --api-key")
        return socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise OSError(f"cannot listen on {host}:{port}: {error.strerror}") from None


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def http_server(app: ASGIApp, settings: ServerSettings) -> uvicorn.Server:
    protocol: Any = partial(_Bounded, settings.receive_timeout_s)
    config = uvicorn.Config(
        app,
        loop="uvloop",
        http=protocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_S,
        timeout_graceful_shutdown=DRAIN_S,
    )
    return uvicorn.Server(config)


class _Bounded(HttpToolsProtocol):
    """uvicorn bounds neither the time that a request takes to arrive nor the size of its headers."""

    def __init__(self, timeout_s: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._timeout_s = timeout_s
        self._timer: asyncio.TimerHandle | None = None
        self._framing_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_clock()

    def data_received(self, data: bytes | memoryview) -> None:
        self._start_clock()
        self._framing_bytes += len(data)
        super().data_received(data)
        if self._framing_bytes > MAX_FRAMING_BYTES:
            self.transport.abort()

    def on_body(self, body: bytes) -> None:
        self._framing_bytes -= len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._stop_clock()
        super().on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_clock()
        super().connection_lost(exc)

    def _start_clock(self) -> None:
        self._timer = self._timer or self.loop.call_later(self._timeout_s, self.transport.abort)

    def _stop_clock(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._framing_bytes = None, 0
