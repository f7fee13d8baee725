"""Takes the images out of an event, so that its texts can be read and its images shown."""

from policies.images.finding import PLACEHOLDER, absent_images, mask_images, take_images
from streams.agents.events import Event
from streams.agents.images import TEXT_FIELDS


def split_images(event: Event) -> tuple[Event, list[str]]:
    """The event with a placeholder for each image, and the images. One that the log only points to is empty."""
    images = list(event.images)
    changes = {"content_preview": mask_images(event.content_preview)}
    for name in TEXT_FIELDS:
        if text := getattr(event, name):
            # A URL is copied from the arguments, where its part may be all that says it is an image.
            changes[name], found = (PLACEHOLDER, []) if text in images else take_images(text)
            images += found
    images += absent_images(changes.get("tool_result", ""))
    is_changed = images or changes["content_preview"] != event.content_preview
    return event.model_copy(update=changes) if is_changed else event, images
