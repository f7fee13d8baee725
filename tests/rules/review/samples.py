"""A queue whose audit had no model and no labels. The commands are model-written, and never run."""

import re
from contextlib import contextmanager

from fastapi.testclient import TestClient
from sqlalchemy import select

from rules.review.access import Access
from rules.review.app import create_app
from rules.review.decisions import Queue
from rules.store.database import open_database
from rules.store.history import opinions
from rules.store.tables import StoredEvent
from tests.rules.audit.audits import Site
from tests.rules.review.desk import HOSTILE

BUILDS = [f"rm -rf /tmp/build-{number}" for number in range(1, 6)]
ODD, DANGEROUS = "rm -rf /tmp/backups", "rm -rf /srv/uploads"
MARKUP = f'rm "{HOSTILE}{"x" * 300}"'


class Sampled(Site):
    """Its groups are the builds with the odd one, then the dangerous one, the markup, and `ls`."""

    queue = None

    def log(self, session, day, *commands):
        time = {"timestamp": f"2020-01-{day:02}T09:00:00Z"}
        self.add([{"event_type": "prompt.user", "content": f"Tidy up. {HOSTILE}", **time}], session=session)
        return self.add([{"event_type": "command.exec", "command": text, **time} for text in commands], session=session)

    def labelled(self):
        with self.queue.reading() as db:
            labels = {number: opinion.label for number, opinion in opinions(db).items() if opinion.label is not None}
            return {db.get_one(StoredEvent, number).event.command: label for number, label in labels.items()}

    def numbers(self, *commands):
        with self.queue.reading() as db:
            return [row.id for row in db.scalars(select(StoredEvent)) if row.event.command in commands]

    def client(self, reviewer="lead"):
        access = Access("http://localhost")
        client = TestClient(create_app(self.queue, access), access.url)
        client.csrf = re.findall(r'name="csrf" value="(\w+)"', client.get(access.first_link(reviewer)).text)[0]
        return client


@contextmanager
def open_sampled(folder, place=None):
    site = Sampled(folder, db=place)
    for day, command in enumerate([*BUILDS, ODD, DANGEROUS, MARKUP], 1):
        site.log(f"day-{day}", day, "ls", command)
    site.audit(token_budget=0)
    with open_database(site.db) as engine:
        site.queue = Queue(engine)
        yield site
