"""The pages in a WARC or WET file. Every other record is counted, and damage becomes a dead letter."""

import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from fastwarc.warc import ArchiveIterator, WarcRecord, WarcRecordType

from streams.files.inputs import (
    BUFFER_BYTES,
    READ_ERRORS,
    BadFile,
    DamagedNextStream,
    FileFault,
    check_member,
    decompressed,
    raise_if_disk_fault,
)
from streams.messages import BadRecord, DeadLetter, Source
from streams.pages.fields import PageFormat, decode_html
from streams.pages.http_bodies import decode_body
from streams.pages.records import Fetched, Page

MAX_HEADER_BYTES = 1 << 20
_HTML = ("text/html", "application/xhtml+xml")
_RECORD_END = b"\r\n\r\n"
_CUT = "the WARC file is cut short in this record"


class _OneWay:
    """A pipe or a decompressor, for FastWARC, which panics if a stream cannot tell its position."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream, self._position = stream, 0

    def read(self, size: int) -> bytes:
        piece = self._stream.read1(size)  # A full read would lose what it has gathered when it meets damage.
        self._position += len(piece)
        return piece

    def tell(self) -> int:
        return self._position


def read_warc(stream: Any, path: str, page_format: PageFormat, skipped: Counter[str]) -> Iterator[Fetched | DeadLetter]:
    """Sources carry the record's offset in `stream`, which for a .warc.gz is the offset that CDX indexes hold.

    Raises BadFile if no record can be read.
    """
    rewinds = isinstance(stream, io.BufferedReader) and stream.seekable()
    if not rewinds:
        stream = _OneWay(stream)
    seen = offset = length = 0
    damaged = False

    def damage(outcome: str) -> DeadLetter:
        reason = f"the WARC file is damaged or cut short after this offset: {outcome}"
        return FileFault(reasons=[reason], source={"path": path, "offset": offset})

    # The lenient parser steps over damage in silence, so the strict one goes first, to report it.
    for lenient in (False, True) if rewinds else (False,):
        if lenient:
            stream.seek(0)
        held = None  # Damage in a record may show only when the parser looks for the next.
        try:
            records = ArchiveIterator(stream, parse_http=False, quirks_mode=lenient, max_header_len=MAX_HEADER_BYTES)
            for record in islice(records, seen, None):
                if not (record.headers.get("Content-Length") or "").strip().isdecimal():
                    raise OSError("a record has no length")
                if held:
                    yield held
                if damaged:
                    yield damage("reading goes on at the next whole record")
                seen, offset, length, damaged, held = seen + 1, record.stream_pos, record.content_length, False, None
                held = _item(record, {"path": path, "offset": offset}, page_format, skipped)
            if rewinds and not isinstance(held, FileFault):
                _check_end(stream, offset)
        except (OSError, *READ_ERRORS) as error:
            raise_if_disk_fault(error)
            damaged = True
            if isinstance(held, Fetched) and not isinstance(error, EOFError | DamagedNextStream):
                held.page.truncated |= not (rewinds and _ends_well(stream, offset, length))
        if held:
            yield held
        if not damaged:
            break
    if not seen:
        raise BadFile("the WARC file is empty, cut short or damaged: it has no whole record")
    if damaged:
        yield damage("the rest could not be read")


def _ends_well(stored: io.BufferedReader, offset: int, length: int) -> bool:
    """Whether the record at `offset` ends where its length says, and passes the checksum of its compression."""
    stored.seek(offset)
    content = decompressed(stored)
    try:
        while content.readline(MAX_HEADER_BYTES).strip():
            pass
        content.seek(length, io.SEEK_CUR)
        if not _RECORD_END.startswith(content.read(len(_RECORD_END))):
            return False
        stored.seek(offset)
        check_member(stored)
    except EOFError:  # The cut is after the record, since all of it was read.
        return True
    except READ_ERRORS:
        return False
    return True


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
        letter = FileFault if str(error) == _CUT else DeadLetter
        return letter(id=record_id, reasons=[str(error)], source=source)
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
        except OSError as error:
            raise_if_disk_fault(error)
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
        encodings = (",".join(headers.get_multiple(name)) for name in ("Content-Encoding", "Transfer-Encoding"))
        body, is_cut = decode_body(body, ",".join(encodings), page_format.max_page_bytes + 1)
        page_format.check_size(len(body))
        page.truncated |= is_cut
    if is_text:
        page.text = body.decode(errors="replace")
    else:
        page.html = decode_html(body, content_type, page.url)
    return page


def _media_type(content_type: str | None) -> str:
    return (content_type or "").partition(";")[0].partition(",")[0].strip().lower()
