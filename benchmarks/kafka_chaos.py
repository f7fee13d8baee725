"""Numbered records through seeded faults, on a broker of its own: python -m benchmarks.kafka_chaos"""

import argparse
import json
import resource
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

from tests.broker import VERSION, Broker, wait_until
from tests.streams.kafka.chaos import Chaos
from tests.streams.kafka.rig import Rig, letter_of

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--records", type=int, default=300_000)
parser.add_argument("--faults", type=int, default=100)
parser.add_argument("--nodes", type=int, default=3, help="each holds a replica of every partition")
parser.add_argument("--protocol", choices=["classic", "consumer"], default="classic")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--kafka", default=VERSION, help="the broker's version")
arguments = parser.parse_args()

broker, started = Broker(version=arguments.kafka, log_level="INFO", nodes=arguments.nodes), time.monotonic()
rig = Rig(broker.address, Path(tempfile.mkdtemp(prefix="tamis-chaos-")), arguments.protocol, partitions=6)
print(f"The workers' logs, and at the end the broker's log and data, are in {rig.folder}", file=sys.stderr)
chaos = Chaos(rig, arguments.seed, broker, ["--batch-records", 64])
try:
    chaos.run(arguments.records, arguments.faults)
    with suppress(TimeoutError):
        wait_until(lambda: not rig.audit()["lost"], 60)
    audit = rig.audit()
    report = {
        "records": rig.sent,
        "recovery_seconds": {
            kind: {"faults": len(times), "median": round(median(times), 1), "worst": round(max(times), 1)}
            for kind, times in sorted(chaos.recoveries.items())
        },
        **audit,
        "wrongly_dead_lettered": sum(letter_of(letter)["reasons"] != ["refused"] for letter in rig.letters()),
        "duplicated_if_read_uncommitted": rig.audit("read_uncommitted")["duplicated"],
        "markers_skipped_by_broker": sum(node.log.read_text().count("find leader endpoint") for node in broker.nodes),
        "workers_started": len(rig.workers),
        "workers_failed": sum(worker.poll() == 2 for worker in rig.workers),
        "wall_seconds": round(time.monotonic() - started),
    }
finally:
    rig.close()
    broker.stop()
    shutil.move(broker.folder, rig.folder / "broker")
print(json.dumps(report | {"cpu_seconds": round(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))}, indent=2))
sys.exit(any(audit.values()))
