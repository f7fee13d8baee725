"""Streams the records of a JSON Lines file, or of the JSON that people save in its place, without parsing them.

Arrays are not split by ijson, which stops at the first broken record: of 1,000 with a fault in the eleventh, ijson 3.6
gave 10. It also builds a record of any size, and took 1.8 s over one of 30 MiB that is refused here in 0.08 s.
"""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, BinaryIO

from streams.files.inputs import (
    BUFFER_BYTES,
    CUT_ARCHIVE,
    READ_ERRORS,
    AnyPath,
    FileFault,
    OnRead,
    decompressed,
    open_input,
    path_text,
)
from streams.messages import BadRecord, DeadLetter, Message, Source

# An array of objects, an object spread over lines, or lines that end in a bare CR.
_NOT_LINES = re.compile(rb'\s*+(?:\[\s*+[{\]]|\{(?:[^\n]*[,{\[])?[ \t\r]*+\n(?:\s*+"|[ \t]++\{)|[^\r\n]*+\r++\{)')
_NESTING = {b"{": 1, b"[": 1, b"}": -1, b"]": -1}
_TOKEN = re.compile(rb'"[^"]*+"?|[\[\]{},]')


def read_lines(path: AnyPath, max_bytes: int, on_read: OnRead | None = None) -> Iterator[Message | DeadLetter]:
    """One item for each record of a plain or compressed file, or of standard input if `path` is "-".

    A source has `path` and `line`, from 1. In an array or indented JSON it also has `record`, from 1.
    """
    with open_input(path, on_read) as stored:
        yield from split_records(decompressed(stored), path_text(path), max_bytes)


def split_records(stream: BinaryIO, path: str, max_bytes: int) -> Iterator[Message | DeadLetter]:
    splitter = _Splitter(path, max_bytes)
    pieces = iter(lambda: stream.readline(BUFFER_BYTES), b"")
    try:
        head = _head(pieces)
        split = splitter.values if _NOT_LINES.match(b"".join(head)) else splitter.lines
        yield from split(chain(head, pieces))
    except READ_ERRORS:
        yield splitter.give_up(CUT_ARCHIVE)


def parse_object(value: bytes) -> dict[str, Any]:
    """The JSON object that a record holds, with its keys in order. Raises BadRecord."""
    try:
        record = json.loads(value.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise BadRecord(f"not UTF-8 at byte {error.start}: save the JSON as UTF-8") from None
    except json.JSONDecodeError as error:
        raise BadRecord(f"broken JSON at character {error.pos}: {error.msg.removesuffix(' at')}") from None
    except (RecursionError, ValueError):
        raise BadRecord("broken JSON: nested too deeply, or a number is too long") from None
    if not isinstance(record, dict):
        raise BadRecord("the record is not a JSON object")
    return record


def _head(pieces: Iterator[bytes]) -> list[bytes]:
    """Enough of the start to tell the layout. One whole record is enough, so a slow pipe is not kept waiting."""
    head: list[bytes] = []
    filled = 0
    for piece in pieces:
        head.append(piece if head else piece.removeprefix(codecs.BOM_UTF8))
        content = head[-1].strip()
        filled += bool(content)
        if content.endswith(b"}") or filled == 2 or len(head) == 1000:
            break
    return head


class _Splitter:
    """Cuts pieces, none longer than a line, into records. Holds at most `max_bytes` of one record."""

    def __init__(self, path: str, max_bytes: int) -> None:
        self.path, self.max_bytes = path, max_bytes
        self.line = self.first_line = 1
        self.record: int | None = None
        """Its number, where lines do not tell records apart."""
        self.parts: list[bytes] = []
        self.size = 0

    def lines(self, pieces: Iterable[bytes]) -> Iterator[Message | DeadLetter]:
        for piece in pieces:
            if not self.size and piece[:1] == b"{" and piece[-2:] == b"}\n" and len(piece) <= self.max_bytes:
                yield Message(piece[:-1], {"path": self.path, "line": self.line})  # Nearly every line, at once.
                self.line += 1
                continue
            self._add(piece.rstrip(b"\r\n"))
            if piece.endswith(b"\n"):
                yield from self._finish()
                self.line += 1
        yield from self._finish()

    def values(self, pieces: Iterable[bytes]) -> Iterator[Message | DeadLetter]:
        """Follows brackets in place of line ends. An outermost array stands for its elements."""
        self.record = 1
        depth, in_array, carried = 0, False, b""
        for piece in pieces:
            # `carried` reopens a string, and perhaps an escape, that the previous piece ended in.
            plain = (carried + piece).replace(b"\\\\", b"__").replace(b'\\"', b"__")
            shift, start, token = len(carried), 0, b""
            for match in _TOKEN.finditer(plain):
                token, end = match[0], match.end() - shift
                if depth == 0 and (token in (b",", b"]") or (token == b"[" and not in_array)):
                    in_array = in_array if token == b"," else token == b"["
                    self._add(piece[start : end - 1])
                elif depth == 1 and token in (b"}", b"]"):
                    depth = 0
                    self._add(piece[start:end])
                else:
                    depth = max(0, depth + _NESTING.get(token, 0))
                    continue
                yield from self._finish()
                start = end
            self._add(piece[start:])
            carried = b""
            if piece.endswith(b"\n"):
                if depth == 0:
                    yield from self._finish()
                self.line += 1
            elif token.count(b'"') == 1:
                carried = b'"\\' if token.endswith(b"\\") else b'"'
        if depth or in_array:
            yield self.give_up("broken JSON: a bracket is never closed, so nothing from here on could be read")
        else:
            yield from self._finish()

    def refuse(self, reason: str) -> DeadLetter:
        return DeadLetter(reasons=[reason], source=self._source())

    def give_up(self, reason: str) -> FileFault:
        return FileFault(reasons=[reason], source=self._source())

    def _source(self) -> Source:
        source: Source = {"path": self.path, "line": self.first_line if self.size else self.line}
        return source | {"record": self.record} if self.record else source

    def _add(self, part: bytes) -> None:
        if not self.size:
            part = part.removeprefix(codecs.BOM_UTF8).lstrip()  # Joined files have a mark in the middle.
            self.first_line = self.line
        self.size += len(part)
        if part and self.size <= self.max_bytes:
            self.parts.append(part)

    def _finish(self) -> Iterator[Message | DeadLetter]:
        if self.size > self.max_bytes:
            yield self.refuse(f"the record is {self.size:,} bytes, over the limit of {self.max_bytes:,}")
        elif self.size:
            yield Message(b"".join(self.parts).rstrip(), self._source())
        if self.record and self.size:
            self.record += 1
        self.parts, self.size = [], 0


def parse_line(line: Message | DeadLetter) -> dict[str, Any]:
    """Raises BadRecord, for a line that the reader refused too."""
    if isinstance(line, DeadLetter):
        raise BadRecord(line.reasons[0])
    return parse_object(line.value)
