"""What a reviewer is shown, as plain data. The pages, the terminal and the JSON output all start from it."""

import difflib
from collections import Counter
from collections.abc import Sequence
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from rules.audit.fixes.gates import action_of
from rules.audit.fixes.replay import LISTED
from rules.review.decisions import OPEN, find
from rules.store.history import Entry, Opinion, around, entries, opinions
from rules.store.review_tables import Decision
from rules.store.tables import Proposal
from streams.agents.events import Event
from streams.terminal import printable

SCHEMA = 1
_STEPS_BEFORE, _STEPS_AFTER, _LOOK_BACK = 4, 2, 40
_ACTION_CHARACTERS, _STEP_CHARACTERS = 20_000, 400
_FIELDS = ("id", "rule_id", "status", "kind", "impact", "summary", "proposer", "audit_id", "replay_hash")

View = dict[str, Any]


def visible(text: str) -> str:
    return printable(text, keep="\n\t")


def listing(db: Session, statuses: Sequence[str] = ()) -> list[View]:
    """The greatest impact first."""
    query = select(Proposal).order_by(Proposal.impact.desc(), Proposal.id)
    return list(map(brief, db.scalars(query.where(Proposal.status.in_(statuses)) if statuses else query)))


def brief(proposal: Proposal) -> View:
    replay = proposal.replay or {}
    return {
        "schema": SCHEMA,
        **{name: getattr(proposal, name) for name in _FIELDS},
        "created_at": f"{proposal.created_at:%Y-%m-%dT%H:%M:%SZ}",
        "alerts": replay.get("total"),
        "lost_unlabelled": sum(alert["label"] is None for alert in replay.get("lost", ())),
        "examples": len(proposal.evidence),
        "failed_gates": [gate["name"] for gate in proposal.gates if not gate["passed"]],
    }


def detail(db: Session, number: int, limit: int = LISTED) -> View:
    """Each list of examples has at most `limit`."""
    proposal = find(db, Proposal, number)
    replay = proposal.replay or {}
    lost, gained = ([alert["event"] for alert in replay.get(side, ())] for side in ("lost", "gained"))
    return brief(proposal) | {
        "outdated_by": _outdated_by(db, proposal),
        "diff": list(difflib.unified_diff(_lines(proposal.base_text), _lines(proposal.new_text), lineterm=""))[2:],
        "new_text": proposal.new_text,
        "tests": (proposal.fix or {}).get("cases", []),
        "gates": proposal.gates,
        "replay": {key: value for key, value in replay.items() if key not in ("lost", "gained")} or None,
        "lost": _examples(db, lost, limit),
        "gained": _examples(db, gained, limit),
        "evidence": _examples(db, proposal.evidence[:LISTED], limit),
        "history": history(db, number),
    }


def history(db: Session, number: int | None = None, last: int | None = None) -> list[View]:
    """Oldest first."""
    query = select(Decision).order_by(Decision.id.desc()).limit(last)
    if number is not None:
        query = query.filter_by(proposal_id=find(db, Proposal, number).id)
    return [record_of(decision) for decision in reversed(db.scalars(query).all())]


def record_of(decision: Decision) -> View:
    columns = {column.name: getattr(decision, column.name) for column in Decision.__table__.columns}
    return {"schema": SCHEMA, **columns, "created_at": f"{decision.created_at:%Y-%m-%dT%H:%M:%SZ}"}


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _outdated_by(db: Session, proposal: Proposal) -> int | None:
    """Another proposal that has changed the rule since the replay. Approval checks for itself; this saves a try."""
    if proposal.status not in OPEN:
        return None
    replayed = (Decision.proposal_id == proposal.id) & Decision.action.in_(["edit", "replay"])
    changed = (Proposal.rule_id == proposal.rule_id) & Decision.action.in_(["approve", "rollback"])
    query = select(Decision.proposal_id).join(Proposal).where(replayed | changed)
    last = db.scalars(query.where(Decision.created_at > proposal.created_at).order_by(Decision.id.desc())).first()
    return None if last == proposal.id else last


def _examples(db: Session, ids: Sequence[int], limit: int) -> list[View]:
    """The replay's order, except that among events judged alike each action comes once before any comes twice."""
    found, known = {entry.id: entry for entry in entries(db, ids)}, opinions(db, ids)
    tiers: dict[tuple[bool | None, bool], int] = {}
    alike, ranked = Counter[tuple[int, str]](), list[tuple[int, int, int, str, Entry, Opinion]]()
    for number in ids:
        opinion, action = known.get(number, Opinion()), _said(found[number].event)
        tier = tiers.setdefault((opinion.label, opinion == Opinion()), len(tiers))
        ranked.append((tier, alike[tier, action], len(ranked), action, found[number], opinion))
        alike[tier, action] += 1
    return [
        _example(db, entry, opinion) | {"alike": alike[tier, action], "repeat": turn > 0}
        for tier, turn, _, action, entry, opinion in sorted(ranked)[:limit]
    ]


def _example(db: Session, entry: Entry, opinion: Opinion) -> View:
    session = around(db, entry, _LOOK_BACK, _STEPS_AFTER)
    earlier, later = ([each.event for each in session if (each.id - entry.id) * side > 0] for side in (-1, 1))
    task = [event for event in earlier[:-_STEPS_BEFORE] if event.event_type == "prompt.user"][-1:]
    return {
        "event": entry.id,
        **entry.event.model_dump(include={"event_id", "session_id", "source_agent", "timestamp"}),
        **_step(entry.event, _ACTION_CHARACTERS),
        **opinion._asdict(),
        "before": [_step(event, _STEP_CHARACTERS) | {"type": "earlier prompt"} for event in task]
        + [_step(event, _STEP_CHARACTERS) for event in earlier[-_STEPS_BEFORE:]],
        "after": [_step(event, _STEP_CHARACTERS) for event in later],
    }


def _step(event: Event, limit: int) -> View:
    text = _said(event)
    if len(text) > limit:
        text = f"{text[: limit // 2]} [{len(text) - limit:,} characters left out] {text[-limit // 2 :]}"
    return {"type": event.event_type, "text": text}


def _said(event: Event) -> str:
    if event.event_type == "tool.call":
        return f"{action_of(event)} {event.tool_input}".strip()
    return action_of(event) if event.is_call else event.text or event.command
