"""What a page's owner asks of crawlers, in its headers or its markup."""

import re

from resiliparse.parse.html import HTMLTree

from streams.pages.layout import select
from streams.pages.records import OptOuts, Page

# The directive `none` means noindex, but the value in `max-image-preview:none` does not.
NOINDEX = re.compile(r"(?:^|,)\s{0,9}(?:[\w-]{1,40}(?<!-preview):\s{0,9})?none\b|\bnoindex\b", re.IGNORECASE)
NOAI = re.compile(r"\bnoai\b", re.IGNORECASE)
META_TAGS = 'meta[content]:is([name="robots" i], [name="tdm-reservation" i])'


def opt_outs(page: Page, tree: HTMLTree | None = None) -> OptOuts:
    robots, reservations = [page.robots or ""], []
    for tag in select(tree, META_TAGS) if tree else ():
        if tag["name"].lower() == "robots":
            robots.append(tag["content"])
        else:
            reservations.append(tag["content"])
    # Of robots directives the strictest holds. In TDMRep the markup supersedes the header.
    values = _reservation_values(",".join(reservations)) or _reservation_values(page.tdm_reservation or "")
    return OptOuts(
        noindex=any(map(NOINDEX.search, robots)),
        noai=any(map(NOAI.search, robots)),
        tdm_reserved="1" in values,
    )


def _reservation_values(written: str) -> set[str]:
    """TDMRep knows 0 and 1, and takes any other value as unset."""
    return {value.strip() for value in written.split(",")} & {"0", "1"}
