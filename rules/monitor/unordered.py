"""Sequence rules over a session whose events may arrive in any order, as a pure function of its state.

A lane is an input partition. Events in one lane keep their order, and those of one session may be in several. So every
step is kept, the last ones too, and a step that comes late completes the sequences that it belongs to. For events that
come in order, the matches are those of `rules.engine.sequences`.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cmp_to_key
from typing import Any, NamedTuple, TypedDict, cast

from rules.engine.findings import Link
from rules.engine.rule import Chain
from rules.engine.sequences import REMEMBERED, Partial, earliest_links

VERSION = 1
LEAST_KEPT = 64
"""How many events are kept for each step of a rule, however small its window."""


class Mark(TypedDict, total=False):
    """An event that matched steps."""

    steps: dict[str, int]
    """By `chain_key`, a bit for each step."""
    link: Link
    seconds: float | None
    place: list[int] | None
    """Its line and message in a log file."""
    shown: dict[str, Any]
    """For a last step, the masked fields that a finding shows."""
    lane: str
    number: int
    """How many events of the session came before it in its lane."""
    sent: int
    when: int


class Note(NamedTuple):
    """What a session's state learns of each event."""

    version: int
    lane: str
    offset: int
    sent: int
    """The time of the Kafka record, in milliseconds."""
    when: int
    """The event's own time if it has one, else `sent`."""
    digest: str
    """Of the event's id."""
    mark: Mark | None


class State(TypedDict):
    schema: int
    lanes: dict[str, list[int]]
    """The last offset, its record's time, and the count of events."""
    recent: dict[str, int]
    """The `when` of the latest events, by `digest`."""
    marks: list[Mark]
    fired: dict[str, list[str]]
    """By `chain_key`, the events that ended a sequence."""


class Completed(NamedTuple):
    key: str
    earlier: list[Link]
    last: Mark


def new_state() -> State:
    return State(schema=VERSION, lanes={}, recent={}, marks=[], fired={})


def advance(chains: Mapping[str, Chain], state: State, note: Note) -> list[Completed]:
    """Add an event to `state`, in place. A repeat changes nothing."""
    offset, sent, number = state["lanes"].get(note.lane, (-1, 0, 0))
    if note.offset <= offset and note.sent <= sent:  # In a topic that was made anew, offsets start again.
        return []
    recent, mark = state["recent"], note.mark
    known = note.digest in recent or bool(mark and any(_id(mark) == _id(each) for each in state["marks"]))
    state["lanes"][note.lane] = [note.offset, max(sent, note.sent), number if known else number + 1]
    if known:
        return []
    recent[note.digest] = note.when
    if len(recent) > REMEMBERED and len(recent) > max((chain.within_events for chain in chains.values()), default=0):
        del recent[next(iter(recent))]
    if not mark:
        return []
    mark = mark | Mark(lane=note.lane, number=number, sent=note.sent, when=note.when)
    state["marks"].append(mark)
    completed = [each for key in mark["steps"] if key in chains for each in _complete(key, chains[key], state, mark)]
    state["marks"] = _worth_keeping(chains, state)
    return completed


def _complete(key: str, chain: Chain, state: State, new: Mark) -> Iterator[Completed]:
    marks = [mark for mark in state["marks"] if key in mark["steps"]]
    ends = [new] if new["steps"][key] == chain.last_step else [mark for mark in marks if _order(new, mark) <= 0]
    times = sorted(state["recent"].values())
    for last in (mark for mark in ends if mark["steps"][key] & chain.last_step):
        fired = state["fired"].get(key, [])
        if len(fired) >= chain.limit or _id(last) in fired:
            continue
        before = [mark for mark in marks if mark is not last and _order(mark, last) <= 0]
        near = [
            mark for mark in before if not chain.within_events or _distance(mark, last, times) < chain.within_events
        ]
        near.sort(key=cmp_to_key(lambda one, other: _order(one, other) or one["steps"][key] - other["steps"][key]))
        *earlier, end = (cast(Partial, mark | {"steps": mark["steps"][key]}) for mark in (*near, last))
        if links := earliest_links(chain, earlier, end):
            state["fired"][key] = [*fired, _id(last)]
            yield Completed(key, links, last)


def _order(one: Mark, other: Mark) -> int:
    """Negative if `one` came first, by the best evidence that both have. With none it is 0, and either may have."""
    if one["seconds"] is not None and other["seconds"] is not None and one["seconds"] != other["seconds"]:
        return -1 if one["seconds"] < other["seconds"] else 1
    if one["lane"] == other["lane"]:
        return one["number"] - other["number"]
    if one["place"] and other["place"] and one["place"] != other["place"]:
        return -1 if one["place"] < other["place"] else 1
    return one["sent"] - other["sent"]


def _distance(first: Mark, last: Mark, times: list[int]) -> int:
    """At least this many events apart. Others may lie between that have yet to arrive: doubt raises the alarm."""
    in_lane = last["number"] - first["number"] if first["lane"] == last["lane"] else 0
    if (first["seconds"] is None) != (last["seconds"] is None):
        return in_lane
    return max(in_lane, 1 + bisect_left(times, last["when"]) - bisect_right(times, first["when"]))


def _worth_keeping(chains: Mapping[str, Chain], state: State) -> list[Mark]:
    """The latest of each step. A rule unknown here keeps its steps: another monitor may have loaded it sooner."""
    kept = []
    counts: Counter[tuple[str, int]] = Counter()
    for mark in reversed(state["marks"]):
        wanted = False
        for key, steps in mark["steps"].items():
            chain = chains.get(key)
            if not chain or len(state["fired"].get(key, ())) < chain.limit:
                counts[key, steps] += 1
                wanted |= counts[key, steps] <= max(LEAST_KEPT, (chain.within_events or REMEMBERED) if chain else 0)
        if wanted:
            kept.append(mark)
    return kept[::-1]


def _id(mark: Mark) -> str:
    return mark["link"]["event_id"]
