"""The pages in a WARC or WET file. Every other record is counted, and damage becomes a dead letter."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal

from fastwarc.warc import ArchiveIterator, WarcRecord, WarcRecordType

from streams.files.inputs import BUFFER_BYTES, READ_ERRORS, decompressed
from streams.messages import BadRecord, DeadLetter, Source
from streams.pages.fields import PageFormat, decode_html
from streams.pages.records import Fetched, Page

MAX_HEADER_BYTES = 1 << 20
_HTML = ("text/html", "application/xhtml+xml")
# Crawlers often store a body dechunked or unzipped, and keep the headers that say otherwise.
_DECODINGS: tuple[Literal["all", "content", "transfer"], ...] = ("all", "content", "transfer")
_CHUNK_START = re.compile(rb"[0-9a-fA-F]{1,8}\r\n")
_CUT = "the WARC file is cut short in this record"


def read_warc(stream: Any, path: str, page_format: PageFormat, skipped: Counter[str]) -> Iterator[Fetched | DeadLetter]:
    """Sources carry the record's offset in `stream`, which for a .warc.gz is the offset that CDX indexes hold."""
    rewinds = isinstance(stream, io.BufferedReader) and stream.seekable()
    seen = offset = 0
    damaged = False

    def damage(outcome: str) -> DeadLetter:
        reason = f"the WARC file is damaged or cut short after this offset: {outcome}"
        return DeadLetter(reasons=[reason], source={"path": path, "offset": offset})

    # The lenient parser steps over damage in silence, so the strict one goes first, to report it.
    for lenient in (False, True) if rewinds else (False,):
        if lenient:
            stream.seek(0)
        try:
            records = ArchiveIterator(stream, parse_http=False, quirks_mode=lenient, max_header_len=MAX_HEADER_BYTES)
            item = None
            for record in islice(records, seen, None):
                if not (record.headers.get("Content-Length") or "").strip().isdecimal():
                    raise OSError("a record has no length")
                if damaged:
                    yield damage("reading goes on at the next whole record")
                seen, offset, damaged = seen + 1, record.stream_pos, False
                if item := _item(record, {"path": path, "offset": offset}, page_format, skipped):
                    yield item
            if rewinds and not (isinstance(item, DeadLetter) and item.reasons == [_CUT]):
                _check_end(stream, offset)
            break
        except (OSError, *READ_ERRORS):
            damaged = True
    if damaged:
        yield damage("the rest could not be read")


def _check_end(stored: io.BufferedReader, last_offset: int) -> None:
    """FastWARC takes a gzip member that is cut before its first byte of content for the end of the file."""
    stored.seek(last_offset)
    if stored.peek(3).startswith(b"\x1f\x8b\x08"):
        content = decompressed(stored)
        while content.read(BUFFER_BYTES):
            pass


def _item(
    record: WarcRecord, source: Source, page_format: PageFormat, skipped: Counter[str]
) -> Fetched | DeadLetter | None:
    record_id = (record.record_id or "").strip("<>") or None
    try:
        page = _page(record, page_format)
    except BadRecord as error:
        return DeadLetter(id=record_id, reasons=[str(error)], source=source)
    if isinstance(page, str):
        skipped[f"WARC records ({page})"] += 1
        return None
    page.id = record_id
    return Fetched(page, source)


def _page(record: WarcRecord, page_format: PageFormat) -> Page | str:
    """The record's page, or the reason to skip it."""
    kind = record.record_type
    is_http = kind == WarcRecordType.response and record.is_http
    if is_http:
        try:
            record.parse_http(auto_decode="none", quirks_mode=True, max_header_len=MAX_HEADER_BYTES)
        except OSError:
            raise BadRecord("the HTTP headers cannot be read") from None
    stored_size = record.content_length
    body = record.reader.read(page_format.max_page_bytes + 1)
    if len(body) + record.reader.consume() < stored_size:
        raise BadRecord(_CUT)
    if kind not in (WarcRecordType.response, WarcRecordType.resource, WarcRecordType.conversion):
        return "unknown" if kind == WarcRecordType.unknown else str(record.headers.get("WARC-Type")).lower()

    content_type = (record.http_headers if is_http else record.headers).get("Content-Type")
    types = [_media_type(content_type), _media_type(record.headers.get("WARC-Identified-Payload-Type"))]
    is_text = kind == WarcRecordType.conversion and types[0] == "text/plain"
    if not is_text and any(types) and not any(each in _HTML for each in types):
        return "not HTML"
    if types[1] == "application/pdf" and not is_text:
        raise BadRecord("the body is binary (PDF), not HTML or text")
    page = Page(
        url=(record.headers.get("WARC-Target-URI") or "").strip("<>") or None,
        content_type=content_type,
        fetched_at=record.headers.get("WARC-Date"),
        truncated="WARC-Truncated" in record.headers or "WARC-Segment-Number" in record.headers,
    )
    page_format.check_size(len(body))
    if is_http:
        headers = record.http_headers
        page.status = headers.status_code
        page.robots = ", ".join(headers.get_multiple("X-Robots-Tag")) or None
        page.tdm_reservation = ", ".join(headers.get_multiple("TDM-Reservation")) or None
        promised = (headers.get("Content-Length") or "").strip()
        page.truncated |= promised.isdecimal() and len(promised) < 20 and 0 < len(body) < int(promised)
        body = _decoded(record, body, page_format.max_page_bytes + 1)
        page_format.check_size(len(body))
        if "Transfer-Encoding" in headers and (undecoded := _CHUNK_START.match(body)):  # Its last chunk is missing.
            body, page.truncated = body[undecoded.end() :], True
    if is_text:
        page.text = body.decode(errors="replace")
    else:
        page.html = decode_html(body, content_type, page.url)
    return page


def _media_type(content_type: str | None) -> str:
    return (content_type or "").partition(";")[0].partition(",")[0].strip().lower()


def _decoded(record: WarcRecord, body: bytes, limit: int) -> bytes:
    """Decodes a copy: a failure in the archive's own stream would end the archive."""
    names = ("Transfer-Encoding", "Content-Encoding")
    encodings = "".join(f"{name}: {value}\r\n" for name in names for value in record.http_headers.get_multiple(name))
    if not encodings:
        return body
    block = f"HTTP/1.1 200 OK\r\n{encodings}\r\n".encode() + body
    head = f"WARC/1.1\r\nWARC-Type: response\r\nContent-Type: application/http\r\nContent-Length: {len(block)}\r\n\r\n"
    for decoding in _DECODINGS:
        copy = WarcRecord.from_bytes(head.encode() + block)
        try:
            copy.parse_http(auto_decode=decoding)
            return copy.reader.read(limit)
        except OSError:
            continue
    return body
