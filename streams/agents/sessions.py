"""A session as a whole, for jobs that need more than one event at a time."""

from dataclasses import dataclass, field
from typing import Any

from streams.agents.events import Event
from streams.agents.tags import RECORD_UNREAD
from streams.messages import Source


@dataclass(eq=False, slots=True)
class Session:
    id: str
    source: Source
    """Where its first record is."""
    events: list[Event] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)
    """The record's other top-level fields, such as `reward`, `tools` and `labels`. Not for model input."""
    messages: list[Any] = field(default_factory=list)
    """For chat logs, the messages as they were written. An event's `message_index` points into them."""
    complete: bool = False
    """No later record can add to it."""

    def exchanges(self) -> list[tuple[Event, Event | None]]:
        """Each call's first event with its last result. Logs reuse call ids, so join with this and not by id."""
        calls: list[Event] = []
        latest: dict[str, int] = {}
        results: dict[int, Event] = {}
        for event in self.events:
            if RECORD_UNREAD in event.tags:
                continue
            if event.is_call and not (event.tool_call_id in latest and "tool_input" in event.content_omitted):
                latest[event.tool_call_id] = len(calls)
                calls.append(event)
            elif event.is_result and event.tool_call_id in latest:
                results[latest[event.tool_call_id]] = event
        return [(call, results.get(number)) for number, call in enumerate(calls)]
