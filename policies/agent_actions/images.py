"""Takes the images out of an event, so that its texts can be read and its images shown."""

import re
from typing import Any

from policies.images.finding import MASK, PLACEHOLDER, mask_images, take_images
from streams.agents.events import Event
from streams.agents.images import GOOGLE_KEYS, IMAGE_TYPES, TEXT_FIELDS, images_in
from streams.agents.unread import entries
from streams.agents.values import decoded, encoded

_PART = re.compile(rf'"type": ?"(?:{"|".join(IMAGE_TYPES)})"|"(?:{"|".join(GOOGLE_KEYS)})"')


def split_images(event: Event) -> tuple[Event, list[str]]:
    """The event with a placeholder for each image, and the images. One that the log only points to is empty."""
    images = list(event.images)
    changes = {"content_preview": mask_images(event.content_preview)}
    for name in TEXT_FIELDS:
        if text := getattr(event, name):
            changes[name], found = take_images(text)
            images += found
    if _PART.search(result := changes.get("tool_result", "")):
        images += ["" for _, part in entries([decoded(result)]) if _lacks_bytes(part)]
    is_changed = images or changes["content_preview"] != event.content_preview
    return event.model_copy(update=changes) if is_changed else event, images


def _lacks_bytes(part: Any) -> bool:
    """An image by its link, path or file id. A listing of files that gives their media types holds no image."""
    if type(part) is not dict or not (part.get("type") in IMAGE_TYPES or any(key in part for key in GOOGLE_KEYS)):
        return False
    return bool(images_in([part])) and not any(marker in encoded(part) for marker in (PLACEHOLDER, MASK))
