"""Reads the time of a fetch, as crawlers write it."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from pydantic import TypeAdapter

YEARS = range(1990, 2200)
"""Outside these, the value is a placeholder such as 0, or some other number."""
MAX_CHARS = 64

_ISO_OR_UNIX = TypeAdapter(datetime)
_WAYBACK = re.compile(r"\d{14}")
_HTTP_DATE = re.compile(r"[A-Za-z]{3,9}, ")


def utc_time(value: object) -> str | None:
    """Such as 2024-05-18T01:58:10Z, or None if the value is no time. A time with no zone is taken as UTC.

    Reads ISO 8601, Unix seconds or milliseconds, an HTTP date, and the 14 digits of web archives.
    """
    if isinstance(value, dict):
        value = value.get("$date")  # mongoexport
    if not isinstance(value, str | int | float) or len(text := str(value).strip()) > MAX_CHARS:
        return None
    try:
        moment = _parse(text)
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None
    return f"{moment.isoformat()[:19]}Z" if moment.year in YEARS else None


def _parse(text: str) -> datetime:
    if _WAYBACK.fullmatch(text):
        return datetime.strptime(text, "%Y%m%d%H%M%S")
    if _HTTP_DATE.match(text):
        return parsedate_to_datetime(text)
    return _ISO_OR_UNIX.validate_python(text)
