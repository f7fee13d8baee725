"""Finds the pages in files and folders, and accounts for every file that gives none."""

import base64
import io
import json
import os
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from streams.files.folders import InputFile, check_inputs, find_files
from streams.files.inputs import (
    BUFFER_BYTES,
    CUT_ARCHIVE,
    READ_ERRORS,
    STDIN,
    AnyPath,
    BadFile,
    FileFault,
    OnRead,
    decompressed,
    is_bz2_or_xz,
    open_input,
    path_text,
)
from streams.files.lines import split_records
from streams.messages import BadRecord, DeadLetter, Message, Source
from streams.pages.fields import PageFormat, decode_html
from streams.pages.formats import HEAD_BYTES, READ_FORMATS, UnreadFormat, file_format, kind_by_name
from streams.pages.records import Fetched, Page
from streams.pages.tables import NoPages, read_csv, read_parquet
from streams.pages.warc import read_warc

PageItem = Message | Fetched | DeadLetter

MAX_WACZ_DEPTH = 2
"""A collection is a WACZ file of WACZ files."""
_EMPTY = "files (empty)"


def read_pages(
    inputs: Iterable[Any], page_format: PageFormat, skipped: Counter[str], on_read: OnRead | None = None
) -> Iterator[PageItem]:
    """An input is a path, or a page as a dict. JSON stays unparsed. What is not a page is counted in `skipped`.

    If no input can be read, it gives nothing and raises ValueError.
    """
    if isinstance(inputs, Sequence):
        check_inputs(_paths(inputs))
    return _Reader(page_format, skipped, on_read).read(inputs)


def read_file(
    stored: io.BufferedReader, file: InputFile, page_format: PageFormat, skipped: Counter[str]
) -> Iterator[PageItem]:
    """Damage in the file gives a FileFault. A fault of the disk or the network raises OSError."""
    return _Reader(page_format, skipped, None).read_file(stored, path_text(file), file.named)


def is_unread_file(skip_reason: str) -> bool:
    return skip_reason.startswith("files (") and skip_reason != _EMPTY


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
    return [given for given in inputs if isinstance(given, str | os.PathLike)]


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


