"""From disagreements to assessed drafts, and from those to the queue."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from rules.audit.fixes.assessing import Assessment, assess_all
from rules.audit.fixes.drafts import Draft, Example
from rules.audit.fixes.fix import apply
from rules.audit.fixes.replay import held_out
from rules.audit.narrowing.propose import Narrower
from rules.audit.widening.propose import Widener
from rules.engine.rule import Rule
from rules.store.history import entries
from rules.store.review_tables import Decision
from rules.store.tables import APPROVED, NOTED, PENDING, REFUSED, REJECTED, ROLLED_BACK, SUPERSEDED, Proposal
from streams.agents.events import Event
from streams.agents.values import digest

ROUNDS = 6
_REVIEWERS_CHANGES = ("edit", "overrule", "reopen")


class Assessed(NamedTuple):
    draft: Draft
    assessment: Assessment | None


@dataclass
class _Feedback:
    """What replay and the gates have shown the proposer."""

    shown: dict[str, dict[int, Example]] = field(default_factory=lambda: defaultdict(dict))
    """For each cause, counter-examples from held-out sessions and from earlier audits."""
    slipped: dict[str, list[Event]] = field(default_factory=lambda: defaultdict(list))
    """For each rule, the gates' made-up events that a draft let through."""
    drafted: dict[tuple[str, int, int], list[Draft]] = field(default_factory=dict)
    """By rule and by how much had been shown of it, so that a round drafts only for the rules with news."""

    @property
    def revealed(self) -> set[int]:
        return {number for shown in self.shown.values() for number in shown}


def propose(db: Session, rules: Sequence[Rule], examples: Sequence[Example]) -> list[Assessed]:
    """Draft, assess and draft again, until the assessments show nothing new."""
    by_id, feedback = {example.id: example for example in examples}, _Feedback()
    known: dict[str, Assessment] = {}
    for _ in range(ROUNDS):
        revealed = feedback.revealed
        drafts = [
            draft._replace(evidence=[*draft.evidence, *feedback.shown[draft.cause].values()])
            for draft in _drafts(rules, list(by_id.values()), feedback)
            if len(draft.evidence) > 1 or draft.evidence[0].labelled
        ]
        new = [draft for draft in drafts if draft.fix and _key(draft) not in known]
        known |= zip(map(_key, new), assess_drafts(db, rules, new), strict=True)
        is_settled = True
        for draft in new:
            assessment = known[_key(draft)]
            feedback.shown[draft.cause] |= _counter_examples(db, assessment, by_id)
            feedback.slipped[draft.rule_id or ""] += assessment.slipped
            if assessment.slipped or not revealed.issuperset(feedback.shown[draft.cause]):
                is_settled = False
        if is_settled:
            break
    return [Assessed(draft, known[_key(draft)] if draft.fix else None) for draft in drafts]


def _counter_examples(db: Session, assessment: Assessment, by_id: dict[int, Example]) -> dict[int, Example]:
    """Those that the proposer has not seen. The ones from an earlier audit's logs are added to `by_id`."""
    lost = {alert.event for alert in assessment.replay.lost if alert.label}
    wrong = [*lost, *(alert.event for alert in assessment.replay.gained if alert.label is False)]
    older = {entry.id: entry for entry in entries(db, [at for at in wrong if at not in by_id])}
    for at, entry in older.items():
        rules = (assessment.change.after.id,) if at in lost else ()
        by_id[at] = Example.of(entry, rules, at in lost, labelled=True)
    return {at: by_id[at] for at in sorted(wrong) if at in older or held_out(by_id[at].session)}


def assess_drafts(db: Session, rules: Sequence[Rule], drafts: Sequence[Draft]) -> list[Assessment]:
    changes = [apply(draft.fix, rules) for draft in drafts if draft.fix]
    return assess_all(db, changes, [{example.session for example in draft.evidence} for draft in drafts])


def _key(draft: Draft) -> str:
    return digest(draft.fix and draft.fix.model_dump_json(), [example.id for example in draft.evidence])


