"""Time to serve the review site's pages with a million stored events.

    python -m benchmarks.review_pages agent_commands.jsonl --db PATH_OR_URL --rules-dir NEW_FOLDER [--events N]

The commands are audited with the catalog and a rule that flags any curl, and copied under new sessions and times until
there are enough. The first 150 groups are labelled, and the page's button proposes fixes on the whole history. A
database that has been filled is only measured. Times are on the clock, without the network and the browser.
The CPU column is the mean for this process, and so leaves out PostgreSQL's work.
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

from benchmarks.labelling_presses import POLICY, real_events, write_noisy_rule
from rules.audit.run import Auditor
from rules.engine.loading import load_rules
from rules.review.access import Access
from rules.review.app import create_app
from rules.review.decisions import Queue
from rules.store.database import open_database
from rules.store.tables import Audit, Finding, Proposal, StoredEvent
from streams.agents.values import digest

REPEATS = 9
GROUPS = 150


def fill(db: Session, commands: Path, folder: Path, size: int) -> None:
    write_noisy_rule(folder, "curl")
    auditor = Auditor(db, load_rules([folder]), POLICY, lambda: "no model")
    auditor.run(Audit(rules_dirs=[str(folder.resolve())], builtin_rules=True), real_events(commands))
    events, findings = (db.execute(select(table.__table__)).mappings().all() for table in (StoredEvent, Finding))
    for copy, offset in enumerate(range(len(events), size, len(events)), 1):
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


def label_and_propose(client: TestClient) -> None:
    pages = [client.get("/labelling")]

    def label_next() -> Response:
        is_routine = "team.curl" in pages[-1].text.partition("<header>")[2].partition("</header>")[0]
        pages.append(press(client, pages[-1].text, "label", label="routine") if is_routine else skip())
        return pages[-1]

    def skip() -> Response:
        return client.get(re.findall(r'href="(/labelling\?start=\d+)"', pages[-1].text)[0])

    report("A key press, and the next group", label_next, GROUPS)
    started = time.perf_counter()
    press(client, pages[-1].text, "propose")
    report("/labelling, while fixes are proposed", partial(client.get, "/labelling"))
    while "data-running" in (status := client.get("/labelling/proposing").text):
        time.sleep(1)
    print(f"Proposing took {time.perf_counter() - started:.0f} s:", *re.sub("<.*?>", " ", status).split())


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
            fill(db, options.commands, options.rules_dir, options.events)
        sizes = [db.scalar(select(func.count()).select_from(table)) for table in (StoredEvent, Finding)]
        print("{}: {:,} events, {:,} findings\n Median   Most    CPU  (ms)".format(engine.dialect.name, *sizes))
        access = Access("http://localhost")
        client = TestClient(create_app(Queue(engine), access), access.url)
        client.get(access.first_link("benchmark"))
        if not db.scalar(select(Proposal.id).limit(1)):
            label_and_propose(client)
        for address in addresses(db):
            report(address, partial(client.get, address))


if __name__ == "__main__":
    main()
