"""Lets aiokafka read past a header name that is not UTF-8. It would raise at that record on every start."""

from collections.abc import Iterator
from typing import Any

from aiokafka.consumer import fetcher
from aiokafka.record.default_records import _DefaultRecordBatchPy
from aiokafka.record.memory_records import _MemoryRecordsPy


class BrokenName(str):
    """A header name that was not UTF-8, with its bad bytes written as escapes."""


def tolerate_broken_names() -> None:
    fetcher.MemoryRecords = _Fetched


class _Fetched(_MemoryRecordsPy):
    def next_batch(self, *_: int) -> Any:
        raw = self._next_slice
        return _Batch(super().next_batch(), raw)


class _Batch:
    def __init__(self, compiled: Any, raw: Any) -> None:
        self._compiled, self._raw = compiled, raw

    def __getattr__(self, name: str) -> Any:
        return getattr(self._compiled, name)

    def __next__(self) -> Any:
        """The fetcher reads a transaction's marker this way."""
        return next(self._compiled)

    def __iter__(self) -> Iterator[Any]:
        try:
            yield from self._compiled
        except UnicodeDecodeError:
            # The parser in Python starts the batch again, and the fetcher drops the offsets that it has had.
            slow = iter(_DefaultRecordBatchPy(self._raw))
            slow._buffer = _Lenient(slow._buffer)
            yield from slow


class _Lenient(bytearray):
    """The parser decodes nothing but header names."""

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return _Lenient(part) if isinstance(index, slice) else part

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        try:
            return super().decode(encoding, errors)
        except UnicodeDecodeError:
            return BrokenName(super().decode(encoding, "backslashreplace"))
