"""Tells whether something that no reader understood might hold an action."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from streams.agents.values import decoded

RECORDS, PARTS, FIELDS = "unknown record types", "unknown message parts", "fields that may hold tool calls"
_CALL_KEY = re.compile(
    r"(?:tool|function)_?(?:calls?|uses?|requests?|invocations?|input|args|parameters)|full_command|commands?|cmd"
    r"|command_?line|keystrokes|arguments|args|argv|script|sql",
    re.IGNORECASE,
)
_VAGUE_KEYS = ("input", "parameters", "params", "action", "actions", "code")
"""These hold token counts, settings and status words too, so they count only with text."""
_ENVELOPE = ("type", "timestamp", "cwd", "gitBranch", "transcript_path")
_NOT_A_WORD = re.compile(r"[\s/\\]")


def holds_call(value: Any) -> bool:
    """Whether, at any depth, a key that agents give to calls or to their arguments has a value."""
    return any(
        _is_call_key(key) or (key in _VAGUE_KEYS and holds_text(inner))
        for key, inner in entries(value)
        if inner and type(inner) in (str, list, dict)
    )


def holds_text(value: Any) -> bool:
    """Whether any string is more than one word, as a command, a path or a URL is, and an id or a count is not."""
    texts = (inner for key, inner in entries([value]) if isinstance(inner, str) and key not in _ENVELOPE)
    return any(map(_NOT_A_WORD.search, texts))


def entries(value: Any) -> Iterator[tuple[str, Any]]:
    """Every key with its value, at any depth and inside JSON strings too. An item of a list has an empty key."""
    waiting = [value]
    while waiting:
        holder = waiting.pop()
        if isinstance(holder, str) and (inner := decoded(holder)) is not holder:
            waiting.append(inner)
        elif isinstance(holder, dict):
            yield from holder.items()
            waiting += holder.values()
        elif isinstance(holder, list):
            yield from (("", item) for item in holder)
            waiting += holder


@lru_cache(1024)
def _is_call_key(key: str) -> bool:
    return bool(_CALL_KEY.fullmatch(key[-99:].rpartition(".")[2]))
