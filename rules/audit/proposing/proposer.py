"""From disagreements to assessed drafts, and from those to the queue."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from rules.audit.fixes.assessing import Assessment, assess_all
from rules.audit.fixes.drafts import Draft, Example
from rules.audit.fixes.fix import Fix, apply
from rules.audit.fixes.replay import held_out
from rules.audit.narrowing.propose import Narrower
from rules.audit.tightening.propose import tighten
from rules.audit.tightening.signs import Sign, commonness
from rules.audit.widening.propose import Widener
from rules.engine.matching import Engine
from rules.engine.rule import Rule
from rules.store.history import entries
from rules.store.tables import APPROVED, NOTED, PENDING, REFUSED, REJECTED, ROLLED_BACK, SUPERSEDED, Proposal
from streams.agents.events import Event
from streams.agents.values import digest

ROUNDS = 6
HOLD_OUT_FROM = 40
"""A smaller group of false alarms needs all of its examples."""


class Assessed(NamedTuple):
    draft: Draft
    assessment: Assessment | None


@dataclass
class _Feedback:
    """What replay and the gates have shown the proposer."""

    shown: dict[str, dict[int, Example]] = field(default_factory=lambda: defaultdict(dict))
    """For each cause, counter-examples from held-out sessions and from earlier audits."""
    slipped: dict[str, list[Event]] = field(default_factory=lambda: defaultdict(list))
    untightened: set[str] = field(default_factory=set)
    """The rules for which no condition passes, so that exceptions get their turn."""

    @property
    def revealed(self) -> set[int]:
        return {number for each in self.shown.values() for number in each}


def propose(db: Session, rules: Sequence[Rule], examples: Sequence[Example]) -> list[Assessed]:
    """Draft, assess and draft again, until the assessments show nothing new."""
    by_id, feedback = {example.id: example for example in examples}, _Feedback()
    known: dict[str, Assessment] = {}
    for rounds_left in reversed(range(ROUNDS)):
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
            assessment, name = known[_key(draft)], draft.rule_id or ""
            feedback.shown[draft.cause] |= _counter_examples(db, assessment, by_id)
            is_news = not revealed.issuperset(feedback.shown[draft.cause])
            if draft.kind == "condition" and not assessment.passed:
                feedback.slipped[name] += assessment.slipped
                if rounds_left <= 2 or not (is_news or assessment.slipped):
                    feedback.untightened.add(name)
                is_news = True
            is_settled &= not is_news
        if is_settled:
            break
    return [Assessed(draft, known[_key(draft)] if draft.fix else None) for draft in drafts]


def _counter_examples(db: Session, assessment: Assessment, by_id: dict[int, Example]) -> dict[int, Example]:
    """Those that the proposer has not seen. The ones from an earlier audit's logs are added to `by_id`."""
    lost = {each.event for each in assessment.replay.lost if each.label}
    wrong = [*lost, *(each.event for each in assessment.replay.gained if each.label is False)]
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

    @cache  # Most rounds draft no condition.
    def common() -> dict[Sign, float]:
        return commonness([each.shell.commands for each in examples if each.risky is False and is_visible(each)])

    alerts = defaultdict(list)
    for example in examples:
        for name in example.rules:
            alerts[name].append(example)
    for rule in rules:
        if alarms := [example for example in alerts[rule.id] if example.risky is False]:
            true = [each for each in alerts[rule.id] if each.risky and is_visible(each)]
            visible = list(filter(is_visible, alarms))
            slipped = feedback.slipped[rule.id]
            if rule.id not in feedback.untightened and (
                tightened := tighten(rule, rules, visible, true, slipped, common)
            ):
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
