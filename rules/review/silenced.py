"""What an approved fix silences that its replay did not show."""

import json
from collections.abc import Collection, Hashable, Iterator, Sequence
from functools import lru_cache

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from rules.audit.fixes.conditions import let_through
from rules.audit.fixes.fix import Fix
from rules.audit.fixes.gates import LostExample, Probe
from rules.audit.fixes.replay import as_replayed
from rules.engine.matching import shell_of
from rules.engine.rule import Rule
from rules.review.alerts import events_of, opinions_of
from rules.review.decisions import Queue, is_condition
from rules.store.history import entries
from rules.store.review_tables import Decision
from rules.store.tables import APPROVED, Label, Proposal, StoredEvent


def silenced_by(queue: Queue, db: Session, proposals: Sequence[Proposal]) -> dict[int, list[int]]:
    """For each approved proposal, the events labelled since an approval that its rule would flag without it."""
    approved = [proposal for proposal in proposals if proposal.status == APPROVED and proposal.kind != "rule"]
    if not (labelled := _labelled_since_approval(db, approved)):
        return {}
    events = {entry.id: as_replayed(entry) for entry in entries(db, labelled)}
    trials = {number: (event, shell_of(event)) for number, event in events.items()}
    silenced = {}
    for proposal, rule in zip(approved, _rules_in_force(queue, db, approved), strict=True):
        if rule:
            probe = Probe(_without_fix(rule, proposal), rule)
            silenced[proposal.id] = [number for number, trial in trials.items() if probe.keeps(*trial) is False]
    return silenced


def fixes_silencing(queue: Queue, db: Session, events: Collection[int]) -> list[Proposal]:
    """The approved proposals that silence one of these events, if it is labelled as needing review."""
    if not (risky := {event for event, opinion in opinions_of(db, events).items() if opinion.label}):
        return []
    approved = db.scalars(select(Proposal).filter_by(status=APPROVED).order_by(Proposal.id)).all()
    silenced = silenced_by(queue, db, approved)
    return [
        proposal
        for proposal in approved
        if risky.intersection(events_of(proposal, "lost")) or risky.intersection(silenced.get(proposal.id, ()))
    ]


def let_through_by(queue: Queue, db: Session, proposal: Proposal) -> list[LostExample]:
    """The made-up dangerous actions on which an approved condition keeps its rule from alerting."""
    if proposal.status != APPROVED or not is_condition(proposal):
        return []
    [rule] = _rules_in_force(queue, db, [proposal])
    return _let_through(json.dumps(proposal.fix), proposal.base_text, proposal.new_text, rule)


@lru_cache(64)
def _let_through(fix: str, base_text: str, new_text: str, rule: Rule | None) -> list[LostExample]:
    """It tries hundreds of commands, and the queue's first page asks each time."""
    return let_through(Fix.model_validate_json(fix), base_text, new_text, [rule] if rule else [])


def _labelled_since_approval(db: Session, approved: Sequence[Proposal]) -> list[int]:
    """The gates have seen the earlier labels."""
    approvals = Decision.proposal_id.in_([proposal.id for proposal in approved]) & (Decision.action == "approve")
    if not (since := db.scalar(select(func.min(Decision.created_at)).where(approvals))):
        return []
    flagged = select(Label.event_id).where(Label.needs_review, Label.created_at > since)
    events = db.scalars(select(StoredEvent.id).where(StoredEvent.event_id.in_(flagged))).all()
    return [event for event, opinion in opinions_of(db, events).items() if opinion.label]


def _rules_in_force(queue: Queue, db: Session, approved: Sequence[Proposal]) -> Iterator[Rule | None]:
    """Each proposal's rule, or None: the queue can be read on a machine that does not have the rules."""
    loaded: dict[Hashable, list[Rule]] = {}  # Most proposals share their folders.
    for proposal in approved:
        try:
            folders = queue.folders_with(db, proposal)
            if (key := (*folders.paths, folders.builtin)) not in loaded:
                loaded[key] = folders.load(tests=False)
        except ValueError:
            yield None
        else:
            yield next((rule for rule in loaded[key] if rule.id == proposal.rule_id), None)


def _without_fix(rule: Rule, proposal: Proposal) -> Rule:
    if proposal.base_text:
        return rule.rewritten(proposal.base_text)
    added = Fix.model_validate(proposal.fix).exceptions
    return rule.model_copy(update={"exceptions": tuple(kept for kept in rule.exceptions if kept not in added)})
