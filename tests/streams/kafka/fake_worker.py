"""`tamis worker numbers`: the real worker around a fast stand-in for a model, with faults to order.

A record is a JSON object with a number `n`, and may say what to `do` to the handler. FAULT in the environment is
KIND:STEP:N, which strikes when a step of the loop is reached for the Nth time, or, if N is a path, once it exists.
The kinds are `die` (SIGKILL), `stop` (SIGSTOP), `hang`, `abort` (the transaction fails) and `abort_unwound` (so too,
in a worker that does not rewind).
With START_AT, the consumer starts each partition at that offset, whatever the group has committed.
FAULT=consumer_error makes it report that it could not fetch an offset.
"""

import errno
import json
import os
import signal
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from confluent_kafka import KafkaError, KafkaException

from model_runtime.protocol import ModelError
from streams.kafka import cluster, intake
from streams.messages import BadRecord, DeadLetter, Result
from streams.pool import ProcessPool
from tamis.cli import app, command
from tamis.kafka import WorkerSettings, run_worker

STEPS = ["consume", "handle", "begin_transaction", "produce", "send_offsets_to_transaction", "commit_transaction"]
FAULT = os.environ.get("FAULT", "").split(":")
OUTAGE = Path(os.environ.get("OUTAGE", "/nonexistent"))
reached = Counter()


def is_due(step, count):
    return FAULT[1:2] == [step] and (int(FAULT[2]) == count if FAULT[2].isdigit() else Path(FAULT[2]).exists())


def reach(step):
    reached[step] += 1
    if is_due(step, reached[step]):
        if FAULT[0] == "hang":
            time.sleep(3600)
        if FAULT[0] == "abort_unwound":
            intake.Intake._seek = lambda *_: None
        if FAULT[0].startswith("abort"):
            raise KafkaException(KafkaError(KafkaError.ILLEGAL_GENERATION, txn_requires_abort=True))
        os.kill(os.getpid(), signal.SIGKILL if FAULT[0] == "die" else signal.SIGSTOP)


class Watched:
    """A client that reports each call once it has taken effect."""

    def __init__(self, client):
        self._client = client

    def __enter__(self):
        return self._client.__enter__()

    def __exit__(self, *error):
        return self._client.__exit__(*error)

    def subscribe(self, topics, on_assign, **callbacks):
        def assigned(consumer, places):
            on_assign(consumer, places)
            for place in places:
                place.offset = int(os.environ.get("START_AT", place.offset))
            consumer.incremental_assign(places)

        self._client.subscribe(topics, on_assign=assigned, **callbacks)

    def __getattr__(self, name):
        def call(*arguments, **keywords):
            result = getattr(self._client, name)(*arguments, **keywords)
            if name == "produce" and is_due(name, reached[name] + 1):
                self._client.flush()
            if name == "consume" and FAULT == ["consumer_error"]:
                return [SimpleNamespace(error=lambda: KafkaError(KafkaError.NOT_COORDINATOR))]
            if name == "commit_transaction" and ["abort", name, str(reached[name] + 1)] == FAULT:
                self._client.begin_transaction()  # The commit has landed, and the worker is told to abort.
            if name != "consume" or result:
                reach(name)
            return result

        return call


def extract(action):
    if action == "crash_extractor":
        os.kill(os.getpid(), signal.SIGKILL)


class Numbers:
    model = SimpleNamespace(name="numbers", stats=lambda: {"tokens": reached["handle"]})

    def __call__(self, messages):
        if OUTAGE.exists():
            kind = OUTAGE.read_text()
            if kind == "hang":
                time.sleep(3600)
            if kind == "unflagged":
                raise RuntimeError("the GPU is gone")
            is_real = "canary" not in messages[0].source
            if kind == "kill" and is_real:
                os.kill(os.getpid(), signal.SIGKILL)
            if kind == "disk" and is_real:
                raise OSError(errno.ENOSPC, "No space left on device")
            if kind == "flagged" or is_real:
                raise ModelError("the GPU is gone")
        time.sleep(float(os.environ.get("RECORD_SECONDS", 0)) * len(messages))
        results = [self._one(message, len(messages)) for message in messages]
        reach("handle")
        return results

    def _one(self, message, batch):
        record = json.loads(message.value)
        match record.get("do"):
            case "refuse":
                return DeadLetter(reasons=["refused"], source=message.source).result()
            case "raise":
                raise KeyError(record["private"])
            case "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            case "sleep":
                time.sleep(record["seconds"])
            case "crash_extractor":
                from tests.streams.kafka.fake_worker import extract  # By a name that the pool's processes can import.

                with ProcessPool(extract, 1) as pool:
                    if isinstance(problem := pool.map([record["do"]])[0], BadRecord):
                        return DeadLetter(reasons=[str(problem)], source=message.source).result()
        verdict = {"n": record["n"], "source": message.source, "batch": batch, "pad": "x" * record.get("grow", 0)}
        return Result(record.get("action", "keep"), ["because"], json.dumps(verdict).encode())


@contextmanager
def opening():
    yield Numbers()


def numbers(settings: WorkerSettings) -> None:
    if FAULT[0] or "START_AT" in os.environ:
        for name in ("Consumer", "Producer"):
            setattr(cluster, name, lambda config, real=getattr(cluster, name): Watched(real(config)))  # noqa: B008
    run_worker(settings, opening(), canary=lambda: b'{"n": -1}', actions=["keep", "retry"], max_value_bytes=8 << 20)


if __name__ == "__main__":
    command("numbers")(numbers)
    app()
