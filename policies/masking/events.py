"""An agent event without its secrets, for showing to a person."""

from policies.masking.text import mask_json, mask_secrets
from streams.agents.events import Event
from streams.agents.transcript import preview
from streams.agents.values import decoded, encoded

_TEXTS = ("command", "file_path", "url", "content", "content_preview", "approval_reason")
_BODIES = ("tool_input", "tool_result")


def mask_body(text: str) -> str:
    """JSON is masked value by value: its escapes, and the commas of an argv, hide secrets from the patterns."""
    value = decoded(text)
    masked = mask_json(value, secrets_only=True)
    if masked == value:
        return text
    return masked if value is text else encoded(masked)


def mask_event(event: Event) -> Event:
    changes = {name: mask_secrets(text) for name in _TEXTS if (text := getattr(event, name))}
    changes |= {name: mask_body(text) for name in _BODIES if (text := getattr(event, name))}
    result = event.model_copy(update=changes)
    if event.content_preview_truncated and (result.content or result.tool_result or result.url):
        # The cut may have gone through a secret, whose start alone no pattern knows.
        result.content_preview = preview(result.text if result.content or result.tool_result else result.url)[0]
    return result
