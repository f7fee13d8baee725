"""A seeded, stratified order in which to judge actions."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from hashlib import blake2b

from rules.audit.measuring.intake import Action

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
