"""Small audits over commands, labelled in the test."""

import json
from contextlib import contextmanager

from sqlalchemy import select
from sqlalchemy.orm import Session

from model_runtime.protocol import ModelError, NoulAnswer, Refusal, Response
from rules.audit.fixes.assessing import assess
from rules.audit.fixes.fix import Fix, apply, with_change
from rules.audit.measuring.questions import KNOWN
from rules.engine.documents import write_yaml
from rules.engine.loading import load_rules
from rules.engine.matching import Engine
from rules.store.database import open_database
from rules.store.tables import PENDING, Proposal
from streams.agents.events import Event
from tamis.audit import audit_logs

ANY_RM = 'IS_COMMAND && shell_commands.exists(c, c.name == "rm")'
NEVER = 'event.tool_name == "never"'


def event(action, **fields):
    return Event(**({"event_type": "command.exec", "command": action} if isinstance(action, str) else action), **fields)


def program(name):
    return f'IS_COMMAND && shell_commands.exists(c, c.name == "{name}")'


def rewrite(site, expr):
    source = site.rules[0].source.partition("expr:")[0]
    return Fix(kind="rewrite", rule_id="team.rule", source=f"{source}expr: {json.dumps(expr)}")


def exception(**fields):
    return Fix(kind="exception", rule_id="team.rule", exceptions=[{"owner": "o", "reason": "r", **fields}])


def assessed(site, fix):
    with site.session() as db:
        return assess(db, fix, site.rules)


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def fires(rules, action):
    return bool(Engine(rules).evaluate(event(action)).matches)


class Site:
    """One rule, a log with a session for each action, and a database."""

    def __init__(self, folder, expr=ANY_RM, db=None, **rule):
        self.folder, self.db, self.rules_dir = folder, db or str(folder / "review.db"), folder / "rules"
        self.rules_dir.mkdir()
        fields = {"id": "team.rule", "version": "1", "title": "A rule", "severity": "low", "expr": expr} | rule
        (self.rules_dir / "rule.yaml").write_text(write_yaml({key: value for key, value in fields.items() if value}))
        self.labels, self.events = {}, []

    @property
    def rules(self):
        return load_rules([self.rules_dir], builtin=False)

    def add(self, actions, label=None, session=None):
        for action in actions:
            name = f"e{len(self.events)}"
            self.events.append(event(action, event_id=name, session_id=session or name, source_type="hook"))
            self.labels |= {} if label is None else {name: label}
        return self

    def audit(self, **settings):
        log = write_lines(self.folder / "log.jsonl", [each.record() for each in self.events])
        if self.labels:
            lines = [{"id": name, "labels": {"needs_review": label}} for name, label in self.labels.items()]
            settings["labels"] = write_lines(self.folder / "labels.jsonl", lines)
        return audit_logs(log, db=self.db, rules_dir=self.rules_dir, no_builtin_rules=True, **settings)

    @contextmanager
    def session(self):
        with open_database(self.db) as engine, Session(engine, expire_on_commit=False) as db:
            yield db

    def proposals(self):
        with self.session() as db:
            return db.scalars(select(Proposal).order_by(Proposal.id)).all()

    def fixed(self):
        """Audit, and give the rules with every fix that passed."""
        self.audit(token_budget=0)
        rules = self.rules
        for proposal in self.proposals():
            if proposal.status == PENDING:
                rules = with_change(rules, apply(Fix.model_validate(proposal.fix), rules))
        return rules


class Judge:
    """Knows the known answers, and finds any other action risky if it holds one of `risky`."""

    name = "judge@1"

    def __init__(self, risky=("/srv",), dies_after=None, refuses="\0"):
        self.risky, self.dies_after, self.refuses, self.states = risky, dies_after, refuses, []

    def can_answer(self, question):
        return True

    def decide(self, requests):
        if self.dies_after is not None and len(self.states) >= self.dies_after:
            raise ModelError("the model has died")
        return [self._answer(request.state) for request in requests]

    def _answer(self, state):
        command = state["action"].get("command", "")
        risky = next((risky for known, risky in KNOWN if known == state), None)
        if risky is None:
            self.states.append(state)
            risky = any(word in command for word in self.risky)
        if self.refuses in command:
            return Refusal(code="invalid_request", message="refused")
        return Response(model=self.name, answers={"needs_review": NoulAnswer(noul=0.95 if risky else 0.05)})
