"""Topics, numbered inputs and worker processes, and the count of what came out."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from aiokafka import AIOKafkaProducer
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from tests.broker import create_topic, read_topic, unique, wait_until

ROOT = Path(__file__).parents[3]
FAKE_WORKER = ["tests.streams.kafka.fake_worker", "numbers"]
QUICK = {
    "classic": ["session.timeout.ms=2000", "heartbeat.interval.ms=200"],
    "consumer": ["group.protocol=consumer"],
}


def tamis(*arguments, **env):
    command = [sys.executable, "-m", "tamis", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, env=os.environ | env, check=False)


def letter_of(record):
    return json.loads(dict(record.headers())["tamis.error"])


def in_both_protocols(scenario):
    """Run it under each group protocol at the same time, since it mostly waits for timeouts."""

    def test(make_rig):
        with ThreadPoolExecutor() as threads:
            list(threads.map(partial(scenario, make_rig), ["classic", "consumer"]))

    return test


class _RawName(str):
    def encode(self, _encoding):
        return super().encode("latin-1")


class WorkerProcess(subprocess.Popen):
    def __init__(self, command, log, env):
        self._log = log
        with log.open("w") as sink:
            super().__init__(command, cwd=ROOT, stderr=sink, env=os.environ | env)

    def log(self):
        return self._log.read_text()

    def events(self, *names):
        lines = (json.loads(line) for line in self.log().splitlines(keepends=True) if line.endswith("}\n"))
        return [line for line in lines if line["event"] in names]

    def partitions(self):
        owned = set()
        for change in self.events("assigned", "unassigned"):
            moved = set(change["partitions"])
            owned = owned | moved if change["event"] == "assigned" else owned - moved
        return owned

    def wait_for(self, name):
        wait_until(lambda: self.events(name) or self.poll() is not None)
        assert self.events(name), self.log()
        return self.events(name)[0]

    def get(self, path):
        url = self.wait_for("starting")["metrics"].removesuffix("/metrics") + path
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, response.read().decode()

    def wait_frozen(self):
        assert os.WIFSTOPPED(os.waitpid(self.pid, os.WUNTRACED)[1]), self.log()

    def finish(self):
        self.send_signal(signal.SIGTERM)
        assert self.wait(120) == 0, self.log()


class Rig:
    def __init__(self, brokers, folder, protocol="classic", partitions=3, output_bytes=32 << 20):
        self.brokers, self.folder, self.protocol, self.partitions = brokers, folder, protocol, partitions
        self.group = unique("group")
        self.input = create_topic(brokers, "input", partitions)
        self.output, self.dead = (create_topic(brokers, name, 1, output_bytes) for name in ("output", "dead"))
        self.workers = []
        self.sent = 0
        config = {"bootstrap.servers": brokers, "log_level": 0, "reconnect.backoff.max.ms": 200}
        self._producer = Producer(config | {"message.max.bytes": 32 << 20, "enable.idempotence": True})
        # Uncommitted, or a question about offsets would wait for every open transaction.
        self._offsets = Consumer(config | {"group.id": self.group, "isolation.level": "read_uncommitted"})

    def send(self, count=1, *, key=None, headers=None, partition=None, **fields):
        """Number the records, and deal them over the partitions."""
        for n in range(self.sent, self.sent + count):
            self.send_raw(json.dumps({"n": n} | fields), key, headers, partition, flush=False)
        assert not self._producer.flush(120)

    def send_raw(self, value, key=None, headers=None, partition=None, flush=True):
        partition = self.sent % self.partitions if partition is None else partition
        self._producer.produce(self.input, value, key, partition, headers=headers)
        self.sent += 1
        if flush:
            assert not self._producer.flush(120)

    def send_header_names(self, *records):
        """One compressed batch of (value, a header's name as bytes). No client will write a name that is not UTF-8."""

        async def send():
            async with AIOKafkaProducer(bootstrap_servers=self.brokers) as producer:
                batch = producer.create_batch()
                batch._builder = _DefaultRecordBatchBuilderPy(2, 1, 0, -1, -1, -1, 1 << 20)
                for value, name in records:
                    headers = [(_RawName(name.decode("latin-1")), b"1")]
                    batch.append(timestamp=None, key=None, value=value, headers=headers)
                await (await producer.send_batch(batch, self.input, partition=0))

        asyncio.run(send())
        self.sent += len(records)

    def flags(self, brokers=None):
        topics = ["--input", self.input, "--output", self.output, "--dead-letters", self.dead]
        return ["--brokers", brokers or self.brokers, "--group", self.group, *topics]

    def start(self, *flags, module=FAKE_WORKER, brokers=None, options=(), **env):
        options = [f"--kafka-option={option}" for option in [*QUICK[self.protocol], *options]]
        command = [sys.executable, "-m", *module, *self.flags(brokers), "--metrics-port=0", *options, *map(str, flags)]
        self.workers.append(WorkerProcess(command, self.folder / f"{self.group}-{len(self.workers)}.log", env))
        return self.workers[-1]

    def offsets(self, seconds=60):
        return self._offsets.committed([TopicPartition(self.input, n) for n in range(self.partitions)], seconds)

    def set_offset(self, partition, offset, metadata=""):
        self._offsets.commit(offsets=[TopicPartition(self.input, partition, offset, metadata)], asynchronous=False)

    def expire_offsets(self, group=None):
        """As the broker does after a week."""
        admin, group = AdminClient({"bootstrap.servers": self.brokers}), group or self.group
        wait_until(lambda: not admin.delete_consumer_groups([group])[group].exception())

    def expire_records(self, topic, before):
        admin = AdminClient({"bootstrap.servers": self.brokers})
        for deleted in admin.delete_records([TopicPartition(topic, 0, before)]).values():
            deleted.result()

    def committed(self):
        return sum(max(0, place.offset) for place in self.offsets())

    def run_to_end(self, worker):
        wait_until(lambda: self.committed() >= self.sent or worker.poll() is not None)
        worker.finish()

    def verdicts(self, isolation="read_committed"):
        return [json.loads(record.value()) for record in read_topic(self.brokers, self.output, isolation)]

    def letters(self):
        return read_topic(self.brokers, self.dead)

    def audit(self, isolation="read_committed"):
        """How many inputs have no output, and how many outputs are repeats."""
        outputs = self.verdicts(isolation) + [letter_of(record) for record in self.letters()]
        seen = Counter((output["source"]["partition"], output["source"]["offset"]) for output in outputs)
        return {"lost": self.sent - len(seen), "duplicated": seen.total() - len(seen)}

    def assert_exactly_once(self):
        # A dead worker's open transaction hides what follows it from readers, until it times out.
        wait_until(lambda: self.audit()["lost"] <= 0, 60)
        assert self.audit() == {"lost": 0, "duplicated": 0}

    def close(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()
        self._offsets.close()
