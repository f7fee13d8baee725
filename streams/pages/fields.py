"""Turns a crawler's JSON record into a Page, or names the reason why it is not one."""

import base64
import hashlib
import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from pydantic import ValidationError
from w3lib.encoding import html_to_unicode

from streams.files.lines import parse_object
from streams.messages import BadRecord, DeadLetter, Message
from streams.pages.crawlers import DEFAULT, MAX_PAGE_BYTES, PRESETS, Crawler, Mapping
from streams.pages.records import Fetched, Page

SUBMITTED = "tamis_page"
"""The key, and format version, of a record that `to_value` wrote. No field mapping applies to it."""

BODIES = ("html", "html_base64", "text")
UNMAPPED_BODY_KEYS = ("body", "content", "raw_content")
VERDICT_KEYS = ("schema", "action", "reasons")
UNMAPPED = (
    "no page body in the mapped fields: pass --crawler NAME, or say where the body is with --field html=PATH "
    "or --field text=PATH"
)
_BINARY = re.compile(
    r"(?i:[\s\ufeff]++|<(?:!doctype|/?html|/?head|body|meta|pre|div|p)\b[^>]*+>)*+"
    r"(?:(?P<PDF>%PDF-\d)|(?P<image>.PNG\r?\n|GIF8[79]a|.{2,10}(?:JFIF|Exif)[\0\ufffd])|(?P<ZIP>PK\x03\x04))",
    re.DOTALL,
)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{16,}+\r?\n)*+[A-Za-z0-9+/]*+=*+\s*+")
_DOCUMENT = re.compile(r"[\s\ufeff]*+<(?:!doctype\s+html|html)[\s>]", re.IGNORECASE)
_NOT_A_PAGE = re.compile(r"\w+/(?:[\w.-]+\+|x-)?(?:json|javascript|ecmascript|css)\b", re.IGNORECASE)
_REDIRECTS = (301, 302, 303, 307, 308)
_STATUS = re.compile(r"\s*(?:HTTP/[\d.]+ )?(-?\d{1,3})(?:\.0)?(?:\s[^\d]*)?")


@dataclass(frozen=True)
class PageFormat:
    crawler: Crawler = "default"
    fields: dict[str, str] = field(default_factory=dict)
    """Dotted paths that replace the crawler's, such as {"html": "response.body"}. Commas separate several."""
    base64: bool = False
    """The `html` field holds the body's bytes in base64."""
    max_page_bytes: int = MAX_PAGE_BYTES

    def __post_init__(self) -> None:
        if self.crawler not in PRESETS:
            raise ValueError(f"unknown crawler {self.crawler}: choose from {', '.join(PRESETS)}")
        if unknown := self.fields.keys() - DEFAULT.keys():
            raise ValueError(f"a page has no field {', '.join(sorted(unknown))}: choose from {', '.join(DEFAULT)}")

    @property
    def max_record_bytes(self) -> int:
        """The largest JSON record: room for the largest page after escaping, and for the fields around it."""
        return 3 * self.max_page_bytes + (1 << 20)

    @property
    def max_stored_bytes(self) -> int:
        """The largest record in a file. It has room for the screenshot of a long page too."""
        return self.max_record_bytes + 7 * self.max_page_bytes

    @cached_property
    def mapping(self) -> Mapping:
        own = {name: tuple(filter(None, map(str.strip, paths.split(",")))) for name, paths in self.fields.items()}
        # A user who names the body wants that one read, even if the record has another in a default place.
        displaced: Mapping = dict.fromkeys(BODIES, ()) if own.keys() & BODIES else {}
        return DEFAULT | PRESETS[self.crawler] | displaced | own

    def check_size(self, size: int) -> None:
        if size > self.max_page_bytes:
            raise BadRecord(f"the page is over the size limit of {self.max_page_bytes:,} bytes (--max-page-bytes)")


