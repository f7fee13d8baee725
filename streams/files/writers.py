"""Where the results of a file run go. A file appears under its name only when it is whole."""

import errno
import fcntl
import glob
import gzip
import hashlib
import os
import shutil
import stat
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, BinaryIO

import orjson
import pyzstd
from pydantic import BaseModel

from streams.files.folders import is_folder
from streams.files.locations import (
    STDIN,
    AnyPath,
    base_name,
    canonical,
    is_http,
    is_url,
    join,
    location,
    path_text,
    suffix,
)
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
def open_output(path: AnyPath | None, key: str | None, records: Sequence[type[BaseModel]] = ()) -> Iterator[Output]:
    """Standard output if `path` is None. Leaving without an exception publishes the file.

    A run finds the journal of an interrupted one with the same `key`. `records` give the columns of a Parquet file.
    """
    if path is None or is_stdout(path):
        sys.stdout.flush()
        yield Output(sys.stdout.buffer)
    elif _is_stream(path):
        with Path(location(path)).open("ab") as file:
            yield Output(file)
    elif suffix(path) == ".parquet" and not records:
        raise ValueError("this command writes JSON Lines, not Parquet")
    else:
        with naming_full_disk(_staging_path(path) if is_url(path) else path), _journal(path, key, records) as journal:
            yield journal


