"""One message of OpenAI's Chat or Responses API, Anthropic's or Google's. Most log formats wrap these."""

import re
from typing import Any

from streams.agents.outcomes import closing_exit_code
from streams.agents.tool_names import mcp_name
from streams.agents.transcript import Transcript
from streams.agents.unread import FIELDS, PARTS, holds_call, holds_text
from streams.agents.values import flag, integer, listed, mapping, pick, string

ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "gpt"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "environment", "observation", "ipython"), "tool"),
}
CALLS_AS_TEXT = "messages with a tool call written as text"
_TEXT = ("text", "input_text", "output_text", "refusal")
_MEDIA = (
    *("image", "image_url", "input_image", "input_audio", "audio", "document", "file", "input_file", "blob", "uri"),
    *("inlineData", "inline_data", "fileData", "file_data"),
)
_OPAQUE = (
    *("redacted_thinking", "compaction", "compaction_summary", "context_compaction", "ghost_snapshot"),
    *("thoughtSignature", "encrypted_content", "mcp_list_tools"),
)
_GOOGLE_CALLS = ("functionCall", "function_call", "executableCode")
_GOOGLE_RESULTS = ("functionResponse", "function_response", "codeExecutionResult")
_CALL_LISTS = ("tool_calls", "toolCalls", "function_call")
_KEYS_OF_A_CALL = ("arguments", "args", "input", "parameters", "action")
_MESSAGE_FIELDS = frozenset(
    ("role", "tool_call_id", "usage", "id", "type", "model", "stop_reason", "stop_sequence", *_CALL_LISTS)
)
_WITH_CONTENT, _WITH_PARTS = _MESSAGE_FIELDS | {"content"}, _MESSAGE_FIELDS | {"parts"}
_TEXT_FIELDS = frozenset(("type", "text", "content", "thinking", "signature", "summary", "encrypted_content"))
_RESULT_FIELDS = frozenset(
    ("type", "role", "tool_use_id", "is_error", "content", "output", "response", "result", "tools", "artifact")
)
_CALL_MARK = re.compile(r"<(?:tool_call>|function=|invoke |\|python_tag\|>)|\[TOOL_CALLS]")


def read_message(transcript: Transcript, message: dict[str, Any], **result: Any) -> None:
    """`result` is what the surrounding record knows of this message's tool result."""
    name = string(message, "role") or (kind if (kind := string(message, "type")) in ROLES else "")
    if not name:
        read_part(transcript, "assistant", message, {}, result)
        return
    role, speaker = ROLES.get(name.lower()), {}
    if role is None:  # A team of agents names its members here.
        transcript.log.coverage.gap("roles read as assistant", name)
        role, speaker = "assistant", {"sub_agent": name}
    content = pick(message, "content", "parts", "refusal")
    parts = content if isinstance(content, list) else [content]
    if role == "tool" and not any(_is_result(string(part, "type")) for part in parts if type(part) is dict):
        _read_tool_message(transcript, message, content)
        return

    if thought := pick(message, "reasoning_content", "reasoning"):
        transcript.say("reasoning", thought, **speaker)
    for part in parts:
        if isinstance(part, dict):
            read_part(transcript, role, part, speaker, result)
        else:
            _say(transcript, role, part, speaker)
    known = _WITH_PARTS if message.get("content") is None else _WITH_CONTENT
    if content is not None and known.issuperset(message) and message.keys().isdisjoint(_CALL_LISTS):
        return
    calls = [call for key in message if key in _CALL_LISTS for call in listed(message[key])]
    if role == "assistant" and content is None and not (calls or thought):  # Then it is all in fields unknown here.
        others = {
            key: value for key, value in message.items() if key not in _MESSAGE_FIELDS and holds_text({key: value})
        }
        if others:
            transcript.unread(FIELDS, next(iter(others)), others)
            return
    transcript.check_other_fields(message, known)
    for _, call in transcript.log.objects(calls, "tool_calls"):
        inner = mapping(pick(call, "function", "custom"))
        _call(transcript, string(inner or call, "name", "function"), inner or call, string(call, "id"))


