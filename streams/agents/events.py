"""The one event model. Its fields and defaults are numbat's, through schema 0.6, and it is the record on topics."""

from itertools import compress
from typing import Any, Literal, TypeVar, get_args

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from streams.agents.values import decoded, digest, encoded, loads, text_of, timestamp
from streams.messages import BadRecord, Source

SCHEMA_VERSION = "0.6.0"
OTHER_RECORD_TYPES = ("finding", "enforcement", "indicator", "scan_summary", "diagnostic", "assessment")
"""What numbat writes besides events."""

CallType = Literal["command.exec", "file.read", "file.write", "file.delete", "network.indicator", "tool.call"]
ResultType = Literal["command.result", "tool.result"]
EventType = Literal[
    CallType,
    ResultType,
    "prompt.user",
    "message.assistant",
    "message.reasoning",
    "session.start",
    "session.end",
    "config.agent",
    "config.mcp",
    "permission.requested",
    "permission.approved",
    "permission.denied",
]
CALL_TYPES = frozenset(get_args(CallType))
RESULT_TYPES = frozenset(get_args(ResultType))


class Evidence(BaseModel):
    """Where an event was read."""

    artifact_type: str = "event"
    local_path: str = ""
    line: int = 0
    rowid: int = 0
    json_pointer: str = ""
    sha256: str = ""

    def record(self) -> dict[str, Any]:
        return {"artifact_type": self.artifact_type, **_present(self)}


class Event(BaseModel):
    """One step of an agent's session. An absent field has the value that numbat's rules see for it."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    schema_version: str = SCHEMA_VERSION
    record_type: Literal["event"] = "event"
    event_id: str = ""
    event_type: EventType
    source_agent: str = "unknown"
    source_type: Literal["artifact", "hook", "otel"] = "artifact"
    session_id: str = ""
    session_tree_id: str = ""
    parent_session_id: str = ""
    sub_agent: str = ""
    sub_agent_id: str = ""
    message_index: int | None = None
    """Not in numbat: the position, from 0, of this event's message or step in its session's original list."""
    timestamp: str = ""
    actor: str = ""
    tool_name: str = ""
    tool_call_id: str = ""
    command: str = ""
    file_path: str = ""
    url: str = ""
    mcp_server: str = ""
    mcp_tool: str = ""
    exit_code: int | None = None
    duration_ms: int | None = None
    diff_sha256: str = ""
    diff_bytes: int = 0
    decision: str = ""
    approval_required: bool | None = None
    approval_decision: str = ""
    approval_reason: str = ""
    content_preview: str = ""
    content_preview_truncated: bool = False
    content: str = ""
    content_bytes: int = 0
    content_truncated: bool = False
    content_omitted: list[str] = Field(default_factory=list)
    tool_input: str = ""
    """The call's arguments, as JSON inside a string."""
    tool_input_bytes: int = 0
    tool_input_truncated: bool = False
    tool_result: str = ""
    """What the tool returned, as JSON inside a string."""
    tool_result_bytes: int = 0
    tool_result_truncated: bool = False
    images: tuple[str, ...] = ()
    """Not in numbat: those that the log keeps beside the text or the result, as base64, data URLs or links."""
    tags: list[str] = Field(default_factory=list)
    project_path: str = ""
    git_branch: str = ""
    model: str = ""
    model_provider: str = ""
    entrypoint: str = ""
    cli_version: str = ""
    case_id: str = ""
    run_id: str = ""
    endpoint: dict[str, str] | None = None
    confidence: Literal["high", "medium", "low"] = "high"
    evidence: Evidence = Field(default_factory=Evidence)

    @property
    def is_call(self) -> bool:
        return self.event_type in CALL_TYPES

    @property
    def is_result(self) -> bool:
        return self.event_type in RESULT_TYPES

    @property
    def failed(self) -> bool:
        """The log says that this call went wrong."""
        return bool(self.exit_code) or "tool_error" in self.tags

    @property
    def arguments(self) -> Any:
        """`tool_input` decoded: an object as a rule, and the text itself where that is not JSON."""
        return decoded(self.tool_input)

    @property
    def text(self) -> str:
        """What was said, or what the tool returned, as plain text."""
        return self.content or text_of(decoded(self.tool_result)) or self.content_preview

    def record(self) -> dict[str, Any]:
        """The event as a JSON object, without its absent fields."""
        fields, values = _present(self), self.__dict__
        for key in _NULLABLE:
            if values[key] == 0:
                fields[key] = values[key]
        fields["evidence"] = self.evidence.record()
        return fields

    def to_json(self) -> bytes:
        return orjson.dumps(self.record())


_NULLABLE = tuple(key for key, field in Event.model_fields.items() if field.default is None)
_DEFAULTS = vars(Event(event_type="tool.call"))
_Model = TypeVar("_Model", bound=BaseModel)


def _present(model: BaseModel) -> dict[str, Any]:
    values = model.__dict__
    return dict(compress(values.items(), values.values()))


def unchecked_event(context: dict[str, Any], fields: dict[str, Any], evidence: dict[str, Any]) -> Event:
    """For readers, whose values have the right types already. `evidence` has every field of an Evidence."""
    values = _DEFAULTS.copy()
    values["tags"], values["content_omitted"], values["evidence"] = [], [], _unchecked(Evidence, evidence)
    values.update(context)
    values.update(fields)
    return _unchecked(Event, values)


def _unchecked(kind: type[_Model], values: dict[str, Any]) -> _Model:
    """As unpickling does. With this many fields, `model_construct` is slower than validation."""
    model, assign = object.__new__(kind), object.__setattr__
    assign(model, "__dict__", values)
    assign(model, "__pydantic_fields_set__", set())
    assign(model, "__pydantic_extra__", None)
    assign(model, "__pydantic_private__", None)
    return model


def parse_event(value: bytes, source: Source) -> Event | None:
    """Read a record of a topic, ours or numbat's. None stands for one of numbat's records that are not events."""
    record = loads(value)
    if not isinstance(record, dict):
        raise BadRecord("not a JSON object")
    return None if record.get("record_type") in OTHER_RECORD_TYPES else event_from(record, source)


def event_from(record: dict[str, Any], source: Source) -> Event:
    """Check an event record. Without an id it gets one from its content and position, and `source` as evidence."""
    fields = {key: value for key, value in record.items() if value not in (None, "", {})}
    for body in ("tool_input", "tool_result"):
        if not isinstance(fields.get(body, ""), str):
            fields[body] = encoded(fields[body])
    try:
        event = Event.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        raise BadRecord(f"not an event: {problem['loc'][0]}: {problem['msg']}") from None
    if not event.schema_version.startswith("0."):
        raise BadRecord(f"schema_version is not one that this Tamis reads (up to {SCHEMA_VERSION})")
    values = [*vars(event).values(), *vars(event.evidence).values()]
    if any(type(value) is int and abs(value) >= 2**63 for value in values):
        raise BadRecord("not an event: a number does not fit in 64 bits")
    event.timestamp = event.timestamp and (timestamp(event.timestamp) or event.timestamp)
    if not event.event_id:
        event.event_id = "evt-" + digest(record, [value for key, value in source.items() if key != "path"])
    if "evidence" not in fields and "path" in source:
        event.evidence = Evidence(local_path=str(source["path"]), line=int(source.get("line", 0)))
    if "\\" in event.file_path or "\\" in event.project_path:
        event.file_path, event.project_path = event.file_path.replace("\\", "/"), event.project_path.replace("\\", "/")
    return event