@contextmanager
def write_whole(path: AnyPath) -> Iterator[Path]:
    """Gives a local path to write. Leaving without an exception puts that file at `path`, whole or not at all."""
    staging = _staging_path(path)
    staging.parent.mkdir(parents=True, exist_ok=True)
    partial = staging.with_name(f".{staging.name}.{uuid.uuid4().hex[:KEY_DIGITS]}.partial")
    try:
        with naming_full_disk(staging):
            yield partial
            _publish(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def remove_file(path: AnyPath) -> None:
    """It need not exist."""
    with suppress(FileNotFoundError):
        if is_url(path):
            from streams.files import remote  # fsspec is slow to import.

            remote.remove(location(path))
        else:
            Path(location(path)).unlink()


@contextmanager
def naming_full_disk(place: AnyPath) -> Iterator[None]:
    """A failed write does not say where it was going."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and not error.filename:
            error.filename = path_text(place)
        raise


def is_stdout(path: AnyPath | None) -> bool:
    return path is None or str(path) in ("-", "/dev/stdout")


def _is_stream(output: AnyPath) -> bool:
    """/dev/fd/3 may lead to a plain file, which the shell holds open and which must not be replaced."""
    if is_url(output):
        return False
    path = Path(location(output))
    by_descriptor = str(path.absolute()).startswith(("/dev/stderr", "/dev/fd/", "/proc/"))
    return by_descriptor or (path.exists() and not path.is_file())


def _staging_path(output: AnyPath) -> Path:
    """The output itself or, for a URL, the local path beside which its content gathers. It is the same in every run."""
    if not is_url(output):
        return Path(location(output)).resolve()
    folder = Path(tempfile.gettempdir(), f"tamis-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise PermissionError(f"{folder} belongs to another user: set TMPDIR to a folder of your own")
    return folder / f"{hashlib.sha256(canonical(output).encode()).hexdigest()[:KEY_DIGITS]}-{base_name(output)[-40:]}"


def _publish(whole: Path, output: AnyPath) -> None:
    if is_url(output):
        from streams.files import remote  # fsspec is slow to import.

        remote.upload(whole, location(output))
        return
    with whole.open("rb") as written:
        os.fsync(written.fileno())
    whole.replace(_staging_path(output))


@contextmanager
def _journal(output: AnyPath, key: str | None, records: Sequence[type[BaseModel]]) -> Iterator[Journal]:
    path = _staging_path(output)
    path.parent.mkdir(parents=True, exist_ok=True)
    stem = f"{path.name}.{(key or uuid.uuid4().hex)[:KEY_DIGITS]}"
    journal, converted = path.with_name(f"{stem}.partial"), path.with_name(f"{stem}.converted.partial")
    with journal.open("a+b") as file:
        if not _lock(file):
            raise OSError(f"another run is writing {path_text(output)}")
        if path.exists():
            shutil.copymode(path, journal)
        try:
            yield Journal(file)
            file.flush()
            whole = journal
            if suffix(output) in (".parquet", ".gz", ".zst"):
                whole = converted
                convert(file, converted, suffix(output), records)
                shutil.copymode(journal, converted)
            _publish(whole, output)
            journal.unlink(missing_ok=True)
        finally:
            converted.unlink(missing_ok=True)
            if key is None or os.fstat(file.fileno()).st_size == 0:
                journal.unlink(missing_ok=True)
    _remove_abandoned(path)


def convert(lines: IO[bytes], target: Path, extension: str, records: Sequence[type[BaseModel]]) -> None:
    """Writes a file of JSON Lines again as .parquet, .gz, .zst or, for any other extension, as it is."""
    lines.seek(0)
    if extension == ".parquet":
        from streams.files.parquet import write_parquet  # pyarrow is slow to import.

        write_parquet(lines, target, records)
        return
    with target.open("wb") as file:
        if extension == ".gz":  # With no name or time in its header, the same results give the same bytes.
            packed: Any = gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0)
        elif extension == ".zst":
            packed = pyzstd.ZstdFile(file, "wb", level_or_option={pyzstd.CParameter.checksumFlag: 1})
        else:
            packed = file
        with packed:
            shutil.copyfileobj(lines, packed)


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


def check_outputs(outputs: Sequence[AnyPath | None], inputs: Iterable[AnyPath]) -> None:
    """Refuses an output that is an input, a folder, another output or unwritable. None stands for standard output."""
    if sum(map(is_stdout, outputs)) > 1:
        raise ValueError("two outputs would both go to standard output: give one of them a file name")
    named = [path for path in outputs if path and not is_stdout(path) and not Path(location(path)).is_char_device()]
    if len(set(map(canonical, named))) < len(named):
        raise ValueError("two outputs have the same name")
    for path in named:
        _check_writable(path)
    written = {_identity(path if path and not is_stdout(path) else 1) for path in outputs} - {None}
    for path in inputs if written else ():
        if _identity(0 if location(path) == STDIN else path) in written:
            raise ValueError(f"{path_text(path)} is both an input and an output: write the output elsewhere")


def check_writable_folder(folder: AnyPath) -> None:
    """It need not exist yet."""
    _check_place(join(folder, "tamis"), shown=folder)


def _check_writable(path: AnyPath) -> None:
    if location(path).endswith("/") or is_folder(path):
        raise ValueError(f"{path_text(path)} is a folder: an output needs a file name")
    if _is_stream(path):
        return
    if suffix(path) in OTHER_FORMATS:
        raise ValueError(f"Tamis does not write {suffix(path)} files: use JSON Lines, or Parquet for verdicts")
    _check_place(path, shown=path)


def _check_place(path: AnyPath, shown: AnyPath) -> None:
    if is_http(path):
        raise ValueError(f"cannot write {path_text(shown)}: give a local path, or a URL such as s3://")
    if is_url(path):
        _check_upload(path, shown)
        return
    above = next(parent for parent in Path(location(path)).resolve().parents if parent.exists())
    if not (above.is_dir() and os.access(above, os.W_OK)):
        raise ValueError(f"cannot write {path_text(shown)}: {path_text(above)} is not a writable folder")


def _check_upload(url: AnyPath, shown: AnyPath) -> None:
    """Only a write shows that a bucket exists and takes writes, and the end of a long run is too late to learn it."""
    folder, _, name = location(url).rpartition("/")
    probe = f"{folder}/.{name}.partial"
    try:
        with write_whole(probe) as local:
            local.touch()
    except OSError as error:
        raise ValueError(f"cannot write {path_text(shown)}: {error.strerror}") from None
    with suppress(PermissionError):  # A role may write and not delete.
        remove_file(probe)


def _identity(file: AnyPath | int) -> tuple[int, int] | str | None:
    if not isinstance(file, int) and is_url(file):
        return canonical(file)
    try:
        found = os.fstat(file) if isinstance(file, int) else Path(location(file)).stat()
    except OSError:
        return None
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None
