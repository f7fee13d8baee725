"""Sequence rules, as a pure function of a session's state and its next event."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import TypedDict

import orjson

from rules.findings import Link, Match, link_to, seconds_of
from rules.rule import Chain, Rule
from streams.agents.events import Event

STATE_VERSION = 1
REMEMBERED = 256
"""How many event ids are kept to tell a repeat, and how many steps for a rule that has only a time window."""


class Partial(TypedDict):
    """An event that matched steps of a rule, one bit of `steps` for each."""

    number: int
    seconds: float | None
    steps: int
    link: Link


class State(TypedDict):
    """Plain JSON, of bounded size, with no content of any event."""

    schema: int
    count: int
    seen: list[str]
    partials: dict[str, list[Partial]]
    fired: dict[str, int]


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
    is_extra = event.event_type == "message.reasoning" or (event.event_type == "config.agent" and bool(event.content))
    return not is_extra or bool(event.run_id)  # Only numbat's own records have a run.


def advance(
    rules: Mapping[str, Rule], state: State | None, event: Event, matched: Mapping[str, int]
) -> tuple[State, list[Match]]:
    """`rules` and `matched`, the steps that the event matches, go by `chain_key`. `state` is left as it was."""
    state = state or State(schema=STATE_VERSION, count=0, seen=[], partials={}, fired={})
    if state["schema"] > STATE_VERSION:
        raise ValueError(f"this Tamis reads sequence state of version {STATE_VERSION}, not {state['schema']}")
    if event.event_id and event.event_id in state["seen"]:
        return state, []
    if not matched and not counts(event):
        return state, []
    number, partials, fired = state["count"], state["partials"], state["fired"]
    matches = []
    if matched:
        partials = {key: value for key, value in partials.items() if key in rules}
        fired = {key: value for key, value in fired.items() if key in rules}
    for key, steps in matched.items():
        chain = rules[key].sequence
        assert chain
        current = Partial(number=number, seconds=seconds_of(event), steps=steps, link=link_to(event))
        window = chain.within_events
        earlier = [each for each in partials.pop(key, ()) if not window or number - each["number"] < window]
        may_fire = steps & chain.last_step and fired.get(key, 0) < chain.limit
        if may_fire and (links := earliest_links(chain, earlier, current)):
            matches.append(Match(rules[key], event, links))
            fired[key] = fired.get(key, 0) + 1
        if steps & ~chain.last_step:
            earlier.append(current)
        if earlier and fired.get(key, 0) < chain.limit:
            partials[key] = earlier[-(window or REMEMBERED) :]
    seen = state["seen"][1 - REMEMBERED :]
    seen.append(event.event_id)
    return State(schema=STATE_VERSION, count=number + 1, seen=seen, partials=partials, fired=fired), matches


def earliest_links(chain: Chain, earlier: Sequence[Partial], last: Partial) -> list[Link]:
    """The earliest first step inside the window, then the earliest match of each next step."""
    links: list[Link] = []
    seconds = chain.seconds
    for each in earlier:
        if each["steps"] >> len(links) & 1 and (links or not seconds or _within(each, last, seconds)):
            links.append(each["link"])
            if len(links) == len(chain.steps) - 1:
                return links
    return []


def _within(first: Partial, last: Partial, seconds: float) -> bool:
    if first["seconds"] is None or last["seconds"] is None:
        return False
    return 0 <= last["seconds"] - first["seconds"] <= seconds
