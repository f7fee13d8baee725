"""Lists the files that a command's arguments stand for."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from streams.files.inputs import STDIN, AnyPath, path_text

Wanted = Callable[[str], object]


def check_inputs(inputs: Iterable[AnyPath]) -> None:
    """A missing one stops the run before a model is loaded or anything is read."""
    for path in (os.fspath(each) for each in inputs):
        if path != STDIN and not Path(path).exists():
            raise FileNotFoundError(f"{path_text(path)}: no such file or folder")


def list_files(
    inputs: Iterable[AnyPath], wanted: Wanted = lambda name: not name.endswith(".partial"), *, hidden: bool = False
) -> Iterator[str]:
    """Each input as it is or, for a folder, the wanted files under it, but for pipes and broken links."""
    for path in (os.fspath(each) for each in inputs):
        if path != STDIN and Path(path).is_dir():
            found = files_under(Path(path), wanted, hidden=hidden)
            yield from (str(each) for each in found if each.is_file() or each.is_dir())
        else:
            yield path


def files_under(folder: Path, wanted: Wanted, *, hidden: bool = False) -> Iterator[Path]:
    """The files with a wanted name: a folder's own, by name, then its subfolders'. Links lead to each folder once.

    A folder that cannot be listed comes last, so that reading it fails where the caller reports such things.
    """
    unlisted: list[OSError] = []
    seen: set[str] = set()
    for parent, inner, names in os.walk(folder, onerror=unlisted.append, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            inner.clear()
            continue
        seen.add(real)
        inner[:] = sorted(name for name in inner if hidden or not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if wanted(name) and (hidden or name[0] != "."))
    yield from (Path(error.filename) for error in unlisted)
