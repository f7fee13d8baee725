"""OpenTelemetry in OTLP/JSON: GenAI spans and events, and the log events of Claude Code, Codex and Gemini CLI.

Spans arrive when they end, out of order and sometimes twice, so a file is gathered and sorted before any event is made.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from streams.agents.log_state import LogFile
from streams.agents.messages import read_message
from streams.agents.opt_outs import opts_out
from streams.agents.reader import Reader
from streams.agents.transcript import Transcript
from streams.agents.unread import holds_call
from streams.agents.values import digest, flag, integer, listed, mapping, pick, string
from streams.messages import BadRecord, Source

_SIGNALS = (("resourceSpans", "scopeSpans", "spans"), ("resourceLogs", "scopeLogs", "logRecords"))
_SESSION = ("gen_ai.conversation.id", "conversation.id", "session.id")
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "model")
_PROVIDER = ("gen_ai.provider.name", "gen_ai.system")
_AGENTS = {"claude_code": "claude-code", "codex": "codex", "gemini_cli": "gemini-cli"}
_OLD_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_NESTED = frozenset((*chain(*_SIGNALS), "resource", "scope", "attributes", "body", "events", "links"))
_MESSAGE_FIELDS = frozenset(("role", "parts", "content", "tool_calls"))
_MODEL_SPAN = frozenset(("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.tool.definitions"))


class _Entry(NamedTuple):
    """A span, a span's event or a log record."""

    nanoseconds: int
    name: str
    attributes: dict[str, Any]
    body: Any
    trace: str
    span: str
    key: str
    source: Source
    pointer: str


class OpenTelemetry(Reader):
    name = "otel"

    def __init__(self, log: LogFile) -> None:
        super().__init__(log)
        self.entries: list[_Entry] = []
        self.keys: set[str] = set()

    @staticmethod
    def recognises(record: dict[str, Any]) -> bool:
        return "resourceSpans" in record or "resourceLogs" in record

    def read(self, record: dict[str, Any]) -> None:
        self._check(record, "")
        for resources, scopes, items in _SIGNALS:
            for r, resource in self._children(record, resources, ""):
                stated = _attributes(mapping(resource.get("resource")).get("attributes"))
                shared = {key: stated[key] for key in (*_SESSION, *_MODEL, *_PROVIDER) if key in stated}
                shared |= {"opt_out": True} if opts_out(stated) else {}
                for s, scope in self._children(resource, scopes, f"/{resources}/{r}"):
                    for i, item in self._children(scope, items, f"/{resources}/{r}/{scopes}/{s}"):
                        pointer = f"/{resources}/{r}/{scopes}/{s}/{items}/{i}"
                        self._gather(item, item, shared, pointer)
                        for e, event in self._children(item, "events", pointer):
                            self._gather(event, item, shared, f"{pointer}/events/{e}")

    @property
    def holds_back(self) -> bool:
        return True

    def _children(self, parent: dict[str, Any], key: str, pointer: str) -> Iterator[tuple[int, dict[str, Any]]]:
        for index, child in self.objects(listed(parent.get(key)), f"{pointer}/{key}"):
            self._check(child, f"{pointer}/{key}/{index}")
            yield index, child

    def _check(self, holder: dict[str, Any], pointer: str) -> None:
        """OTLP's structure is fixed, so a call outside it means another format."""
        if any(holds_call(value) for key, value in holder.items() if key not in _NESTED):
            self.log.coverage.problem(f"{pointer or '/'} holds a call outside OTLP's fields", self.log.source["line"])

    def _gather(self, item: dict[str, Any], span: dict[str, Any], shared: dict[str, Any], pointer: str) -> None:
        trace, span_id = string(span, "traceId"), string(span, "spanId")
        if (key := digest(trace, span_id, item)) in self.keys:
            return
        self.keys.add(key)
        attributes, body = shared | _attributes(item.get("attributes")), _value(item.get("body"))
        if string(mapping(item.get("status")), "code") in ("2", "STATUS_CODE_ERROR"):
            attributes.setdefault("error.type", "error")
        name = string(item, "eventName", "name") or string(attributes, "event.name")
        name = body if isinstance(body, str) and (not name or body.endswith(f".{name}")) and " " not in body else name
        times = (integer(item.get(field)) for field in ("startTimeUnixNano", "timeUnixNano", "observedTimeUnixNano"))
        moment, key = next(filter(None, times), 0), self.log.key({"entry": key})
        self.entries.append(_Entry(moment, name, attributes, body, trace, span_id, key, self.log.source, pointer))

    def finish(self) -> None:
        named = {entry.trace: name for entry in self.entries if (name := string(entry.attributes, *_SESSION))}
        sessions = defaultdict(list)
        for entry in sorted(self.entries, key=lambda entry: entry.nanoseconds):
            inherited = entry.trace and named.get(entry.trace, entry.trace)
            sessions[string(entry.attributes, *_SESSION) or inherited].append(entry)
        for session_id, entries in sessions.items():
            self.log.source = entries[0].source
            transcript = self.begin(session_id or f"ses-{entries[0].key}")
            transcript.know(source_type="otel")
            _Timeline(transcript, entries).read()


