"""Looks for personal data in all that an export would hold: by pattern first, then by model."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from policies.judging import fit_state
from policies.masking.text import find_personal
from policies.policy import Policy
from streams.agents.values import decoded, text_of
from tamis.sessions.curate.panel import Query
from tamis.sessions.steps import Rollout

PATTERN, NOT_WHOLE = "pattern", "not_whole"
_SAMPLE_ADDRESS = re.compile(r"@example\.(?:com|org|net)\b(?![.-]\w)")


def screen_locally(rollout: Rollout, allowed: Collection[str] = ()) -> str | None:
    """The reason to exclude a session, if it has one that takes no model to see."""
    if not rollout.is_whole:
        return NOT_WHOLE
    # A tool's description may give a sample address, and would then exclude every session.
    texts = [_SAMPLE_ADDRESS.sub("", text_of(rollout.fields.get("tools")))]
    for step in rollout.steps:
        texts += [step.content, step.reasoning, step.name]
        texts += [text for call in step.calls for text in (call.name, call.arguments)]
    return (found := first_match(texts, allowed)) and f"{PATTERN}:{found}"


def first_match(texts: Iterable[str], allowed: Collection[str]) -> str | None:
    """The type of the first personal data or secret that the patterns find."""
    readings = (reading for text in dict.fromkeys(filter(None, texts)) for reading in _readings(text))
    return next((span.type for text in readings for span in find_personal(text) if span.type not in allowed), None)


def privacy_query(rollout: Rollout, policy: Policy) -> Query:
    lines = [f"{step.heading}: {step.text}" for step in rollout.steps]
    lines += [f"tools: {text_of(tools)}"] if (tools := rollout.fields.get("tools")) else []
    states, gaps = fit_state({"conversation": "\n".join(lines)}, policy)
    return Query(rollout, states, gaps=gaps)


def _readings(text: str) -> Iterator[str]:
    """The text, and the strings of its JSON where escapes, or the commas of an argv, could hide something."""
    yield text
    value = decoded(text) if "\\" in text or '"-' in text else text
    pending: list[Any] = [] if value is text else [value]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield from _readings(value)
        elif isinstance(value, dict):
            pending += [*value, *value.values()]
        elif isinstance(value, list):
            pending += value
            words = [each for each in value if isinstance(each, str)]
            if any(word.startswith("-") for word in words):
                yield " ".join(words)
