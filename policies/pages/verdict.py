"""What Tamis says of one page."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator

from model_runtime.protocol import Answer
from policies.conditions import Fact
from streams.messages import Source


class Pii(BaseModel):
    """A marker in the masked text, at `text[start:end]`, counted in code points."""

    type: str
    start: int
    end: int
    score: float


class Verdict(BaseModel):
    """`policy.decide(answers, facts, gaps, located)` gives `action` and `reasons` again, with no model."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True, hide_input_in_errors=True)

    schema_version: Literal[1] = Field(default=1, alias="schema")
    id: str = Field(description="The record's id. One that held personal data is masked, and ends in a hash.")
    url: str | None = Field(description="With credentials, tokens and personal data masked.")
    action: Literal["keep", "keep_unchecked", "drop", "retry", "review"]
    reasons: list[str] = Field(description="The rules that gave the action, then whatever was left unchecked.")
    margin: float | None = Field(description="Distance to the nearest threshold that would change the action.")
    answers: dict[str, Answer] = Field(description="For a safety question, the answer of the worst window.")
    unanswered: list[str] = Field(description="The policy's questions that have no answer.")
    title: str
    text: str = Field(description="The main text, masked.")
    pii: list[Pii]
    language: str | None
    noindex: bool
    content_sha256: str = Field(description="Of `text` in UTF-8.")
    url_sha256: str | None = Field(description="Of the URL before masking.")
    producer: dict[str, JsonValue] = Field(description="The crawler's own identifiers.")
    facts: dict[str, Fact] = Field(description="What the rules were told besides the answers.")
    gaps: list[str] = Field(description="Why the page was not checked in full, if it was not.")
    asked: dict[str, str] = Field(description="A digest of each question that was put to the model.")
    located: str | None = Field(description="A digest of the locate questions, if they were run on the page.")
    model: str
    policy: str
    source: Source

    @field_validator("schema_version", mode="before")
    @classmethod
    def _refuse_newer(cls, version: Any) -> Any:
        if isinstance(version, int) and version > 1:
            raise ValueError(f"this Tamis reads verdicts of schema 1, not {version}: upgrade it")
        return version
