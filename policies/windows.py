"""Cuts text into overlapping windows that fit a model's context in any script."""

import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

import orjson

from policies.policy import Reading


def prompt_bytes(text: str) -> int:
    """A bound on the tokens of text in a JSON state: a byte-level tokenizer gives at most one for each NFC byte."""
    return len(orjson.dumps(unicodedata.normalize("NFC", text))) - 2


def prefix(text: str, budget: int) -> str:
    """A start of the text, near the longest, that takes at most `budget` bytes."""
    text = text[:budget]
    while (size := prompt_bytes(text)) > budget:
        text = text[: min(len(text) * budget // size, len(text) * 19 // 20)]
    return text


def cuts(text: str, budget: int, overlap_chars: int, first_budget: int | None = None) -> Iterator[tuple[int, str]]:
    """Overlapping parts that cover the text, each with its offset."""
    start = 0
    room = budget if first_budget is None else first_budget
    while start < len(text):
        part = prefix(text[start : start + room], room)
        yield start, part
        if start + len(part) == len(text):
            return
        # A full-size part must advance by half, however many bytes its characters take.
        start += len(part) - min(overlap_chars, len(part) // 2 if room == budget else len(part))
        room = budget


def windows(sections: Mapping[str, str], reading: Reading) -> Iterator[dict[str, str]]:
    """Pack named texts, in order, into at least one window. A text that is cut goes on with an overlap."""
    window: dict[str, str] = {}
    for name, text in sections.items():
        room = reading.window_bytes - sum(map(prompt_bytes, window.values())) if text else 0
        for index, (_, part) in enumerate(cuts(text, reading.window_bytes, reading.overlap_chars, room)):
            if index:
                yield window
                window = {}
            if part:
                window[name] = part
    yield window


def state_windows(state: Mapping[str, Any], reading: Reading) -> Iterator[dict[str, Any]]:
    """A state that fits is left as it is.

    Otherwise the shortest fields, up to half a window, are in every window, and the others are cut as text.
    """
    texts = {name: value if isinstance(value, str) else orjson.dumps(value).decode() for name, value in state.items()}
    sizes = {name: prompt_bytes(name) + prompt_bytes(text) + 8 for name, text in texts.items()}
    if sum(sizes.values()) <= reading.window_bytes:
        yield dict(state)
        return
    room, repeated = reading.window_bytes, set()
    for name in sorted(sizes, key=sizes.__getitem__):
        if room - sizes[name] >= reading.window_bytes // 2:
            room -= sizes[name]
            repeated.add(name)
    long = {name: text for name, text in texts.items() if name not in repeated}
    if len(long) > 8:  # The windows' budget leaves out names, which would now add up.
        long = {"other_fields": orjson.dumps({name: state[name] for name in long}).decode()}
    head = {name: value for name, value in state.items() if name in repeated}
    for window in windows(long, reading.model_copy(update={"window_bytes": room})):
        yield head | window
