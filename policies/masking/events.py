"""An agent event without its secrets and the bytes of its images, for showing to a person."""

from typing import Any

from policies.images.finding import MASK, mask_images
from policies.masking.text import kept_distinct, mask_json, mask_secrets
from streams.agents.events import Event, Evidence
from streams.agents.images import TEXT_FIELDS
from streams.agents.transcript import preview
from streams.agents.values import decoded, encoded

SAFE = frozenset({"record_type", "event_type", "source_type", "confidence"})
"""These take one of a few fixed words. Every other text is masked, so a new field is safe from the start."""
_BODIES = ("tool_input", "tool_result")
_WITH_IMAGES = (*TEXT_FIELDS, "content_preview")


def mask_body(text: str) -> str:
    """JSON is masked value by value: its escapes, and the commas of an argv, hide secrets from the patterns."""
    text = mask_images(text)
    value = decoded(text)
    masked = mask_json(value, secrets_only=True)
    if masked == value:
        return text
    return masked if value is text else encoded(masked)


def mask_event(event: Event) -> Event:
    changes = {name: _mask_field(name, value) for name, value in vars(event).items() if value and name not in SAFE}
    if event.is_call and event.content:  # A copy of an argument, such as a file's text, which may be JSON.
        changes["content"] = mask_body(event.content)
    result = event.model_copy(update=changes)
    held_secret = (result.content, result.tool_result) != (event.content, event.tool_result)
    is_cut = event.content_preview_truncated and (result.content or result.tool_result or result.url)
    if is_cut or (held_secret and event.content_preview):
        # A preview may be cut inside a secret, and has lost the lines and indentation that announce one.
        result.content_preview = preview(result.text if result.content or result.tool_result else result.url)[0]
    return result


def mask_event_images(event: Event) -> Event:
    """With a mark for each image, and nothing else masked."""
    changes = {name: mask_images(getattr(event, name)) for name in _WITH_IMAGES}
    return event.model_copy(update={**changes, "images": (MASK,) * len(event.images)})


def _mask_field(name: str, value: Any) -> Any:
    if name in _BODIES:
        return mask_body(value)
    if name == "images":
        return (MASK,) * len(value)
    if name in _WITH_IMAGES:
        value = mask_images(value)
    if isinstance(value, str):
        return kept_distinct(value, mask_secrets(value)) if name.endswith("_id") else mask_secrets(value)
    if isinstance(value, Evidence):
        return value.model_copy(update={name: _mask_field(name, part) for name, part in vars(value).items() if part})
    if isinstance(value, list):
        return [mask_secrets(item) for item in value]
    return mask_json(value, secrets_only=True) if isinstance(value, dict) else value
