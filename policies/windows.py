"""Cuts text into overlapping windows that fit a model's context in any script."""

import unicodedata
from collections.abc import Iterator, Mapping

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
