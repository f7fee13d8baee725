"""The images among a message's parts, in the shapes of Anthropic, OpenAI, Google, MCP and the agents' own logs."""

from collections.abc import Iterable
from typing import Any

from streams.agents.values import string

TEXT_FIELDS = ("tool_result", "tool_input", "content", "command", "url", "file_path")
"""The fields of an event that may hold an image in base64. Its preview may hold the start of one."""
IMAGE_TYPES = ("image", "image_url", "input_image", "computer_screenshot")
GOOGLE_KEYS = ("inlineData", "inline_data", "fileData", "file_data")
_MEDIA_TYPE_KEYS = ("mimeType", "mime_type", "media_type", "mediaType", "mime")
_HOLDER_KEYS = ("source", "image_url", "file", "resource", *GOOGLE_KEYS)
_DATA_KEYS = ("data", "base64", "blob", "url", "uri", "image_url", "image", "content")


def images_in(parts: Iterable[Any]) -> tuple[str, ...]:
    """For each part that is an image: its base64, its data URL or its link, or else an empty string."""
    found: list[str] = []
    for part in parts:
        if type(part) is dict:
            holder = next((part[key] for key in _HOLDER_KEYS if type(part.get(key)) is dict), part)
            if part.get("type") in IMAGE_TYPES or string(holder, *_MEDIA_TYPE_KEYS).startswith("image/"):
                urls = part.get("image_urls")  # OpenHands has several in a part.
                found += map(str, urls) if type(urls) is list and urls else [string(holder, *_DATA_KEYS)]
    return tuple(found)
