"""A page's screenshot: the top of it goes to the model with the first window."""

from collections.abc import Iterator

from model_runtime.images import check_image, decode_image
from policies.images.showing import show
from policies.images.statuses import CROPPED, READ, UNREADABLE, Shown, Sight
from streams.pages.records import Page

_FAILURE_NOTICE = ("image/jpeg", 800, 600)


def show_screenshot(page: Page, sight: Sight) -> Shown:
    shown = show([page.screenshot or ""], sight, limit=1)
    if shown.status == READ and page.screenshot_cropped:
        return Shown(shown.urls, CROPPED)
    if shown.status == READ and _is_failure_notice(shown.urls[0]):
        return Shown([], UNREADABLE)
    return shown


def smaller_pages(page: Page) -> Iterator[Page]:
    """For a page that is too large for a topic: with only what the model would see, and then with no screenshot."""
    if page.screenshot:
        urls, status = show_screenshot(page, READ)
        if urls:
            yield page.model_copy(update={"screenshot": urls[0], "screenshot_cropped": status == CROPPED})
        yield page.model_copy(update={"screenshot": ""})


def _is_failure_notice(url: str) -> bool:
    """When Crawl4AI cannot take a screenshot, it sends its own error in white on black, which is not the page."""
    if check_image(url) != _FAILURE_NOTICE:
        return False
    return decode_image(url).crop((0, 300, 800, 600)).getbbox() is None
