"""A sequence of objects that stay on disk, however many there are."""

import os
import tempfile
import weakref
from array import array
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from streams.files.writers import naming_full_disk

Item = TypeVar("Item")


class Spool(Sequence[Item]):
    """Keeps each item's bytes in a temporary file with no name, and gives it back as `load` makes it from them."""

    def __init__(self, load: Callable[[bytes], Item]) -> None:
        self._load = load
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._offsets = array("Q", [0])
        weakref.finalize(self, self._file.close)

    def add(self, value: bytes) -> None:
        """A full disk shows here, while the run can still stop, and not when the items are read."""
        with naming_full_disk(tempfile.gettempdir()):
            written = 0
            while written < len(value):
                written += self._file.write(value[written:])
        self._offsets.append(self._offsets[-1] + written)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: Any) -> Any:
        found = range(len(self))[index]
        if isinstance(found, range):
            return [self[number] for number in found]
        start, end = self._offsets[found : found + 2]
        return self._load(os.pread(self._file.fileno(), end - start, start))
