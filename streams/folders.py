"""Lists the files under a folder."""

import os
from collections.abc import Callable
from pathlib import Path


def files_under(folder: Path, wanted: Callable[[str], object], *, hidden: bool) -> list[Path]:
    """The files with a wanted name, at any depth and in order. Links are followed, to each folder once.

    A folder that cannot be listed is among them, so that reading it fails where the caller reports such things.
    """
    found: list[Path] = []
    seen: set[str] = set()
    for parent, inner, names in os.walk(folder, onerror=lambda e: found.append(Path(e.filename)), followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            inner.clear()
            continue
        seen.add(real)
        inner[:] = sorted(name for name in inner if hidden or not name.startswith("."))
        found.extend(Path(parent, name) for name in names if wanted(name) and (hidden or not name.startswith(".")))
    return sorted(found)