def read_part(
    transcript: Transcript, role: str, part: dict[str, Any], speaker: dict[str, str], result: dict[str, Any]
) -> None:
    """A block of a message's content, or an item of the Responses API."""
    kind = string(part, "type") or _untyped_kind(part)
    if kind in _TEXT:
        text = pick(part, "text", "content", "refusal")
        _say(transcript, "reasoning" if part.get("thought") is True else role, text, speaker)
        transcript.check_other_fields(part, _TEXT_FIELDS)
    elif kind in ("thinking", "reasoning"):
        thought = part.get("thinking") or part.get("summary") or pick(part, "content", "text")
        transcript.say("reasoning", thought, **speaker)
        transcript.check_other_fields(part, _TEXT_FIELDS)
    elif "type" not in part and (kind in _GOOGLE_CALLS or kind in _GOOGLE_RESULTS):
        with transcript.extra():
            _read_google_part(transcript, kind, part, result)
    elif _is_result(kind):
        call_id = string(part, "tool_use_id", "call_id", "tool_call_id", "id")
        stated = {"failed": flag(part["is_error"])} if "is_error" in part else {}
        transcript.result(call_id, pick(part, "content", "output", "response", "result", "tools"), **result | stated)
    elif kind.endswith(("tool_use", "_call")):
        call_id = string(part, "call_id", "id")
        _call(transcript, string(part, "name") or kind.removesuffix("_call"), part, call_id)
        if pick(part, "output", "error") is not None:  # A hosted tool's item holds its result too.
            transcript.result(call_id, part.get("error") or part.get("output"), failed=bool(part.get("error")))
    elif kind in _MEDIA:
        transcript.log.coverage.gap("attachments left out", kind)
        transcript.attach([part])
    elif kind not in _OPAQUE:
        transcript.unknown(PARTS, kind, part)


def _untyped_kind(part: dict[str, Any]) -> str:
    """Google's parts have no `type`, and are told by their one main key."""
    if "text" in part:
        return "text"
    return next((key for key in part if key not in ("thought", "thoughtSignature")), "thoughtSignature")


def _read_tool_message(transcript: Transcript, message: dict[str, Any], content: Any) -> None:
    failed = True if message.get("error") or message.get("status") == "error" else flag(message.get("is_error"))
    output = content or message.get("error") or content  # An empty result is still a result.
    call_id = string(message, "tool_call_id", "call_id")
    transcript.result(call_id, output, failed=failed, exit_code=integer(message.get("exit_code")))
    if not transcript.calls:  # Some logs keep a call only in its result's message.
        transcript.check_other_fields(message, _RESULT_FIELDS)


def _read_google_part(transcript: Transcript, kind: str, part: dict[str, Any], result: dict[str, Any]) -> None:
    body = mapping(part[kind])
    if kind == "executableCode":
        transcript.call("python", body or part[kind])
    elif kind in _GOOGLE_CALLS:
        transcript.call(transcript.reader.tool_name(string(body, "name")), body.get("args"), string(body, "id"))
    else:
        response = mapping(body.get("response")) or body
        output = pick(response, "error", "output")
        failed, exit_code = bool(response.get("error")) or result.get("failed"), closing_exit_code(output)
        transcript.result(
            string(body, "id"), response if output is None else output, failed=failed, exit_code=exit_code
        )
        if "parts" in body:
            transcript.attach(listed(body["parts"]))
    transcript.check_other_fields(part, frozenset([kind]))


def _is_result(kind: str) -> bool:
    return kind.endswith(("tool_result", "_call_output", "tool_call_response", "tool_search_output"))


def _say(transcript: Transcript, role: str, content: Any, speaker: dict[str, str]) -> None:
    if role == "tool":
        transcript.result("", content)
        return
    transcript.say(role, content, **speaker)
    if role == "assistant" and isinstance(content, str) and is_call_as_text(content):
        transcript.unread(CALLS_AS_TEXT, "", content)


def is_call_as_text(text: str) -> bool:
    """In a chat template's marks, or as JSON that is the whole message."""
    return bool(_CALL_MARK.search(text)) or (text.endswith(("}", "]", '"', "\n")) and holds_call(text))


def _call(transcript: Transcript, name: str, call: dict[str, Any], call_id: str) -> None:
    namespace = string(call, "namespace")
    server = namespace[5:].removesuffix("__") if namespace.startswith("mcp__") else ""
    server = server or string(call, "server_name", "server_label")
    arguments = {"operation": call["operation"]} if "operation" in call else pick(call, *_KEYS_OF_A_CALL)
    if arguments is None and isinstance(call.get("code"), str):  # The Responses API's code interpreter.
        arguments = {"code": call["code"]}
    mcp = {"mcp_server": server, "mcp_tool": name} if server else {}
    transcript.call(mcp_name(server, name) if server else name, arguments, call_id, **mcp)
