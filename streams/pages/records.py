"""A page as it was fetched, and what extraction finds in it."""

from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue

from streams.messages import Source
from streams.pages.times import utc_time


class Page(BaseModel):
    """One fetch, decoded. It has `html`, or `text` alone, or neither if the fetch brought no body."""

    model_config = ConfigDict(use_attribute_docstrings=True, hide_input_in_errors=True)

    id: str | None = None
    url: str | None = None
    status: int | None = None
    content_type: str | None = None
    html: str | None = None
    text: str | None = None
    fetched_at: Annotated[str | None, BeforeValidator(utc_time)] = None
    """When the page was fetched, in UTC, such as 2024-05-18T01:58:10Z. A value that is no time is left out."""
    robots: str | None = None
    """The X-Robots-Tag header."""
    tdm_reservation: str | None = None
    """The TDM-Reservation header."""
    truncated: bool = False
    """The crawler stored only the start of the body."""
    fetch_failed: bool = False
    """The crawler reports that the fetch did not succeed."""
    screenshot: str | None = Field(default=None, repr=False)
    """A PNG, JPEG or WebP image, in base64 or as a data URL. A link or a path is never followed."""
    screenshot_cropped: bool = False
    """`tamis submit` kept only its top, to fit the topic."""
    producer: dict[str, JsonValue] = {}
    """The producer's own identifiers, passed through to the verdict."""


class Fetched(NamedTuple):
    """A page that needs no field mapping, as a WARC record or an HTML file gives it."""

    page: Page
    source: Source


class OptOuts(NamedTuple):
    noindex: bool = False
    noai: bool = False
    tdm_reserved: bool = False
    """The rights to text and data mining are reserved, by the W3C's TDMRep."""


class Markdown(NamedTuple):
    text: str
    markup: list[tuple[int, int]]
    """The start and end of each piece that the plain text does not have, such as `## ` or a link's target."""


@dataclass(frozen=True, slots=True)
class Extracted:
    title: str = ""
    text: str = ""
    """The main text."""
    markdown: Markdown | None = None
    """The same words as Markdown, if that was asked for and the page has HTML."""
    visible_text: str = ""
    """All that a visitor would see, `<noscript>` included."""
    hidden_text: str = ""
    """Words that a visitor would not see and an agent might read: hidden elements and comments."""
    language: str | None = None
    language_confidence: float | None = None
    opt_outs: OptOuts = field(default_factory=OptOuts)
    needs_browser: bool = False
    """The page is a shell, whose content a script would bring."""
    paywalled: bool = False
    """The text is the start of an article, and a paywall withholds the rest."""
    bad_encoding: bool = False
    """The bytes were decoded in the wrong charset, so that much of the text is replacement characters."""
    canonical_url: str | None = None
    published_date: str | None = None
    layout: dict[str, float] = field(default_factory=dict)
    """A few named counts, such as the share of text inside links."""
