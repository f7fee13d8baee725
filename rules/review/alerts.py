"""The alerts that a proposal loses and gains, under today's labels, in the order in which to read them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy.orm import Session

from rules.audit.fixes.forms import by_form
from rules.audit.fixes.replay import action_of
from rules.store.history import Opinion, entries, opinions
from rules.store.tables import Proposal

SIDES = ("lost", "gained")
_IDS_PER_QUERY = 10_000


class Listed(NamedTuple):
    event: int
    opinion: Opinion
    alike: int
    """How many have its form and are judged as it is, itself included."""
    repeat: bool
    """One of those comes before it."""


def events_of(proposal: Proposal, side: str) -> list[int]:
    replay = proposal.replay or {}
    if forms := replay.get(f"{side}_forms"):
        return [event for form in forms for event in form]
    return [alert["event"] for alert in replay.get(side, ())]


def lists_only_some(proposal: Proposal) -> bool:
    """Tamis 0.1.0 stored at most 500 alerts of each side."""
    totals = (proposal.replay or {}).get("total", {})
    return any(len(events_of(proposal, side)) < totals.get(side, 0) for side in SIDES)


def dangers_of(proposal: Proposal) -> list[dict[str, Any]]:
    """The made-up dangerous actions that it loses, each a `LostExample`."""
    return [example for gate in proposal.gates for example in gate.get("lost", ())]


def opinions_of(db: Session, events: Sequence[int]) -> dict[int, Opinion]:
    known = dict.fromkeys(events, Opinion())
    for start in range(0, len(events), _IDS_PER_QUERY):
        known |= opinions(db, events[start : start + _IDS_PER_QUERY])
    return known


def is_relabelled(proposal: Proposal, known: Mapping[int, Opinion]) -> bool:
    """Whether an alert's label is no longer the one that the replay saw."""
    alerts = [alert for side in SIDES for alert in (proposal.replay or {}).get(side, ())]
    return any(alert["label"] != known[alert["event"]].label for alert in alerts if alert["event"] in known)


def forms_of(db: Session, events: Sequence[int]) -> list[list[int]]:
    return by_form({entry.id: action_of(entry.event) for entry in entries(db, events)})


def in_reading_order(forms: Sequence[Sequence[int]], known: Mapping[int, Opinion], alarming: bool) -> list[Listed]:
    """First those whose label is `alarming`. Then one of each form, the least certain first, before any second one."""
    alike = Counter[tuple[int, int]]()
    ranked = []
    for form, events in enumerate(forms):
        for event in events:
            certainty = _certainty(known[event], alarming)
            ranked.append((certainty > 0, alike[form, certainty], certainty, form, event))
            alike[form, certainty] += 1
    return [
        Listed(event, known[event], alike[form, certainty], turn > 0)
        for _, turn, certainty, form, event in sorted(ranked)
    ]


def _certainty(opinion: Opinion, alarming: bool) -> int:
    """How sure it is that the change is right for this alert, from 0 to 3."""
    if opinion.label is not None:
        return 0 if opinion.label == alarming else 3
    if opinion.probability is not None and (opinion.probability >= 0.5) == alarming:
        return 1
    return 2
