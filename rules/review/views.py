"""What a reviewer is shown, as plain data. The pages, the terminal and the JSON output all start from it."""

import difflib
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from rules.audit.fixes.notes import note_of
from rules.review.alerts import (
    SIDES,
    dangers_of,
    events_of,
    forms_of,
    in_reading_order,
    is_relabelled,
    opinions_of,
)
from rules.review.decisions import OPEN, Queue, find
from rules.review.editing import proposed_tests, tests_of
from rules.review.examples import examples
from rules.review.recording import REPLAYING
from rules.review.silenced import let_through_by, silenced_by
from rules.store.history import Opinion
from rules.store.review_tables import Decision
from rules.store.tables import Proposal
from streams.terminal import printable

SCHEMA = 1
LISTS = (*SIDES, "evidence")
BY_IMPACT = (Proposal.impact.desc(), Proposal.id)
_REPLAY_COUNTS = ("events", "total", "unseen", "days", "undecided")
_FIELDS = ("id", "rule_id", "status", "kind", "impact", "summary", "proposer", "audit_id", "replay_hash")

View = dict[str, Any]


def visible(text: str) -> str:
    return printable(text, keep="\n\t")


def ranked(db: Session, statuses: Sequence[str] = ()) -> Sequence[Proposal]:
    query = select(Proposal).order_by(*BY_IMPACT)
    return db.scalars(query.where(Proposal.status.in_(statuses)) if statuses else query).all()


def briefs(queue: Queue, db: Session, proposals: Sequence[Proposal]) -> list[View]:
    silenced = silenced_by(queue, db, proposals)
    lost = {proposal.id: {*events_of(proposal, "lost"), *silenced.get(proposal.id, ())} for proposal in proposals}
    known = opinions_of(db, set[int]().union(*lost.values()))
    return [_brief(queue, db, proposal, [known[event] for event in lost[proposal.id]]) for proposal in proposals]


def detail(queue: Queue, db: Session, number: int, windows: Mapping[str, slice] | None = None) -> View:
    """`windows` says which examples of each of `LISTS` to give. The default is all of them."""
    proposal = find(db, Proposal, number)
    forms = _forms(queue, db, proposal)
    known = opinions_of(db, {event for name in LISTS for form in forms[name] for event in form})
    lists = {}
    for name in LISTS:
        window = (windows or {}).get(name, slice(None))
        listed = in_reading_order(forms[name], known, alarming=name != "gained")
        lists[name] = list(islice(listed, window.start, window.stop))
    replay, note = proposal.replay or {}, note_of(proposal)
    return _brief(queue, db, proposal, [known[event] for form in forms["lost"] for event in form]) | {
        "relabelled": proposal.status in OPEN and is_relabelled(proposal, known),
        "preview": replay.get("preview"),
        "dangers": dangers_of(proposal),
        "note": note.model_dump() if note else None,
        "diff": diff(proposal.base_text, proposal.new_text),
        "new_text": note.exception_text if note else proposal.new_text,
        "tests": tests_of(proposal),
        "tests_given_up": len(proposed_tests(db, proposal)) - len(tests_of(proposal)),
        "gates": proposal.gates,
        "replay": {key: replay[key] for key in _REPLAY_COUNTS if key in replay} or None,
        "sizes": {name: {"events": sum(map(len, forms[name])), "forms": len(forms[name])} for name in LISTS},
        **{name: examples(db, lists[name]) for name in LISTS},
        "history": history(db, number),
    }


def history(db: Session, number: int | None = None, last: int | None = None) -> list[View]:
    """Oldest first."""
    query = select(Decision, Proposal.kind, Proposal.rule_id, Proposal.summary).outerjoin(Proposal)
    if number is not None:
        query = query.where(Decision.proposal_id == find(db, Proposal, number).id)
    rows = db.execute(query.order_by(Decision.id.desc()).limit(last)).all()
    return [_record(*row) for row in reversed(rows)]


def diff(before: str, after: str) -> list[str]:
    return list(difflib.unified_diff(_lines(before), _lines(after), lineterm=""))[2:]


def _brief(queue: Queue, db: Session, proposal: Proposal, lost: Sequence[Opinion]) -> View:
    """`lost` is what is known today of each alert that it loses, which may be more than its gates knew."""
    return {
        "schema": SCHEMA,
        **{name: getattr(proposal, name) for name in _FIELDS},
        "created_at": f"{proposal.created_at:%Y-%m-%dT%H:%M:%SZ}",
        "alerts": (proposal.replay or {}).get("total"),
        "lost_unlabelled": sum(opinion.label is None for opinion in lost),
        "lost_true": sum(opinion.label is True for opinion in lost),
        "examples": len(proposal.evidence),
        "failed_gates": [gate["name"] for gate in proposal.gates if not gate["passed"]],
        "old_gates": proposal.status in OPEN and not (proposal.replay or {}).get("preview"),
        "outdated_by": _outdated_by(db, proposal) if proposal.status in OPEN else None,
        "lets_through": [example.model_dump() for example in let_through_by(queue, db, proposal)],
    }


def _forms(queue: Queue, db: Session, proposal: Proposal) -> dict[str, list[list[int]]]:
    """The events of each list, by form. Tamis 0.1.0 did not store the forms."""
    replay = proposal.replay or {}
    forms = {side: replay.get(f"{side}_forms") or forms_of(db, events_of(proposal, side)) for side in SIDES}
    silenced = set(silenced_by(queue, db, [proposal]).get(proposal.id, ())).difference(events_of(proposal, "lost"))
    forms["lost"] = forms["lost"] + forms_of(db, list(silenced))
    return forms | {"evidence": forms_of(db, proposal.evidence)}


def _record(decision: Decision, kind: str | None, rule_id: str | None, summary: str | None) -> View:
    columns = {column.name: getattr(decision, column.name) for column in Decision.__table__.columns}
    return {
        "schema": SCHEMA,
        **columns,
        "created_at": f"{decision.created_at:%Y-%m-%dT%H:%M:%SZ}",
        "kind": kind,
        "rule_id": decision.details.get("rule_id", rule_id),
        "summary": decision.details.get("summary", summary),
    }


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _outdated_by(db: Session, proposal: Proposal) -> int | None:
    """Another proposal that has changed the rule since the replay. Approval checks for itself; this saves a try."""
    replayed = (Decision.proposal_id == proposal.id) & Decision.action.in_(REPLAYING)
    changed = (Proposal.rule_id == proposal.rule_id) & Decision.action.in_(["approve", "rollback"])
    query = select(Decision.proposal_id).join(Proposal).where(replayed | changed)
    last = db.scalars(query.where(Decision.created_at > proposal.created_at).order_by(Decision.id.desc())).first()
    return None if last == proposal.id else last
