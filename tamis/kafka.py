"""Kafka's settings, and the wiring that makes a worker or a submitter of any kind of record."""

from __future__ import annotations

import re
import signal
import sys
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from model_runtime.protocol import ModelError
from tamis.settings import Settings

if TYPE_CHECKING:
    from streams.kafka.cluster import Cluster
    from streams.kafka.submit import Submission
    from streams.messages import DeadLetter
    from streams.metrics import Health

METRICS_PORT = 9464
ENVELOPE_BYTES = 1 << 20
"""Room beside the largest value, for its key, its headers and a dead letter's cause."""
_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")


def _topic_name(name: str) -> str:
    if not _TOPIC.fullmatch(name):
        raise ValueError("a topic's name has only letters, digits, dots, hyphens and underscores")
    if name.endswith((".jsonl", ".ndjson", ".gz", ".zst", ".parquet", ".yaml")):
        raise ValueError(f"{name} is the name of a file, and this command takes a topic")
    return name


Topic = Annotated[str, AfterValidator(_topic_name)]


class KafkaSettings(Settings):
    brokers: str = Field(min_length=1, description="Kafka's address: HOST:PORT, or several with commas between.")
    kafka_option: list[SecretStr] = Field(
        [], description="NAME=VALUE: a librdkafka setting, such as group.protocol=consumer. Repeatable."
    )
    kafka_config: Path | None = Field(
        None, description="A file of librdkafka settings, NAME=VALUE on each line. The place for passwords."
    )

    def options(self) -> dict[str, str]:
        stored = self.kafka_config.read_text("utf-8-sig").splitlines() if self.kafka_config else []
        lines = [(f"{self.kafka_config}, line {number}", line) for number, line in enumerate(stored, 1)]
        options = {}
        for place, line in [*lines, *(("--kafka-option", each.get_secret_value()) for each in self.kafka_option)]:
            if line.strip() and not line.lstrip().startswith("#"):
                # Quote nothing that fails: it may be a password.
                if not (pair := re.fullmatch(r"\s*([a-z][a-z0-9._]*)\s*=(.*)", line, re.DOTALL)):
                    raise ValueError(f"{place}: write NAME=VALUE")
                options[pair[1]] = pair[2].strip()
        return options

    def cluster(self, max_value_bytes: int) -> Cluster:
        from streams.kafka.cluster import Cluster

        return Cluster(self.brokers, self.options(), max_value_bytes + ENVELOPE_BYTES)


class TopicSettings(KafkaSettings):
    create_topics: bool = Field(False, description="Create missing topics, with room for the largest record.")
    partitions: int = Field(12, gt=0, description="Partitions in a created topic: the most workers that can share it.")

    def check(self, cluster: Cluster, topics: Collection[str]) -> dict[str, int]:
        return cluster.check(topics, create_partitions=self.partitions if self.create_topics else None)


class SubmitSettings(TopicSettings):
    topic: Topic = Field(description="The topic to write.")


class ServiceSettings(TopicSettings):
    """What workers and the monitor share."""

    group: str = Field(min_length=1, description="The consumer group. Its workers share the input.")
    input: Topic = Field(description="The topic to read.")
    output: Topic = Field(description="The topic for results.")
    dead_letters: Topic = Field(description="The topic for records that cannot be processed. It holds raw data.")
    stall_seconds: float = Field(600, gt=0, description="The health checks fail after this long without progress.")
    metrics_host: str = Field("127.0.0.1", description="Where /metrics, /healthz and /readyz listen.")
    metrics_port: int | None = Field(
        None, ge=0, lt=65_536, description=f"Their port. Default: {METRICS_PORT} or, if that is taken, any free one."
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="The least level to log.")

    def topics(self) -> list[str]:
        return [self.input, self.output, self.dead_letters]


class WorkerSettings(ServiceSettings):
    route: list[str] = Field(
        [], description="ACTION=TOPIC: write that action's verdicts there, in place of --output. Repeatable."
    )
    worker_id: str | None = Field(
        None, description="A name that no other live worker in the group has, kept over restarts. Default: random."
    )
    start_at: Literal["resume", "earliest", "latest"] | None = Field(
        None, description="Where a group with no offsets starts. `resume` is after the verdicts in its output."
    )
    batch_records: int = Field(512, gt=0, description="The most records in a batch. A slow model gets fewer.")
    batch_bytes: int = Field(16 << 20, gt=0, description="A batch closes when it has this many bytes.")
    batch_deadline_seconds: float = Field(600, gt=0, description="The worker exits if a batch takes longer.")

    @model_validator(mode="after")
    def _check_topics(self) -> Self:
        verdicts = {self.output, *self.routes().values()}
        if self.input == self.dead_letters or verdicts & {self.input, self.dead_letters}:
            raise ValueError("--input, --dead-letters and the topics for verdicts must be different topics")
        return self

    def topics(self) -> list[str]:
        return [*super().topics(), *self.routes().values()]

    def routes(self) -> dict[str, str]:
        routes = {action: topic for action, _, topic in (pair.partition("=") for pair in self.route)}
        if len(routes) < len(self.route) or not all(map(_TOPIC.fullmatch, routes.values())):
            raise ValueError("--route: write ACTION=TOPIC, once for an action")
        return routes


