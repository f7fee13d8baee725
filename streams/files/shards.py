"""A folder of shards: one output file for each input file, and the bookkeeping that lets a later run skip it.

    FOLDER/NAME.0123456789abcdef.jsonl    a shard. The digits are a hash of the input's location
    FOLDER/.tamis/job                     what all the shards were made with
    FOLDER/.tamis/0123456789abcdef.done   a shard's input and counts, written after the shard
    FOLDER/.tamis/fedcba9876543210.todo   the inputs that a run set out to write, until it has written them all

The bookkeeping is JSON under hidden names with other extensions, so that no reader or glob takes it for data.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeVar
from urllib.parse import parse_qsl

import orjson
from pydantic import BaseModel, JsonValue, ValidationError

from streams.files.folders import check_inputs, find_files, is_folder, list_files
from streams.files.locations import AnyPath, base_name, canonical, is_http, is_url, join, location, path_text
from streams.files.writers import remove_file, write_whole

ShardFormat = Literal["jsonl", "jsonl.gz", "jsonl.zst", "parquet"]
Stored = TypeVar("Stored", bound=BaseModel)

VERSION = 1
BOOKKEEPING = ".tamis"
PARALLEL_REQUESTS = 16

_SHARD_NAME = re.compile(r"[^.].*\.([0-9a-f]{16})\.(?:jsonl(?:\.gz|\.zst)?|parquet)")
_RESULTS_NAME = re.compile(r"\.(?:parquet|(?:jsonl|ndjson)(?:\.(?:gz|zstd?|bz2|xz))?)$", re.IGNORECASE)
_EXTENSIONS = re.compile(r"(?:\.[A-Za-z][A-Za-z0-9]{0,6})+$")
_SIGNATURE_PARAMETER = re.compile(
    r"x-amz-.*|x-goog-.*|awsaccesskeyid|googleaccessid|signature|expires|policy|key-pair-id|.*token"
    r"|sig|s[etpvrsi]|spr|srt|sip|sk[tesv]|sk[ot]id",  # Azure's
    re.IGNORECASE,
)


class Job(BaseModel):
    version: int = VERSION
    made_with: dict[str, JsonValue]
    """What must be the same for every shard of the folder, such as the policy and the model."""


class ShardRecord(BaseModel):
    version: int = VERSION
    input: str
    key: str
    """Changes with the input, and with the settings for reading it."""
    file: str | None = None
    """The shard's name. An input with no record has no shard."""
    size: int | None = None
    """The shard's, in bytes. A copy of the folder that was cut short differs."""
    actions: dict[str, int] = {}
    skipped: dict[str, int] = {}
    """What the input held besides records, by reason."""
    problem: str | None = None
    """Why the input could not be read to its end. Such a shard is not finished, and every run tries it again."""

    def is_intact(self, sizes: Mapping[str, int | None]) -> bool:
        """Whether the folder, whose shards have these sizes, still holds what was written."""
        return self.file is None or (self.file in sizes and sizes[self.file] == self.size)


class Todo(BaseModel):
    version: int = VERSION
    inputs: dict[str, str]
    """By `shard_id`."""
    outdated: dict[str, str]
    """For an input that has changed, the key of its old shard."""

    def unwritten(self, records: Mapping[str, ShardRecord]) -> list[str]:
        return [
            name
            for shard, name in self.inputs.items()
            if shard not in records or records[shard].key == self.outdated.get(shard)
        ]


@dataclass
class Inventory:
    """What the bookkeeping of some folders says of the crawl that is not in their shards."""

    skipped: Counter[str] = field(default_factory=Counter)
    """Records and files that hold no page, by reason."""
    missing: dict[str, str] = field(default_factory=dict)
    """For each input whose shard is not written, outdated, deleted or cut short, the bookkeeping that expects it."""

    def remarks(self) -> list[str]:
        if not self.missing:
            return []
        first, bookkeeping = next(iter(self.missing.items()))
        return [
            f"Inputs whose shard is missing, outdated or altered: {len(self.missing):,}. The first is {first}. "
            f"Run `tamis pages` again or, to do without it, delete {path_text(bookkeeping)}"
        ]


def list_shards(folder: AnyPath) -> list[str]:
    """The shards at any depth under a folder. If no sharded run wrote it: its JSON Lines and Parquet files."""
    return list(list_files([folder], _SHARD_NAME.fullmatch if ShardFolder(folder).job() else _RESULTS_NAME.search))


def list_result_files(inputs: Iterable[AnyPath]) -> list[str]:
    """Files as they are, the matches of globs, and the shards of folders. A file that comes twice is given once."""
    inputs = list(inputs)
    check_inputs(inputs)
    files: dict[str, str] = {}
    for given in inputs:
        found = list_shards(given) if is_folder(given) else list(list_files([given], _RESULTS_NAME.search))
        if not found:
            raise ValueError(f"{path_text(given)} holds no shard, and no JSON Lines or Parquet file")
        for path in found:
            files.setdefault(shard_id(path), path)
    return list(files.values())


def take_inventory(inputs: Iterable[AnyPath]) -> Inventory:
    """Of the shard folders among the inputs, and under them."""
    ending = f"{BOOKKEEPING}/job"
    jobs = list_files(filter(is_folder, inputs), lambda name: name == "job", hidden=True)
    folders = {canonical(job): ShardFolder(job.removesuffix(ending) or ".") for job in jobs if job.endswith(ending)}
    inventory = Inventory()
    for folder in folders.values():
        folder.add_to(inventory)
    return inventory


