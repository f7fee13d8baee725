"""Opens an input file, a URL or standard input, and undoes its compression."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import pyzstd

from streams.files.locations import STDIN, AnyPath, is_url, location, path_text
from streams.messages import DeadLetter

__all__ = ["STDIN", "AnyPath", "path_text"]

OnRead = Callable[[int], object]

BUFFER_BYTES = 1 << 20
FILES_AHEAD = 8
COMPRESSED_SUFFIXES = (".gz", ".zst", ".zstd", ".bz2", ".xz")
XZ_MEMORY_BYTES = 256 << 20
"""Four times what `xz -9` needs. A file may ask for gigabytes."""
CUT_ARCHIVE = "the compressed file is cut short or damaged: nothing from here on could be read"

_GZIP = b"\x1f\x8b"
_ZSTD = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")  # pzstd starts its files with a skippable frame.
_BZ2 = re.compile(rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)")
_XZ = b"\xfd7zXZ\0"


class BadFile(Exception):
    """Nothing in a file can be read. The message names the cause and quotes none of the file."""


class FileFault(DeadLetter):
    """The dead letter of a file that is cut short, damaged or unreadable, and not of one bad record in it."""


class DamagedStream(Exception):
    """bz2 raises a bare OSError, which could not be told from a fault of the disk."""


class DamagedNextStream(DamagedStream):
    """All that was read so far came from whole streams, and passed their checksums."""


READ_ERRORS = (EOFError, DamagedStream, gzip.BadGzipFile, zlib.error, pyzstd.ZstdError, zipfile.BadZipFile)
"""What reading a cut or damaged archive raises."""


def raise_if_disk_fault(error: Exception) -> None:
    """FastWARC and pyarrow raise OSError for damage too, but with no error number."""
    if isinstance(error, OSError) and error.errno:
        raise error


class _CountedFile(io.FileIO):
    on_read: OnRead | None = None

    def readinto(self, buffer: Any) -> int:
        size = super().readinto(buffer) or 0
        if self.on_read:
            self.on_read(size)
        return size


class _Streams(io.RawIOBase):
    """The content of bz2 or xz streams in a row. BZ2File and LZMAFile take a damaged later stream for the end."""

    def __init__(self, stored: io.BufferedReader, new_decompressor: Callable[[], Any]) -> None:
        self._stored, self._new_decompressor = stored, new_decompressor
        self._decompressor = new_decompressor()
        self._is_inside_stream = False
        """Whether content was given out whose checksum is still to come."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = b""
        while not content:
            compressed = b""
            if self._decompressor.eof:
                if not (compressed := self._next_stream()):
                    return 0
                self._decompressor = self._new_decompressor()
            elif self._decompressor.needs_input and not (compressed := self._stored.read1(io.DEFAULT_BUFFER_SIZE)):
                raise EOFError
            try:
                content = self._decompressor.decompress(compressed, len(buffer))
            except (OSError, lzma.LZMAError):
                raise (DamagedStream if self._is_inside_stream else DamagedNextStream) from None
            self._is_inside_stream = (self._is_inside_stream or bool(content)) and not self._decompressor.eof
        buffer[: len(content)] = content
        return len(content)

    def _next_stream(self) -> bytes:
        """Its first bytes, past any padding. Empty at the end of the file."""
        start = self._decompressor.unused_data.lstrip(b"\0")
        while not start and (more := self._stored.read1(io.DEFAULT_BUFFER_SIZE)):
            start = more.lstrip(b"\0")
        return start


def open_input(path: AnyPath, on_read: OnRead | None = None) -> io.BufferedReader:
    """The bytes as stored. `on_read` is told the size of each read, for a progress bar."""
    path = location(path)
    if is_url(path):
        from streams.files.remote import RemoteFile  # fsspec is slow to import.

        return io.BufferedReader(RemoteFile(path, on_read), BUFFER_BYTES)
    # Not sys.stdin.buffer: Python aborts at exit if a thread is still waiting on that.
    file = _CountedFile(os.dup(sys.stdin.fileno()) if path == STDIN else path)
    file.on_read = on_read
    return io.BufferedReader(file, BUFFER_BYTES)


def open_ahead(paths: Iterable[AnyPath], on_read: OnRead | None = None) -> Iterator[Future[io.BufferedReader]]:
    """Opens each file and fetches its first block while earlier ones are read, which hides a bucket's latency."""

    def fetch(path: AnyPath) -> io.BufferedReader:
        stored = open_input(path, on_read)
        stored.peek()
        return stored

    opening: deque[Future[io.BufferedReader]] = deque()
    with ThreadPoolExecutor(FILES_AHEAD) as threads:
        for path in paths:
            opening.append(threads.submit(fetch, path))
            if len(opening) == FILES_AHEAD:
                yield opening.popleft()
        while opening:
            yield opening.popleft()


def decompressed(stored: io.BufferedReader) -> Any:
    """A binary file of the content. The first bytes say whether it is gzip, zstd, bz2 or xz, whatever its name."""
    head = stored.peek(10)
    if _BZ2.match(head):
        return io.BufferedReader(_Streams(stored, bz2.BZ2Decompressor))
    if head.startswith(_XZ):
        return io.BufferedReader(_Streams(stored, partial(lzma.LZMADecompressor, memlimit=XZ_MEMORY_BYTES)))
    if head.startswith(_GZIP):
        return gzip.GzipFile(fileobj=stored)
    return pyzstd.ZstdFile(stored) if head.startswith(_ZSTD) else stored


def check_member(stored: io.BufferedReader) -> None:
    """Raises one of READ_ERRORS if a gzip member or zstd frame starts here and is damaged. It may be cut short."""
    head = stored.peek(4)
    if head.startswith((_GZIP, *_ZSTD)):
        decompressor = zlib.decompressobj(16 + zlib.MAX_WBITS) if head.startswith(_GZIP) else pyzstd.ZstdDecompressor()
        while not decompressor.eof and (piece := stored.read(256)):  # So few bytes unpack to 8 MiB at most.
            decompressor.decompress(piece)


def is_bz2_or_xz(stored: io.BufferedReader) -> bool:
    head = stored.peek(10)
    return bool(_BZ2.match(head)) or head.startswith(_XZ)