@contextmanager
def open_service(settings: ServiceSettings, max_value_bytes: int) -> Iterator[tuple[Cluster, dict[str, int], Health]]:
    """Start the log, check the topics and serve the metrics. Gives the cluster, the topics' limits and the health."""
    import structlog

    from streams import logs, metrics

    logs.configure(settings.log_level)
    log = structlog.get_logger(__name__)
    _on_stop(lambda: sys.exit(0))  # Nothing is in hand yet.
    cluster = settings.cluster(max_value_bytes)
    with cluster.explained():
        limits, needed = settings.check(cluster, settings.topics()), cluster.max_record_bytes
        for topic, limit in limits.items():
            if limit < needed:
                log.warning("the largest records will not fit", topic=topic, limit=limit, needed=needed)
        health = metrics.Health(settings.stall_seconds)
        ports = [METRICS_PORT, 0] if settings.metrics_port is None else [settings.metrics_port]
        log.info("starting", metrics=metrics.serve(health, settings.metrics_host, ports))
        yield cluster, limits, health
    log.info("stopped")


def run_worker(
    settings: WorkerSettings,
    opening: AbstractContextManager[Any],
    *,
    canary: Callable[[], bytes],
    actions: Collection[str],
    max_value_bytes: int,
) -> None:
    """Run until SIGTERM or SIGINT. `opening` gives a Handler with a `model`, and is entered once Kafka has answered.

    `canary` makes a good record, new each time, and `actions` are those that the handler can give.
    """
    import structlog
    from prometheus_client import REGISTRY

    from policies.masking.text import mask_id
    from streams import metrics
    from streams.kafka.job import Job
    from streams.kafka.outputs import Outputs
    from streams.kafka.patience import stopping
    from streams.kafka.worker import Plan, Worker
    from streams.pool import PoolError
    from tamis.models import model_stats

    def safe_key(key: bytes) -> bytes:
        """Crawlers often key by URL, credentials and all."""
        return mask_id(key.decode("latin-1")).encode("latin-1")

    routes = settings.routes()
    if unknown := routes.keys() - set(actions):
        raise ValueError(f"--route: {', '.join(sorted(unknown))} is not one of the actions {', '.join(actions)}")
    plan = Plan(
        settings.group,
        settings.input,
        f"{settings.group}-{settings.worker_id or uuid.uuid4()}",
        bool(settings.worker_id),
        settings.start_at,
        settings.batch_records,
        settings.batch_bytes,
        settings.batch_deadline_seconds,
    )
    with (
        open_service(settings, max_value_bytes) as (cluster, limits, health),
        opening as handler,
        health.enforced(settings.batch_deadline_seconds),
    ):
        REGISTRY.register(metrics.ModelCollector(lambda: model_stats(handler.model)))
        job = Job(handler, canary, (ModelError, PoolError))
        outputs = Outputs(settings.output, settings.dead_letters, limits, routes, safe_key, settings.group)
        worker = Worker(cluster, plan, job, outputs, health)
        _on_stop(stopping.set)
        structlog.get_logger(__name__).info("started", model=handler.model.name, transactional_id=plan.transactional_id)
        worker.run()


def _on_stop(act: Callable[[], object]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: act())


class Unsent:
    """Prints a dead letter for each record that did not reach its topic, and counts them."""

    def __init__(self) -> None:
        self.count = 0

    def __call__(self, letter: DeadLetter) -> None:
        self.count += 1
        print(letter.model_dump_json(), flush=True)

    def finish(self, sent: str) -> int:
        """Print the summary, and return the exit status."""
        print(f"{sent}; {self.count:,} failed, as listed." if self.count else f"{sent}.", file=sys.stderr)
        return 1 if self.count else 0


def run_submit(settings: SubmitSettings, records: Iterable[Submission], unsent: Unsent, max_value_bytes: int) -> int:
    from streams import logs
    from streams.kafka.submit import submit

    logs.configure("warning")
    cluster = settings.cluster(max_value_bytes)
    with cluster.explained():
        limit = settings.check(cluster, [settings.topic])[settings.topic]
        sent = submit(cluster, settings.topic, limit, records, unsent)
    return unsent.finish(f"Sent {sent:,} records to {settings.topic}")
