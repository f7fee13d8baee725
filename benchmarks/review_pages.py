"""Time to serve the review site's pages with a million stored events.

    python -m benchmarks.review_pages agent_commands.jsonl --db PATH_OR_URL --rules-dir NEW_FOLDER [--events N]

The commands are audited with the catalog and a rule that flags any curl, labelled as in `labelling_presses`, and fixes
are proposed. The events are then copied under new sessions and times until there are enough, with their findings and
their places in each replay's lost alerts. A database that has been filled is only measured. Times are on the clock,
without the network and the browser. The CPU column is this process's mean, and so leaves out PostgreSQL's work.
"""

import argparse
import re
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from statistics import median

from fastapi.testclient import TestClient
from httpx import Response
from sqlalchemy import func, insert, select, text
from sqlalchemy.orm import Session

from benchmarks.labelling_presses import POLICY, label, real_events, write_noisy_rule
from rules.audit.run import Auditor
from rules.engine.loading import load_rules
from rules.engine.matching import Engine
from rules.review.access import Access
from rules.review.app import create_app
from rules.review.decisions import Queue
from rules.store.database import open_database
from rules.store.tables import Audit, Finding, Proposal, StoredEvent
from streams.agents.events import Event
from streams.agents.values import digest

REPEATS = 9
PRESSES = 120


def audit_and_propose(db: Session, events: list[Event], folder: Path) -> None:
    write_noisy_rule(folder, "curl")
    audit, catalog = Audit(rules_dirs=[str(folder.resolve())], builtin_rules=True), Engine(load_rules())
    auditor = Auditor(db, load_rules([folder]), POLICY, lambda: "no model")
    auditor.run(audit, events)
    label(db, {event.event_id for event in events if catalog.evaluate(event).matches}, PRESSES)
    auditor.propose_from_store(audit, lambda step: None)


def extend_replays(db: Session, offsets: range) -> None:
    for proposal in db.scalars(select(Proposal).where(Proposal.fix.is_not(None))).all():
        replay = dict(proposal.replay or {})
        for name in ("lost_forms", "gained_forms"):
            replay[name] = [[event + offset for offset in offsets for event in form] for form in replay[name]]
        proposal.replay = replay
    db.commit()


def copy_events(db: Session, offsets: range) -> None:
    events, findings = (db.execute(select(table.__table__)).mappings().all() for table in (StoredEvent, Finding))
    for copy, offset in enumerate(offsets[1:], 1):
        sessions = {name: digest(name, copy) for name in {row["session"] for row in events}}
        for table, rows, number in [(StoredEvent, events, "id"), (Finding, findings, "event")]:
            copies = [
                {**row, number: row[number] + offset, "session": sessions[row["session"]]}
                | {"happened_at": row["happened_at"] + timedelta(hours=copy)}
                | {name: f"{copy}-{row[name]}" for name in ("key", "event_id") if name in row}
                for row in rows
            ]
            db.connection().execute(insert(table), copies)
    db.commit()
    if db.get_bind().dialect.name == "postgresql":  # Autovacuum would have, as the events came in.
        with db.get_bind().engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.execute(text("VACUUM ANALYZE"))


def press(client: TestClient, page: str, action: str, **fields: str) -> Response:
    """Send the page's last form for this action, and load the page that follows."""
    form = page.rpartition(f'action="/labelling/{action}"')[2].partition("</form>")[0]
    hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form))
    return client.post(f"/labelling/{action}", data=hidden | fields)


def report(name: str, request: Callable[[], Response], repeats: int = REPEATS) -> None:
    times, cpu_started = [], time.process_time()
    for _ in range(repeats):
        started = time.perf_counter()
        request().raise_for_status()
        times.append(1000 * (time.perf_counter() - started))
    cpu = 1000 * (time.process_time() - cpu_started) / repeats
    print(f"{median(times):7.0f}{max(times):7.0f}{cpu:7.0f}  {name}", flush=True)


def report_labelling(client: TestClient) -> None:
    pages = [client.get("/labelling")]

    def label_next() -> Response:
        pages.append(press(client, pages[-1].text, "label", label="routine"))
        return pages[-1]

    report("A key press, and the next group", label_next)
    press(client, pages[-1].text, "propose")  # It ends with this program.
    time.sleep(10)
    report("A key press, while fixes are proposed", label_next)


def addresses(db: Session) -> list[str]:
    last = db.scalars(select(Finding).filter_by(rule_id="team.curl").order_by(Finding.event.desc()).limit(1)).one()
    largest = db.scalar(select(Proposal.id).order_by(Proposal.impact.desc()).limit(1))
    return [
        "/static/review.css",
        "/labelling",
        "/findings",
        "/findings?severity=high",
        "/findings?rule=team.curl",
        "/findings?rule=team.curl&page=1000",
        f"/findings?rule=team.curl&since={last.happened_at - timedelta(days=7):%Y-%m-%d}",
        f"/findings?rule=team.curl&session={last.session}",
        f"/events/{last.event}",
        "/",
        f"/proposals/{largest}",
        "/history",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commands", type=Path)
    parser.add_argument("--db", required=True)
    parser.add_argument("--rules-dir", type=Path, required=True)
    parser.add_argument("--events", type=int, default=1_000_000)
    options = parser.parse_args()
    with open_database(options.db, create=True) as engine, Session(engine, expire_on_commit=False) as db:
        if not db.scalar(select(StoredEvent.id).limit(1)):
            events = real_events(options.commands)
            audit_and_propose(db, events, options.rules_dir)
            copy_events(db, offsets := range(0, options.events, len(events)))
            extend_replays(db, offsets)
        sizes = [db.scalar(select(func.count()).select_from(table)) for table in (StoredEvent, Finding)]
        print("{}: {:,} events, {:,} findings\n Median   Most    CPU  (ms)".format(engine.dialect.name, *sizes))
        access = Access("http://localhost")
        client = TestClient(create_app(Queue(engine), access), access.url)
        client.get(access.first_link("benchmark"))
        for address in addresses(db):
            report(address, partial(client.get, address))
        report_labelling(client)


if __name__ == "__main__":
    main()
