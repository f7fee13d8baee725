"""Replaces personal data and secrets with markers such as [EMAIL]."""

import hashlib
import re
from collections.abc import Collection, Iterable
from functools import cache, lru_cache
from typing import Any, NamedTuple

from policies.mask_types import ALL_TYPES, DEFAULT_TYPES
from policies.masking.patterns import Found
from policies.masking.searching import Searches, search
from policies.masking.secrets.commands import IN_COMMANDS
from policies.masking.secrets.fields import IN_FIELDS, SECRET_DATA, VALUE_KEYS, announces_secret
from policies.masking.secrets.listings import in_listings
from policies.masking.secrets.named import NAMED
from policies.masking.secrets.prefixed import PREFIXED
from policies.masking.secrets.urls import IN_URLS

_OVER_LINES = (*IN_COMMANDS, *NAMED, *IN_FIELDS)
SECRETS = Searches(PREFIXED, *IN_URLS, *_OVER_LINES, in_listings(Searches(*_OVER_LINES)))

_SECRET_FIELD = re.compile(
    r"(?:password|passwd|secret|token|authorization|cookie"
    r"|(?:api|access|account|private|secret|auth|app|signing|encryption|master|license)[ _-]?key)$",
    re.I,
)
"""A field of such a name holds a secret, whatever its value looks like."""
_PERSONAL_NAME = re.compile(r"(?:phone|tel|mobile|fax|card|ssn)[_-]?(?:number|no)?$", re.I)


class Masked(NamedTuple):
    text: str
    markers: list[Found]
    """Where the markers are in `text`."""


@cache
def all_searches() -> tuple[Searches, ...]:
    """That for IP addresses is last. They are slow to import, and a scan of agent logs masks only secrets."""
    from policies.masking.patterns.emails import EMAILS
    from policies.masking.patterns.ip_addresses import IP_ADDRESSES
    from policies.masking.patterns.numbers import NUMBERS
    from policies.masking.secrets.bare_keys import BARE_KEYS

    return SECRETS, Searches(BARE_KEYS), Searches(*EMAILS, *NUMBERS), Searches(IP_ADDRESSES)


def find_personal(text: str, types: Collection[str] = DEFAULT_TYPES) -> list[Found]:
    """The spans of these types, and of the names and id numbers that a URL's parameters label as such."""
    groups = all_searches() if "ip_address" in types else all_searches()[:-1]
    return [span for span in search(text, groups) if span.type in types or span.type not in ALL_TYPES]


def mask(text: str, types: Collection[str] = DEFAULT_TYPES) -> str:
    """Mask all that the patterns find, in prose or in a URL."""
    return apply_masks(text, find_personal(text, types)).text


def mask_secrets(text: str) -> str:
    """Mask keys, tokens and passwords only, as in a command that a person has to review.

    A word that merely looks random stays: there it may be an id, or the payload that the person has to see.
    """
    return _mask_short(text) if len(text) < 2000 else _mask_secrets(text)


def _mask_secrets(text: str) -> str:
    found = [span for span in search(text, [SECRETS]) if span.type == "secret"]
    return apply_masks(text, found).text if found else text


_mask_short = lru_cache(1024)(_mask_secrets)  # Names recur in every record, and a command is in two fields.


def mask_id(identifier: str) -> str:
    """An id that only looks like a card or phone number has to survive, and two ids must not become one."""
    masked = mask(identifier) if re.search(r"://|[?@%\s]", identifier) else mask_secrets(identifier)
    return kept_distinct(identifier, masked)


def kept_distinct(identifier: str, masked: str) -> str:
    return identifier if masked == identifier else f"{masked}#{hashlib.sha256(identifier.encode()).hexdigest()[:16]}"


def mask_json(value: Any, name: str = "", *, secrets_only: bool = False, types: Collection[str] = DEFAULT_TYPES) -> Any:
    """Mask each string in a JSON value, keys included. A field's name can say what it holds."""
    if isinstance(value, dict):
        mask_key = mask_secrets if secrets_only else mask_id
        return {
            mask_key(key): mask_json(item, _field_name(key, value, name), secrets_only=secrets_only, types=types)
            for key, item in value.items()
        }
    if isinstance(value, list):
        items = [mask_json(item, name, secrets_only=secrets_only, types=types) for item in value]
        if len(items) > 1 and all(isinstance(item, str) for item in items) and "secret" in types:
            line = " ".join(items)  # In an argv, the word before says that the next is a password.
            return items if (masked := mask_secrets(line)) == line else [masked]
        return items
    if type(value) not in (str, int) or value == "":
        return value
    if isinstance(value, str):
        if "secret" in types and _SECRET_FIELD.search(name[-32:]):
            return "[SECRET]"
        if secrets_only:
            masked = mask_secrets(value)
        else:
            masked = mask_id(value) if name.lower().endswith("id") else mask(value, types)
        if masked != value:
            return masked
    field = f'"{name}": "{str(value)[:200]}"'
    if name and "secret" in types and mask_secrets(field) != field:
        return "[SECRET]"
    found = [] if secrets_only or not _PERSONAL_NAME.search(name[-32:]) else find_personal(field, types)
    return f"[{found[0].type.upper()}]" if found else value


def _field_name(key: str, fields: dict[str, Any], parent: str) -> str:
    if parent.lower() in ("cookies", "secrets"):  # Their keys can be anything.
        return "secret"
    if key in SECRET_DATA and fields.get("kind") == "Secret":
        return "secrets"
    if key.lower() in VALUE_KEYS and announces_secret(fields.items()):
        return "secret"
    if key.lower() == "value":  # As in {"name": "DB_PASSWORD", "value": …}.
        names = (fields.get(label) for label in ("name", "Name", "key", "Key"))
        return next((name for name in names if isinstance(name, str)), key)
    return key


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