def parse_page(item: Message | Fetched | Page, page_format: PageFormat) -> Page:
    """The checked page, or BadRecord. A page with no id gets 16 hex digits of the SHA-256 of its URL and body."""
    page = item.page if isinstance(item, Fetched) else item if isinstance(item, Page) else _parse(item, page_format)
    body = page.html or page.text or ""
    encoded = body.encode()
    page_format.check_size(len(encoded))
    if binary := _BINARY.match(body[:2048]):
        raise BadRecord(f"the body is binary ({binary.lastgroup}), not HTML or text")
    if len(_CONTROL.findall(body[:4096])) > max(8, min(len(body), 4096) // 20):
        raise BadRecord("the body is binary, not HTML or text")
    if page.id:
        return page
    digest = hashlib.sha256(f"{page.url or ''}\n".encode() + encoded)
    return page.model_copy(update={"id": digest.hexdigest()[:16]})


def record_id(item: Message | Fetched, page_format: PageFormat) -> str | None:
    """The id for the dead letter of a record, if it has one that can be read."""
    if isinstance(item, Fetched):
        return item.page.id
    try:
        record = parse_object(item.value) if len(item.value) <= page_format.max_stored_bytes else {}
        return _id(_first(record, ("id",) if SUBMITTED in record else page_format.mapping["id"]))
    except BadRecord:
        return None


def to_value(item: Message | Fetched | DeadLetter) -> bytes:
    """A Kafka value for anything that `read_pages` gives. It has the same verdict, or dead letter, as the item."""
    if isinstance(item, Message):
        return item.value
    if isinstance(item, Fetched):
        fields = item.page.model_dump(exclude_defaults=True)
    else:
        fields = {"id": item.id, "error": "; ".join(item.reasons)}
    return json.dumps({SUBMITTED: 1} | fields, ensure_ascii=False).encode()


def decode_html(body: bytes, content_type: str | None, url: str | None = None) -> str:
    return html_to_unicode(content_type, body, url=url)[1]


def _parse(message: Message, page_format: PageFormat) -> Page:
    size, limit = len(message.value), page_format.max_record_bytes
    record = parse_object(message.value) if size <= page_format.max_stored_bytes else {}
    if size > limit and size - len(_screenshot(_first(record, page_format.mapping["screenshot"])) or "") > limit:
        raise BadRecord(f"the record is {size:,} bytes, over the limit of {limit:,} (--max-page-bytes)")
    if record.get(SUBMITTED, 1) != 1:
        raise BadRecord("the page was submitted by a newer Tamis: upgrade this one")
    if SUBMITTED in record and "error" in record:
        raise BadRecord(_whole(str(record["error"])[:300]))
    try:
        return Page.model_validate(record) if SUBMITTED in record else _map(record, page_format)
    except ValidationError as error:
        raise BadRecord(f"the field {error.errors()[0]['loc'][0]} has the wrong type or is too deep") from None


def _map(record: dict[str, Any], page_format: PageFormat) -> Page:
    mapping = page_format.mapping
    found = {name: _first(record, paths) for name, paths in mapping.items()}
    headers = _headers(next(filter(None, map(partial(_lookup, record, missing=None), mapping["headers"])), None))
    meta_tags = _headers(found["meta_tags"] if isinstance(found["meta_tags"], dict) else None)
    robots = ", ".join(filter(None, [headers.get("x-robots-tag"), meta_tags.get("robots")]))
    url = _string(found["url"], "url")
    content_type = _string(headers.get("content-type") or found["content_type"], "content_type")
    html, text = _body(found, content_type, page_format.base64)
    status = _status(found["status"])
    if status in _REDIRECTS and record.get("redirected_url") not in (None, "", record.get("url")):
        status = None  # The redirect was followed, and the body is its target's.
    failed = _flag(found["success"]) is False or (status is not None and status < 100)
    if not (html or text):
        _check_bodiless(record, mapping, failed or (status or 200) != 200)
    elif not failed:
        _check_body(record, page_format, html, content_type, status)
    producer = {path: value for path in mapping["producer"] if (value := _first(record, (path,))) is not None}
    return Page(
        id=_id(found["id"]),
        url=url,
        status=status if status and status >= 100 else None,
        content_type=content_type,
        html=html,
        text=None if html else text,
        fetched_at=found["fetched_at"],
        robots=_string(robots, "headers"),
        tdm_reservation=_string(meta_tags.get("tdm-reservation") or headers.get("tdm-reservation"), "headers"),
        truncated=bool(_flag(found["truncated"])),
        fetch_failed=failed,
        screenshot=_screenshot(found["screenshot"]),
        producer=json.loads(_whole(json.dumps(producer, ensure_ascii=False))),
    )


def _body(found: dict[str, Any], content_type: str | None, in_base64: bool) -> tuple[str | None, str | None]:
    """The HTML, decoded, and the plain text."""
    found = found | _binary_body(found)
    html, encoded, text = (_string(found[name], name) for name in BODIES)
    if text and not (html or encoded) and _DOCUMENT.match(text):  # As `requests` names a body.
        html = text
    if in_base64 and html:
        html, encoded = None, html
    if encoded and not html:
        charset = found["encoding"] and "charset" not in (content_type or "").lower()
        html = decode_html(_unbase64(encoded), f"text/html; charset={found['encoding']}" if charset else content_type)
    elif html and len(html) >= 16 and _BASE64.fullmatch(html):
        raise BadRecord("the body is base64, not HTML: pass --base64")
    elif html and html.startswith(("b'", 'b"')) and html.endswith(html[1]):
        raise BadRecord("the body is a Python bytes literal: have the crawler decode it, or store it in base64")
    return html, text


def _binary_body(found: dict[str, Any]) -> dict[str, Any]:
    """Bytes, as mongoexport writes them and as a Parquet file's binary column comes, in the terms of other bodies."""
    plain: dict[str, Any] = {}
    for name in reversed(BODIES):
        match found[name]:
            case {"$binary": {"base64": str(encoded)}} if name == "text":
                plain[name] = _unbase64(encoded).decode(errors="replace")
            case {"$binary": {"base64": str(encoded)}}:
                plain |= {name: None, "html_base64": encoded}
    return plain


def _screenshot(value: Any) -> str | None:
    """A value of the wrong type holds no image, and must not cost the page its verdict."""
    match value:
        case None | bool():
            return None
        case str(encoded) | {"$binary": {"base64": str(encoded)}}:
            return _whole(encoded)
    return ""


def _check_bodiless(record: dict[str, Any], mapping: Mapping, expected: bool) -> None:
    """Tells a fetch that brought no body from a body that the mapping missed."""
    declared = any(_lookup(record, path) is not _ABSENT for name in BODIES for path in mapping[name])
    elsewhere = any(
        value and (key in UNMAPPED_BODY_KEYS or (type(value) is str and value.lstrip()[:1] == "<"))
        for key, value in record.items()
    )
    if elsewhere or not (declared or expected):
        raise BadRecord(UNMAPPED)


def _check_body(
    record: dict[str, Any], page_format: PageFormat, html: str | None, content_type: str | None, status: int | None
) -> None:
    """Refuses what would otherwise be judged, without a sign, as a page that was fetched well."""
    if record.keys() >= set(VERDICT_KEYS) and "text" not in page_format.fields:
        raise BadRecord("the record is a verdict, not a page: see tamis redecide, or pass --field text=text")
    paths = page_format.mapping["status"] if "status" in page_format.fields else ()
    if paths and all(_lookup(record, path) is _ABSENT for path in paths):
        raise BadRecord(f"the record has no field {','.join(paths)}, which --field status names")
    if html and (status or 200) < 300 and _NOT_A_PAGE.match(content_type or "") and "<" not in html[:256].lstrip()[:2]:
        raise BadRecord("the body is JSON, a script or a style sheet by its content type, not HTML or text")


_ABSENT = object()


def _lookup(value: Any, path: str, missing: Any = _ABSENT) -> Any:
    """A key may itself hold dots, as StormCrawler's do, and a number indexes a list."""
    if isinstance(value, list):
        value = {str(index): each for index, each in enumerate(value)}
    if not isinstance(value, dict):
        return missing
    if path in value:
        return value[path]
    head, dot, rest = path.partition(".")
    return _lookup(value.get(head), rest, missing) if dot else missing


def _first(record: dict[str, Any], paths: tuple[str, ...]) -> Any:
    for path in paths:
        value = _lookup(record, path)
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        # pandas writes a missing value as NaN, the one value that differs from itself.
        if value is not _ABSENT and value not in (None, "", []) and value == value:
            return value
    return None


def _headers(stored: Any) -> dict[str, str]:
    """From an object, a list of pairs, HAR's list of objects, or lines. A repeated header's values are joined."""
    if isinstance(stored, str):
        stored = [line.partition(":")[::2] for line in stored.splitlines()]
    values: dict[str, list[Any]] = defaultdict(list)
    for pair in stored.items() if isinstance(stored, dict) else stored if isinstance(stored, list) else ():
        match pair:
            case {"name": str(name), "value": value} | (str(name), value) if value is not None:
                values[name.lower()] += value if isinstance(value, list) else [value]
    return {name: ", ".join(map(str, each)).strip() for name, each in values.items()}


def _whole(text: str) -> str:
    """JSON can hold half of a surrogate pair, where a crawler cut a string. UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _string(value: Any, name: str) -> str | None:
    if value is None or isinstance(value, str):
        return _whole(value) if value else None
    raise BadRecord(f"the field {name} is not a string: say where it is with --field {name}=PATH")


def _id(value: Any) -> str | None:
    if isinstance(value, dict):
        value = value.get("$oid", value)  # mongoexport
    return _string(str(value) if isinstance(value, int | float) else value, "id")


def _status(value: Any) -> int | None:
    if value is None:
        return None
    if match := _STATUS.fullmatch(str(value)[:100]):
        return int(match[1])
    raise BadRecord("the field status is not an HTTP status code: give --field status=PATH, or status= for none")


def _flag(value: Any) -> bool | None:
    return None if value is None else str(value).strip().lower() not in ("false", "0", "no")


def _unbase64(text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), altchars="-_", validate=True)
    except ValueError:
        raise BadRecord("the body is not valid base64") from None
