"""What every format's reader writes to: it says what happened, and the events are made here."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

from streams.agents.events import unchecked_event
from streams.agents.images import images_in
from streams.agents.log_state import LogFile
from streams.agents.outcomes import outcome
from streams.agents.sessions import Session
from streams.agents.tags import PERMISSION_MODE_ELEVATED, RECORD_UNREAD, TOOL_ERROR
from streams.agents.tool_names import Tool, mcp_parts
from streams.agents.tools import GAP_TAGS, classify
from streams.agents.unread import FIELDS, PARTS, holds_call, holds_text
from streams.agents.values import decoded, encoded, text_of, timestamp

PREVIEW_CHARS = 200
MAX_CALL_CONTENT_BYTES = 1 << 20
UNREAD_TIMES = "timestamps that are neither ISO 8601 nor a Unix time"
_ELEVATED_MODES = ("acceptEdits", "auto", "bypassPermissions", "danger-full-access", "allow-all", "yolo")
_SPEAKERS = {
    "user": ("prompt.user", "user"),
    "assistant": ("message.assistant", "assistant"),
    "reasoning": ("message.reasoning", "assistant"),
    "system": ("config.agent", "system"),
}


class FormatReader(Protocol):
    """What a transcript needs of its reader."""

    name: ClassVar[str]
    agent: ClassVar[str]
    log: LogFile
    tools: dict[str, Tool]
    doubtful: dict["Transcript", None]

    def tool_name(self, name: str) -> str: ...


class _Call(NamedTuple):
    name: str
    is_command: bool


class Transcript:
    """Writes one session's events, and pairs results with calls."""

    def __init__(self, reader: FormatReader, session_id: str) -> None:
        self.reader, self.log = reader, reader.log
        self.session = Session(session_id, self.log.source)
        self.log.coverage.sessions += 1
        self.context: dict[str, Any] = {"source_agent": reader.agent, "session_id": session_id}
        """Fields of every event from now on."""
        self.calls: dict[str, _Call] = {}
        self.understood = 0
        """How many things the agent said or did that were read."""
        self.unread_calls = 0
        self._modes: dict[str, str] = {}
        self._waiting: OrderedDict[str, None] = OrderedDict()
        self._waiting_index: int | None = None
        self._key, self._pointer = "", ""
        self._count, self._extras, self._is_extra = 0, 0, False

    def start(self, key: str, opted_out: bool) -> None:
        """The next events come from the record with this key."""
        self._key, self._count, self._extras = key, 0, 0
        if opted_out:
            self.log.exclusions.add(self.session.id)

    @contextmanager
    def extra(self) -> Iterator[None]:
        """An event's id is its record's key and its number there. Events made in this block are numbered apart, so
        that a reader can learn to see more in a record without changing the ids that users' labels refer to."""
        was_extra, self._is_extra = self._is_extra, True
        try:
            yield
        finally:
            self._is_extra = was_extra

    def known_as(self, *names: str | Path) -> None:
        """An opt-out under any of these other names covers this session."""
        for name in names:
            self.log.exclusions.tie(name, self.session.id)

    def at(self, index: int | None, pointer: str = "", time: Any = None) -> None:
        """The next events come from this message."""
        self.context["message_index"], self._pointer = index, pointer
        self.context["timestamp"] = moment = timestamp(time)
        if time and not moment:
            self.log.coverage.gap(UNREAD_TIMES)

    def within(self, index: int, pointer: str) -> None:
        """The same, with no change of time."""
        self.context["message_index"], self._pointer = index, pointer

    def know(self, **fields: str) -> None:
        """Remember facts about the session, such as its model. An empty one changes nothing."""
        for name, value in fields.items():
            if value:
                self.context[name] = value.replace("\\", "/") if name == "project_path" else value

    def mode(self, mode: str, setting: str = "") -> None:
        """The session's permission mode, which gives an event when it changes."""
        if mode and mode != self._modes.get(setting, "default"):
            self._modes[setting] = mode
            self.emit(
                "config.agent", "system", mode, tags=[PERMISSION_MODE_ELEVATED] if mode in _ELEVATED_MODES else []
            )

    def say(self, speaker: str, content: Any, **fields: Any) -> None:
        """`speaker` is user, assistant, reasoning or system."""
        text = content if isinstance(content, str) else "" if content in ([], {}) else text_of(content)
        if not text or text.isspace():
            return
        kind, actor = _SPEAKERS[speaker]
        self.understood += actor == "assistant"
        self.emit(kind, actor, text, content=text, content_bytes=_size(text), **fields)
        if not isinstance(content, str):
            self.attach(content if isinstance(content, list) else [content])
            if holds_call(content):
                self.unread(PARTS, "", content)

    def attach(self, parts: Iterable[Any]) -> None:
        """The images among these parts join this message's latest event. If it has none, they get one of their own."""
        if not (images := images_in(parts)):
            return
        session, latest = self.log.made[-1] if self.log.made else (None, None)
        if latest and session is self.session and latest.message_index == self.context.get("message_index"):
            latest.images += images
        else:
            with self.extra():
                self.emit("config.agent", "system", images=images)

    def call(self, name: str, arguments: Any, call_id: str = "", **fields: Any) -> str:
        """Returns the call's id, which is made up if the log has none."""
        arguments = decoded(arguments)
        cwd = self.context.get("project_path", "")
        actions, gap, numbers_each_event = classify(name, arguments, self.reader.tools, cwd)
        self.log.coverage.calls += 1
        self.understood += 1
        if gap:
            self.log.coverage.gap(gap, name)
        call_id = call_id or f"call-{self._next_id()}"
        self.calls[call_id] = _Call(name, actions[0]["event_type"] == "command.exec")
        if self._waiting_index != self.context.get("message_index"):
            self._waiting, self._waiting_index = OrderedDict(), self.context.get("message_index")
        self._waiting[call_id] = None

        server, tool = mcp_parts(name)
        fields = {"tool_name": name, "tool_call_id": call_id, "mcp_server": server, "mcp_tool": tool} | fields
        self._act(fields | actions[0] | _body("tool_input", arguments), gap)
        for action in actions[1:]:
            action["content_omitted"] = ["tool_input"]  # The first event of a call holds the arguments for all.
            if numbers_each_event:
                self._act(fields | action, gap)
            else:
                with self.extra():
                    self._act(fields | action, gap)
        return call_id

    def permission(self, verdict: str, call_id: str, tool_name: str = "") -> None:
        """`verdict` is requested, approved or denied."""
        decision = {"requested": "asked", "approved": "allowed", "denied": "denied"}[verdict]
        tool_name = tool_name or (self.calls[call_id].name if call_id in self.calls else "")
        call = {"tool_name": tool_name, "tool_call_id": call_id}
        self.emit(f"permission.{verdict}", "system", decision=decision, approval_decision=decision, **call)

    def result(
        self, call_id: str, output: Any, *, failed: bool | None = None, exit_code: int | None = None, **fields: Any
    ) -> None:
        """Without an id it answers the oldest open call. The output is searched for failure if the log states none."""
        call_id = call_id or next(iter(self._waiting), "")
        self._waiting.pop(call_id, None)
        if (call := self.calls.get(call_id)) is None:
            self.log.coverage.gap("results without a call")
            call = _Call("", False)
        text = text_of(output)
        if exit_code is None and (failed is not False or call.is_command):
            exit_code, looks_failed = outcome(text)
            failed = looks_failed and exit_code is None if failed is None else failed
        fields |= {"tool_name": call.name, "tool_call_id": call_id, **_body("tool_result", output)}
        fields |= {"exit_code": exit_code} if call.is_command else {"duration_ms": None}
        kind = "command.result" if call.is_command else "tool.result"
        self.emit(kind, "tool", text, tags=[TOOL_ERROR] if failed or exit_code else [], **fields)

    def unknown(self, gap: str, name: str, value: Any) -> None:
        """A record or a part of a type that the reader does not know. One of only ids and counts is just noted."""
        if holds_text(value) or holds_call(value):
            self.unread(gap, name, value)
        else:
            self.log.coverage.gap(gap, name)

    def check_other_fields(self, holder: dict[str, Any], known: frozenset[str]) -> None:
        """Formats keep gaining fields, and most are harmless. Reports those that look as if they held a call."""
        if not known.issuperset(holder):
            for key, value in holder.items():
                if key not in known and type(value) in (str, list, dict) and holds_call({key: value}):
                    self.unread(FIELDS, key, {key: value})

    def unread(self, gap: str, name: str, value: Any) -> None:
        """Something that may hold an action was not understood. Its event makes the rules report that."""
        self.log.coverage.gap(gap, name)
        if not isinstance(value, str) and holds_call(value):
            self.unread_calls += 1
            self.reader.doubtful[self] = None
        fields = {"tool_name": name[:PREVIEW_CHARS], "confidence": "low", **_body("tool_input", value)}
        with self.extra():
            self.emit("tool.call", "assistant", tags=[RECORD_UNREAD], **fields)

    def emit(self, kind: str, actor: str, shown: str = "", **fields: Any) -> None:
        source = self.log.source
        fields["event_id"], fields["event_type"], fields["actor"] = f"evt-{self._next_id()}", kind, actor
        evidence = {
            "artifact_type": self.reader.name,
            "local_path": source["path"],
            "line": source["line"],
            "rowid": 0,
            "json_pointer": self._pointer,
            "sha256": "",
        }
        if shown:
            fields["content_preview"], fields["content_preview_truncated"] = preview(shown)
        if self._is_extra:
            self._extras += 1
        else:
            self._count += 1
        self.log.made.append((self.session, unchecked_event(self.context, fields, evidence)))

    def _next_id(self) -> str:
        return f"{self._key}-x{self._extras}" if self._is_extra else f"{self._key}-{self._count}"

    def _act(self, fields: dict[str, Any], gap: str) -> None:
        if gap in GAP_TAGS:
            fields["tags"] = [GAP_TAGS[gap], *fields.get("tags", ())]
        if fields.get("content"):
            whole = fields["content"].encode()
            fields["content_bytes"] = len(whole)
            if len(whole) > MAX_CALL_CONTENT_BYTES:
                fields["content"] = whole[:MAX_CALL_CONTENT_BYTES].decode(errors="ignore")
                fields["content_truncated"] = True
        self.emit(fields.pop("event_type"), "assistant", fields.pop("preview", ""), **fields)


def preview(text: str) -> tuple[str, bool]:
    """The start of a text on one line, cut at a space where there is one, and whether it was cut."""
    start = text[: PREVIEW_CHARS + 60]
    line = " ".join(start.split())
    if len(line) <= PREVIEW_CHARS and len(start) < len(text):  # Much of the start is blank.
        line = " ".join(text.split(maxsplit=PREVIEW_CHARS)[:PREVIEW_CHARS])
    if len(line) <= PREVIEW_CHARS:
        return line, False
    return line[: PREVIEW_CHARS + 1].rpartition(" ")[0] or line[:PREVIEW_CHARS], True


def _body(name: str, value: Any) -> dict[str, Any]:
    text = "" if value is None else encoded(value)
    return {name: text, f"{name}_bytes": _size(text)}


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())
