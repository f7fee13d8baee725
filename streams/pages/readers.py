"""Finds the pages in files and folders. A file's content says what it is; its name only settles a doubt."""

import base64
import codecs
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

from streams.inputs import CUT_ARCHIVE, READ_ERRORS, STDIN, AnyPath, OnRead, decompressed, open_input, path_text
from streams.lines import split_records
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


def list_files(inputs: Iterable[AnyPath]) -> Iterator[str]:
    """The files among `inputs` and under its folders, in a fixed order. Hidden files in a folder are left out."""
    for each in (os.fspath(path) for path in inputs):
        if each != STDIN and Path(each).is_dir():
            yield from _walk(each, frozenset())
        else:
            yield each


def _walk(folder: str, above: frozenset[Path]) -> Iterator[str]:
    if (real := Path(folder).resolve()) in above:  # A link that leads back up.
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name.endswith(".partial"):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, above | {real})
        elif entry.is_file():
            yield entry.path


def read_pages(
    inputs: Iterable[AnyPath],
    page_format: PageFormat,
    skipped: Counter[str],
    on_read: OnRead | None = None,
) -> Iterator[PageItem]:
    """JSON records stay unparsed. What is not a page is counted in `skipped`, by reason.

    A missing input raises OSError at once, before anything is read.
    """
    named = [os.fspath(path) for path in inputs]
    for path in named:
        if path != STDIN and not Path(path).exists():
            raise FileNotFoundError(f"{path_text(path)}: no such file or folder")
    return (
        item
        for given in named
        for path in list_files([given])
        for item in _read_file(path, path == given, page_format, skipped, on_read)
    )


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
    return inputs, [each for each in inputs if isinstance(each, str | os.PathLike)]


def read_inputs(
    inputs: Iterable[Any], page_format: PageFormat, skipped: Counter[str], on_read: OnRead | None = None
) -> Iterator[PageItem]:
    """As `read_pages`, but an input may also be a page as a dict. Its source is its place among them, from 1."""

    def read(number: int, each: Any) -> Iterable[PageItem]:
        if isinstance(each, str | os.PathLike):
            return read_pages([each], page_format, skipped, on_read)
        return _given(each, {"record": number})

    readers = (read(number, each) for number, each in enumerate(inputs, 1))
    return chain.from_iterable(list(readers) if isinstance(inputs, list) else readers)


def _given(page: Any, source: Source) -> Iterator[Message | DeadLetter]:
    def plain(value: object) -> str:
        return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)

    try:
        record = dict(page)
        if isinstance(record.get("html"), bytes):
            record["html_base64"] = record.pop("html")
        value = json.dumps(record, default=plain).encode()
    except (TypeError, ValueError, RecursionError):
        yield DeadLetter(reasons=["the input is not a path, or a page as a dict that JSON can hold"], source=source)
    else:
        yield Message(value, source)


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
