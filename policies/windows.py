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


def windows(sections: Mapping[str, str], reading: Reading) -> Iterator[dict[str, str]]:
    """Pack named texts, in order, into at least one window. A text that is cut goes on with an overlap."""
    window: dict[str, str] = {}
    room = reading.window_bytes
    for name, text in sections.items():
        start = 0
        while start < len(text):
            part = prefix(text[start : start + room], room)
            if part:
                window[name] = part
            if start + len(part) == len(text):
                room -= prompt_bytes(part)
                break
            yield window
            window, room = {}, reading.window_bytes
            start += len(part) - min(reading.overlap_chars, len(part) // 2)
    yield window
