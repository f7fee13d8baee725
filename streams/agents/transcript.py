"""What every format's reader writes to: it says what happened, and the events are made here."""

from abc import ABC, abstractmethod
from collections import Counter, OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from streams.agents.coverage import Coverage
from streams.agents.events import Event
from streams.agents.opt_outs import Exclusions, ids_in, opts_out
from streams.agents.sessions import Session
from streams.agents.tools import GAP_TAGS, Tool, classify, outcome
from streams.agents.values import decoded, digest, encoded, mapping, text_of, timestamp
from streams.messages import Source

PREVIEW_CHARS = 200
UNREAD_TIMES = "timestamps that are neither ISO 8601 nor a Unix time"
_SPEAKERS = {
    "user": ("prompt.user", "user"),
    "assistant": ("message.assistant", "assistant"),
    "reasoning": ("message.reasoning", "assistant"),
    "system": ("config.agent", "system"),
}


class Reference(NamedTuple):
    """A file that continues a session, or holds one of its sub-agents."""

    path: str
    session: Session
    is_sub_agent: bool


@dataclass
class LogFile:
    """The state that the readers of one file share."""

    coverage: Coverage
    tools: dict[str, Tool]
    seen: Counter[str]
    """How often each record has occurred in this run."""
    exclusions: Exclusions
    origin: Reference | None
    """How another file led to this one."""
    source: Source = field(default_factory=dict)
    """The place of the record being read."""
    record_opts_out: bool = False
    made: list[tuple[Session, Event]] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)
    spread: list[str] = field(default_factory=list)
    """The ids of the sessions that are spread over several records."""
    has_nameless_opt_out: bool = False
    """It may be meant for any of those."""

    def key(self, record: dict[str, Any], scope: str = "") -> str:
        """A record's identity: its content, not its place or its labels. Exact repeats are numbered."""
        key = digest(scope, {"labels": None} | record | {"labels": None})
        repeats = self.seen[key]
        self.seen[key] += 1
        return digest(key, repeats) if repeats else key


class Reader(ABC):
    """Reads the records of one format from one file."""

    name: ClassVar[str]
    agent: ClassVar[str] = "unknown"

    def __init__(self, log: LogFile) -> None:
        self.log = log
        self.gap = log.coverage.gap
        self.transcripts: dict[str, Transcript] = {}

    @staticmethod
    @abstractmethod
    def recognises(record: dict[str, Any]) -> bool: ...

    @abstractmethod
    def read(self, record: dict[str, Any]) -> None: ...

    def finish(self) -> None:  # noqa: B027  (Most formats have nothing left to do.)
        """The file has ended."""

    def begin(self, session_id: str) -> "Transcript":
        """A session that later records may add to."""
        self.log.spread.append(session_id)
        return Transcript(self, session_id)

    def resume(self, session_id: str, record: dict[str, Any]) -> "Transcript":
        """The session that a line belongs to, in a format that spreads sessions over lines."""
        key = self.log.key(record, session_id)
        if session_id not in self.transcripts:
            self.transcripts[session_id] = self.begin(session_id or f"ses-{key}")
        transcript = self.transcripts[session_id]
        transcript.start(key, self.log.record_opts_out)
        return transcript

    def whole(self, session_id: str, record: dict[str, Any], *bodies: str) -> "Transcript":
        """The session that a record holds in full, under the keys `bodies`."""
        key = self.log.key(record)
        transcript = Transcript(self, session_id or f"ses-{key}")
        transcript.start(key, opts_out(record))
        transcript.known_as(*ids_in(record))
        transcript.session.fields = {name: value for name, value in record.items() if name not in bodies}
        transcript.session.complete = True
        return transcript

    def objects(self, values: list[Any], pointer: str) -> Iterator[tuple[int, dict[str, Any]]]:
        """The objects of a list with their positions. Anything else in it is reported."""
        for index, value in enumerate(values):
            if item := mapping(value):
                yield index, item
            else:
                self.log.coverage.problem(
                    f"{pointer}/{index} is not a JSON object with fields", self.log.source["line"]
                )


class _Call(NamedTuple):
    name: str
    is_command: bool


