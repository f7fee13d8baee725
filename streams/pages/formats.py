"""Tells the format of a file. Its content says what it is; its name only settles a doubt."""

import codecs
import re
from pathlib import Path
from typing import Literal, NamedTuple

from streams.files.inputs import COMPRESSED_SUFFIXES, STDIN

Kind = Literal["warc", "wacz", "html", "json", "csv", "parquet"]

HEAD_BYTES = 1024
READ_FORMATS = "WARC, WACZ, JSON Lines, Parquet, CSV or HTML"


class UnreadFormat(NamedTuple):
    """A format in which people keep pages, and which Tamis does not read."""

    name: str
    advice: str
    signature: bytes | None
    """A pattern for the start of the content."""
    suffixes: tuple[str, ...] = ()


_EXPORT = "export the pages as JSON Lines"
_SAVE = "save the page as HTML"
_UNPACK = "unpack it first"
_NO_PAGES = "give the WARC files that it describes"

ZIP = UnreadFormat("ZIP", _UNPACK, rb"PK\x03\x04")
UNREAD_FORMATS = (
    UnreadFormat("ARC", "convert it to WARC with `warcio recompress`", rb"filedesc://", (".arc",)),
    UnreadFormat(
        "MHTML", _SAVE, rb"(?i)(?:[\w-]+:.*\n(?:[ \t].*\n)*)*Content-Type:\s*multipart/related", (".mht", ".mhtml")
    ),
    UnreadFormat("Safari web archive", _SAVE, None, (".webarchive",)),
    UnreadFormat(
        "HAR", "convert it to WARC with har2warc", rb'\{\s*"log"\s*:\s*\{\s*"(?:version|creator|entries)"', (".har",)
    ),
    UnreadFormat("WAT", _NO_PAGES, None, (".wat",)),
    UnreadFormat("CDX", _NO_PAGES, rb" ?CDX [A-Za-z] ", (".cdx", ".cdxj")),
    UnreadFormat("ZIM", "unpack it with zimdump", rb"ZIM\x04"),
    UnreadFormat("PDF", "give its text as JSON Lines", rb"%PDF-\d"),
    UnreadFormat("UTF-16 JSON", "save it as UTF-8", rb"\xff\xfe(?:\s\0)*[{\[]\0|\xfe\xff(?:\0\s)*\0[{\[]"),
    UnreadFormat("XML", _EXPORT, rb"<\?xml[^>]*>\s*<items[\s/>]", (".xml",)),  # The signature is of Scrapy's feed.
    UnreadFormat("Arrow", _EXPORT, rb"ARROW1", (".arrow",)),
    UnreadFormat("Avro", _EXPORT, rb"Obj\x01"),
    UnreadFormat("SQLite", _EXPORT, rb"SQLite format 3\0"),
    UnreadFormat("Excel", 'save the sheet as "CSV UTF-8"', None, (".xlsx", ".xls")),
    ZIP,
    UnreadFormat("tar", _UNPACK, rb"(?s).{257}ustar(?:\0|  \0)"),
    UnreadFormat("7z", _UNPACK, rb"7z\xbc\xaf\x27\x1c"),
    UnreadFormat("RAR", _UNPACK, rb"Rar!\x1a\x07"),
    UnreadFormat("LZ4", _UNPACK, rb"\x04\x22\x4d\x18"),
    UnreadFormat("Brotli", _UNPACK, None, (".br",)),
)

_SUFFIXES: dict[Kind, tuple[str, ...]] = {
    "warc": (".warc", ".wet"),
    "wacz": (".wacz",),
    "html": (".html", ".htm", ".xhtml"),
    "json": (".jsonl", ".ndjson", ".json", ".jl"),
    "csv": (".csv", ".tsv"),
    "parquet": (".parquet", ".pq"),
}
_UNREAD_BY_SUFFIX = {suffix: unread for unread in UNREAD_FORMATS for suffix in unread.suffixes}
_WACZ_START = re.compile(rb"(?s).{30}(?:archive/[^/]*\.warc|datapackage\.json|indexes/index\.|pages/pages\.jsonl)")
"""The name of a ZIP file's first member."""
_HTML_START = re.compile(rb"<(?:!doctype\s+html|html|head|body)\b", re.IGNORECASE)
_CSV_HEADER = re.compile(rb'(?:"?[\w .-]*+"?[,;\t])++"?[\w .-]++"?\r?\n')


def kind_by_name(name: str) -> Kind | None:
    suffix = _suffix(name)
    return next((kind for kind, suffixes in _SUFFIXES.items() if suffix in suffixes), None)


def file_format(name: str, head: bytes, named: bool) -> Kind | UnreadFormat | None:
    """`head` is the start of the decompressed content. A `named` file, not found in a folder, wins a doubt."""
    start = head.removeprefix(codecs.BOM_UTF8).lstrip()
    suffix = _suffix(name)
    if start.startswith(b"WARC/") and suffix != ".wat":
        return "warc"
    if head.startswith(b"PAR1"):
        return "parquet"
    if unread := _unread_by_signature(head.removeprefix(codecs.BOM_UTF8)):
        if unread != ZIP:
            return unread
        if suffix == ".wacz" or _WACZ_START.match(head):
            return "wacz"
        return _UNREAD_BY_SUFFIX.get(suffix, ZIP)  # A workbook is a ZIP file.
    if by_name := kind_by_name(name):
        return by_name
    if _HTML_START.match(start) or (start.startswith((b"<!--", b"<?xml")) and _HTML_START.search(start)):
        return "html"
    if start.startswith(b'{"') and suffix != ".har":
        return "json"
    if suffix in _UNREAD_BY_SUFFIX:
        return _UNREAD_BY_SUFFIX[suffix]
    if named and start.startswith(b"<"):
        return "html"
    if named and _CSV_HEADER.match(start):
        return "csv"
    return "json" if named and (name == STDIN or start[:1] in (b"", b"{", b"[")) else None


def _unread_by_signature(head: bytes) -> UnreadFormat | None:
    return next((unread for unread in UNREAD_FORMATS if unread.signature and re.match(unread.signature, head)), None)


def _suffix(name: str) -> str:
    path = Path(name.lower())
    return Path(path.stem).suffix if path.suffix in COMPRESSED_SUFFIXES else path.suffix
