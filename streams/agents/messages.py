"""One message of OpenAI's Chat or Responses API or of Anthropic's. Several log formats are wrappers around these."""

import re
from typing import Any

from streams.agents.transcript import Transcript
from streams.agents.values import flag, integer, listed, mapping, pick, string, text_of

ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "gpt"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "environment", "observation", "ipython"), "tool"),
}
_TEXT = ("text", "input_text", "output_text", "refusal")
_MEDIA = ("image", "image_url", "input_image", "input_audio", "audio", "document", "file", "input_file", "blob", "uri")
_OPAQUE = ("redacted_thinking", "compaction", "compaction_summary", "context_compaction", "ghost_snapshot")
_CALL_LISTS = {"tool_calls", "toolCalls", "function_call"}
_PLAIN_FIELDS = {"role", "content", "parts", "tool_call_id", "usage", "id", "type", "model", "stop_reason"}
_CALL_LIKE = re.compile(r'^(?:\w*tool|\w*call|action|command)|"(?:tool_calls|function_call)":[\[{]\W*\w', re.IGNORECASE)
_KEYS_OF_A_CALL = ("arguments", "args", "input", "parameters", "action")


def read_message(transcript: Transcript, message: dict[str, Any], **result: Any) -> None:
    """`result` is what the surrounding record knows of this message's tool result."""
    kind = string(message, "type")
    name = string(message, "role") or (kind if kind in ROLES else "")
    if not name:
        _read_part(transcript, "assistant", message, {}, result)
        return
    role, speaker = ROLES.get(name.lower()), {}
    if role is None:  # A team of agents names its members here.
        transcript.reader.gap("roles read as assistant", name)
        role, speaker = "assistant", {"sub_agent": name}
    content = pick(message, "content", "parts", "refusal")
    parts = content if isinstance(content, list) else [content]
    if role == "tool" and not any(_is_result(string(part, "type")) for part in parts if type(part) is dict):
        failed = True if message.get("error") or message.get("status") == "error" else flag(message.get("is_error"))
        output = content or message.get("error") or content  # An empty result is still a result.
        code = integer(message.get("exit_code"))
        transcript.result(string(message, "tool_call_id", "call_id"), output, failed=failed, exit_code=code)
        return

    transcript.say("reasoning", pick(message, "reasoning_content", "reasoning"), **speaker)
    for part in parts:
        if isinstance(part, dict):
            _read_part(transcript, role, part, speaker, result)
        else:
            _say(transcript, role, part, speaker)
    for key in message.keys() - _CALL_LISTS - _PLAIN_FIELDS:
        if message[key] and _CALL_LIKE.search(key if type(message[key]) is str else f"{key} {text_of(message[key])}"):
            transcript.reader.gap("message fields that may hold tool calls", key)
    calls = [call for key in message if key in _CALL_LISTS for call in listed(message[key])]
    for _, call in transcript.reader.objects(calls, "tool_calls"):
        inner = mapping(pick(call, "function", "custom"))
        _call(transcript, string(inner or call, "name", "function"), inner or call, string(call, "id"))


def _read_part(
    transcript: Transcript, role: str, part: dict[str, Any], speaker: dict[str, str], result: dict[str, Any]
) -> None:
    """A block of a message's content, or an item of the Responses API."""
    kind = string(part, "type") or ("text" if "text" in part else next(iter(part), ""))
    if kind in _TEXT:
        _say(transcript, role, pick(part, "text", "content", "refusal"), speaker)
    elif kind in ("thinking", "reasoning"):
        thought = part.get("thinking") or part.get("summary") or pick(part, "content", "text")
        transcript.say("reasoning", thought, **speaker)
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
        transcript.reader.gap("attachments left out", kind)
    elif kind not in _OPAQUE:
        transcript.reader.gap("unknown message parts", kind)


def _is_result(kind: str) -> bool:
    return kind.endswith(("tool_result", "_call_output", "tool_call_response", "tool_search_output"))


def _say(transcript: Transcript, role: str, content: Any, speaker: dict[str, str]) -> None:
    if role == "tool":
        transcript.result("", content)
        return
    transcript.say(role, content, **speaker)
    if role == "assistant" and any(mark in text_of(content) for mark in ("<tool_call>", "<function=", "<invoke ")):
        transcript.reader.gap("messages with a tool call written as text")


def _call(transcript: Transcript, name: str, call: dict[str, Any], call_id: str) -> None:
    namespace = string(call, "namespace")
    server = namespace[5:].removesuffix("__") if namespace.startswith("mcp__") else ""
    server = server or string(call, "server_name", "server_label")
    arguments = {"operation": call["operation"]} if "operation" in call else pick(call, *_KEYS_OF_A_CALL)
    mcp = {"mcp_server": server, "mcp_tool": name} if server else {}
    transcript.call(f"mcp__{server}__{name}" if server else name, arguments, call_id, **mcp)
