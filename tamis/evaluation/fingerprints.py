"""Hashes by which a student knows its training records again, in a verdict. They hold none of a record's text."""

import hashlib
from collections.abc import Mapping
from typing import Any

from policies.masking.text import mask, mask_id
from policies.pages.prepare import sha256
from streams.pages.records import Extracted, Page

OPENING_LETTERS, OPENING_CHARS = 200, 600


def of_page(identifier: str, page: Page, extracted: Extracted) -> set[int]:
    """From the fields as the page's verdict would have them."""
    verdict = {
        "id": mask_id(identifier),
        "url_sha256": page.url and sha256(page.url),
        "title": mask(extracted.title),
        "text": mask(extracted.text[:OPENING_CHARS]),
    }
    return of_verdict("pages", verdict)


def of_verdict(kind: str, verdict: Mapping[str, Any]) -> set[int]:
    """A page is known by its content under any id, and by its id, URL and title under any extraction.

    The verdict of another kind of record holds no content, so that is known by its id alone.
    """
    if kind != "pages":
        return {_hash(kind, verdict.get("id"))}
    title, url = verdict.get("title") or "", verdict.get("url_sha256")
    opening = "".join(filter(str.isalnum, str(verdict.get("text") or "")[:OPENING_CHARS]))[:OPENING_LETTERS]
    fingerprints = set()
    if title or opening:
        fingerprints.add(_hash(title, opening))
    if title or url:
        fingerprints.add(_hash(verdict.get("id"), url, title))
    return fingerprints


def _hash(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(ascii(list(map(str, parts))).encode()).digest()[:8])
