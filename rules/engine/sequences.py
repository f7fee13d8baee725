"""Sequence rules, over events that come in order, as in a file."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import TypedDict

import orjson

from rules.engine.findings import Link, Match, link_to, seconds_of
from rules.engine.rule import Chain, Rule
from streams.agents.events import Event

REMEMBERED = 256
"""How many event ids are kept to tell a repeat, and how many steps for a rule that has only a time window."""


class Partial(TypedDict):
    """An event that matched steps of a rule, one bit of `steps` for each."""

    number: int
    seconds: float | None
    steps: int
    link: Link


class State(TypedDict):
    """What is remembered of one session. Its size is bounded."""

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


def new_state() -> State:
    return State(count=0, seen=[], partials={}, fired={})


def advance(rules: Mapping[str, Rule], state: State, event: Event, matched: Mapping[str, int]) -> list[Match]:
    """Add an event to `state`, in place. `rules` and `matched`, the steps that it matches, go by `chain_key`."""
    if (event.event_id and event.event_id in state["seen"]) or not (matched or counts(event)):
        return []
    number, partials, fired = state["count"], state["partials"], state["fired"]
    state["count"] += 1
    state["seen"].append(event.event_id)
    del state["seen"][:-REMEMBERED]
    matches = []
    for key, steps in matched.items():
        chain = rules[key].sequence
        assert chain
        if fired.get(key, 0) >= chain.limit:
            continue
        current = Partial(number=number, seconds=seconds_of(event), steps=steps, link=link_to(event))
        window = chain.within_events
        earlier = [each for each in partials.get(key, ()) if not window or number - each["number"] < window]
        if steps & chain.last_step and (links := earliest_links(chain, earlier, current)):
            matches.append(Match(rules[key], event, links))
            fired[key] = fired.get(key, 0) + 1
        if steps & ~chain.last_step:
            earlier.append(current)
        partials[key] = earlier[-(window or REMEMBERED) :]
    return matches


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
