"""The rate of workers while another's transaction stays open: python -m benchmarks.kafka_fleet

The workers have Tamis's default timeouts, and a stand-in model that sleeps.
"""

import argparse
import re
import tempfile
import time
from pathlib import Path

from tests.broker import Broker, wait_until
from tests.streams.kafka.rig import QUICK, Rig
from tests.streams.kafka.test_markers import open_transaction

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--workers", type=int, default=3)
parser.add_argument("--seconds", type=float, default=45, help="long enough for the eviction and the abort")
parser.add_argument("--protocol", choices=["classic", "consumer"], default="classic")
arguments = parser.parse_args()

QUICK["classic"] = []
rig = Rig(Broker().address, Path(tempfile.mkdtemp()), arguments.protocol, partitions=2 * (arguments.workers + 1))
trigger = rig.folder / "freeze"


def committed(worker):
    return sum(map(float, re.findall(r"^tamis_records_total\S* (\S+)", worker.get("/metrics")[1], re.MULTILINE)))


def rate():
    before, started = sum(map(committed, workers)), time.monotonic()
    time.sleep(arguments.seconds)
    return (sum(map(committed, workers)) - before) / (time.monotonic() - started)


try:
    for _ in range(arguments.workers + 1):
        rig.send(int(arguments.seconds * 1_000))
    *workers, doomed = (
        rig.start("--batch-records", 32, RECORD_SECONDS="0.02", FAULT=fault)
        for fault in [""] * arguments.workers + [f"stop:produce:{trigger}"]
    )
    wait_until(lambda: all(map(committed, [*workers, doomed])))
    time.sleep(5)
    usual = rate()
    print(f"Undisturbed: {usual:,.0f} records a second from {arguments.workers} workers")
    foreign = open_transaction(rig)
    print(f"With another producer's transaction open: {rate() / usual:.0%}")
    foreign.abort_transaction()
    trigger.touch()
    doomed.wait_frozen()
    print(f"With a further worker frozen inside its transaction: {rate() / usual:.0%}")
finally:
    rig.close()
