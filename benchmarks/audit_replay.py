"""CPU time to replay one changed rule over a million parsed events, and to audit and replay from the database.

    python -m benchmarks.audit_replay COMMANDS.jsonl... [--events N] [--stored N]

Each line holds a `command`. They repeat until there are enough.
"""

import argparse
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import orjson
from sqlalchemy.orm import Session

from rules.audit.fixes.assessing import assess
from rules.audit.fixes.fix import Fix, apply
from rules.audit.fixes.replay import replay
from rules.audit.measuring.intake import take_in
from rules.engine.loading import load_rules
from rules.engine.matching import Engine, shell_of
from rules.store.database import open_database
from rules.store.history import Entry
from streams.agents.events import Event
from streams.agents.values import digest

RULE = "destruction.find_delete"
FIXES = [
    Fix(
        kind="exception", rule_id=RULE, exceptions=[{"owner": "-", "reason": "-", "name": "find", "operands": ["path"]}]
    ),
    Fix(
        kind="clause",
        rule_id=RULE,
        clause='IS_COMMAND && shell_commands.exists(c, c.name == "find" && HAS(c, "^-ok$"))',
    ),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commands", nargs="+", type=Path)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--stored", type=int, default=20_000)
    options = parser.parse_args()
    commands = [orjson.loads(line)["command"] for path in options.commands for line in path.read_bytes().splitlines()]
    events = [
        Event(
            event_type="command.exec", source_type="hook", command=command, event_id=str(at), session_id=str(at // 40)
        )
        for at, command in enumerate(commands)
    ]
    entries = [Entry(at, digest(each.session_id), each, None, shell_of(each)) for at, each in enumerate(events)]
    rules = load_rules()
    for fix in FIXES:
        started = time.process_time()
        [trace] = replay([apply(fix, rules)], islice(cycle(entries), options.events), {}, [set()])
        print(f"{fix.kind}, {options.events:,} events: {time.process_time() - started:.1f} s ({trace.replay.total})")
    copies = (
        each.model_copy(update={"event_id": str(at)}) for at, each in enumerate(islice(cycle(events), options.stored))
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        open_database(f"{folder}/db", create=True) as engine,
        Session(engine) as db,
    ):
        started = time.process_time()
        take_in(db, copies, Engine(rules))
        stored = time.process_time()
        assess(db, FIXES[1], rules)
        rates = [options.stored / seconds for seconds in (stored - started, time.process_time() - stored)]
    print("events a second: {:,.0f} scanned, masked and stored; {:,.0f} read, parsed and replayed".format(*rates))


if __name__ == "__main__":
    main()
