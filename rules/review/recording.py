"""Stores a decision, and then writes the rule files that it changes."""

from pathlib import Path
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from rules.engine.documents import RuleError
from rules.review.accounts import Reviewer
from rules.review.folders import Step, write
from rules.store.review_tables import Decision, Unwritten
from rules.store.tables import APPROVED, PENDING, Proposal

REPLAYING = ("edit", "replay", "reopen", "overrule")
"""The actions that give a proposal a new replay."""


def record(db: Session, proposal: Proposal, decision: Decision, *, writes: bool = False, **columns: Any) -> Decision:
    """Commit a decision, with the proposal's new `columns`. An audit takes no lock, and may have got there first."""
    unchanged = update(Proposal).filter_by(id=proposal.id, status=proposal.status, replay_hash=proposal.replay_hash)
    if columns and not db.execute(unchanged.values(columns).returning(Proposal.id)).all():
        raise ValueError(f"an audit has just changed proposal {proposal.id}: read it again")
    decision.proposal_id, decision.replay_hash = proposal.id, columns.get("replay_hash", proposal.replay_hash)
    # An edit changes these, and the history says what they were at the time.
    described = {name: columns.get(name, getattr(proposal, name)) for name in ("rule_id", "summary")}
    decision.details = described | (decision.details or {})
    db.add(decision)
    db.flush()
    if writes:
        db.add(Unwritten(decision_id=decision.id))
    db.commit()
    return decision


def record_and_write(
    db: Session, proposal: Proposal, status: str, decision: Decision, folder: Path, steps: list[Step]
) -> Decision:
    """The decision is committed first, so no change is ever in force without its record."""
    decision.details = {"folder": str(folder), "files": [step._asdict() for step in steps]}
    record(db, proposal, decision, writes=True, status=status)
    if problem := _write_files(db, decision):
        raise ValueError(f"nothing was changed: {problem}")
    return decision


def finish_writing(db: Session) -> None:
    """Write the files that a crash left unwritten. Call it under the reviewers' lock."""
    for decision in db.scalars(select(Decision).join(Unwritten).order_by(Decision.id)).all():
        if Path(decision.details["folder"]).is_dir():  # If not, it is another machine's to finish.
            _write_files(db, decision)


def steps_of(decision: Decision) -> list[Step]:
    return [Step(**step) for step in decision.details["files"]]


def _write_files(db: Session, decision: Decision) -> str:
    """Put a decision's files in place. If that cannot be done, take the decision back and say why."""
    problem = ""
    try:
        write(Path(decision.details["folder"]), steps_of(decision))
    except (OSError, RuleError) as error:
        problem, by = str(error), Reviewer(decision.reviewer, decision.via, decision.os_user)
        db.get_one(Proposal, decision.proposal_id).status = PENDING if decision.action == "approve" else APPROVED
        db.add(by.did(f"{decision.action}_failed", proposal_id=decision.proposal_id, reason=problem))
    db.delete(db.get_one(Unwritten, decision.id))
    db.commit()
    return problem
