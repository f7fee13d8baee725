"""A session of any log format as a list of chat messages, with each result tied to its call."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from policies.agent_actions.images import split_images
from policies.agent_actions.state import event_gaps
from policies.masking.events import mask_body
from policies.masking.text import mask_id, mask_secrets
from policies.windows import prompt_bytes
from streams.agents.events import Event
from streams.agents.messages import ROLES
from streams.agents.sessions import Session
from streams.agents.tags import RECORD_UNREAD
from streams.agents.values import decoded, listed, mapping, string
from streams.messages import Source

_ROLES = {
    "config.agent": "system",
    "prompt.user": "user",
    "message.assistant": "assistant",
    "message.reasoning": "assistant",
}
_MEDIA = ("image", "audio", "video", "file", "document")


@dataclass
class Call:
    id: str
    name: str
    arguments: str
    """As the agent wrote them, where the log has that."""
    is_command: bool = False
    turn: int = 0
    result: int | None = None
    """`turn` and `result` are positions in the rollout's steps."""
    order: int = 0
    """Its place among the calls of its turn."""


@dataclass
class Step:
    role: str
    number: int
    """The `message_index` of its events, or its own position in a log that has none."""
    content: str = ""
    reasoning: str = ""
    name: str = ""
    """The tool, or the member of a team of agents."""
    calls: list[Call] = field(default_factory=list)
    answers: Call | None = None
    failed: bool = False
    exit_code: int | None = None
    timestamp: str = ""
    images: list[str] = field(default_factory=list)
    """As `split_images` gives them. Their bytes are in none of the step's texts."""

    @cached_property
    def heading(self) -> str:
        code = "" if self.exit_code is None else f"exit code {self.exit_code}"
        status = _joined(", ", "failed" if self.failed else "", code)
        return _joined(" ", self.role, shown_name(self.name), status and f"({status})")

    @cached_property
    def text(self) -> str:
        """What models read. Secrets are masked here, since no pattern knows one that has been cut in two."""
        calls = [f"Calls {call.name}: {mask_body(call.arguments)}" for call in self.calls]
        thought = self.reasoning and f"Thinks: {mask_secrets(self.reasoning)}"
        return _joined("\n", thought, mask_body(self.content), *calls)

    @cached_property
    def size(self) -> int:
        return prompt_bytes(self.text)


@dataclass
class Rollout:
    session_id: str
    name: str
    """Unlike the session's id, it is unique in a run."""
    source: Source
    steps: list[Step]
    fields: dict[str, Any]
    """As in `Session`. Only `tools` is ever shown to a model."""
    is_whole: bool = True
    """False if the log cut text short, or holds an image, another attachment or a part that was not understood."""

    @cached_property
    def by_role(self) -> dict[str, list[int]]:
        roles = ("system", "user", "assistant", "tool")
        return {role: [at for at, step in enumerate(self.steps) if step.role == role] for role in roles}

    def last(self, role: str, before: int) -> list[int]:
        """The position of the nearest earlier step of a role, if there is one."""
        index = bisect_left(self.by_role[role], before)
        return self.by_role[role][max(0, index - 1) : index]

    def following(self, role: str, after: int) -> list[int]:
        index = bisect_left(self.by_role[role], after + 1)
        return self.by_role[role][index : index + 1]

    def briefing(self, before: int) -> list[int]:
        """What the agent had been asked to do: the first and the latest request, and the system prompt."""
        first = [*self.by_role["user"][:1], *self.last("user", before), *self.by_role["system"][:1]]
        return [at for at in first if at < before]


@lru_cache(1024)
def shown_name(name: str) -> str:
    return mask_id(name)[:80]


