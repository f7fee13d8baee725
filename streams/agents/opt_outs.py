"""Whether a record says that its session opted out. Every doubt is settled in favour of the opt-out."""

import re
from functools import lru_cache
from typing import Any

from streams.agents.values import flag, listed, mapping

OPTED_OUT = "opted_out"
"""The tag of such a session's events, so that the opt-out outlives `tamis events`."""
KEY = r"opt(?:ed)?[_ -]?out"
_HOLDERS = frozenset(
    ("metadata", "request", "payload", "extra", "message", "messages", "input", "steps", "events", "history")
)


def opts_out(record: dict[str, Any]) -> bool:
    """Any value but a plain no counts, on the record, its metadata or its messages, but not in what tools handle."""
    waiting = [record]
    while waiting:
        holder = waiting.pop()
        for key in filter(_matters, holder):
            value = holder[key]
            if key in _HOLDERS:
                waiting += map(mapping, listed(value))
            elif value and flag(value.strip() or False if isinstance(value, str) else value) is not False:
                return True
    return False


@lru_cache(1024)
def _matters(key: str) -> bool:
    return key in _HOLDERS or bool(re.fullmatch(KEY, key[-99:].rpartition(".")[2], re.IGNORECASE))