def _drafts(rules: Sequence[Rule], examples: Sequence[Example], feedback: _Feedback) -> Iterator[Draft]:
    revealed = feedback.revealed

    def is_visible(example: Example) -> bool:
        return not held_out(example.session) or example.id in revealed

    alerts = defaultdict(list)
    for example in examples:
        for name in example.rules:
            alerts[name].append(example)
    for rule in rules:
        if alarms := [example for example in alerts[rule.id] if example.risky is False]:
            true = [example for example in alerts[rule.id] if example.risky and is_visible(example)]
            slipped = feedback.slipped[rule.id]
            key = rule.id, sum(map(is_visible, alerts[rule.id])), len(slipped)
            if key not in feedback.drafted:
                feedback.drafted[key] = list(Narrower(rule, rules, true, slipped).drafts(alarms, is_visible))
            yield from feedback.drafted[key]
    if misses := [example for example in examples if example.risky and not example.rules]:
        others = [
            example
            for example in examples
            if is_visible(example) and (example.risky is False or not (example.risky or example.rules))
        ]
        later = [example for example in misses if not is_visible(example)]
        yield from Widener(rules, misses + others).drafts(list(filter(is_visible, misses)), later)


def enqueue(db: Session, audit_id: int, results: Sequence[Assessed]) -> list[Proposal]:
    """Returns the new proposals. One that is waiting is brought up to date, unless a reviewer has changed it."""
    earlier = db.scalars(select(Proposal).with_for_update()).all()
    changed = set(db.scalars(select(Decision.proposal_id).where(Decision.action.in_(_REVIEWERS_CHANGES))))
    fingerprints = [_fingerprint(draft) for draft, _ in results]
    current = {*fingerprints, *(draft.cause for draft, _ in results)}
    added = []
    for (draft, assessment), fingerprint in zip(results, fingerprints, strict=True):
        evidence = [example.id for example in draft.evidence]
        related = [
            proposal
            for proposal in earlier
            if proposal.fingerprint == fingerprint
            or (proposal.cause == draft.cause and proposal.fingerprint not in current)
            or (current.isdisjoint([proposal.cause, proposal.fingerprint]) and _overlaps(proposal, draft))
        ]
        # To turn down a condition is not to turn down a safe fix for the same false alarms.
        declined = [old for old in related if old.status in (REJECTED, ROLLED_BACK) and old.kind != "condition"]
        waiting = [old for old in related if old.status in (PENDING, REFUSED, NOTED)]
        is_approved = draft.fix and any(old.status == APPROVED and old.fingerprint == fingerprint for old in related)
        is_declined = {number for old in declined for number in old.evidence}.issuperset(evidence)
        if is_approved or is_declined or any(old.id in changed and old.kind != "condition" for old in waiting):
            continue
        columns = _columns(draft, assessment) | {"cause": draft.cause, "evidence": evidence}
        same = next((old for old in waiting if old.fingerprint == fingerprint), None)
        for old in waiting:
            if old is not same:
                old.status = SUPERSEDED
        if not same:
            described = {name: getattr(draft, name) for name in ("kind", "rule_id", "proposer")}
            added.append(Proposal(audit_id=audit_id, fingerprint=fingerprint, **described, **columns))
        # With nothing new, only the date of expiry would change, and a reviewer may be reading it.
        elif same.evidence != evidence or same.status != columns["status"]:
            for name, value in columns.items():
                setattr(same, name, value)
    db.add_all(added)
    db.commit()
    return added


def _fingerprint(draft: Draft) -> str:
    return draft.fix.fingerprint if draft.fix else digest(draft.cause, draft.kind)


def _overlaps(proposal: Proposal, draft: Draft) -> bool:
    """Whether both are about some of the same false alarms, which an earlier audit may have grouped otherwise."""
    is_same_rule = proposal.rule_id == draft.rule_id and proposal.cause.startswith("false_alarm:")
    return is_same_rule and not {alarm.id for alarm in draft.evidence if not alarm.risky}.isdisjoint(proposal.evidence)


def _columns(draft: Draft, assessment: Assessment | None) -> dict[str, Any]:
    if assessment:
        return {"summary": draft.summary, **assessment.columns()}
    return {"summary": draft.summary, "status": NOTED, "replay": draft.note and {"note": draft.note.model_dump()}}
