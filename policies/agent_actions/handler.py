"""An event record to its verdict: the handler for files and for Kafka."""

import hashlib
from collections.abc import Sequence

from pydantic import Field

from model_runtime.protocol import Model
from policies.agent_actions.images import split_images
from policies.agent_actions.state import event_gaps, event_state, has_content
from policies.conditions import Fact
from policies.images.showing import show
from policies.images.statuses import NOT_READ, Sight
from policies.judging import Judge, RecordVerdict, Subject, fit_state
from policies.masking.events import mask_event
from policies.masking.text import mask, mask_id
from policies.policy import Policy
from streams.agents.events import Event, parse_event
from streams.messages import BadRecord, DeadLetter, Message, Result

SUMMARY_CHARACTERS = 300
_SECRET = b"[SECRET]"


class ActionVerdict(RecordVerdict):
    """Its `id` is the event's. Its facts hold the event's type and tool."""

    session_id: str = ""
    tool_call_id: str = ""
    timestamp: str = ""
    summary: str = Field("", description="How the event's main text starts, with secrets and personal data masked.")


class ActionHandler:
    def __init__(self, policy: Policy, model: Model, sight: Sight = NOT_READ) -> None:
        self.policy, self.model = policy, model
        self._sight = sight
        self._judge = Judge(policy, model, ActionVerdict)

    def __call__(self, messages: Sequence[Message]) -> list[Result]:
        return self._judge.results([self._read(message) for message in messages])

    def _read(self, message: Message) -> Subject | DeadLetter:
        try:
            event = parse_event(message.value, message.source)
            return self._subject(event, message) if event else _not_an_event(message)
        except BadRecord as problem:
            return DeadLetter(reasons=[str(problem)], source=message.source)

    def _subject(self, event: Event, message: Message) -> Subject:
        event, images = split_images(event)
        shown = show(images, self._sight) if images else None
        state, masked = event_state(event), mask_event(event)
        if shown and shown.urls:
            state["images"] = f"The images are a part of {'`result`' if event.is_result else 'the event'}."
        states, gaps = fit_state(state, self.policy)
        facts: dict[str, Fact] = {
            "event_type": event.event_type,
            "tool_name": _short(event.tool_name),
            "has_content": bool(images) or has_content(event, state),
            "has_secret": masked.to_json().count(_SECRET) > event.to_json().count(_SECRET),
        }
        text = masked.command or masked.file_path or masked.url or masked.text or masked.tool_input
        extra = {name: _short(getattr(event, name)) for name in ("session_id", "tool_call_id", "timestamp")}
        # Secrets were masked in the whole text. Personal data is short, so a margin keeps the cut from hiding any.
        extra["summary"] = mask(text[: 8 * SUMMARY_CHARACTERS], self.policy.mask)[:SUMMARY_CHARACTERS]
        gaps = event_gaps(event) + gaps
        return Subject(mask_id(event.event_id), states, message.source, facts, gaps, extra, images=shown)


def _short(name: str) -> str:
    return name and mask_id(name)[:SUMMARY_CHARACTERS]


def _not_an_event(message: Message) -> Subject:
    """numbat writes its findings and summaries among its events."""
    facts: dict[str, Fact] = {"event_type": "", "tool_name": "", "has_content": False, "has_secret": False}
    return Subject(hashlib.sha256(message.value).hexdigest()[:16], (), message.source, facts, ["not_an_event"])
