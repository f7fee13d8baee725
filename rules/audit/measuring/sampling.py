"""A seeded, stratified order in which to judge actions, and the sample that people label."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from hashlib import blake2b
from itertools import islice

from sqlalchemy import delete, insert
from sqlalchemy.orm import Session

from rules.audit.measuring.grouping import Member, in_groups
from rules.audit.measuring.intake import Action
from rules.store.history import entries
from rules.store.tables import SampledAction

UNFLAGGED = "(unflagged)"
NOT_ANALYSED = "(not analysed)"


def stratify(actions: Sequence[Action]) -> dict[str, list[Action]]:
    """An action that several rules flag goes with the one that fires least."""
    volume = Counter(rule for action in actions for rule in action.rules)
    strata = defaultdict(list)
    for action in actions:
        otherwise = NOT_ANALYSED if action.gaps else UNFLAGGED
        strata[min(action.rules, key=volume.__getitem__, default=otherwise)].append(action)
    return dict(sorted(strata.items()))


def in_sampling_order(strata: dict[str, list[Action]], labelled: Container[int], seed: int) -> Iterator[Action]:
    """Any start of this is a random sample of each stratum. Misses are rare, so the unflagged get half of the turns."""

    def turns(name: str) -> Iterator[tuple[float, Action]]:
        share = max(1, len(strata) - 1) if name == UNFLAGGED else 1
        waiting = [action for action in strata[name] if action.id not in labelled]
        waiting.sort(key=lambda action: blake2b(f"{seed} {action.id}".encode(), digest_size=8).digest())
        return ((turn / share, action) for turn, action in enumerate(waiting))

    return (action for _, action in heapq.merge(*map(turns, strata), key=lambda pair: pair[0]))


def draw(strata: dict[str, list[Action]], size: int, seed: int) -> dict[Action, float]:
    """A sample chosen with no regard to labels, with the number of actions that each stands for.

    The unflagged get every second turn, so what a small stratum leaves over goes to the other rules.
    """
    others = {name: actions for name, actions in strata.items() if name != UNFLAGGED}
    halves = [others, {UNFLAGGED: strata.get(UNFLAGGED, [])}]
    turns = heapq.merge(*(enumerate(in_sampling_order(half, (), seed)) for half in halves), key=lambda turn: turn[0])
    chosen = {action for _, action in islice(turns, size)}
    weights: dict[Action, float] = {}
    for actions in strata.values():
        drawn = [action for action in actions if action in chosen]
        weights |= {action: len(actions) / len(drawn) for action in drawn}
    return weights


def store_sample(db: Session, audit_id: int, sample: Mapping[Action, float]) -> None:
    """In groups, in place of the last audit's. The caller commits."""
    stored = {entry.id: entry for entry in entries(db, [action.id for action in sample])}
    groups = in_groups(Member(stored[action.id], action.rules, weight) for action, weight in sample.items())
    rows = [
        {"event": entry.id, "audit_id": audit_id, "group_number": number, "weight": weight, "rules": rules}
        for number, group in enumerate(groups, 1)
        for entry, rules, weight in group
    ]
    db.execute(delete(SampledAction))
    db.execute(insert(SampledAction), rows)
