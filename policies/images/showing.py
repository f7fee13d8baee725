"""Turns a record's images into the data URLs that a model is shown."""

import base64
from collections.abc import Sequence

from model_runtime.image_forms import MAX_IMAGES
from model_runtime.images import DATA_URL, ImageError
from policies.images.statuses import CROPPED, NO_DATA, READ, TOO_MANY, UNREADABLE, Shown, Sight
from policies.images.strips import cut_into_strips


def show(images: Sequence[str], sight: Sight, limit: int = MAX_IMAGES) -> Shown:
    """Each image is a data URL or bare base64. One that cannot be read costs only itself."""
    if sight != READ:
        return Shown([], sight)
    urls: list[str] = []
    faults = []
    for number, image in enumerate(dict.fromkeys(images)):
        if len(urls) >= limit or number >= 2 * MAX_IMAGES:
            faults.append(TOO_MANY)
            break
        try:
            if not (data := file_bytes(image)):
                faults.append(NO_DATA)
                continue
            strips = cut_into_strips(data, limit - len(urls))
        except ImageError:
            faults.append(UNREADABLE)
            continue
        urls += strips.urls
        if not strips.is_whole:
            faults.append(CROPPED)
    return Shown(urls, faults[0] if faults else READ)


def file_bytes(image: str) -> bytes:
    """Empty for a link, a path or a marker, none of which is followed. Takes either alphabet. Raises ImageError."""
    prefix = DATA_URL.match(image)
    if not prefix and any(sign in image[:2000] for sign in ".:["):
        return b""
    try:
        return base64.urlsafe_b64decode(image[prefix.end() if prefix else 0 :] + "==")
    except ValueError:
        raise ImageError("the image's base64 is broken") from None
