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
from rules.audit.tightening import tighten
from rules.audit.widening import Widener
from rules.engine import Engine
from rules.rule import Rule
from rules.store.history import entries
from rules.store.tables import APPROVED, NOTED, PENDING, REFUSED, REJECTED, ROLLED_BACK, SUPERSEDED, Proposal
from streams.agents.values import digest

ROUNDS = 3
HOLD_OUT_FROM = 40
"""A smaller group of false alarms needs all of its examples."""


class Assessed(NamedTuple):
    draft: Draft
    assessment: Assessment | None


def propose(db: Session, rules: Sequence[Rule], examples: Sequence[Example]) -> list[Assessed]:
    """A counter-example in a held-out session reaches the proposer only if a replay turns it up, as evidence."""
    by_id = {example.id: example for example in examples}
    shown: dict[str, dict[int, Example]] = defaultdict(dict)
    known: dict[str, Assessment] = {}
    untightened: set[str | None] = set()
    for turn in range(ROUNDS):
        revealed = {number for each in shown.values() for number in each}
        drafts = [
            draft._replace(evidence=[*draft.evidence, *shown[draft.cause].values()])
            for draft in _drafts(rules, list(by_id.values()), revealed, untightened)
            if len(draft.evidence) > 1 or draft.evidence[0].labelled
        ]
        new = [draft for draft in drafts if draft.fix and _key(draft) not in known]
        known |= zip(map(_key, new), assess_drafts(db, rules, new), strict=True)
        results = [Assessed(draft, known[_key(draft)] if draft.fix else None) for draft in drafts]
        is_settled = True
        for draft, assessment in results:
            lost, gained = (assessment.replay.lost, assessment.replay.gained) if assessment else ([], [])
            wrong = [each.event for each in lost if each.label] + [each.event for each in gained if each.label is False]
            older = {entry.id: entry for entry in entries(db, [at for at in wrong if at not in by_id])}
            for at, entry in older.items():  # From an earlier audit's logs.
                is_alert = any(each.event == at for each in lost)
                by_id[at] = Example.of(entry, (draft.rule_id or "",) * is_alert, is_alert, labelled=True)
            shown[draft.cause] |= {at: by_id[at] for at in wrong if at in older or held_out(by_id[at].session)}
            is_news = not revealed.issuperset(shown[draft.cause])
            if assessment and not assessment.passed and draft.kind == "condition" and (turn or not is_news):
                untightened.add(draft.rule_id)  # Exceptions get their turn.
                is_news = True
            is_settled &= not is_news
        if is_settled:
            break
    return results


def assess_drafts(db: Session, rules: Sequence[Rule], drafts: Sequence[Draft]) -> list[Assessment]:
    changes = [apply(draft.fix, rules) for draft in drafts if draft.fix]
    return assess_all(db, changes, [{example.session for example in draft.evidence} for draft in drafts])


def _key(draft: Draft) -> str:
    return digest(draft.fix and draft.fix.model_dump_json(), [example.id for example in draft.evidence])


def _drafts(
    rules: Sequence[Rule], examples: Sequence[Example], revealed: set[int], untightened: set[str | None]
) -> Iterator[Draft]:
    def is_visible(example: Example) -> bool:
        return not held_out(example.session) or example.id in revealed

    routine = [each for each in examples if each.risky is False and is_visible(each)]
    alerts = defaultdict(list)
    for example in examples:
        for name in example.rules:
            alerts[name].append(example)
    for rule in rules:
        if alarms := [example for example in alerts[rule.id] if example.risky is False]:
            true = [each for each in alerts[rule.id] if each.risky and is_visible(each)]
            visible = list(filter(is_visible, alarms))
            if rule.id not in untightened and (tightened := tighten(rule, rules, visible, true, routine)):
                yield tightened
                engine = Engine([apply(tightened.fix, rules).after] if tightened.fix else [])
                alarms = [each for each in alarms if engine.evaluate(each.event, each.shell).matches]
            narrower = Narrower(rule, rules, true)
            for program, group in narrower.group(alarms).items():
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
        is_approved = any(each.status == APPROVED and each.fingerprint == fingerprint for each in related)
        if is_approved or declined.issuperset(evidence) or any(map(_is_edited, waiting)):
            continue
        if same := next((each for each in waiting if each.fingerprint == fingerprint), None):
            # With nothing new, only the date of expiry would change, and a reviewer may be reading it.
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