def shard_id(path: AnyPath) -> str:
    """The same for every way to write one location, and for a signed URL that has been signed again."""
    query = location(path).partition("?")[2] if is_http(path) else ""
    parameters = [pair for pair in parse_qsl(query, True) if not _SIGNATURE_PARAMETER.fullmatch(pair[0])]
    return hashlib.sha256(orjson.dumps([canonical(path), parameters])).hexdigest()[:16]


def shard_name(path: AnyPath, shard_format: ShardFormat) -> str:
    """Spark and pyarrow pass over a name that starts with a dot or an underscore, and globs trip on other signs."""
    stem = _EXTENSIONS.sub("", base_name(canonical(path)))
    stem = re.sub(r"[^\w.-]+", "-", stem).encode()[:100].decode(errors="ignore").strip("._-")
    return f"{stem or 'shard'}.{shard_id(path)}.{shard_format}"


class ShardFolder:
    def __init__(self, path: AnyPath) -> None:
        self.path = location(path)

    def job(self) -> Job | None:
        """None if no sharded run has written here."""
        try:
            return _load(Job, join(self.path, BOOKKEEPING, "job"))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def save_job(self, job: Job) -> None:
        _save(job, join(self.path, BOOKKEEPING, "job"))

    def files(self) -> list[str]:
        """Every shard. Each appeared under its name only when it was whole."""
        return list(filter(self.holds, self._list(self.path)))

    def sizes(self) -> dict[str, int | None]:
        """Of every shard, by its name."""
        found = find_files([self.path] if is_folder(self.path) else [])
        return {base_name(file): file.size for file in found if self.holds(file)}

    def holds(self, path: AnyPath) -> bool:
        """Whether a path is where one of this folder's shards is or would be."""
        name = base_name(path)
        return bool(_SHARD_NAME.fullmatch(name)) and canonical(path) == canonical(join(self.path, name))

    def records(self) -> dict[str, ShardRecord]:
        """By `shard_id`."""
        paths = self._bookkeeping(".done")
        with ThreadPoolExecutor(PARALLEL_REQUESTS if is_url(self.path) else 1) as threads:
            records = threads.map(lambda path: _load(ShardRecord, path), paths)
            return {base_name(path).removesuffix(".done"): record for path, record in zip(paths, records, strict=True)}

    def save_record(self, shard: str, record: ShardRecord) -> None:
        _save(record, join(self.path, BOOKKEEPING, f"{shard}.done"))

    def remove_record(self, shard: str) -> None:
        remove_file(join(self.path, BOOKKEEPING, f"{shard}.done"))

    def save_todo(self, run: str, todo: Todo) -> None:
        """An empty one removes the run's list."""
        path = join(self.path, BOOKKEEPING, f"{run}.todo")
        if todo.inputs:
            _save(todo, path)
        else:
            with suppress(PermissionError):  # A role may write and not delete. A finished list does no harm.
                remove_file(path)

    def add_to(self, inventory: Inventory) -> None:
        records, sizes = self.records(), self.sizes()
        for shard, record in records.items():
            inventory.skipped.update(record.skipped)
            if not record.is_intact(sizes):
                inventory.missing[record.input] = join(self.path, BOOKKEEPING, f"{shard}.done")
        for path in self._bookkeeping(".todo"):
            with suppress(FileNotFoundError):  # Its run has just ended.
                inventory.missing |= dict.fromkeys(_load(Todo, path).unwritten(records), path)

    def clear(self) -> None:
        """Removes every shard. The job stays, so that a kill midway leaves a folder that still says what it holds."""
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
            list(threads.map(remove_file, self._bookkeeping(".done", ".todo")))
            list(threads.map(remove_file, self.files()))

    def remove_partials(self, shards: set[str]) -> None:
        """What killed runs left of these shards. Another run may be writing other ones."""
        if not is_url(self.path):
            for partial in [*Path(self.path).glob(".*.partial"), *Path(self.path, BOOKKEEPING).glob(".*.partial")]:
                if shards.intersection(partial.name.split(".")):
                    partial.unlink(missing_ok=True)

    def _bookkeeping(self, *extensions: str) -> list[str]:
        return [path for path in self._list(join(self.path, BOOKKEEPING)) if path.endswith(extensions)]

    @staticmethod
    def _list(folder: str) -> Iterator[str]:
        """A folder that is not there yet has no files, even if its name reads as a glob."""
        return list_files([folder] if is_folder(folder) else [])


def _save(stored: BaseModel, path: str) -> None:
    with write_whole(path) as local:
        local.write_text(stored.model_dump_json() + "\n", encoding="utf-8")


def _load(model: type[Stored], path: str) -> Stored:
    if is_url(path):
        from streams.files import remote  # fsspec is slow to import.

        content = remote.read_bytes(path)
    else:
        content = Path(path).read_bytes()
    try:
        stored = orjson.loads(content)
        if stored["version"] > VERSION:
            raise ValueError(f"{path_text(path)} was written by a newer Tamis: upgrade this one")
        return model.model_validate(stored)
    except (orjson.JSONDecodeError, ValidationError, KeyError, TypeError):
        raise ValueError(f"{path_text(path)} is damaged: delete it, and run `tamis pages` again") from None