def rollout_of(session: Session, name: str) -> Rollout:
    steps: list[Step] = []
    calls: dict[str, Call] = {}
    written: dict[int, Iterator[Any]] = {}
    firsts = {id(call) for call, _ in session.exchanges()}
    is_whole = not any(_holds_media(mapping(message).get("content")) for message in session.messages)
    is_whole &= not any(_is_left_out(event, session) for event in session.events if RECORD_UNREAD in event.tags)
    waiting_images: list[str] = []
    for logged in session.events:
        role = "tool" if logged.is_result else "assistant" if id(logged) in firsts else _ROLES.get(logged.event_type)
        if role is None:
            continue
        event, images = split_images(logged)
        is_whole &= not images
        if role == "system" and not event.content:
            # Where a tool's message cannot hold an image, agents send it in a message of its own after the result.
            (steps[-1].images if steps and steps[-1].role == "tool" else waiting_images).extend(images)
            continue
        is_whole &= not (event.content_omitted or "cut_in_log" in event_gaps(event))
        if not (steps and _continues(steps[-1], role, event, session)):
            steps += _silent_steps(session, steps[-1].number + 1 if steps else 0, event.message_index or 0)
            speaker = event.tool_name if role == "tool" else event.sub_agent if role == "assistant" else ""
            steps.append(Step(role, len(steps), name=speaker, timestamp=event.timestamp))
        step, at = steps[-1], len(steps) - 1
        step.images += [*waiting_images, *images]
        waiting_images.clear()
        step.number = step.number if event.message_index is None else event.message_index
        if event.is_call:
            if step.number not in written:
                written[step.number] = iter(_written_arguments(_message(session, event.message_index)))
            arguments = _arguments(event, next(written[step.number], None))
            call = Call(event.tool_call_id, event.tool_name, arguments, event.event_type == "command.exec", at)
            call.order = len(step.calls)
            step.calls.append(call)
            calls[call.id] = call
        elif event.is_result:
            step.content, step.failed, step.exit_code = event.text, event.failed, event.exit_code
            if answered := calls.get(event.tool_call_id):
                step.answers, answered.result = answered, at
        elif event.event_type == "message.reasoning":
            step.reasoning = _joined("\n", step.reasoning, event.text)
        else:
            step.content = _joined("\n", step.content, event.text)
    steps += _silent_steps(session, steps[-1].number + 1 if steps else 0, len(session.messages))
    for step in steps:
        _restore_wording(step, _message(session, step.number))
    return Rollout(mask_id(session.id), name, session.source, steps, session.fields, is_whole)


def _is_left_out(unread: Event, session: Session) -> bool:
    """A call written as text is still in its message, and a field beside a chat's messages is no part of them."""
    is_beside = bool(session.messages) and unread.message_index is None
    return not (isinstance(unread.arguments, str) or is_beside)


def _joined(separator: str, *texts: str) -> str:
    return separator.join(filter(None, texts))


def _continues(step: Step, role: str, event: Event, session: Session) -> bool:
    """Some logs spread one turn over several records: its reasoning, then each of its calls."""
    if role != step.role or role == "tool":
        return False
    if event.message_index == step.number:
        return True
    if role != "assistant" or event.sub_agent != step.name:
        return False
    if "role" in _message(session, step.number) and "role" in _message(session, event.message_index):
        return False
    return event.is_call or not (step.content or step.calls)


def _message(session: Session, index: int | None) -> dict[str, Any]:
    return mapping(session.messages[index]) if index is not None and index < len(session.messages) else {}


def _silent_steps(session: Session, start: int, end: int) -> list[Step]:
    """A message that says nothing makes no event, but it was a turn."""
    roles = {index: ROLES.get(string(_message(session, index), "role")) for index in range(start, end)}
    return [Step(role, index) for index, role in roles.items() if role]


def _written_arguments(message: dict[str, Any]) -> list[Any]:
    """Those of each of a message's calls. An item of the Responses API is a call itself."""
    calls = [mapping(call).get("function") for call in listed(message.get("tool_calls"))]
    return [mapping(call).get("arguments") for call in calls or [message.get("function_call") or message]]


def _arguments(event: Event, written: Any) -> str:
    """Events hold JSON that was written anew."""
    if isinstance(written, str) and decoded(written) == event.arguments:
        return written
    if isinstance(event.arguments, str) and event.tool_input:
        return event.arguments
    return event.tool_input or event.command or event.file_path or event.url


def _restore_wording(step: Step, message: dict[str, Any]) -> None:
    """Events drop blank text and speakers' names."""
    if ROLES.get(string(message, "role")) == step.role:
        step.name = string(message, "name") or step.name
        if isinstance(message.get("content"), str):
            step.content = step.content or message["content"]


def _holds_media(content: Any) -> bool:
    kinds = [string(mapping(part), "type") for part in content] if isinstance(content, list) else []
    return any(medium in kind for kind in kinds for medium in _MEDIA)
