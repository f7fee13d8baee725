"""The values of the facts `screenshot` and `images`, which say what the model saw."""

from typing import Final, Literal, NamedTuple

IMAGES, SCREENSHOT = "images", "screenshot"
IMAGE_NOT_READ = "image_not_read"
"""The gap of a record whose fact `images` is anything but `read`."""

READ: Final = "read"
CROPPED = "cropped"
TOO_MANY = "too_many"
NOT_READ: Final = "not_read"
WITHHELD: Final = "withheld"
NO_DATA = "no_data"
UNREADABLE = "unreadable"
REFUSED = "refused"

UNSEEN = {
    NOT_READ: "the model that answered cannot see, or none was asked",
    WITHHELD: "images cannot be masked, so a hosted model gets them only with --send-images",
    NO_DATA: "the record has only a link, a path or an id",
    UNREADABLE: "broken, in another format or over a limit",
    REFUSED: "the model refused the request with them",
    TOO_MANY: "a request takes eight",
}
"""Why an image was not seen, for a summary."""
STATUSES = (READ, CROPPED, *UNSEEN)

Sight = Literal["read", "not_read", "withheld"]
"""What becomes of a sound image in a run: the model sees it, cannot see, or is on another machine."""


class Shown(NamedTuple):
    urls: list[str]
    status: str
    """`read`, or else the first reason why some of the images are not among the URLs."""
