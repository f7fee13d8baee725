"""What Tamis says of one page."""

from typing import Literal

from pydantic import BaseModel, Field, JsonValue

from policies.judging import RecordVerdict


class Pii(BaseModel):
    """A marker in the masked text, at `text[start:end]`, counted in code points."""

    type: str
    start: int
    end: int
    score: float


class Passage(BaseModel):
    """Text that made a safety question stop the page, masked."""

    question: str
    part: str = Field(description="Where the model read it, such as `text` or `hidden_text`.")
    text: str


class Verdict(RecordVerdict):
    """`policy.decide(answers, facts, gaps, located)` gives `action` and `reasons` again, with no model."""

    id: str = Field(description="The record's id. One that held personal data is masked, and ends in a hash.")
    url: str | None = Field(description="With credentials, tokens and personal data masked.")
    canonical_url: str | None = Field(default=None, description="As the page declares it, absolute and masked.")
    fetched_at: str | None = Field(default=None, description="In UTC, such as 2024-05-18T01:58:10Z.")
    published_date: str | None = Field(default=None, description="As the page declares it, such as 2024-03-01.")
    action: Literal["keep", "keep_unchecked", "drop", "retry", "review"]
    title: str
    text: str = Field(description="The main text, masked.")
    text_format: Literal["plain", "markdown"] = "plain"
    pii: list[Pii]
    passages: list[Passage] = Field(default=[], description="Empty unless a safety question stopped the page.")
    language: str | None
    language_confidence: float | None = Field(default=None, description="The probability of `language`.")
    noindex: bool
    content_sha256: str = Field(description="Of `text` in UTF-8.")
    url_sha256: str | None = Field(description="Of the URL before masking.")
    producer: dict[str, JsonValue] = Field(description="The crawler's own identifiers.")
    located: str | None = Field(description="A digest of the locate questions, if they were run on the page.")
