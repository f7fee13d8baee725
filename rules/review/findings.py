"""The stored findings by rule and by session, and a session's timeline."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from rules.review.steps import Step
from rules.store.history import Entry, Opinion, around, earlier_steps, entries, opinions
from rules.store.tables import Finding, FiredRule

SEVERITIES = ("critical", "high", "medium", "low", "info")
SESSIONS_A_PAGE = 20
FINDINGS_A_PAGE = 50
STEPS_AROUND = 20
_FINDINGS_A_SESSION = 3
_LISTED_CHARACTERS, _STEP_CHARACTERS = 400, 1500


class Period(NamedTuple):
    """From `since` up to, but not including, `until`."""

    since: datetime | None = None
    until: datetime | None = None

    def select(self, *columns: Any) -> Select[*tuple[Any, ...]]:
        query = select(*columns)
        if self.since:
            query = query.where(Finding.happened_at >= self.since)
        if self.until:
            query = query.where(Finding.happened_at < self.until)
        return query


class Marked(NamedTuple):
    """A step, with what rules and people have said of it."""

    step: Step
    label: bool | None
    rules: list[FiredRule]


class SessionFindings(NamedTuple):
    session: str
    total: int
    listed: list[Marked]
    """The latest first."""


class Timeline(NamedTuple):
    steps: list[Marked]
    earlier: int | None
    later: int | None
    """The nearest event that is not shown, if there is one."""
    chain: list[Step]
    """For the findings of sequences, the steps that led up to this one."""


def by_rule(db: Session, period: Period) -> list[tuple[FiredRule, int]]:
    """Each rule with its number of findings: the most severe first, then the most frequent."""
    query = period.select(Finding.rule_id, func.count()).group_by(Finding.rule_id)
    counts = {row[0]: row[1] for row in db.execute(query)}
    rules = [(rule, counts[rule.id]) for rule in db.scalars(select(FiredRule)) if rule.id in counts]
    return sorted(rules, key=lambda pair: (SEVERITIES.index(pair[0].severity), -pair[1], pair[0].id))


def by_session(db: Session, rule: str, period: Period, page: int) -> tuple[list[SessionFindings], bool]:
    """A page of the sessions in which a rule fired, the latest first, and whether there is another page."""
    query = period.select(Finding.session, func.count()).where(Finding.rule_id == rule).group_by(Finding.session)
    query = query.order_by(func.max(Finding.happened_at).desc(), Finding.session)
    found = db.execute(query.offset((page - 1) * SESSIONS_A_PAGE).limit(SESSIONS_A_PAGE + 1)).all()
    sessions = [
        SessionFindings(session, total, _latest(db, rule, session, period, 0, _FINDINGS_A_SESSION))
        for session, total in found[:SESSIONS_A_PAGE]
    ]
    return sessions, len(found) > SESSIONS_A_PAGE


def in_session(db: Session, rule: str, session: str, period: Period, page: int) -> tuple[list[SessionFindings], bool]:
    """Like `by_session`, for all the findings of one session."""
    total = db.scalar(period.select(func.count()).where(Finding.rule_id == rule, Finding.session == session)) or 0
    listed = _latest(db, rule, session, period, (page - 1) * FINDINGS_A_PAGE, FINDINGS_A_PAGE)
    return [SessionFindings(session, total, listed)] if listed else [], total > page * FINDINGS_A_PAGE


def _latest(db: Session, rule: str, session: str, period: Period, skip: int, limit: int) -> list[Marked]:
    query = period.select(Finding.event).where(Finding.rule_id == rule, Finding.session == session)
    ids = db.scalars(query.order_by(Finding.happened_at.desc(), Finding.event.desc()).offset(skip).limit(limit)).all()
    steps = {entry.id: Step.of(entry, _LISTED_CHARACTERS) for entry in entries(db, ids)}
    return _marked(db, [steps[number] for number in ids])


def timeline(db: Session, entry: Entry) -> Timeline:
    """Only `entry` is shown in full."""
    session = around(db, entry, STEPS_AROUND + 1, STEPS_AROUND + 1)
    before = [step for step in session if step.id < entry.id]
    after = [step for step in session if step.id > entry.id]
    shown = [*before[-STEPS_AROUND:], entry, *after[:STEPS_AROUND]]
    return Timeline(
        steps=_marked(db, [Step.of(step, None if step.id == entry.id else _STEP_CHARACTERS) for step in shown]),
        earlier=before[0].id if len(before) > STEPS_AROUND else None,
        later=after[-1].id if len(after) > STEPS_AROUND else None,
        chain=[Step.of(step, _LISTED_CHARACTERS) for step in entries(db, earlier_steps(db, entry))],
    )


def _marked(db: Session, steps: Sequence[Step]) -> list[Marked]:
    ids = [step.id for step in steps]
    known, fired = opinions(db, ids), defaultdict(list)
    query = select(Finding.event, FiredRule).join(FiredRule).where(Finding.event.in_(ids)).order_by(FiredRule.id)
    for event, rule in db.execute(query):
        fired[event].append(rule)
    return [Marked(step, known.get(step.id, Opinion()).label, fired[step.id]) for step in steps]
