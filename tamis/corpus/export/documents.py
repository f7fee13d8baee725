"""The second pass over a file: its pages that stay, as documents with `id`, `text` and `metadata`."""

from collections.abc import Iterator
from itertools import chain, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from streams.files.locations import is_url, location, path_text, suffix
from streams.files.writers import open_output
from tamis.corpus.export.pages import Page, Survey, read_pages
from tamis.corpus.export.settings import ExportSettings
from tamis.evaluation.stored import encode


class Metadata(BaseModel):
    """As in Parquet. `_for_json_lines` says how JSON Lines differs."""

    url: str | None
    canonical_url: str | None
    title: str | None
    language: str | None
    text_format: str
    fetched_at: str | None
    published_date: str | None
    action: str
    answers: str = Field(description="JSON: the choice, score or probability for each question.")
    producer: str = Field(description="JSON: the crawler's own identifiers.")
    source: str | None
    model: str | None
    policy: str | None
    copies: int = Field(description="How many pages this one stands for, itself included.")


class Document(BaseModel):
    id: str
    text: str
    metadata: Metadata


class Selection(NamedTuple):
    """What the search for duplicates decided about one file's pages."""

    copies: np.ndarray
    """For each page, how many it stands for. A page with 0 is removed."""
    checksum: bytes


class Part(NamedTuple):
    """One file of verdicts, and what to do with it."""

    path: str
    selection: Selection | None
    """None keeps every page."""
    target: str | None
    """A file of its own for the documents. Without one they are handed back, as JSON Lines."""


def export_part(settings: ExportSettings, part: Part) -> Iterator[bytes | Survey]:
    """Last comes the survey. A file with no document is not written: `datasets` cannot read an empty one."""
    if part.target and not (is_url(part.target) or Path(location(part.target)).parent.is_dir()):
        raise ValueError(f"a worker cannot reach {path_text(part.target)}: write to a bucket, or to a shared disk")
    survey = Survey()
    lines = _document_lines(part, settings, survey)
    if part.target is None:
        yield from lines
    elif first := next(lines, None):
        with open_output(part.target, None, [Document]) as output:
            output.file.writelines(chain([first], lines))
    yield survey


def _document_lines(part: Part, settings: ExportSettings, survey: Survey) -> Iterator[bytes]:
    counts = chain(part.selection.copies, repeat(0)) if part.selection else repeat(1)
    is_parquet = suffix(part.target or settings.output or "") == ".parquet"
    for (page, _), copies in zip(read_pages(part.path, settings.action, survey), counts, strict=False):
        if copies:
            survey.written += 1
            metadata = _metadata(page, int(copies))
            if not is_parquet:
                metadata = _for_json_lines(metadata)
            yield encode({"id": str(page.id), "text": page.text, "metadata": metadata}) + b"\n"
    if part.selection and part.selection.checksum != survey.checksum:
        raise ValueError(f"{path_text(part.path)} changed during the export: run it again once the file is finished")


def _metadata(page: Page, copies: int) -> dict[str, Any]:
    answers = {
        name: value
        for name, answer in (page.answers or {}).items()
        for value in (answer.choice, answer.score, answer.noul)
        if value is not None
    }
    return {
        "url": page.url,
        "canonical_url": page.canonical_url,
        "title": page.title or None,
        "language": page.language,
        "text_format": page.text_format or "plain",
        "fetched_at": page.fetched_at,
        "published_date": page.published_date,
        "action": page.action,
        "answers": encode(answers).decode(),
        "producer": encode(page.producer or {}).decode(),
        "source": page.place or None,
        "model": page.model,
        "policy": page.policy,
        "copies": copies,
    }


def _for_json_lines(metadata: dict[str, Any]) -> dict[str, Any]:
    """What is unknown is empty, never null, and dates are in a form that no reader takes for a timestamp.

    `datasets` infers the types of JSON Lines from the first pages, and fails on a later page that has other types.
    """
    strings = {name: "" if value is None else value for name, value in metadata.items()}
    dates = {name: strings[name].replace("-", "").replace(":", "") for name in ("fetched_at", "published_date")}
    return strings | dates