class _Timeline:
    """One session in time order. A call can be in a model's output, in a tool span and in every later input."""

    def __init__(self, transcript: Transcript, entries: list[_Entry]) -> None:
        self.transcript, self.entries = transcript, entries
        self.written: Counter[str] = Counter()
        self.sightings: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.index = 0

    def read(self) -> None:
        has_model_spans = any("gen_ai.output.messages" in e.attributes and not _is_agent(e) for e in self.entries)
        for entry in self.entries:
            self.transcript.log.source = entry.source
            self.transcript.start(entry.key, opts_out(entry.attributes))
            self.transcript.at(self.index, entry.pointer, entry.nanoseconds / 1e9 or None)
            self.transcript.know(
                model=string(entry.attributes, *_MODEL),
                model_provider=string(entry.attributes, *_PROVIDER),
                source_agent=_AGENTS.get(entry.name.partition(".")[0], ""),
            )
            if has_model_spans and _is_agent(entry):  # An agent's span repeats its first input and last output.
                continue
            try:
                self._read_entry(entry)
            except BadRecord as error:
                self.transcript.log.coverage.problem(str(error), entry.source["line"])

    def _read_entry(self, entry: _Entry) -> None:
        attributes, action = entry.attributes, entry.name.rpartition(".")[2]
        operation = string(attributes, "gen_ai.operation.name")
        if operation == "execute_tool" or "gen_ai.tool.name" in attributes or action in ("tool_result", "tool_call"):
            self._read_tool(attributes)
        elif action == "user_prompt":
            self.transcript.say("user", attributes.get("prompt"))
        elif action == "tool_decision":
            denied = string(attributes, "decision").lower() in ("reject", "deny", "denied", "abort")
            verdict = "denied" if denied else "approved"
            self.transcript.permission(verdict, _call_id(attributes), string(attributes, "tool_name"))
        elif entry.name in _OLD_ROLES or entry.name == "gen_ai.choice":
            body = mapping(entry.body) or {"content": attributes.get("content", entry.body)}
            message = {"role": _OLD_ROLES.get(entry.name, "assistant")} | (mapping(body.get("message")) or body)
            self._read_messages([message], "output" if entry.name == "gen_ai.choice" else entry.span or "input")
        elif "gen_ai.input.messages" in attributes or "gen_ai.output.messages" in attributes:
            system = {"role": "system", "parts": listed(attributes.get("gen_ai.system_instructions"))}
            self._read_messages([system, *listed(attributes.get("gen_ai.input.messages"))], entry.key)
            self._read_messages(listed(attributes.get("gen_ai.output.messages")), "output")
            self.sightings.pop(entry.key, None)
            self.transcript.check_other_fields(attributes, _MODEL_SPAN)
        else:
            self._read_unknown(entry, operation)

    def _read_unknown(self, entry: _Entry, operation: str) -> None:
        """Traces hold much that is not the agent's, such as HTTP spans, so only what looks like a call is reported."""
        gap = "spans without content" if operation else "unknown spans and events"
        name = operation or entry.name.partition(" ")[0]
        content = {key: value for key, value in entry.attributes.items() if key not in _MODEL_SPAN}
        if holds_call([content, entry.body]):
            self.transcript.unread(gap, name, {"attributes": content, "body": entry.body})
        else:
            self.transcript.log.coverage.gap(gap, name)

    def _read_tool(self, attributes: dict[str, Any]) -> None:
        name, call_id = string(attributes, "gen_ai.tool.name", "tool_name", "function_name"), _call_id(attributes)
        keys = ("gen_ai.tool.call.arguments", "tool_input", "tool_parameters", "arguments", "function_args")
        arguments = pick(attributes, *keys)
        if self._is_new(_call_key(name, call_id, arguments), "tool"):
            self.transcript.call(name, arguments, call_id)
        failed = bool(pick(attributes, "error.type", "error")) or flag(attributes.get("success")) is False
        output = pick(attributes, "gen_ai.tool.call.result", "output", "error")
        if (failed or output is not None) and self._is_new(digest("result", call_id), "tool"):
            duration = integer(attributes.get("duration_ms"))
            self.transcript.result(call_id, output, failed=failed or None, duration_ms=duration)
        self.index += 1

    def _read_messages(self, messages: list[Any], witness: str) -> None:
        for _, message in self.transcript.log.objects(messages, "messages"):
            role = string(message, "role") or "assistant"
            self.transcript.check_other_fields(message, _MESSAGE_FIELDS)
            if parts := [part for key, part in _parts(role, message) if self._is_new(key, witness)]:
                self.transcript.context["message_index"] = self.index
                read_message(self.transcript, {"role": role, "parts": parts})
                self.index += 1

    def _is_new(self, key: str, witness: str) -> bool:
        """A thing has happened as often as any one witness says: the outputs, the tool spans, or one input."""
        self.sightings[witness][key] += 1
        is_new = witness == "output" or self.sightings[witness][key] > self.written[key]
        self.written[key] += is_new
        return is_new


