"""The worker's loop beside a bare transactional copy loop, in turns: python -m benchmarks.kafka_loop

Both copy the same records with the same client settings. Each is timed from its first commit to its last.
"""

import argparse
import os
import random
import statistics
import threading
import time
from functools import partial

from streams import logs
from streams.kafka.job import Job
from streams.kafka.outputs import Outputs
from streams.kafka.patience import stopping
from streams.kafka.submit import Submission, submit
from streams.kafka.worker import Plan, Worker
from streams.messages import Result
from streams.metrics import Health
from tamis.kafka import WorkerSettings
from tests.broker import Broker, create_topic, unique

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--records", type=int, default=12_000)
parser.add_argument("--bytes", type=int, default=50_000)
parser.add_argument("--rounds", type=int, default=5)
arguments = parser.parse_args()


def bare(output, committed, stop):
    consumer, producer = cluster.consumer(unique("bare")), cluster.producer({output: 1 << 20}, unique("bare"))
    producer.init_transactions()
    consumer.subscribe([source])
    while not stop.is_set():
        if records := consumer.consume(500, 0.1):
            producer.begin_transaction()
            for record in records:
                producer.produce(output, record.value())
            offsets = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
            producer.commit_transaction()
            committed(len(records))
    consumer.close()


def copy(messages):
    return [Result("keep", (), message.value) for message in messages]


def ours(output, committed, stop, handler=copy):
    class Counted(Worker):
        def _commit(self, records, outputs):
            super()._commit(records, outputs)
            committed(len(records))

    job = Job(handler, lambda: b"{}")
    plan = Plan(unique("ours"), source, unique("ours"), False, None, settings.batch_records, settings.batch_bytes, 600)
    Counted(cluster, plan, job, Outputs(output, output, cluster.check([output])), Health(600)).run()


def measure(loop):
    """Records a second, and microseconds of this process's CPU for each."""
    marks, stop = [], stopping
    stop.clear()

    def committed(count):
        marks.append((count, time.perf_counter(), time.process_time()))
        if sum(mark[0] for mark in marks) >= arguments.records:
            stop.set()

    loop(create_topic(brokers, "copy", 4), committed, stop)
    records = sum(mark[0] for mark in marks[1:])
    return records / (marks[-1][1] - marks[0][1]), (marks[-1][2] - marks[0][2]) / records * 1e6


def device_busy_share():
    """For a stand-in GPU that takes 2 ms a record, one batch at a time."""
    device, spans = threading.Lock(), []

    def handler(messages):
        with device:
            started = time.perf_counter()
            time.sleep(0.002 * len(messages))
            spans.append((started, time.perf_counter()))
        return copy(messages)

    measure(partial(ours, handler=handler))
    del spans[0]  # The check at start.
    return sum(end - start for start, end in spans) / (spans[-1][1] - spans[0][0])


logs.configure("warning")
brokers = os.environ.get("TAMIS_TEST_BROKERS") or Broker().address
settings = WorkerSettings(brokers=brokers, group="g", input="i", output="o", dead_letters="d")
cluster, source = settings.cluster(16 << 20), create_topic(brokers, "source", 4)
chance = random.Random(0)
words = [chance.randbytes(chance.randint(2, 12)).hex().encode() for _ in range(400)]  # Compresses about as HTML does.
values = [b" ".join(chance.choices(words, k=arguments.bytes // 4))[: arguments.bytes] for _ in range(200)]
submit(cluster, source, 1 << 20, (Submission(values[n % 200], {}) for n in range(arguments.records)), print)

measure(bare)  # Warms the broker.
rounds = [{loop: measure(loop) for loop in (bare, ours)[:: (-1) ** n]} for n in range(arguments.rounds)]
for loop in (bare, ours):
    rate, cpu = (statistics.median(each[loop][column] for each in rounds) for column in (0, 1))
    print(f"{loop.__name__}: {rate:,.0f} records/s, {cpu:.0f} µs of CPU each")
ratios = sorted(each[ours][0] / each[bare][0] for each in rounds)
print(f"ours / bare: median {statistics.median(ratios):.2f}, from {ratios[0]:.2f} to {ratios[-1]:.2f}")
print(f"a stand-in GPU at 500 records/s was busy {device_busy_share():.1%} of the time")
