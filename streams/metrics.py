"""Prometheus metrics, and the HTTP endpoints that serve them and a worker's health."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client import Counter, Gauge, Histogram, Metric, make_wsgi_app
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.exposition import ThreadingWSGIServer
from prometheus_client.registry import Collector

EXIT_SECONDS = 5

RECORDS = Counter("tamis_records", "Committed outputs, by action. A dead letter has the action error.", ["action"])
REASONS = Counter("tamis_reasons", "Reasons given in committed verdicts.", ["action", "reason"])
DEAD_LETTERS = Counter("tamis_dead_letters", "Committed dead letters.", ["cause"])
for _cause in ("bad_record", "tombstone", "too_large", "exception", "crash"):
    DEAD_LETTERS.labels(_cause)  # From 0, or an alert on the increase would miss the first one.
CASCADE = Counter("tamis_cascade_pages", "Pages that the first model of a cascade read, by outcome.", ["outcome"])
ABORTS = Counter("tamis_aborted_transactions", "Transactions that were aborted, and whose work was done again.")
EXPIRED = Counter("tamis_expired_offsets", "Input offsets that Kafka deleted before the group had read them.")
LAG = Gauge("tamis_lag_records", "Input offsets without a committed output.", ["topic", "partition"])
PROGRESS = Gauge("tamis_last_progress_timestamp_seconds", "When the worker last committed, or found nothing to do.")
BATCH_RECORDS = Histogram("tamis_batch_records", "Records in a committed batch.", buckets=[1, 4, 16, 64, 256, 1024])
STAGE_SECONDS = Histogram(
    "tamis_stage_seconds", "Wall time of a batch in a stage.", ["stage"], buckets=[0.01, 0.05, 0.25, 1, 5, 25, 125]
)


def timed(stage: str) -> AbstractContextManager[Any]:
    """Record the time of a block, as in `with timed("extract"):`. Blocks may overlap on several threads."""
    return STAGE_SECONDS.labels(stage).time()


class ModelCollector(Collector):
    """Reads a model's running totals at each scrape. A figure that the model lacks is left out."""

    FIGURES = (
        ("tokens", CounterMetricFamily, "Tokens that the model has read."),
        ("batches", CounterMetricFamily, "Forward passes."),
        ("batch_capacity_tokens", CounterMetricFamily, "Tokens that those passes had room for."),
        ("cache_hits", CounterMetricFamily, "Requests answered from the cache."),
        ("state_cache_hits", CounterMetricFamily, "Sequences whose state was not read again."),
        ("state_cache_bytes", GaugeMetricFamily, "Memory that the kept states take."),
        ("gpu_memory_bytes", GaugeMetricFamily, "GPU memory that the model holds."),
    )

    def __init__(self, stats: Callable[[], Mapping[str, float]]) -> None:
        self._stats = stats

    def collect(self) -> Iterator[Metric]:
        stats = self._stats()
        for key, family, summary in self.FIGURES:
            if key in stats:
                yield family(f"tamis_model_{key}", summary, value=stats[key])


class Health:
    """Healthy means that work is being committed, or that the broker answers and there is none."""

    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._progress: float | None = None
        self.failed = False

    def progress(self) -> None:
        self._progress = time.monotonic()
        PROGRESS.set_to_current_time()

    def state(self) -> str:
        if self.failed:
            return "failed"
        if self._progress is None:
            return "starting"
        return "stalled" if time.monotonic() - self._progress > self._stall_seconds else "ok"

    @contextmanager
    def enforced(self, stalled_seconds: float) -> Iterator[None]:
        """End an unhealthy process by force. A thread may be stuck in a driver or a client, and Python would wait."""
        grace = {"failed": EXIT_SECONDS, "stalled": stalled_seconds}
        threading.Thread(target=self._watch, args=[grace], name="watchdog", daemon=True).start()
        try:
            yield
        except Exception:
            self.failed = True
            raise

    def _watch(self, grace: Mapping[str, float]) -> None:
        seconds = 0
        while (state := self.state()) not in grace or seconds < grace[state]:
            seconds = seconds + 1 if state in grace else 0
            time.sleep(1)
        print(f"tamis: the worker has {state}, and did not stop by itself", file=sys.stderr, flush=True)
        os._exit(2)


class _Quiet(WSGIRequestHandler):
    timeout = 10

    def log_message(self, format: str, *args: Any) -> None:
        pass


def serve(health: Health, host: str, ports: Iterable[int]) -> str:
    """Answer from a thread, at the first free port, and return the URL. A worker that is loading is live, not ready."""
    metrics = make_wsgi_app()
    passing = {"/healthz": ("ok", "starting"), "/readyz": ("ok",)}

    def app(environ: dict[str, Any], respond: Callable[..., Any]) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if path == "/metrics":
            return metrics(environ, respond)
        if path in passing:
            body = health.state()
            status = "200 OK" if body in passing[path] else "503 Service Unavailable"
        else:
            body, status = "Try /metrics, /healthz or /readyz.", "404 Not Found"
        respond(status, [("Content-Type", "text/plain")])
        return [f"{body}\n".encode()]

    for port in ports:
        try:
            server = make_server(host, port, app, ThreadingWSGIServer, _Quiet)
        except OSError as error:
            cause = error.strerror
        else:
            threading.Thread(target=server.serve_forever, args=[5], name="metrics", daemon=True).start()
            return f"http://{host}:{server.server_port}/metrics"
    raise OSError(f"cannot serve metrics on {host}:{port}: {cause}")
