"""Lists the files that a command's arguments stand for: files, folders and globs, local or behind a URL."""

import errno
import glob
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from streams.files.locations import STDIN, AnyPath, is_http, is_url, join, location, path_text

Wanted = Callable[[str], object]

_GLOB = re.compile(r"[*?\[]")


@dataclass(frozen=True, slots=True)
class InputFile:
    """A file that has been found. Given as an input again, it is not looked up again."""

    path: str
    named: bool = True
    """False if it only lies in a folder that was named."""
    size: int | None = None
    """None for a pipe, and for a file that could not be examined."""
    version: str = ""
    """Changes when the file does."""

    def __fspath__(self) -> str:
        return self.path


def _is_complete(name: str) -> bool:
    return not name.endswith(".partial")


def check_inputs(inputs: Iterable[AnyPath]) -> None:
    """A missing one stops the run before a model is loaded or anything is read."""
    for given in inputs:
        if not isinstance(given, InputFile) and location(given) != STDIN and not _matches(location(given)):
            raise FileNotFoundError(f"{path_text(given)}: no such file or folder")


def list_files(inputs: Iterable[AnyPath], wanted: Wanted = _is_complete, *, hidden: bool = False) -> Iterator[str]:
    return (file.path for file in find_files(inputs, wanted, hidden=hidden))


def find_files(
    inputs: Iterable[AnyPath], wanted: Wanted = _is_complete, *, hidden: bool = False
) -> Iterator[InputFile]:
    """Each input as it is, what a glob matches or, for a folder, the wanted files under it.

    An input that does not exist is given as it is, so that reading it fails.
    """
    for given in inputs:
        if isinstance(given, InputFile):
            yield given
            continue
        path = location(given)
        for match in _matches(path) or [InputFile(path)]:
            if isinstance(match, InputFile):
                yield match
            elif is_url(match):
                yield from _remote_files_under(match, wanted, hidden)
            else:
                found = files_under(Path(match), wanted, hidden=hidden)
                yield from (examine(file, named=False) for file in found if file.is_file() or file.is_dir())


def examine(path: AnyPath, *, named: bool = True) -> InputFile:
    """One file's size and version, as far as they can be had."""
    path = location(path)
    try:
        found = _look_up(path, named)
    except OSError:
        found = None
    return found if isinstance(found, InputFile) else InputFile(path, named)


def is_folder(path: AnyPath) -> bool:
    try:
        return not is_http(path) and isinstance(_look_up(location(path)), str)
    except (FileNotFoundError, NotADirectoryError):
        return False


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


def _matches(path: str) -> list[InputFile | str]:
    """The files, and as text the folders, that an argument stands for. A name that exists is never read as a glob."""
    try:
        return [_look_up(path)]
    except (FileNotFoundError, NotADirectoryError):
        if is_http(path) or not _GLOB.search(path):
            return []
    if is_url(path):
        return _remote_glob(path)
    found = sorted(glob.glob(path, recursive=True))  # noqa: PTH207
    if path.endswith("**"):  # It matches each file, and each folder above it too.
        found = [match for match in found if not Path(match).is_dir()]
    return [match if Path(match).is_dir() else examine(match) for match in found]


def _look_up(path: str, named: bool = True) -> InputFile | str:
    """A file, or the path itself if it is a folder."""
    if path == STDIN:
        return InputFile(path)
    if is_url(path):
        from streams.files import remote  # fsspec is slow to import.

        if _GLOB.search(path.split("/")[2]) and not is_http(path):
            raise OSError(errno.EINVAL, "a glob cannot stand for the bucket", path_text(path))
        return _remote_entry(path, remote.details(path), named)
    found = Path(path).stat()
    if stat.S_ISDIR(found.st_mode):
        return path
    if not stat.S_ISREG(found.st_mode):
        return InputFile(path, named)
    return InputFile(path, named, found.st_size, f"{found.st_mtime_ns}-{found.st_ctime_ns}")


def _remote_entry(url: str, details: dict, named: bool) -> InputFile | str:
    from streams.files import remote

    if details["type"] == "directory":
        return url
    return InputFile(url, named, details.get("size"), remote.version(details))


def _remote_glob(url: str) -> list[InputFile | str]:
    from streams.files import remote

    folder = _GLOB.split(url, maxsplit=1)[0].rpartition("/")[0]
    pattern = url.removeprefix(f"{folder}/")
    matches = [
        _remote_entry(join(folder, name), details, named=True)
        for name, details in sorted(remote.glob(folder, pattern).items())
        if name and (_is_hidden(pattern) or not _is_hidden(name))
    ]
    return [match for match in matches if isinstance(match, InputFile) or not url.endswith("**")]


def _remote_files_under(folder: str, wanted: Wanted, hidden: bool) -> Iterator[InputFile]:
    """In the order of `files_under`."""
    from streams.files import remote

    found = remote.find(folder)
    for name in sorted(found, key=lambda name: (name.split("/")[:-1], name)):
        if wanted(name.rpartition("/")[2]) and (hidden or not _is_hidden(name)):
            yield InputFile(join(folder, name), False, found[name]["size"], remote.version(found[name]))


def _is_hidden(relative_path: str) -> bool:
    return any(part.startswith(".") for part in relative_path.split("/"))
