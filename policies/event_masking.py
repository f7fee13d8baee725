"""An agent event without its secrets, for showing to a person."""

from typing import Any

from policies.masking import mask_json, mask_secrets
from streams.agents.events import Event
from streams.agents.transcript import preview
from streams.agents.values import decoded, encoded

_TEXTS = ("command", "file_path", "url", "content", "content_preview", "approval_reason")


def mask_event(event: Event) -> Event:
    changes: dict[str, Any] = {name: mask_secrets(text) for name in _TEXTS if (text := getattr(event, name))}
    for name in ("tool_input", "tool_result"):
        if body := getattr(event, name):
            value = decoded(body)
            if (masked := mask_json(value, secrets_only=True)) != value:
                changes[name] = masked if value is body else encoded(masked)
    result = event.model_copy(update=changes)
    if event.content_preview_truncated and (result.content or result.tool_result or result.url):
        # The cut may have gone through a secret, whose start alone no pattern knows.
        result.content_preview = preview(result.text if result.content or result.tool_result else result.url)[0]
    return result