def _parts(role: str, message: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """A message's parts with their identities. Conventions up to 1.36 shaped a message like OpenAI's."""
    parts = listed(message.get("parts"))
    if (content := message.get("content")) is not None:
        kind = "tool_call_response" if role == "tool" else "text"
        parts.append({"type": kind, "content": content, "id": message.get("id")})
    for call in map(mapping, listed(message.get("tool_calls"))):
        parts.append(mapping(call.get("function")) | {"type": "tool_call", "id": call.get("id")})
    for part in parts:
        fields = mapping(part)
        if fields.get("type") == "tool_call":
            yield _call_key(string(fields, "name"), string(fields, "id"), fields.get("arguments")), part
        elif fields.get("type") == "tool_call_response":
            yield digest("result", string(fields, "id")), part
        else:
            yield digest(role, fields.get("content", part)), part


def _call_key(name: str, call_id: str, arguments: Any) -> str:
    return digest("call", name, call_id or sorted(mapping(arguments).items()) or arguments)


def _call_id(attributes: dict[str, Any]) -> str:
    return string(attributes, "gen_ai.tool.call.id", "tool_use_id", "call_id")


def _is_agent(entry: _Entry) -> bool:
    return entry.attributes.get("gen_ai.operation.name") in ("invoke_agent", "invoke_workflow")


def _attributes(pairs: Any) -> dict[str, Any]:
    if isinstance(pairs, dict):
        return pairs
    attributes = {}
    for index, pair in enumerate(listed(pairs)):
        fields = mapping(pair)
        is_pair = "key" in fields and "value" in fields
        attributes[string(fields, "key") or str(index)] = _value(fields["value"]) if is_pair else _unpaired(pair)
    return attributes


def _unpaired(value: Any) -> Any:
    """A key alone has no value. Anything else is kept, in case it holds a call."""
    return None if mapping(value).keys() == {"key"} else value


def _value(tagged: Any) -> Any:
    if not isinstance(tagged, dict):
        return tagged
    if "kvlistValue" in tagged:
        return _attributes(mapping(tagged["kvlistValue"]).get("values"))
    if "arrayValue" in tagged:
        return [_value(item) for item in listed(mapping(tagged["arrayValue"]).get("values"))]
    return integer(tagged["intValue"]) if "intValue" in tagged else next(iter(tagged.values()), None)
