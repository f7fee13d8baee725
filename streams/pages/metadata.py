"""What a page's markup declares about it: its canonical URL, the base of its links and the day it was published."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime
from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit

import orjson
from resiliparse.parse.html import ElementNode, HTMLTree

from streams.pages.layout import select
from streams.pages.times import YEARS, utc_time

MAX_URL_CHARS = 2_048
DATE_NAMES = {
    *("article:published_time", "og:published_time", "og:article:published_time", "datepublished", "pubdate"),
    *("publishdate", "publish_date", "publish-date", "publication_date", "published_time", "parsely-pub-date"),
    *("sailthru.date", "citation_publication_date", "citation_date", "dc.date.issued", "dcterms.issued"),
}
VAGUE_DATE_NAMES = {"date", "dc.date"}
"""These may be the day of a change, so they come last."""
DATED_METAS = (
    'meta[content]:is([property*="publ" i], [property*="date" i], [property*="issued" i], '
    '[name*="publ" i], [name*="date" i], [name*="issued" i])'
)
JSON_LD = 'script[type="application/ld+json"]'
DATED_ELEMENTS = '[itemprop~="datePublished"], time[pubdate], time.published, time.dt-published'
OTHER_WORKS = 'aside, [itemprop~="review"], [itemprop~="comment"], [itemtype$="Review"], [itemtype$="Comment"]'
OTHER_TYPES = ("Review", "Comment", "ImageObject", "WebSite", "Organization", "Person")
SPELLED_DAYS = ("%B %d, %Y", "%b %d, %Y", "%d %B %Y", "%d %b %Y")
YEAR_FIRST = re.compile(r"\s{0,9}(?=\d{8}|\d{4}[-/.]\d\d?[-/.])(\d{4})[-/.]?(\d\d?)[-/.]?(\d\d?)(?!\d)")


class Metadata(NamedTuple):
    canonical_url: str | None
    base_url: str | None
    published_date: str | None


def read_metadata(tree: HTMLTree, url: str | None) -> Metadata:
    """Only declarations count. A date in the text may be an event's, and a search for one is slow."""
    nodes = select(tree, f'base[href], link[rel~="canonical" i][href], {DATED_METAS}, {JSON_LD}, {DATED_ELEMENTS}')
    by_tag: dict[str | None, list[ElementNode]] = {"base": [], "link": [], "meta": [], "script": [], None: []}
    for node in nodes:
        by_tag.get(node.tag, by_tag[None]).append(node)
    base = next((web_url(node["href"], url) for node in by_tag["base"]), None) or url
    canonical = next((web_url(node["href"], base) for node in by_tag["link"]), None)
    dates = map(_day, _declared_dates(by_tag["meta"], by_tag["script"], by_tag[None]))
    return Metadata(canonical, web_url(base or "", None) or canonical, next(filter(None, dates), None))


def web_url(reference: str, base: str | None) -> str | None:
    """The absolute form, or None unless that is an http or https address."""
    try:
        absolute = urljoin(base or "", reference.strip())
        parts = urlsplit(absolute)
    except ValueError:
        return None
    return absolute if parts.scheme in ("http", "https") and parts.netloc and len(absolute) <= MAX_URL_CHARS else None


def _declared_dates(metas: list[ElementNode], scripts: list[ElementNode], others: list[ElementNode]) -> Iterator[Any]:
    for meta in metas:
        if _name(meta) in DATE_NAMES:
            yield meta["content"]
    for script in scripts:
        if "datePublished" in (source := script.text or ""):
            yield from (item.get("datePublished") for item in _described_items(source))
    dated = [meta for meta in metas if meta.getattr("itemprop") == "datePublished"] + others
    for node in dated:
        if node.closest(OTHER_WORKS) is None:
            yield node.getattr("content") or node.getattr("datetime") or node.text
    yield from (meta["content"] for meta in metas if _name(meta) in VAGUE_DATE_NAMES)


def _name(meta: ElementNode) -> str:
    return (meta.getattr("property") or meta.getattr("name") or "").lower()


def _described_items(source: str) -> list[dict[str, Any]]:
    """The items that stand for the page itself. Those nested deeper are its reviews, or other pages."""
    try:
        items = _objects(orjson.loads(source.replace("\n", " ").replace("\t", " ")))  # Sites leave these in strings.
    except orjson.JSONDecodeError:
        return []
    for key in ("@graph", "mainEntity"):
        items += [inner for item in items for inner in _objects(item.get(key))]
    return [item for item in items if item.get("@type") not in OTHER_TYPES]


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def _day(written: Any) -> str | None:
    """The day as the page gives it, in the publisher's own time zone."""
    if not isinstance(written, str):
        return None
    if match := YEAR_FIRST.match(written):
        try:
            day = date(*map(int, match.groups()))
        except ValueError:
            return None
        return day.isoformat() if day.year in YEARS else None
    for form in SPELLED_DAYS:
        with suppress(ValueError):
            return _day(datetime.strptime(written.strip(), form).date().isoformat())
    moment = utc_time(written)
    return moment and moment[:10]
