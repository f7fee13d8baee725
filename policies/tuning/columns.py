"""Parquet verdicts as Python values. It undoes `streams.parquet`, a column at a time, which is many times faster."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streams.messages import DeadLetter

BATCH_ROWS = 512
_NUMBERS = ("type", "noul", "score", "probabilities")
_DEAD_LETTER = [field.alias or name for name, field in DeadLetter.model_fields.items()]


def read_batches(path: str) -> Iterator[pa.RecordBatch]:
    try:
        with pq.ParquetFile(path) as file, ThreadPoolExecutor(1) as thread:  # Decompression releases the GIL.
            batches = file.iter_batches(BATCH_ROWS)
            ahead = thread.submit(next, batches, None)
            while (batch := ahead.result()) is not None:
                ahead = thread.submit(next, batches, None)
                yield batch
    except pa.ArrowException as error:
        raise ValueError(f"{path}: not a whole Parquet file: {error}") from None


def read_rows(path: str) -> Iterator[dict[str, Any]]:
    for batch in read_batches(path):
        for row in _rows({name: _values(batch[name]) for name in batch.schema.names}):
            yield {name: row.get(name) for name in _DEAD_LETTER} if row.get("action") == "error" else row


def some_fields(
    batch: pa.RecordBatch, names: Collection[str], questions: Collection[str], wanted: Collection[str]
) -> list[dict[str, Any]]:
    """The rows with only these columns. Of the answers to `questions`, all but the `wanted` are left empty."""
    columns = {}
    for name in batch.schema.names:
        if name == "answers" and pa.types.is_map(batch[name].type):
            found = {each: pc.map_lookup(batch[name], pa.scalar(each), "first") for each in questions}
            parts = {each: _values(found[each], _NUMBERS if each in wanted else ()) for each in questions}
            columns[name] = _present(parts, len(batch))
        elif name in names:
            columns[name] = _values(batch[name])
    return _rows(columns) if columns else [{}] * len(batch)


def with_columns(batch: pa.RecordBatch, columns: Mapping[str, Sequence[Any]]) -> pa.RecordBatch:
    for name, values in columns.items():
        if (index := batch.schema.get_field_index(name)) >= 0:
            batch = batch.set_column(index, batch.schema.field(index), pa.array(values, batch.schema.field(index).type))
    return batch


def _values(column: pa.Array, only: Collection[str] | None = None) -> list[Any]:
    kind = column.type
    if pa.types.is_struct(kind):
        filled = (pair for pair in zip(kind.names, column.flatten(), strict=True) if pair[1].null_count < len(column))
        values: list[Any] = _present(
            {name: _values(part) for name, part in filled if only is None or name in only}, len(column)
        )
    elif pa.types.is_map(kind):
        keys, items = _values(column.keys), _values(column.items)
        values = [dict(zip(keys[a:b], items[a:b], strict=True)) for a, b in pairwise(_values(column.offsets))]
    elif pa.types.is_list(kind):
        items = _values(column.values)
        values = [items[a:b] for a, b in pairwise(_values(column.offsets))]
    elif pa.types.is_large_string(kind):
        return [text and orjson.loads(text) for text in column.to_pylist()]
    elif pa.types.is_string(kind) and not column.null_count:  # Most are a few words, over and over.
        coded = column.dictionary_encode()
        return list(map(coded.dictionary.to_pylist().__getitem__, _values(coded.indices)))
    else:
        return column.to_pylist() if column.null_count else column.to_numpy(zero_copy_only=False).tolist()
    if column.null_count:
        return [value if valid else None for value, valid in zip(values, _values(column.is_valid()), strict=True)]
    return values


def _rows(columns: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _present(columns: Mapping[str, list[Any]], size: int) -> list[dict[str, Any]]:
    """A struct has the fields of every type of answer, and those of the other types are null."""
    rows: list[dict[str, Any]] = [{} for _ in range(size)]
    for name, values in columns.items():
        for row, value in zip(rows, values, strict=True):
            if value is not None:
                row[name] = value
    return rows
