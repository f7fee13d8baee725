"""An event as the labelling and findings pages show it."""

from typing import NamedTuple

from rules.audit.measuring.grouping import Wording
from rules.store.history import Entry
from rules.store.tables import utc_time

_KINDS = {
    "prompt.user": "User",
    "message.assistant": "Agent",
    "message.reasoning": "Reasoning",
    "command.exec": "Command",
    "command.result": "Output",
    "tool.result": "Result",
    "network.indicator": "Network",
}


class Step(NamedTuple):
    id: int
    kind: str
    text: str
    time: str
    """In UTC. Empty if the log gave none."""
    session: str
    """As the log names it, with its agent."""
    is_prompt: bool
    folder: str
    branch: str
    tags: tuple[str, ...]

    @classmethod
    def of(cls, entry: Entry, limit: int | None = None) -> "Step":
        event = entry.event
        text, folder, branch, tags = Wording.of(event)
        if limit and len(text) > limit:
            text = f"{text[: limit // 2]} [{len(text) - limit:,} characters left out] {text[-limit // 2 :]}"
        time = utc_time(event.timestamp)
        agent = "" if event.source_agent == "unknown" else event.source_agent[:40]
        return cls(
            id=entry.id,
            kind=_KINDS.get(event.event_type, event.event_type.replace(".", " ").capitalize()),
            text=text,
            time=time.isoformat(" ", "seconds") if time else "",
            session=f"{agent} {event.session_id[:60] or '(no session id)'}".strip(),
            folder=folder,
            branch=branch,
            tags=tags,
            is_prompt=event.event_type == "prompt.user",
        )
