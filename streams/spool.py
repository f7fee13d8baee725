"""The results of a run as a sequence of objects, however many there are."""

import os
import tempfile
import weakref
from array import array
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import orjson
from pydantic import BaseModel

from streams.messages import DeadLetter

Record = TypeVar("Record", bound=BaseModel)


class Spool(Sequence[Record | DeadLetter], Generic[Record]):
    """Keeps each result's JSON in a temporary file, and eight bytes of it in memory."""

    def __init__(self, record: type[Record]) -> None:
        self._record = record
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._offsets = array("Q", [0])
        weakref.finalize(self, self._file.close)

    def add(self, value: bytes) -> None:
        self._offsets.append(self._offsets[-1] + self._file.write(value))

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: Any) -> Any:
        found = range(len(self))[index]
        if isinstance(found, range):
            return [self[each] for each in found]
        self._file.flush()
        start, end = self._offsets[found : found + 2]
        value = os.pread(self._file.fileno(), end - start, start)
        return (DeadLetter if orjson.loads(value)["action"] == "error" else self._record).model_validate_json(value)
