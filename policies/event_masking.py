"""An agent event without its secrets, for showing to a person."""

from functools import lru_cache
from typing import Any

from policies.masking import mask_secrets
from streams.agents.events import Event
from streams.agents.transcript import preview
from streams.agents.values import decoded, encoded

_TEXTS = ("command", "file_path", "url", "content", "content_preview", "approval_reason")
_mask_short = lru_cache(1024)(mask_secrets)


def mask_event(event: Event) -> Event:
    changes: dict[str, Any] = {name: _mask(text) for name in _TEXTS if (text := getattr(event, name))}
    for name in ("tool_input", "tool_result"):
        if body := getattr(event, name):
            value = decoded(body)
            if (masked := _mask_value(value)) != value:
                changes[name] = masked if value is body else encoded(masked)
    result = event.model_copy(update=changes)
    if event.content_preview_truncated and (result.content or result.tool_result or result.url):
        # The cut may have gone through a secret, whose start alone no pattern knows.
        result.content_preview = preview(result.text if result.content or result.tool_result else result.url)[0]
    return result


def _mask_value(value: Any, name: str = "") -> Any:
    """Strings are masked as they read, not as JSON escapes them. A value can also be a secret by its key's name."""
    if isinstance(value, dict):
        return {_mask(key): _mask_value(item, key) for key, item in value.items()}
    if isinstance(value, list):
        items = [_mask_value(item, name) for item in value]
        if items and all(isinstance(item, str) for item in items):
            line = " ".join(items)  # In an argv, the word before says that the next is a password.
            masked = _mask(line)
            return items if masked == line else [masked]
        return items
    masked = _mask(value) if isinstance(value, str) else value
    if name and masked == value and type(value) in (str, int):
        field = f'"{name}": "{str(value)[:200]}"'
        return value if _mask(field) == field else "[SECRET]"
    return masked


def _mask(text: str) -> str:
    """Keys recur in every event, and a command is in two fields."""
    return _mask_short(text) if len(text) < 2000 else mask_secrets(text)
