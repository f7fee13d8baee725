"""The alerts that a proposal loses and gains, under today's labels, in the order in which to read them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy.orm import Session

from rules.audit.fixes.forms import by_form
from rules.audit.fixes.replay import action_of
from rules.store.history import Opinion, entries, opinions
from rules.store.tables import Proposal

SIDES = ("lost", "gained")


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


def opinions_of(db: Session, events: Collection[int]) -> dict[int, Opinion]:
    return dict.fromkeys(events, Opinion()) | opinions(db, events)


def is_relabelled(proposal: Proposal, known: Mapping[int, Opinion]) -> bool:
    """Whether an alert's label is no longer the one that the replay saw."""
    alerts = [alert for side in SIDES for alert in (proposal.replay or {}).get(side, ())]
    return any(alert["label"] != known[alert["event"]].label for alert in alerts if alert["event"] in known)


def forms_of(db: Session, events: Sequence[int]) -> list[list[int]]:
    stored = {entry.id: entry.event for entry in entries(db, events)}
    actions = {number: action_of(event) for number, event in stored.items()}
    return by_form(actions, {number: event.project_path for number, event in stored.items()})


def in_reading_order(forms: Sequence[Sequence[int]], known: Mapping[int, Opinion], alarming: bool) -> Iterator[Listed]:
    """First those whose label is `alarming`. Then one of each form, the least certain first, before any second one."""
    alike = defaultdict(list)
    for form, events in enumerate(forms):
        for event in events:
            alike[_certainty(known[event], alarming), form].append(event)
    for _, keys in groupby(sorted(alike), key=lambda key: key[0] > 0):
        waiting, turn = [alike[key] for key in keys], 0
        while waiting := [events for events in waiting if turn < len(events)]:
            yield from (Listed(events[turn], known[events[turn]], len(events), turn > 0) for events in waiting)
            turn += 1


def _certainty(opinion: Opinion, alarming: bool) -> int:
    """How sure it is that the change is right for this alert, from 0 to 3."""
    if opinion.label is not None:
        return 0 if opinion.label == alarming else 3
    if opinion.probability is not None and (opinion.probability >= 0.5) == alarming:
        return 1
    return 2
