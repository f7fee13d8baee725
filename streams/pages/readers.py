"""Finds the pages in files and folders. A file's content says what it is; its name only settles a doubt."""

import base64
import codecs
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, starmap
from pathlib import Path
from typing import Any, Literal

from streams.files.folders import check_inputs, list_files
from streams.files.inputs import CUT_ARCHIVE, READ_ERRORS, STDIN, AnyPath, OnRead, decompressed, open_input, path_text
from streams.files.lines import split_records
from streams.messages import BadRecord, DeadLetter, Message, Source
from streams.pages.fields import PageFormat, decode_html
from streams.pages.records import Fetched, Page
from streams.pages.warc import read_warc

PageItem = Message | Fetched | DeadLetter
Kind = Literal["warc", "html", "json"]

_SUFFIXES: dict[Kind, tuple[str, ...]] = {
    "warc": (".warc", ".wet"),
    "html": (".html", ".htm", ".xhtml"),
    "json": (".jsonl", ".ndjson", ".json"),
}
_HTML_START = re.compile(rb"<(?:!doctype\s+html|html|head|body)\b", re.IGNORECASE)


def read_pages(
    inputs: Iterable[Any], page_format: PageFormat, skipped: Counter[str], on_read: OnRead | None = None
) -> Iterator[PageItem]:
    """An input is a path, or a page as a dict. JSON stays unparsed. What is not a page is counted in `skipped`."""

    def read(number: int, each: Any) -> Iterator[PageItem]:
        if isinstance(each, str | os.PathLike):
            for path in list_files([each]):
                yield from _read_file(path, path == os.fspath(each), page_format, skipped, on_read)
        else:
            yield _given(each, {"record": number})

    if isinstance(inputs, Sequence):
        check_inputs(_paths(inputs))
    return chain.from_iterable(starmap(read, enumerate(inputs, 1)))


def item_size(item: Message | Fetched) -> int:
    return len(item.value) if isinstance(item, Message) else len(item.page.html or item.page.text or "")


def split_inputs(inputs: Any) -> tuple[Iterable[Any], list[AnyPath]]:
    """What a Python caller gave, as something to iterate, and the paths in it. A stream of dicts stays a stream."""
    if isinstance(inputs, str | os.PathLike | Mapping):
        inputs = [inputs]
    if not isinstance(inputs, list | tuple):
        rest = iter(inputs)
        first = list(islice(rest, 1))
        inputs = chain(first, rest)
        if first and isinstance(first[0], Mapping):
            return inputs, []
    inputs = list(inputs)
    return inputs, _paths(inputs)


def _paths(inputs: Sequence[Any]) -> list[AnyPath]:
    return [each for each in inputs if isinstance(each, str | os.PathLike)]


def _given(page: Any, source: Source) -> Message | DeadLetter:
    def plain(value: object) -> str:
        return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)

    try:
        record = dict(page)
        if isinstance(record.get("html"), bytes):
            record["html_base64"] = record.pop("html")
        return Message(json.dumps(record, default=plain).encode(), source)
    except (TypeError, ValueError, RecursionError):
        return DeadLetter(reasons=["the input is not a path, or a page as a dict that JSON can hold"], source=source)


def _read_file(
    path: str, named: bool, page_format: PageFormat, skipped: Counter[str], on_read: OnRead | None
) -> Iterator[PageItem]:
    name = path_text(path)
    source: Source = {"path": name, "offset": 0}
    try:
        with open_input(path, on_read) as stored:
            content = decompressed(stored)
            kind = _kind(name, content.peek(1024)[:1024], named)
            if kind == "json":
                yield from split_records(content, name, page_format.max_record_bytes)
            elif kind == "warc":
                if stored.seekable():
                    stored.seek(0)
                yield from read_warc(stored if stored.seekable() else content, name, page_format, skipped)
            elif kind == "html":
                yield Fetched(_html_page(content, name, page_format), source)
            elif named:
                raise BadRecord("the file is not WARC, JSON Lines or HTML")
            else:
                skipped["files (not WARC, JSON Lines or HTML)"] += 1
    except READ_ERRORS:
        yield DeadLetter(id=name, reasons=[CUT_ARCHIVE], source=source)
    except PermissionError:
        if named:
            raise
        yield DeadLetter(id=name, reasons=["the file cannot be read: permission denied"], source=source)
    except BadRecord as error:
        yield DeadLetter(id=name, reasons=[str(error)], source=source)


def _kind(name: str, head: bytes, named: bool) -> Kind | None:
    head = head.removeprefix(codecs.BOM_UTF8).lstrip()
    suffix = Path(name.lower().removesuffix(".gz").removesuffix(".zst").removesuffix(".zstd")).suffix
    by_name = next((kind for kind, suffixes in _SUFFIXES.items() if suffix in suffixes), None)
    if head.startswith(b"WARC/"):
        return "warc"
    if by_name:
        return by_name
    if _HTML_START.match(head) or (head.startswith((b"<!--", b"<?xml")) and _HTML_START.search(head)):
        return "html"
    if not named:
        return "json" if head.startswith(b'{"') else None
    if head.startswith(b"<"):
        return "html"
    return "json" if name == STDIN or head[:1] in (b"", b"{", b"[") else None


def _html_page(content: Any, name: str, page_format: PageFormat) -> Page:
    body = content.read(page_format.max_page_bytes + 1)
    page_format.check_size(len(body))
    return Page(id=None if name == STDIN else name, html=decode_html(body, None))
