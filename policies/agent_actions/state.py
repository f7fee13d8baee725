"""What the model is shown of an event."""

from typing import Any

from streams.agents.events import Event
from streams.agents.values import decoded, text_of

_ABOUT = ("event", "tool", "exit_code")


def event_state(event: Event) -> dict[str, Any]:
    """Each text once. Ids and times are left out, so that the cache answers for an action that recurs."""
    named = {"command": event.command, "file_path": event.file_path, "url": event.url}
    arguments = event.arguments
    if isinstance(arguments, dict):
        arguments = {name: value for name, value in arguments.items() if value not in named.values()}
    content = {
        **named,
        "arguments": arguments,
        "text": _content(event) or _preview(event),
        "result": text_of(decoded(event.tool_result)),
        "approval_reason": event.approval_reason,
    }
    tool = event.tool_name or "/".join(filter(None, [event.mcp_server, event.mcp_tool]))
    state = {"event": event.event_type, "tool": tool, "exit_code": event.exit_code} | content
    return {name: value for name, value in state.items() if value not in (None, "", {})}


def has_content(event: Event, state: dict[str, Any]) -> bool:
    """A call is worth a question even with no arguments: its name says what it does."""
    return event.is_call or any(name not in _ABOUT for name in state)


def event_gaps(event: Event) -> list[str]:
    """What the log itself left out, as numbat's does by default."""
    cut = (event.content_truncated and not event.is_call) or event.tool_input_truncated or event.tool_result_truncated
    absent = (
        event.content_omitted
        or (event.is_result and not event.tool_result)
        or (event.event_type in ("tool.call", "file.write") and not event.tool_input)
        or (event.event_type == "command.exec" and not (event.command or event.tool_input))
    )
    gaps = {
        "cut_in_log": cut or (event.content_preview_truncated and _preview(event)),
        "not_in_log": absent,
    }
    return [gap for gap, found in gaps.items() if found]


def _content(event: Event) -> str:
    """A call's content is a copy of one of its arguments."""
    return "" if event.is_call and event.tool_input else event.content


def _preview(event: Event) -> str:
    """The preview, where it is all that the log holds."""
    whole = event.content or event.tool_result or event.tool_input or event.url or event.command
    return "" if whole else event.content_preview
