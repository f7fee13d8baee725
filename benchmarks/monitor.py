"""Events a second through `tamis monitor`, against a stock Faust app that calls the same rule engine.

python -m benchmarks.monitor BROKERS COMMANDS.jsonl [EVENTS]. `python -m tests.broker` gives a broker. Linux only.
Commands and their results are dealt over 200 sessions, each of which ends in a sequence that has to be found.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

from confluent_kafka import Consumer, Producer, TopicPartition

from tests.broker import create_topic, unique
from tests.rules.monitor.events import SEQUENCE, first_step, last_step

SESSIONS, PARTITIONS = 200, 4


def stock(brokers, group, source, output):
    """As Faust's manual has it: group_by, a table, and one record at a time."""
    import faust

    from rules.engine.loading import load_rules
    from rules.engine.matching import Engine
    from rules.engine.sequences import new_state
    from streams.agents.events import parse_event

    app = faust.App(group, broker=f"kafka://{brokers}", topic_partitions=PARTITIONS, datadir=tempfile.mkdtemp())
    app.conf.web_enabled, app.conf.producer_linger = False, 0.005
    events, findings = app.topic(source, value_serializer="raw"), app.topic(output)
    table, engine = app.Table("sessions"), Engine(load_rules(tests=False))

    @app.agent(events)
    async def watch(stream):
        async for value in stream.group_by(lambda value: json.loads(value)["session_id"], name="session"):
            event = parse_event(value, {})
            outcome = engine.step(state := table.get(event.session_id) or new_state(), event)
            table[event.session_id] = state
            for record in outcome.records():
                await findings.send(value=record)

    faust.Worker(app, quiet=True, loglevel="error", loop=app.loop).execute_from_commandline()


def workload(path, count):
    commands = cycle(json.loads(line)["command"] for line in path.read_text().splitlines())
    for number in range(count - 2 * SESSIONS):
        session = f"s{number // 2 % SESSIONS}"
        fields = {"event_type": "command.result", "tool_result": json.dumps("a line of output\n" * 30)}
        fields = fields if number % 2 else {"event_type": "command.exec", "command": next(commands)}
        yield session, json.dumps(fields | {"event_id": str(number), "session_id": session, "source_type": "hook"})
    for number in range(SESSIONS):
        yield from sequence(f"s{number}")


def sequence(session):
    return [(session, step(session, source_type="hook")) for step in (first_step, last_step)]


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(name, brokers, events):
    source, output, dead = (create_topic(brokers, each, PARTITIONS) for each in ("events", "findings", "dead"))
    group = unique(name)
    flags = ["--brokers", brokers, "--group", group, "--input", source, "--output", output, "--dead-letters", dead]
    command = {
        "tamis": ["tamis", "monitor", *flags, f"--partitions={PARTITIONS}", "--metrics-port=0", "--log-level=warning"],
        "faust": ["benchmarks.monitor", "stock", brokers, group, source, output],
    }[name]
    producer = Producer({"bootstrap.servers": brokers})
    with Consumer({"bootstrap.servers": brokers, "group.id": "reader", "enable.auto.commit": False}) as reader:
        reader.assign([TopicPartition(output, partition, 0) for partition in range(PARTITIONS)])

        def run(events):
            for session, value in events:
                producer.produce(source, value, session)
            producer.flush()
            waiting = {f"{session}-1" for session, _ in events}
            while waiting:
                if process.poll() is not None:
                    sys.exit(f"{name} has stopped")
                if (record := reader.poll(1)) and (finding := json.loads(record.value())).get("rule_id") == SEQUENCE:
                    waiting.discard(finding["cited_event_ids"][-1])

        process = subprocess.Popen([sys.executable, "-m", *command])
        try:
            run(sequence("warm-up"))
            wall, cpu = time.monotonic(), cpu_seconds(process)
            run(events)
            wall, cpu = time.monotonic() - wall, cpu_seconds(process) - cpu
        finally:
            process.kill()
            process.wait()
    print(f"{name}: {len(events) / cpu:,.0f} events a CPU second, {len(events) / wall:,.0f} a second on the clock")
    return cpu


if __name__ == "__main__":
    if sys.argv[1] == "stock":
        stock(*sys.argv[2:])
    else:
        events = list(workload(Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 30_000))
        ours, theirs = (measure(name, sys.argv[1], events) for name in ("tamis", "faust"))
        print(f"ratio: {theirs / ours:.1f}")
