"""OpenAI and Anthropic chat messages: one session a record, or a file that is one list of messages."""

from collections import OrderedDict, defaultdict
from itertools import accumulate
from typing import Any, NamedTuple

from streams.agents.log_state import LogFile
from streams.agents.messages import read_message
from streams.agents.opt_outs import ids_in
from streams.agents.reader import Reader
from streams.agents.transcript import Transcript
from streams.agents.unread import FIELDS, entries, holds_call
from streams.agents.values import digest, listed, mapping, pick, string, text_of
from streams.messages import Source

OPEN_REQUESTS = 1024
"""How many logged requests are kept, in case a later one repeats and continues them."""
_BODIES = ("messages", "input", "request", "response", "choices")
_MESSAGE_FIELDS = {"content", "parts", "tool_calls", "function_call"}
_CALL_KEYS = ("tool_calls", "toolCalls", "functionCall")
_NOT_CALLS = frozenset(("tools", "functions", "tool_choice", "response_format", "labels", "system", "instructions"))


class _Request(NamedTuple):
    transcript: Transcript
    replied: bool


class Chat(Reader):
    name = "chat"
    takes_unknown_types = True

    def __init__(self, log: LogFile) -> None:
        super().__init__(log)
        self.requests: OrderedDict[str, _Request] = OrderedDict()
        self.loose: defaultdict[str, list[tuple[Source, dict[str, Any]]]] = defaultdict(list)
        """Messages that are records of their own. Only all of them together tell one session from another."""

    @staticmethod
    def recognises(record: dict[str, Any]) -> bool:
        return ("role" in record and bool(record.keys() & _MESSAGE_FIELDS)) or _messages(record) is not None

    def read(self, record: dict[str, Any]) -> None:
        if (messages := _messages(record)) is None:
            self.loose[string(record, "session_id", "conversation_id")].append((self.log.source, record))
            return
        body = mapping(record.get("request")) | record
        named = string(body, "session_id", "conversation_id")
        reply = _reply(body if "choices" in body or ("output" in body and "input" in body) else body.get("response"))
        # A gateway logs each request with the whole history. Rollouts share a start too, and are never merged.
        last = mapping(messages[-1]) if messages else {}
        awaits_reply = "model" in body and last.get("role") != "assistant"
        is_request = bool(named or reply or awaits_reply) and not body.keys() & {"reward", "labels"}
        prefixes = list(accumulate(map(_gist, messages), digest, initial=named)) if is_request else []
        done = next((n for n in range(len(prefixes) - 2, 0, -1) if prefixes[n] in self.requests), 0)
        fields = {key: value for key, value in body.items() if key not in _BODIES}
        if done:
            transcript, replied = self.requests.pop(prefixes[done])
            transcript.start(self.log.key(record), self.log.record_opts_out)
            transcript.known_as(*ids_in(record))
            self.gap("requests that repeat an earlier one's history, merged with it")
            if replied and _is_echo(mapping(messages[done]), transcript):
                done += 1
        else:
            transcript = self.whole(named or string(body, "id"), record, *_BODIES)
            transcript.at(None, "/system")
            transcript.say("system", pick(body, "system", "instructions"))
        transcript.session.fields |= fields
        for key, value in fields.items():
            is_read = key in _NOT_CALLS or (key == "output" and reply)
            # Data sets keep a task's expected calls beside its messages, so only the APIs' own shapes count there.
            if not is_read and (_holds_api_call({key: value}) or (not messages and holds_call(value))):
                transcript.unread(FIELDS, key, {key: value})
        transcript.know(model=string(body, "model"))
        transcript.session.messages = messages + reply
        for index, message in self.objects(messages + reply, "/messages"):
            if index >= done:
                self._read(transcript, index, f"/messages/{index}" if index < len(messages) else "/response", message)
        if is_request:
            self._keep(prefixes[-1], _Request(transcript, bool(reply)))

    @property
    def holds_back(self) -> bool:
        return bool(self.loose)

    def finish(self) -> None:
        for session_id, lines in self.loose.items():
            messages = [message for _, message in lines]
            self.log.source = lines[0][0]
            transcript = self.whole(session_id, {"messages": messages}, "messages")
            transcript.session.messages = messages
            self.log.spread.append(transcript.session.id)
            for index, (source, message) in enumerate(lines):
                self.log.source = source
                self._read(transcript, index, "", message)

    def _read(self, transcript: Transcript, index: int, pointer: str, message: dict[str, Any]) -> None:
        transcript.at(index, pointer, message.get("timestamp"))
        read_message(transcript, message)

    def _keep(self, prefix: str, request: _Request) -> None:
        if prefix in self.requests or len(self.requests) == OPEN_REQUESTS:
            dropped = self.requests.pop(prefix if prefix in self.requests else next(iter(self.requests)))
            dropped.transcript.session.complete = True
        request.transcript.session.complete = False
        self.requests[prefix] = request


def _messages(record: dict[str, Any]) -> list[Any] | None:
    body = mapping(record.get("request")) | record
    if body.get("messages") is not None:
        return listed(body["messages"])
    items = body.get("input")
    is_items = isinstance(items, list) and any(isinstance(item, dict) and "role" in item for item in items)
    return items if is_items else None


def _holds_api_call(value: Any) -> bool:
    return any(
        (key in _CALL_KEYS and inner)
        or (key == "type" and inner in ("tool_use", "function_call"))
        or (key == "function" and "arguments" in mapping(inner))
        for key, inner in entries(value)
    )


def _reply(response: Any) -> list[Any]:
    """The messages in a logged response of any of the three APIs."""
    body = mapping(response)
    if choices := listed(body.get("choices")):
        return [choice.get("message", choice) for choice in map(mapping, choices)]
    if body and "role" not in body and "output" in body:
        return listed(body["output"])
    return [body if "role" in body else {"role": "assistant", "content": text_of(response)}] if response else []


def _is_echo(message: dict[str, Any], transcript: Transcript) -> bool:
    """Whether this is the logged reply again. After a retry, the client may have gone on with another."""
    blocks = [block for block in map(mapping, listed(message.get("content"))) if block.get("type") == "tool_use"]
    ids = {string(mapping(call), "id") for call in (*listed(message.get("tool_calls")), *blocks)}
    return message.get("role") == "assistant" and all(each in transcript.calls for each in ids - {""})


def _gist(message: Any) -> Any:
    """A message without the cache marker, which clients move along from one request to the next."""
    content = mapping(message).get("content")
    if not isinstance(content, list):
        return message
    parts = [part | {"cache_control": None} if isinstance(part, dict) else part for part in content]
    return mapping(message) | {"content": parts}
