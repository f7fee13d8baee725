"""A folder of shards: one output file for each input file, and the bookkeeping that lets a later run skip it.

    FOLDER/NAME.0123456789abcdef.jsonl    a shard. The digits are a hash of the input's location
    FOLDER/.tamis/job                     what all the shards were made with
    FOLDER/.tamis/0123456789abcdef.done   a shard's input and counts, written after the shard

The bookkeeping is JSON under hidden names with other extensions, so that no reader or glob takes it for data.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, TypeVar
from urllib.parse import parse_qsl

import orjson
from pydantic import BaseModel, JsonValue, ValidationError

from streams.files.folders import check_inputs, is_folder, list_files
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
    actions: dict[str, int] = {}
    skipped: dict[str, int] = {}
    """What the input held besides records, by reason."""
    problem: str | None = None
    """Why the input could not be read to its end. Such a shard is not finished, and every run tries it again."""


def list_shards(folder: AnyPath) -> list[str]:
    """The whole shards of a folder, by name. If no sharded run wrote it: its JSON Lines and Parquet files."""
    shards = ShardFolder(folder)
    return shards.files() if shards.job() else list(list_files([folder], _RESULTS_NAME.search))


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


def skipped_records(inputs: Iterable[AnyPath]) -> Counter[str]:
    """What the runs that wrote these folders skipped, by reason. An input that is no shard folder adds nothing."""
    skipped: Counter[str] = Counter()
    for folder in filter(is_folder, inputs):
        for record in ShardFolder(folder).records().values():
            skipped.update(record.skipped)
    return skipped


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

    def holds(self, path: AnyPath) -> bool:
        """Whether a path is where one of this folder's shards is or would be."""
        name = base_name(path)
        return bool(_SHARD_NAME.fullmatch(name)) and canonical(path) == canonical(join(self.path, name))

    def records(self) -> dict[str, ShardRecord]:
        """By `shard_id`."""
        paths = [path for path in self._list(join(self.path, BOOKKEEPING)) if path.endswith(".done")]
        with ThreadPoolExecutor(PARALLEL_REQUESTS if is_url(self.path) else 1) as threads:
            records = threads.map(lambda path: _load(ShardRecord, path), paths)
            return {base_name(path).removesuffix(".done"): record for path, record in zip(paths, records, strict=True)}

    def save_record(self, shard: str, record: ShardRecord) -> None:
        _save(record, join(self.path, BOOKKEEPING, f"{shard}.done"))

    def remove_record(self, shard: str) -> None:
        remove_file(join(self.path, BOOKKEEPING, f"{shard}.done"))

    def clear(self) -> None:
        """Removes every shard. The job stays, so that a kill midway leaves a folder that still says what it holds."""
        records = [path for path in self._list(join(self.path, BOOKKEEPING)) if path.endswith(".done")]
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
            list(threads.map(remove_file, records))
            list(threads.map(remove_file, self.files()))

    def remove_partials(self, shards: set[str]) -> None:
        """What killed runs left of these shards. Another run may be writing other ones."""
        if not is_url(self.path):
            for partial in [*Path(self.path).glob(".*.partial"), *Path(self.path, BOOKKEEPING).glob(".*.partial")]:
                if shards.intersection(partial.name.split(".")):
                    partial.unlink(missing_ok=True)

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