class Transcript:
    """Writes one session's events, and pairs results with calls."""

    def __init__(self, reader: Reader, session_id: str) -> None:
        self.reader, self.log = reader, reader.log
        self.session = Session(session_id, self.log.source)
        self.log.coverage.sessions += 1
        self.context: dict[str, Any] = {"source_agent": reader.agent, "session_id": session_id}
        """Fields of every event from now on."""
        self.calls: dict[str, _Call] = {}
        self._waiting: OrderedDict[str, None] = OrderedDict()
        self._waiting_index: int | None = None
        self._key, self._count, self._pointer = "", 0, ""

    def start(self, key: str, opted_out: bool) -> None:
        """The next events come from the record with this key."""
        self._key, self._count = key, 0
        if opted_out:
            self.log.exclusions.add(self.session.id)

    def known_as(self, *names: str | Path) -> None:
        """An opt-out under any of these other names covers this session."""
        for name in names:
            self.log.exclusions.tie(name, self.session.id)

    def at(self, index: int | None, pointer: str = "", time: Any = None) -> None:
        """The next events come from this message."""
        self.context.update(message_index=index, timestamp=timestamp(time))
        if time and not self.context["timestamp"]:
            self.log.coverage.gap(UNREAD_TIMES)
        self._pointer = pointer

    def know(self, **fields: str) -> None:
        """Remember facts about the session, such as its model. An empty one changes nothing."""
        for name, value in fields.items():
            if value:
                self.context[name] = value.replace("\\", "/") if name == "project_path" else value

    def say(self, speaker: str, content: Any, **fields: Any) -> None:
        """`speaker` is user, assistant, reasoning or system."""
        if content not in ([], {}) and (text := text_of(content)).strip():
            kind, actor = _SPEAKERS[speaker]
            self.emit(kind, actor, text, content=text, content_bytes=len(text.encode()), **fields)

    def call(self, name: str, arguments: Any, call_id: str = "", **fields: Any) -> None:
        arguments = decoded(arguments)
        actions, gap = classify(name, arguments, self.log.tools)
        self.log.coverage.calls += 1
        if gap:
            self.log.coverage.gap(gap, name)
        call_id = call_id or f"call-{self._key}-{self._count}"
        self.calls[call_id] = _Call(name, actions[0]["event_type"] == "command.exec")
        if self._waiting_index != self.context.get("message_index"):
            self._waiting, self._waiting_index = OrderedDict(), self.context.get("message_index")
        self._waiting[call_id] = None

        fields |= {"tool_name": name, "tool_call_id": call_id}
        server, _, tool = name.removeprefix("mcp__").partition("__")
        if name.startswith("mcp__") and server and tool:
            fields = {"mcp_server": server, "mcp_tool": tool} | fields
        tags = [GAP_TAGS[gap]] if gap in GAP_TAGS else []
        body = _body("tool_input", arguments)
        for action in actions:
            network = ["network"] if action["event_type"] == "network.indicator" else []
            kind, shown = action.pop("event_type"), action.pop("preview", "")
            self.emit(kind, "assistant", shown, tags=tags + network, **fields, **action, **body)
            body = {"content_omitted": ["tool_input"]}  # The first event of a call holds the arguments for all.

    def result(
        self, call_id: str, output: Any, *, failed: bool | None = None, exit_code: int | None = None, **fields: Any
    ) -> None:
        """Without an id it answers the oldest open call. The output is searched for failure if the log states none."""
        call_id = call_id or next(iter(self._waiting), "")
        self._waiting.pop(call_id, None)
        if (call := self.calls.get(call_id)) is None:
            self.log.coverage.gap("results without a call")
            call = _Call("", False)
        if exit_code is None and (failed is not False or call.is_command):
            exit_code, looks_failed = outcome(output)
            failed = looks_failed and exit_code is None if failed is None else failed
        fields |= {"tool_name": call.name, "tool_call_id": call_id, **_body("tool_result", output)}
        fields |= {"exit_code": exit_code} if call.is_command else {"duration_ms": None}
        kind = "command.result" if call.is_command else "tool.result"
        self.emit(kind, "tool", text_of(output), tags=["tool_error"] if failed or exit_code else [], **fields)

    def emit(self, kind: str, actor: str, shown: str = "", **fields: Any) -> None:
        place = {"local_path": self.log.source["path"], "line": self.log.source["line"], "json_pointer": self._pointer}
        fields |= {"event_id": f"evt-{self._key}-{self._count}", "event_type": kind, "actor": actor}
        fields["evidence"] = place | {"artifact_type": self.reader.name}
        if shown:
            fields["content_preview"], fields["content_preview_truncated"] = preview(shown)
        self._count += 1
        self.log.made.append((self.session, Event.model_validate(self.context | fields)))


def preview(text: str) -> tuple[str, bool]:
    """The start of a text on one line, cut at a space where there is one, and whether it was cut."""
    line = " ".join(text.split(maxsplit=PREVIEW_CHARS)[:PREVIEW_CHARS])
    if len(line) <= PREVIEW_CHARS:
        return line, False
    return line[: PREVIEW_CHARS + 1].rpartition(" ")[0] or line[:PREVIEW_CHARS], True


def _body(name: str, value: Any) -> dict[str, Any]:
    text = "" if value is None else encoded(value)
    return {name: text, f"{name}_bytes": len(text.encode())}
