"""Verdicts in Parquet. It undoes `streams.files.parquet` a column at a time, many times faster than by rows."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from streams.files.inputs import open_input, raise_if_disk_fault
from streams.files.locations import path_text
from streams.files.parquet import LAYOUT, is_mapping, layout
from streams.messages import DeadLetter

BATCH_ROWS = 512
_DEAD_LETTER = [field.alias or name for name, field in DeadLetter.model_fields.items()]


class DamagedFile(ValueError):
    """The message names the file and the cause."""


def read_rows(path: str, fields: Collection[str] | None = None) -> Iterator[dict[str, Any]]:
    for batch in read_batches(path, fields):
        with _naming_damage(path):
            rows = to_rows({name: column_values(batch[name]) for name in batch.schema.names})
        for row in rows:
            yield {name: row.get(name) for name in _DEAD_LETTER} if row.get("action") == "error" else row


def read_batches(path: str, fields: Collection[str] | None = None) -> Iterator[pa.RecordBatch]:
    with open_parquet(path) as file:
        names = [name for name in file.schema_arrow.names if name in (fields or ())]
        for group in range(file.num_row_groups):  # Asked for all at once, pyarrow holds on to what it has read.
            missing = file.metadata.row_group(group).num_rows
            for batch in file.iter_batches(BATCH_ROWS, [group], names or None):
                missing -= len(batch)
                yield batch
            if missing:  # No checksum covers the header that counts a page's values.
                raise DamagedFile(f"{path_text(path)}: not a whole Parquet file: a row group lacks rows")


@contextmanager
def open_parquet(path: str) -> Iterator[pq.ParquetFile]:
    name = path_text(path)
    with (
        _naming_damage(path),
        open_input(path) as stored,
        pq.ParquetFile(stored, page_checksum_verification=True) as file,
    ):
        if (version := layout(file.schema_arrow)) > LAYOUT:
            raise ValueError(f"{name}: this Tamis reads Parquet of layout {LAYOUT}, not {version}: upgrade it")
        yield file


@contextmanager
def _naming_damage(path: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError, orjson.JSONDecodeError) as error:
        raise_if_disk_fault(error)
        raise DamagedFile(f"{path_text(path)}: not a whole Parquet file: {str(error).strip()}") from None


def column_values(column: pa.Array, only: Collection[str] | None = None) -> list[Any]:
    kind = column.type
    if pa.types.is_struct(kind):
        filled = (pair for pair in zip(kind.names, column.flatten(), strict=True) if pair[1].null_count < len(column))
        values: list[Any] = to_sparse_rows(
            {name: column_values(part) for name, part in filled if only is None or name in only}, len(column)
        )
    elif is_mapping(kind):
        keys, items = map(column_values, column.values.flatten())
        values = [dict(zip(keys[a:b], items[a:b], strict=True)) for a, b in pairwise(column_values(column.offsets))]
    elif pa.types.is_list(kind):
        items = column_values(column.values)
        values = [items[a:b] for a, b in pairwise(column_values(column.offsets))]
    elif pa.types.is_large_string(kind):
        return [text and orjson.loads(text) for text in column.to_pylist()]
    elif pa.types.is_string(kind) and not column.null_count:  # Most are a few words, over and over.
        coded = column.dictionary_encode()
        return list(map(coded.dictionary.to_pylist().__getitem__, column_values(coded.indices)))
    else:
        return column.to_pylist() if column.null_count else column.to_numpy(zero_copy_only=False).tolist()
    if column.null_count:
        return [value if valid else None for value, valid in zip(values, column_values(column.is_valid()), strict=True)]
    return values


def to_rows(columns: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def to_sparse_rows(columns: Mapping[str, list[Any]], size: int) -> list[dict[str, Any]]:
    """A struct has the fields of every type of answer, and those of the other types are null."""
    rows: list[dict[str, Any]] = [{} for _ in range(size)]
    for name, values in columns.items():
        for row, value in zip(rows, values, strict=True):
            if value is not None:
                row[name] = value
    return rows
