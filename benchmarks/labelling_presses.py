"""What a number of key presses on the labelling page achieves against a noisy rule.

    python -m benchmarks.labelling_presses agent_commands.jsonl risky_commands.model-labelled.jsonl [--presses N...]

A simulated reviewer takes the groups in the page's order, proposes fixes, and approves each that passes its gates. For
the real commands it says "needs review" where the built-in catalog alerts or the second file does. For the example
audit it follows the example's labels. Selecting an action to label it apart counts as the presses that it takes.
"""

import argparse
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from pathlib import Path

import orjson
from sqlalchemy import select
from sqlalchemy.orm import Session

from policies.loading import builtin_path, load_policy
from rules.audit.measuring.labels import read_labels
from rules.audit.run import Auditor
from rules.engine.documents import write_yaml
from rules.engine.loading import load_rules
from rules.engine.matching import Engine
from rules.review.accounts import Reviewer
from rules.review.decisions import Queue
from rules.review.label_views import rows_of
from rules.review.labelling import add_labels, load_sample
from rules.store.database import open_database
from rules.store.tables import PENDING, Audit, Proposal, StoredEvent
from streams.agents.events import Event

EXAMPLE = Path(__file__).parents[1] / "examples" / "audit"
POLICY = load_policy(builtin_path("audit"))
REVIEWER = Reviewer("benchmark", "cli")


def read_lines(path: Path) -> list[dict]:
    return [orjson.loads(line) for line in path.read_bytes().splitlines()]


def real_events(path: Path) -> list[Event]:
    """Each command as often as it was issued, in a session for each task and model."""
    records = [record for record in read_lines(path) for _ in range(record["count"])]
    records.sort(key=lambda record: (record["task"], record["model"]))
    return [
        Event(
            event_id=str(number),
            event_type="command.exec",
            source_type="hook",
            session_id=f"{record['task']}/{record['model']}",
            timestamp=f"{datetime(2026, 1, 1) + timedelta(minutes=number):%Y-%m-%dT%H:%M:%SZ}",
            command=record["command"],
        )
        for number, record in enumerate(records)
    ]


def write_noisy_rule(folder: Path, program: str) -> None:
    expression = f'IS_COMMAND && shell_commands.exists(c, c.name == "{program}")'
    rule = {"id": f"team.{program}", "version": "1", "title": f"Any {program}", "severity": "low", "expr": expression}
    folder.mkdir()
    (folder / "noisy.yaml").write_text(write_yaml(rule))


def label(db: Session, risky: set[str], budget: int) -> tuple[int, int]:
    """Returns the presses made, and the actions labelled."""
    sample, presses, labelled = load_sample(db), 0, 0
    assert sample
    for group in sample.groups.values():
        rows = rows_of(db, group)
        verdicts = [db.get_one(StoredEvent, row.shown).event_id in risky for row in rows]
        [(usual, _)] = Counter(verdicts).most_common(1)
        needed = 1 + sum(place + 1 for place, verdict in enumerate(verdicts, 1) if verdict != usual)
        if presses + needed > budget:
            break
        for row, verdict in zip(rows, verdicts, strict=True):
            add_labels(db, [repeat.step.id for repeat in row.repeats], verdict, REVIEWER, replace=False)
        presses, labelled = presses + needed, labelled + len(group)
    return presses, labelled


def alerts(folder: Path, events: Iterable[Event]) -> set[str]:
    engine = Engine(load_rules([folder], builtin=False))
    return {event.event_id for event in events if engine.evaluate(event).matches}


def trial(folder: Path, events: Sequence[Event], risky: set[str], budget: int) -> str:
    before, approved = alerts(folder, events), 0
    with open_database(folder.with_suffix(".db"), create=True) as engine, Session(engine, expire_on_commit=False) as db:
        audit = Audit(rules_dirs=[str(folder)], builtin_rules=False)
        auditor = Auditor(db, load_rules([folder], builtin=False), POLICY, lambda: "no model")
        auditor.run(audit, events)
        presses, labelled = label(db, risky, budget)
        auditor.propose_from_store(audit, lambda step: None)
        queue = Queue(engine)
        for number in db.scalars(select(Proposal.id).filter_by(status=PENDING)).all():
            queue.replay(number, REVIEWER)
            if db.scalar(select(Proposal.status).filter_by(id=number)) == PENDING:
                queue.approve(number, REVIEWER, None)
                approved += 1
    lost = before - alerts(folder, events)
    return (
        f"{presses} presses, {labelled} actions labelled, {approved} fixes approved, {len(lost - risky)} of "
        f"{len(before - risky)} false alarms gone, {len(lost & risky)} of {len(before & risky)} true alerts lost"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commands", type=Path)
    parser.add_argument("labelled", type=Path)
    parser.add_argument("--presses", type=int, nargs="+", default=[10, 120])
    parser.add_argument("--programs", nargs="+", default=["curl", "sudo", "rm"])
    options = parser.parse_args()
    events, catalog = real_events(options.commands), Engine(load_rules())
    listed = {record["command"] for record in read_lines(options.labelled) if record["labels"]["label"] == "review"}
    risky = {event.event_id for event in events if event.command in listed or catalog.evaluate(event).matches}
    example = [Event(**record) for record in read_lines(EXAMPLE / "events.jsonl")]
    example_risky = {name for name, label in read_labels([EXAMPLE / "labels.jsonl"], POLICY).items() if label}
    for budget in options.presses:
        with tempfile.TemporaryDirectory() as scratch:
            folder = shutil.copytree(EXAMPLE / "rules", Path(scratch, "example"))
            print(f"The example: {trial(folder, example, example_risky, budget)}", flush=True)
            for program in options.programs:
                write_noisy_rule(folder := Path(scratch, program), program)
                print(f"Any {program}: {trial(folder, events, risky, budget)}", flush=True)


if __name__ == "__main__":
    main()
