"""A worker's peak memory on a backlog of large pages, and on ten times that: python -m benchmarks.kafka_memory

The model is a stand-in that is slower than Kafka, so that fetching runs ahead as far as it is allowed to. Linux only.
"""

import argparse
import json
import os
import random
import re
import tempfile
import time
from pathlib import Path

from streams.kafka.submit import Submission, submit
from tamis.kafka import KafkaSettings
from tests.broker import Broker, wait_until
from tests.streams.kafka.rig import Rig

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--pages", type=int, default=400)
parser.add_argument("--bytes", type=int, default=1_000_000)
arguments = parser.parse_args()

brokers = os.environ.get("TAMIS_TEST_BROKERS") or Broker().address
cluster = KafkaSettings(brokers=brokers).cluster(8 << 20)
chance = random.Random(0)
words = [chance.randbytes(chance.randint(2, 12)).hex() for _ in range(400)]
bodies = {"varied": " ".join(chance.choices(words, k=arguments.bytes // 4)), "repetitive": "spam " * arguments.bytes}

for name, body in bodies.items():
    value = json.dumps({"n": 0, "html": body[: arguments.bytes]}).encode()
    for pages in (arguments.pages, 10 * arguments.pages):
        with tempfile.TemporaryDirectory() as folder:
            rig = Rig(brokers, Path(folder), partitions=12)
            rig.sent = submit(cluster, rig.input, 8 << 20, (Submission(value, {}) for _ in range(pages)), print)
            started, worker = time.monotonic(), rig.start(RECORD_SECONDS="0.02")
            try:
                wait_until(lambda rig=rig: rig.committed() == rig.sent, 3600)
                peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text())[1]) >> 10
                cpu = re.search(r"^process_cpu_seconds_total (.*)", worker.get("/metrics")[1], re.MULTILINE)[1]
            finally:
                rig.close()
        print(
            f"{name}, {pages:,} pages: peak {peak} MiB, {time.monotonic() - started:.0f} s, {float(cpu):.1f} s of CPU"
        )
