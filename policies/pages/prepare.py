"""All the work on a page that needs no model. It runs in the extraction processes, which never import torch."""

import hashlib
from bisect import bisect_left, bisect_right
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from policies.conditions import Fact
from policies.images.finding import mask_images
from policies.images.statuses import NOT_READ, SCREENSHOT, Shown, Sight
from policies.judging import TOO_LONG
from policies.masking.text import Masked, apply_masks, find_personal, mask, mask_id, mask_json
from policies.pages.screenshots import show_screenshot
from policies.pages.state import page_states, page_texts
from policies.policy import Policy
from policies.sites.names import SITE_FACTS, site_facts
from streams.messages import Message, Source
from streams.pages.extract import Extractor, TextFormat, extract
from streams.pages.fields import PageFormat, parse_page
from streams.pages.records import Extracted, Fetched, Page
from streams.pages.text.markdown import link_makers, link_targets, same_words

TRUNCATED = "truncated"
BAD_ENCODING = "bad_encoding"
MANY_TAGS = 100_000
"""Past this Resiliparse reads the page: trafilatura's time grows with the square of the paragraphs."""
WARM_UP: Message | Fetched = Fetched(
    Page(
        url="https://example.org/",
        html="<html><body><p>Enough text to load the extractor, the language model and the plan for 030 1234 5678.",
    ),
    {},
)


class Prepared(NamedTuple):
    id: str
    source: Source
    states: list[dict[str, Any]]
    """Empty if the facts alone settle the page."""
    uncut_texts: dict[str, str]
    """The texts of a page of several windows, whole. Empty for any other page."""
    facts: dict[str, Fact]
    masked_facts: dict[str, Fact]
    gaps: list[str]
    title: str
    body: Masked
    fields: dict[str, Any]
    """The fields of the verdict that no answer changes."""
    screenshot: Shown | None = None

    @property
    def images(self) -> list[str]:
        return self.screenshot.urls if self.screenshot else []


@dataclass(frozen=True)
class Preparer:
    policy: Policy
    page_format: PageFormat
    extractor: Extractor
    later_windows: bool
    """The model answers safety questions. A student that answers none reads no later window and no hidden text."""
    text_format: TextFormat = "plain"
    sight: Sight = NOT_READ

    def __call__(self, item: Message | Fetched) -> Prepared:
        page = parse_page(item, self.page_format)
        if page.text:  # A crawler's Markdown holds the page's inline images, which extraction from HTML leaves out.
            page = page.model_copy(update={"text": mask_images(page.text)})
        facts = fetch_facts(page)
        if "url" not in self.policy.tested_site_facts:
            del facts["url"]  # The verdict has it already.
        if self.policy.blocks(facts):
            extracted = Extracted()
        else:
            extracted = self._extract(page, facts)
            facts |= content_facts(extracted)
        screenshot = None
        if page.screenshot is not None:
            screenshot = show_screenshot(page, NOT_READ if self.policy.settled_by(facts) else self.sight)
            facts[SCREENSHOT] = screenshot.status
        states = [] if self.policy.settled_by(facts) else page_states(page, extracted, self.policy)
        limit = self.policy.reading.max_windows
        gaps = {
            TOO_LONG: len(states) > limit,
            TRUNCATED: facts[TRUNCATED],
            BAD_ENCODING: extracted.bad_encoding and bool(states),  # A policy with no rule for it must not keep it.
        }
        types = self.policy.mask
        return Prepared(
            id=mask_id(page.id or ""),
            source=masked_source(page.id, item.source) if isinstance(item, Fetched) else item.source,
            states=states[: limit if self.later_windows else 1],
            uncut_texts=page_texts(extracted) if len(states) > 1 else {},
            facts=facts,
            masked_facts={name: mask(str(facts[name]), types) for name in self._facts_to_mask() if facts.get(name)},
            gaps=[gap for gap, present in gaps.items() if present],
            title=mask(extracted.title, types),
            body=masked_body(extracted, types),
            fields={
                "url": page.url and mask(page.url, types),
                "url_sha256": page.url and sha256(page.url),
                "canonical_url": extracted.canonical_url and mask(extracted.canonical_url, types),
                "fetched_at": page.fetched_at,
                "published_date": extracted.published_date,
                "text_format": "markdown" if extracted.markdown else "plain",
                "language": extracted.language,
                "language_confidence": extracted.language_confidence,
                "noindex": extracted.opt_outs.noindex,
                "producer": mask_json(page.producer, types=types),
            },
            screenshot=screenshot,
        )

    def _facts_to_mask(self) -> tuple[str, ...]:
        return SITE_FACTS if "ip_address" in self.policy.mask else ("url",)

    def _extract(self, page: Page, facts: dict[str, Fact]) -> Extracted:
        """No model reads a page that its fetch settles, so its verdict gets the main text that costs least."""
        if self.policy.settled_by(facts):
            extracted = extract(page, "resiliparse", self.text_format, with_hidden=False)
            if self.policy.settled_by(facts | content_facts(extracted)):  # An earlier rule may test the content.
                return extracted
        has_many_tags = self.extractor == "trafilatura" and (page.html or "").count("<") > MANY_TAGS
        extractor = "resiliparse" if has_many_tags else self.extractor
        return extract(page, extractor, self.text_format, with_hidden=self.later_windows or not self.policy.safety)


def masked_body(extracted: Extracted, types: Collection[str]) -> Masked:
    """Values are found in the plain text, where no markup can part one from its name, and masked in either format."""
    found = find_personal(extracted.text, types)
    markdown = extracted.markdown
    if markdown is None:
        return apply_masks(extracted.text, found)
    places = same_words(extracted.text, markdown, [(span.start, span.end) for span in found])
    found = [span._replace(start=start, end=end) for span, (start, end) in zip(found, places, strict=True) if end]
    escapes = link_makers(markdown, [(span.start, span.end) for span in found])
    for offset, target in link_targets(markdown):
        in_target = find_personal(target, types)
        found += [span._replace(start=offset + span.start, end=offset + span.end) for span in in_target]
    text = "\\".join(markdown.text[start:end] for start, end in pairwise([0, *escapes, len(markdown.text)]))
    moved = [
        span._replace(
            start=span.start + bisect_right(escapes, span.start), end=span.end + bisect_left(escapes, span.end)
        )
        for span in found
    ]
    return apply_masks(text, moved)


def fetch_facts(page: Page) -> dict[str, Fact]:
    return {
        **site_facts(page.url),
        "status": page.status,
        "fetch_failed": page.fetch_failed,
        TRUNCATED: page.truncated or page.status == 206,
    }


def content_facts(extracted: Extracted) -> dict[str, Fact]:
    return {
        "has_text": bool(extracted.text.strip()),
        "chars": len(extracted.text),
        "language": extracted.language,
        "language_confidence": extracted.language_confidence,
        **extracted.opt_outs._asdict(),
        "opted_out": any(extracted.opt_outs),
        "needs_browser": extracted.needs_browser,
        "paywalled": extracted.paywalled,
        BAD_ENCODING: extracted.bad_encoding,
    }


def masked_source(identifier: str | None, source: Source) -> Source:
    """A saved page's path is its id, and wget puts the URL's query in it."""
    return source | {"path": mask_id(identifier)} if identifier and source.get("path") == identifier else source


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
