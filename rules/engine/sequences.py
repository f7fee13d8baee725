"""Sequence rules over one session, as a pure function of its state. Files and the live monitor share them.

Events arrive in lanes and keep their order within one. A file is one lane. On Kafka a lane is an input partition, and
the events of one session may be in several. So every step is kept, the last ones too, and a step that comes late
completes the sequences that it belongs to.
"""

import hashlib
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cmp_to_key
from typing import Any, NamedTuple, NotRequired, TypedDict

import orjson

from rules.engine.findings import Link, link_to, seconds_of
from rules.engine.rule import Chain, Rule
from rules.engine.session_scripts import Files
from streams.agents.events import Event

VERSION = 2
REMEMBERED = 256
"""How many event ids are kept to tell a repeat, and how many events for each step of a rule with only a time window."""
LEAST_KEPT = 64
"""How many events are kept for each step of a rule, however small its window."""
FILE_LANE = ""
"""The lane of events that are read in order. That order holds whatever their timestamps say."""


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
    scripts: Any = None
    """From version 2, the monitor's `ScriptNote`."""


class State(TypedDict):
    schema: int
    lanes: dict[str, list[int]]
    """The last offset, its record's time, and the count of events."""
    recent: dict[str, int]
    """The `when` of the latest events, by `digest`."""
    marks: list[Mark]
    fired: dict[str, list[str]]
    """By `chain_key`, the events that ended a sequence."""
    files: NotRequired[Files]
    """What the session wrote, unmasked. Only `Engine.step` keeps this, so it reaches no topic."""
    verdicts: NotRequired[list[Any]]
    """From version 2, what the monitor keeps in place of `files`."""


class Completed(NamedTuple):
    key: str
    earlier: list[Link]
    last: Mark


def session_key(event: Event) -> str | None:
    """Events with one key can form a sequence. A live event needs a session to have one, and a file's a path.

    numbat's key holds the project's folder too, but that follows `cd`, which could then part two steps.
    """
    path = event.evidence.local_path if event.source_type == "artifact" else ""
    if not (path if event.source_type == "artifact" else event.session_id):
        return None
    return orjson.dumps([event.source_agent, event.source_type, event.session_id, path]).decode()


def chain_key(rule: Rule) -> str:
    """What a rule's state is kept under. It outlives a new version or exception, but not a change of the steps."""
    return f"{rule.id}@{hashlib.sha256(orjson.dumps(rule.expressions)).hexdigest()[:8]}"


def counts(event: Event) -> bool:
    """Whether an event takes a place in `within_events`. Our readers give reasoning and prompts that numbat's omit."""
    is_context = event.event_type == "config.agent" and bool(event.content or event.images)
    is_extra = is_context or event.event_type == "message.reasoning"
    return not is_extra or bool(event.run_id)  # Only numbat's own records have a run.


def new_state() -> State:
    return State(schema=VERSION, lanes={}, recent={}, marks=[], fired={})


def note_in_order(state: State, event: Event, steps: dict[str, int]) -> Note:
    """The note for the next event of a file. Its position stands in for its offset and its times."""
    position = state["lanes"][FILE_LANE][0] + 1 if state["lanes"] else 0
    mark = Mark(steps=steps, link=link_to(event), seconds=seconds_of(event), place=None) if steps else None
    return Note(VERSION, FILE_LANE, position, position, position, event.event_id or f"#{position}", mark)


def advance(chains: Mapping[str, Chain], state: State, note: Note) -> list[Completed]:
    """Add an event to `state`, in place. A repeat changes nothing."""
    offset, sent, number = state["lanes"].get(note.lane, (-1, 0, 0))
    if note.offset <= offset and note.sent <= sent:  # In a topic that was made anew, offsets start again.
        return []
    recent, mark = state["recent"], note.mark
    known = note.digest in recent or bool(mark and _id(mark) and any(_id(mark) == _id(each) for each in state["marks"]))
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
    earlier_steps = [mark for mark in marks if mark["steps"][key] != chain.last_step]
    if not earlier_steps:
        return
    ends = [new] if new["steps"][key] == chain.last_step else [mark for mark in marks if _order(new, mark) <= 0]
    times = sorted(state["recent"].values())
    for last in (mark for mark in ends if mark["steps"][key] & chain.last_step):
        fired = state["fired"].get(key, [])
        if len(fired) >= chain.limit or (_id(last) and _id(last) in fired):
            continue
        before = [mark for mark in earlier_steps if mark is not last and _order(mark, last) <= 0]
        near = [
            mark for mark in before if not chain.within_events or _distance(mark, last, times) < chain.within_events
        ]
        near.sort(key=cmp_to_key(lambda one, other: _order(one, other) or one["steps"][key] - other["steps"][key]))
        if links := _earliest_links(key, chain, near, last):
            state["fired"][key] = [*fired, _id(last)]
            yield Completed(key, links, last)


def _earliest_links(key: str, chain: Chain, earlier: Sequence[Mark], last: Mark) -> list[Link]:
    """The earliest first step inside the time window, then the earliest match of each next step."""
    links: list[Link] = []
    seconds = chain.seconds
    for mark in earlier:
        is_next_step = mark["steps"][key] >> len(links) & 1
        if is_next_step and (links or not seconds or _within(mark, last, seconds)):
            links.append(mark["link"])
            if len(links) == len(chain.steps) - 1:
                return links
    return []


def _within(first: Mark, last: Mark, seconds: float) -> bool:
    if first["seconds"] is None or last["seconds"] is None:
        return False
    return 0 <= last["seconds"] - first["seconds"] <= seconds


def _order(one: Mark, other: Mark) -> int:
    """Negative if `one` came first, by the best evidence that both have. With none it is 0, and either may have."""
    if one["lane"] == FILE_LANE:
        return one["number"] - other["number"]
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
