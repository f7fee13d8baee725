"""Each feature through each interface, on a tiny input, a usual one and ten times that: python -m benchmarks.interfaces

Start-up is the whole tiny run, and rates are net of it. Rows of pages run the starter, and the others an instant
stand-in for the model. Rows for Kafka start a broker, unless TAMIS_TEST_BROKERS names one.
"""

import argparse
import compileall
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks.interfaces.inputs import RULES, TAMIS, Inputs
from benchmarks.interfaces.running import browse, consume, measure, post_lines
from tests.broker import Broker, unique

NOISE_SECONDS = 0.1


class Row(NamedTuple):
    feature: str
    interface: str
    sizes: tuple[int, int, str]
    """The tiny size, the usual one, and their unit."""
    command: str
    """Arguments of `tamis`, or a line of Python. Braces name Inputs, the folder `out` and the run's own `name`."""
    drive: Callable | None = None


def posting(route, kind):
    return lambda process, given: post_lines(process.url() + route, given[kind])


def browsing(process, given):
    browse(process.url(), given["size"])


def working(process, given):
    consume(process, given["brokers"], given["name"], process.args[-1])


def monitoring(process, given):
    working(process, given)
    consume(process, given["brokers"], given["name"], f"{given['name']}-sessions")


PAGES, VERDICTS = (2, 150, "pages"), (500, 3000, "verdicts")
REQUESTS, HTTP_REQUESTS = (2, 4000, "requests"), (2, 1500, "requests")
EVENTS = (20, 4000, "events")
KAFKA = "--brokers {brokers} --create-topics --partitions 4"
SERVICE = KAFKA + " --group {name} --output {name}-out --dead-letters {name}-dead --metrics-port 0 --input "
AUDIT = RULES + " --db {out}/review.db"
ROWS = [
    Row("pages", "CLI", PAGES, "pages {pages} --model starter -o {out}/verdicts.jsonl --report {out}/report.html"),
    Row("pages", "Python", PAGES, "tamis.sort_pages('{pages}', model='starter')"),
    Row("pages", "HTTP", PAGES, "serve --model starter --port 0", posting("/v1/pages", "pages")),
    Row("pages", "Kafka", PAGES, "worker pages --model starter " + SERVICE + "{page_topic}", working),
    Row("submit pages", "Kafka", (2, 1000, "pages"), "submit pages {pages} --topic {name} " + KAFKA),
    Row("decide", "CLI", REQUESTS, "decide {requests}"),
    Row("decide", "Python", REQUESTS, "tamis.load().decide([tamis.Request(**loads(r)) for r in open('{requests}')])"),
    Row("decide", "HTTP", HTTP_REQUESTS, "serve --port 0", posting("/v1/decisions", "requests")),
    Row("answerable", "HTTP", HTTP_REQUESTS, "serve --port 0", posting("/v1/answerable", "requests")),
    Row("decide --policy", "CLI", REQUESTS, "decide {queries} --policy examples/policies/route.yaml"),
    Row("redecide", "CLI", VERDICTS, "redecide {verdicts} -o {out}/verdicts.jsonl"),
    Row("eval", "CLI", VERDICTS, "eval {verdicts} --labels {labels} --report {out}/report.html"),
    Row("calibrate", "CLI", VERDICTS, "calibrate {verdicts} --labels {labels} --rule junk --lose-cost 2 --miss-cost 1"),
    Row("distill", "CLI", (50, 100, "pages"), "distill {pages} --label-field kind=label -o {out}/student"),
    Row("events", "CLI", EVENTS, "events {log}"),
    Row("rules scan", "CLI", EVENTS, "rules scan {log}"),
    Row("rules scan", "Python", EVENTS, "tamis.scan_logs('{log}')"),
    Row("monitor", "Kafka", EVENTS, "monitor " + SERVICE + "{event_topic}", monitoring),
    Row("submit agent-logs", "Kafka", EVENTS, "submit agent-logs {log} --topic {name} " + KAFKA),
    Row("actions", "CLI", EVENTS, "actions {log}"),
    Row("actions", "Kafka", EVENTS, "worker agent-logs " + SERVICE + "{event_topic}", working),
    Row("audit", "CLI", EVENTS, "audit {log} " + AUDIT),
    Row("audit", "Python", EVENTS, "tamis.audit_logs('{log}', rules_dir='examples/audit/rules', db='{out}/review.db')"),
    Row("audit", "Kafka", EVENTS, "audit --brokers {brokers} --topic {event_topic} " + AUDIT),
    Row("review list", "CLI", (1, 40, "× 100 events"), "review list --db {database}"),
    Row("review page", "HTTP", (1, 40, "views"), "review serve --db {database} --port 0 " + RULES, browsing),
    Row("rollouts", "CLI", EVENTS, "rollouts {log} -o {out}/parts.jsonl --report {out}/report.html"),
    Row("curate", "CLI", EVENTS, "curate {log} -o {out}/training.jsonl"),
]


class Given(dict):
    """What a run's command may name."""

    def __missing__(self, name):
        return self["inputs"][name]


def run(row, size, inputs):
    with tempfile.TemporaryDirectory() as out:
        given = Given(out=out, name=unique("run"), size=size, inputs=inputs)
        text = row.command.format_map(given)
        python = [sys.executable, "-c", f"import benchmarks.interfaces.stand_in, tamis; from json import loads; {text}"]
        command = python if row.interface == "Python" else [*TAMIS, *text.split()]
        return measure(command, Path(out, "log"), row.drive and (lambda process: row.drive(process, given)))


def cells(row, inputs_of):
    tiny, usual, unit = row.sizes
    start, *costs = (run(row, size, inputs_of(size)) for size in (tiny, usual, 10 * usual))
    yield from (row.feature, row.interface, f"{usual:,} {unit}", f"{start.wall:.1f} / {start.cpu:.1f}")
    for size, cost in zip((usual, 10 * usual), costs, strict=True):
        yield " / ".join(rate(size - tiny, seconds) for seconds in (cost.wall - start.wall, cost.cpu - start.cpu))
    yield " / ".join(f"{cost.mib:,.0f}" for cost in costs)


def rate(records, seconds):
    return f"{float(f'{records / seconds:.2g}'):,.0f}" if seconds > NOISE_SECONDS else "–"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows", nargs="*", default=[""], help='patterns for "FEATURE, INTERFACE", such as ^pages or HTTP'
    )
    patterns = parser.parse_args().rows
    os.environ["TAMIS_MODEL"] = "instant"
    for package in ("model_runtime", "streams", "policies", "rules", "tamis"):
        compileall.compile_dir(package, quiet=1)  # As an installer does.
    broker = cache(lambda: os.environ.get("TAMIS_TEST_BROKERS") or Broker().address)
    print("| Feature | Interface | Usual size | Start-up, s | A second, usual | A second, 10x | MiB, usual / 10x |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        inputs_of = cache(lambda size: Inputs(Path(folder), size, broker))
        chosen = [row for row in ROWS if any(re.search(each, f"{row.feature}, {row.interface}") for each in patterns)]
        status = 0
        for row in chosen:
            try:
                print(f"| {' | '.join(cells(row, inputs_of))} |", flush=True)
            except (RuntimeError, subprocess.CalledProcessError) as error:
                print(f"{row.feature}, {row.interface}: {error}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
