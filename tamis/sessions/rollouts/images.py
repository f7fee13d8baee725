"""Chooses the images that go with a part of a rollout."""

from collections.abc import Iterable

from model_runtime.image_forms import MAX_IMAGES, image_label
from policies.images.showing import show
from policies.images.statuses import READ, Shown, Sight
from tamis.sessions.fitting import Fitted


def show_steps(fitted: Fitted, positions: Iterable[int], sight: Sight) -> Shown | None:
    """The images of these steps, in the log's order, or None if they have none. Gives the steps their captions.

    Where there are too many, the steps that come first in `positions` keep theirs.
    """
    steps = fitted.rollout.steps
    urls: dict[int, list[str]] = {}
    statuses = []
    for at in dict.fromkeys(at for at in positions if steps[at].images):
        room = MAX_IMAGES - sum(map(len, urls.values())) if at in fitted.texts else 0
        urls[at], status = show(steps[at].images, sight, room)
        statuses.append(status)
    if not statuses:
        return None
    ordered: list[str] = []
    for at in sorted(at for at in urls if urls[at]):
        numbers = range(len(ordered) + 1, len(ordered) + len(urls[at]) + 1)
        fitted.captions[at] = f" with {' '.join(map(image_label, numbers))}"
        ordered += urls[at]
    return Shown(ordered, next((status for status in statuses if status != READ), READ))
