"""Where the results of a file run go. A file appears under its name only when it is whole."""

import errno
import fcntl
import glob
import gzip
import os
import shutil
import stat
import sys
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import orjson
import pyzstd
from pydantic import BaseModel

from streams.files.inputs import STDIN, AnyPath, path_text
from streams.messages import Result

KEY_DIGITS = 16
OTHER_FORMATS = (".csv", ".tsv", ".xlsx", ".pq", ".arrow", ".feather", ".warc", ".bz2", ".xz", ".zip", ".zstd", ".lz4")
"""JSON Lines under such a name would fail in the next program, after the run."""
NOWHERE = Path(os.devnull)


class Output:
    """Writes JSON Lines to a file that is already open, and keeps nothing from earlier runs."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file

    def earlier(self) -> Iterator[Result]:
        return iter(())

    def write(self, results: Iterable[Result]) -> None:
        self.file.write(b"".join(result.value + b"\n" for result in results))
        self.file.flush()


class Journal(Output):
    """The results so far, one a line in input order. Their number is all that a later run needs to go on."""

    def earlier(self) -> Iterator[Result]:
        self.file.seek(0)
        whole = 0
        for line in self.file:
            try:
                record = orjson.loads(line)
            except orjson.JSONDecodeError:  # Torn by a kill, or by a loss of power.
                break
            if not line.endswith(b"\n"):
                break
            whole += len(line)
            yield Result(record.get("action", "error" if "error" in record else "done"), (), line[:-1])
        self.file.seek(whole)
        self.file.truncate()


@contextmanager
def open_output(path: Path | None, key: str | None, records: Sequence[type[BaseModel]] = ()) -> Iterator[Output]:
    """Standard output if `path` is None. Leaving without an exception publishes the file.

    A run finds the journal of an interrupted one with the same `key`. `records` give the columns of a Parquet file.
    """
    if path is None or is_stdout(path):
        sys.stdout.flush()
        yield Output(sys.stdout.buffer)
    elif _is_stream(path):
        with path.open("ab") as file:
            yield Output(file)
    elif path.suffix.lower() == ".parquet" and not records:
        raise ValueError("this command writes JSON Lines, not Parquet")
    else:
        with naming_full_disk(path), _journal(path.resolve(), path.suffix.lower(), key, records) as journal:
            yield journal


@contextmanager
def naming_full_disk(place: AnyPath) -> Iterator[None]:
    """A failed write does not say where it was going."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and not error.filename:
            error.filename = path_text(place)
        raise


def is_stdout(path: Path | None) -> bool:
    return path is None or str(path) in ("-", "/dev/stdout")


def _is_stream(path: Path) -> bool:
    """/dev/fd/3 may lead to a plain file, which the shell holds open and which must not be replaced."""
    by_descriptor = str(path.absolute()).startswith(("/dev/stderr", "/dev/fd/", "/proc/"))
    return by_descriptor or (path.exists() and not path.is_file())


@contextmanager
def _journal(path: Path, suffix: str, key: str | None, records: Sequence[type[BaseModel]]) -> Iterator[Journal]:
    path.parent.mkdir(parents=True, exist_ok=True)
    stem = f"{path.name}.{(key or uuid.uuid4().hex)[:KEY_DIGITS]}"
    journal, converted = path.with_name(f"{stem}.partial"), path.with_name(f"{stem}.converted.partial")
    with journal.open("a+b") as file:
        if not _lock(file):
            raise OSError(f"another run is writing {path_text(path)}")
        if path.exists():
            shutil.copymode(path, journal)
        try:
            yield Journal(file)
            file.flush()
            whole = converted if _convert(file, converted, suffix, records) else journal
            with whole.open("rb") as written:
                os.fsync(written.fileno())
            shutil.copymode(journal, whole)
            whole.replace(path)
            journal.unlink(missing_ok=True)
        finally:
            converted.unlink(missing_ok=True)
            if key is None or os.fstat(file.fileno()).st_size == 0:
                journal.unlink(missing_ok=True)
    _remove_abandoned(path)


def _convert(journal: BinaryIO, target: Path, suffix: str, records: Sequence[type[BaseModel]]) -> bool:
    journal.seek(0)
    if suffix == ".parquet":
        from streams.files.parquet import write_parquet  # pyarrow is slow to import.

        write_parquet(journal, target, records)
    elif suffix in (".gz", ".zst"):
        with gzip.GzipFile(target, "wb", compresslevel=6) if suffix == ".gz" else pyzstd.ZstdFile(target, "wb") as file:
            shutil.copyfileobj(journal, file)
    else:
        return False
    return True


def _lock(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _remove_abandoned(path: Path) -> None:
    """Journals of runs with other inputs or settings are kept until now, so that a mistyped flag loses no work."""
    for journal in path.parent.glob(f"{glob.escape(path.name)}.{'[0-9a-f]' * KEY_DIGITS}.partial"):
        with suppress(OSError), journal.open("r+b") as file:
            if _lock(file):
                journal.unlink()
                journal.with_suffix(".converted.partial").unlink(missing_ok=True)


def check_outputs(outputs: Sequence[Path | None], inputs: Iterable[AnyPath]) -> None:
    """Refuses an output that is an input, a folder, another output or unwritable. None stands for standard output."""
    if sum(map(is_stdout, outputs)) > 1:
        raise ValueError("two outputs would both go to standard output: give one of them a file name")
    named = [path for path in outputs if path and not is_stdout(path) and not path.is_char_device()]
    if len({path.resolve() for path in named}) < len(named):
        raise ValueError("two outputs have the same name")
    for path in named:
        _check_writable(path)
    written = {_identity(path if path and not is_stdout(path) else 1) for path in outputs} - {None}
    for each in inputs if written else ():
        if _identity(0 if each == STDIN else each) in written:
            raise ValueError(f"{path_text(each)} is both an input and an output: write the output elsewhere")


def _check_writable(path: Path) -> None:
    if path.is_dir():
        raise ValueError(f"{path_text(path)} is a folder: an output needs a file name")
    if _is_stream(path):
        return
    if path.suffix.lower() in OTHER_FORMATS:
        raise ValueError(f"Tamis does not write {path.suffix} files: results are JSON Lines, or Parquet")
    above = next(parent for parent in path.resolve().parents if parent.exists())
    if not (above.is_dir() and os.access(above, os.W_OK)):
        raise ValueError(f"cannot write {path_text(path)}: {path_text(above)} is not a writable folder")


def _identity(file: AnyPath | int) -> tuple[int, int] | None:
    try:
        found = os.fstat(file) if isinstance(file, int) else Path(file).stat()
    except OSError:
        return None
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None
