"""Opens an input file or standard input, and undoes its compression."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Callable
from typing import Any

import pyzstd

AnyPath = str | os.PathLike[str]
OnRead = Callable[[int], object]

STDIN = "-"
BUFFER_BYTES = 1 << 20
READ_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error, pyzstd.ZstdError)
"""What reading a cut or damaged archive raises."""
CUT_ARCHIVE = "the compressed file is cut short or damaged: nothing from here on could be read"

_GZIP = b"\x1f\x8b"
_ZSTD = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")  # pzstd starts its files with a skippable frame.


class _CountedFile(io.FileIO):
    on_read: OnRead | None = None

    def readinto(self, buffer: Any) -> int:
        size = super().readinto(buffer) or 0
        if self.on_read:
            self.on_read(size)
        return size


def open_input(path: AnyPath, on_read: OnRead | None = None) -> io.BufferedReader:
    """The bytes as stored. `on_read` is told the size of each read, for a progress bar."""
    # Not sys.stdin.buffer: Python aborts at exit if a thread is still waiting on that.
    file = _CountedFile(os.dup(sys.stdin.fileno()) if os.fspath(path) == STDIN else path)
    file.on_read = on_read
    return io.BufferedReader(file, BUFFER_BYTES)


def decompressed(stored: io.BufferedReader) -> Any:
    """A binary file of the content. The first bytes say whether it is gzip or zstd, whatever its name."""
    head = stored.peek(4)
    if head.startswith(_GZIP):
        return gzip.GzipFile(fileobj=stored)
    return pyzstd.ZstdFile(stored) if head.startswith(_ZSTD) else stored


def path_text(path: AnyPath) -> str:
    """A path as text that JSON can hold, even if its name is not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")
