"""Replaces personal data and secrets with markers such as [EMAIL]."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from policies.masking.patterns import Found
from policies.masking.patterns.bare_keys import find_bare_keys
from policies.masking.patterns.emails import find_emails
from policies.masking.patterns.escapes import through_escapes
from policies.masking.patterns.numbers import find_numbers
from policies.masking.patterns.secrets import find_secrets, is_secret_name

_PERSONAL_NAME = re.compile(r"(?:phone|tel|mobile|fax|card|ssn)[_-]?(?:number|no)?$", re.I)


class Masked(NamedTuple):
    text: str
    markers: list[Found]
    """Where the markers are in `text`."""


def find_personal(text: str) -> list[Found]:
    """The spans of every pattern: e-mail addresses, phone, card, IBAN and social-security numbers, and secrets."""
    return list(through_escapes(text, _all_patterns))


def mask(text: str) -> str:
    """Mask all that the patterns find, in prose or in a URL."""
    return apply_masks(text, find_personal(text)).text


def mask_secrets(text: str) -> str:
    """Mask keys, tokens and passwords only, as in a command that a person has to review.

    A word that merely looks random stays: there it may be an id, or the payload that the person has to see.
    """
    return _mask_short(text) if len(text) < 2000 else _mask_secrets(text)


def _mask_secrets(text: str) -> str:
    found = [span for span in through_escapes(text, find_secrets) if span.type == "secret"]
    return apply_masks(text, found).text if found else text


_mask_short = lru_cache(1024)(_mask_secrets)  # Names recur in every record, and a command is in two fields.


def mask_id(identifier: str) -> str:
    """An id that only looks like a card or phone number has to survive, and two ids must not become one."""
    masked = mask(identifier) if re.search(r"://|[?@%\s]", identifier) else mask_secrets(identifier)
    return identifier if masked == identifier else f"{masked}#{hashlib.sha256(identifier.encode()).hexdigest()[:16]}"


def mask_json(value: Any, name: str = "", *, secrets_only: bool = False) -> Any:
    """Mask each string in a JSON value, keys included. A field's name can say what it holds."""
    if isinstance(value, dict):
        mask_key = mask_secrets if secrets_only else mask_id
        jar = name.lower() in ("cookies", "secrets")  # Their keys can be anything.
        return {
            mask_key(key): mask_json(item, "secret" if jar else key, secrets_only=secrets_only)
            for key, item in value.items()
        }
    if isinstance(value, list):
        items = [mask_json(item, name, secrets_only=secrets_only) for item in value]
        if len(items) > 1 and all(isinstance(item, str) for item in items):
            line = " ".join(items)  # In an argv, the word before says that the next is a password.
            return items if (masked := mask_secrets(line)) == line else [masked]
        return items
    if type(value) not in (str, int) or value == "":
        return value
    if isinstance(value, str):
        if is_secret_name(name):
            return "[SECRET]"
        mask_text = mask_secrets if secrets_only else mask_id if name.lower().endswith("id") else mask
        if (masked := mask_text(value)) != value:
            return masked
    field = f'"{name}": "{str(value)[:200]}"'
    if name and mask_secrets(field) != field:
        return "[SECRET]"
    found = [] if secrets_only or not _PERSONAL_NAME.search(name[-32:]) else find_personal(field)
    return f"[{found[0].type.upper()}]" if found else value


def apply_masks(text: str, spans: Iterable[Found]) -> Masked:
    """Spans that overlap become one marker, named for the one that starts first."""
    parts: list[str] = []
    markers = []
    read = written = 0
    for span in sorted(spans, key=lambda span: (span.start, -span.end, -span.score)):
        if span.start >= read:
            marker = f"[{span.type.upper()}]"
            written += span.start - read
            parts += (text[read : span.start], marker)
            markers.append(Found(written, written + len(marker), span.type, span.score))
            written += len(marker)
        read = max(read, span.end)
    return Masked("".join([*parts, text[read:]]), markers)


def _all_patterns(text: str) -> Iterator[Found]:
    yield from find_secrets(text)
    yield from find_bare_keys(text)
    yield from find_emails(text)
    yield from find_numbers(text)
