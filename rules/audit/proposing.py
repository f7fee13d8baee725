"""From disagreements to assessed drafts, and from those to the queue."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from rules.audit.assessing import Assessment, assess_all
from rules.audit.drafts import Draft, Example
from rules.audit.fixes import Fix, apply
from rules.audit.narrowing import Narrower
from rules.audit.replay import held_out
from rules.audit.widening import Widener
from rules.rule import Rule
from rules.store.tables import NOTED, PENDING, REFUSED, REJECTED, ROLLED_BACK, SUPERSEDED, Proposal
from streams.agents.values import digest

ROUNDS = 3
GROUPS_A_RULE = 20
"""The largest. The others wait for an audit after these are approved."""
HOLD_OUT_FROM = 40
"""A smaller group of false alarms needs all of its examples."""


class Assessed(NamedTuple):
    draft: Draft
    assessment: Assessment | None


def propose(db: Session, rules: Sequence[Rule], examples: Sequence[Example]) -> list[Assessed]:
    """Counter-examples in held-out sessions reach the proposer only when a replay turns them up. They join the evidence."""
    by_id = {example.id: example for example in examples}
    shown: dict[str, dict[int, Example]] = defaultdict(dict)
    known: dict[str, Assessment] = {}
    for _ in range(ROUNDS):
        revealed = {number for each in shown.values() for number in each}
        drafts = [
            draft._replace(evidence=[*draft.evidence, *shown[draft.cause].values()])
            for draft in _drafts(rules, examples, revealed)
            if len(draft.evidence) > 1 or draft.evidence[0].labelled
        ]
        new = [draft for draft in drafts if draft.fix and _key(draft) not in known]
        known |= zip(map(_key, new), assess_drafts(db, rules, new), strict=True)
        results = [Assessed(draft, known[_key(draft)] if draft.fix else None) for draft in drafts]
        for draft, assessment in results:
            lost, gained = (assessment.replay.lost, assessment.replay.gained) if assessment else ([], [])
            wrong = [each.event for each in lost if each.label] + [each.event for each in gained if each.label is False]
            shown[draft.cause] |= {at: by_id[at] for at in wrong if at in by_id and held_out(by_id[at].session)}
        if revealed == {number for each in shown.values() for number in each}:
            break
    return results


def assess_drafts(db: Session, rules: Sequence[Rule], drafts: Sequence[Draft]) -> list[Assessment]:
    changes = [apply(draft.fix, rules) for draft in drafts if draft.fix]
    return assess_all(db, changes, [{example.session for example in draft.evidence} for draft in drafts])


def _key(draft: Draft) -> str:
    return digest(draft.fix and draft.fix.model_dump_json(), [example.id for example in draft.evidence])


def _drafts(rules: Sequence[Rule], examples: Sequence[Example], revealed: set[int]) -> Iterator[Draft]:
    def is_visible(example: Example) -> bool:
        return not held_out(example.session) or example.id in revealed

    alerts = defaultdict(list)
    for example in examples:
        for name in example.rules:
            alerts[name].append(example)
    for rule in rules:
        if alarms := [example for example in alerts[rule.id] if example.risky is False]:
            narrower = Narrower(rule, rules, [each for each in alerts[rule.id] if each.risky and is_visible(each)])
            for program, group in list(narrower.group(alarms).items())[:GROUPS_A_RULE]:
                visible = list(filter(is_visible, group))
                yield narrower.draft(program, visible if len(visible) >= HOLD_OUT_FROM else group)
    if misses := [example for example in examples if example.risky and not example.rules]:
        others = [
            each for each in examples if is_visible(each) and (each.risky is False or not (each.risky or each.rules))
        ]
        later = [example for example in misses if not is_visible(example)]
        yield from Widener(rules, misses + others).drafts(list(filter(is_visible, misses)), later)


def enqueue(db: Session, audit_id: int, results: Sequence[Assessed]) -> list[Proposal]:
    """Returns the new proposals. One that is waiting already is brought up to date, unless a reviewer has edited it."""
    earlier = db.scalars(select(Proposal).with_for_update()).all()
    added = []
    for draft, assessment in results:
        fingerprint = draft.fix.fingerprint if draft.fix else digest(draft.cause, draft.kind)
        evidence = [example.id for example in draft.evidence]
        related = [each for each in earlier if each.fingerprint == fingerprint or each.cause == draft.cause]
        declined = {number for each in related if each.status in (REJECTED, ROLLED_BACK) for number in each.evidence}
        waiting = [each for each in related if each.status in (PENDING, REFUSED, NOTED)]
        columns = assessment.columns() if assessment else {"status": NOTED}
        if declined.issuperset(evidence) or any(map(_is_edited, waiting)):
            continue
        if same := next((each for each in waiting if each.fingerprint == fingerprint), None):
            # Its own text stays: only the date of expiry would differ, and a reviewer may be reading it.
            if same.evidence != evidence or same.status != columns["status"]:
                for name, value in (columns | {"evidence": evidence}).items():
                    setattr(same, name, value)
            continue
        for each in waiting:
            each.status = SUPERSEDED
        described = {name: getattr(draft, name) for name in ("cause", "kind", "summary", "rule_id", "proposer")}
        added.append(Proposal(audit_id=audit_id, fingerprint=fingerprint, evidence=evidence, **described, **columns))
    db.add_all(added)
    db.commit()
    return added


def _is_edited(proposal: Proposal) -> bool:
    return proposal.fix is not None and Fix.model_validate(proposal.fix).fingerprint != proposal.fingerprint