class _Reader:
    def __init__(self, page_format: PageFormat, skipped: Counter[str], on_read: OnRead | None) -> None:
        self._format, self._skipped, self._on_read = page_format, skipped, on_read
        self._has_read = False
        """Whether any input so far could be read, even if it held no page."""
        self._unread: Counter[str] = Counter()
        """Files, by the reason why they could not be read."""

    def read(self, inputs: Iterable[Any]) -> Iterator[PageItem]:
        waiting: list[PageItem] = []  # The dead letters of unread files, while the run may yet be refused.
        number = 0
        for number, given in enumerate(inputs, 1):
            for item in self._input(given, number):
                waiting.append(item)
                if self._has_read:
                    yield from waiting
                    waiting.clear()
        if number and not self._has_read and (self._unread or not self._skipped[_EMPTY]):
            causes = [
                reason if count == 1 else f"{reason} ({count:,} files)" for reason, count in self._unread.most_common()
            ]
            raise ValueError(f"no input could be read: {'; '.join(causes) or 'no files were found'}")
        yield from waiting

    def _input(self, given: Any, number: int) -> Iterator[PageItem]:
        if not isinstance(given, str | os.PathLike):
            self._has_read = True
            yield _given(given, {"record": number})
            return
        for file in find_files([given]):
            try:
                with open_input(file, self._on_read) as stored:
                    yield from self.read_file(stored, path_text(file), file.named)
            except OSError as error:
                if file.named or not isinstance(error, PermissionError):
                    raise OSError(error.errno, error.strerror or str(error), path_text(file)) from None
                yield self._refuse(path_text(file), "the file cannot be read: permission denied")

    def read_file(self, stored: io.BufferedReader, name: str, named: bool, depth: int = 0) -> Iterator[PageItem]:
        try:
            # FastWARC undoes gzip and zstd itself, and then gives the offsets that CDX indexes hold.
            as_stored = stored.seekable() and not is_bz2_or_xz(stored)
            content = decompressed(stored)
            head = content.peek(HEAD_BYTES)[:HEAD_BYTES]
            match file_format(name, head, named):
                case "json" | "csv" if not head:  # Valid, but a failed export leaves one too.
                    self._skipped[_EMPTY] += 1
                case "json":
                    yield from self._records(split_records(content, name, self._format.max_stored_bytes))
                case "warc":
                    if as_stored:
                        stored.seek(0)
                    warc = stored if as_stored else content
                    yield from self._records(read_warc(warc, name, self._format, self._skipped))
                case "csv":
                    yield from self._records(read_csv(content, name, self._format))
                case "parquet" if content is stored and stored.seekable():
                    yield from self._records(read_parquet(stored, name, self._format))
                case "parquet":
                    raise BadFile("the Parquet file is in a pipe, or packed again: give the file itself")
                case "html":
                    yield from self._records([_html_page(content, name, self._format)])
                case "wacz" if content is stored and stored.seekable() and depth < MAX_WACZ_DEPTH:
                    yield from self._wacz(stored, name, depth + 1)
                case "wacz":
                    raise BadFile("the WACZ file is in a pipe, or packed again: give the file itself")
                case unread:
                    self._pass_over(unread, is_expected=named or kind_by_name(name) is not None)
        except READ_ERRORS:
            yield self._refuse(name, CUT_ARCHIVE)
        except BadFile as error:
            if isinstance(error, NoPages) and not named and kind_by_name(name) == "csv":
                self._skipped["files (CSV with no column for a page's body or URL)"] += 1
                self._unread[str(error)] += 1
            else:
                yield self._refuse(name, str(error))

    def _records(self, items: Iterable[PageItem]) -> Iterator[PageItem]:
        for number, item in enumerate(items):
            if number == 0 and isinstance(item, DeadLetter) and item.reasons == [CUT_ARCHIVE]:
                raise BadFile(CUT_ARCHIVE)
            self._has_read = True
            yield item
        self._has_read = True

    def _wacz(self, stored: io.BufferedReader, name: str, depth: int) -> Iterator[PageItem]:
        """Its WARC files, and the WACZ files of a collection. The rest is their index and their description."""
        try:
            package = zipfile.ZipFile(stored)
        except (NotImplementedError, ValueError):
            raise BadFile(CUT_ARCHIVE) from None
        if any(member.header_offset < 0 for member in package.infolist()):  # Seeking there would pass for a disk fault.
            raise BadFile(CUT_ARCHIVE)
        with package:
            members = [
                member
                for member in package.infolist()
                if not member.is_dir() and (member.filename.startswith("archive/") or member.filename.endswith(".wacz"))
            ]
            if not members:
                raise BadFile("the WACZ file holds no WARC file")
            for member in members:
                path = f"{name}/{member.filename}"
                try:
                    opened: Any = package.open(member)
                except (RuntimeError, ValueError, zipfile.BadZipFile):
                    yield self._refuse(path, "the file is damaged, encrypted or packed in an unknown way")
                    continue
                with io.BufferedReader(opened, BUFFER_BYTES) as packed:
                    yield from self.read_file(packed, path, named=True, depth=depth)

    def _pass_over(self, unread: UnreadFormat | None, is_expected: bool) -> None:
        """A file that was asked for, or is named like pages, is an error. Any other is counted."""
        label = f"{unread.name}, which Tamis does not read: {unread.advice}" if unread else f"not {READ_FORMATS}"
        if is_expected:
            raise BadFile(f"the file is {label}")
        self._skipped[f"files ({label})"] += 1
        self._unread[f"the file is {label}"] += 1

    def _refuse(self, name: str, reason: str) -> DeadLetter:
        self._unread[reason] += 1
        return FileFault(id=name, reasons=[reason], source={"path": name, "offset": 0})


def _html_page(content: Any, name: str, page_format: PageFormat) -> Fetched | DeadLetter:
    source: Source = {"path": name, "offset": 0}
    body = content.read(page_format.max_page_bytes + 1)
    try:
        page_format.check_size(len(body))
    except BadRecord as error:
        return DeadLetter(id=name, reasons=[str(error)], source=source)
    return Fetched(Page(id=None if name == STDIN else name, html=decode_html(body, None)), source)
