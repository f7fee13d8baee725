"""Verdicts in Parquet. It undoes `streams.files.parquet` a column at a time, many times faster than by rows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streams.messages import BadRecord, DeadLetter, Source, place
from tamis.evaluation.redecide import Rewriter
from tamis.evaluation.stored import FIELDS, StoredVerdict, check_schema, checked

BATCH_ROWS = 512
_NUMBERS = ("type", "noul", "score", "probabilities")
_REWRITTEN = ("action", "reasons", "margin", "unanswered", "policy")
_DEAD_LETTER = [field.alias or name for name, field in DeadLetter.model_fields.items()]


def read_rows(path: str) -> Iterator[dict[str, Any]]:
    for batch in _batches(path):
        for row in _rows({name: _values(batch[name]) for name in batch.schema.names}):
            yield {name: row.get(name) for name in _DEAD_LETTER} if row.get("action") == "error" else row


def rewrite_parquet(paths: Sequence[str], rewriter: Rewriter, target: Path) -> None:
    """Only the columns that an action comes from become Python values. The others pass through untouched."""
    schema = pq.read_schema(paths[0])
    if other := next((path for path in paths if not pq.read_schema(path).equals(schema)), None):
        raise ValueError(f"{other} has other columns than {paths[0]}: give each its own run")
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", ".", target.parent) as folder:
        whole = Path(folder, target.name)
        with (
            pq.ParquetWriter(whole, schema, compression="zstd", use_dictionary=False) as writer,
            ThreadPoolExecutor(1) as thread,
        ):
            written = thread.submit(bool)
            for batch in (batch for path in paths for batch in _rewritten(path, rewriter)):
                written.result()
                written = thread.submit(writer.write_batch, batch)  # Compression releases the GIL.
            written.result()
        if target.exists():
            whole.chmod(target.stat().st_mode)
        whole.replace(target)


def _batches(path: str) -> Iterator[pa.RecordBatch]:
    try:
        with pq.ParquetFile(path) as file:
            yield from file.iter_batches(BATCH_ROWS)
    except pa.ArrowException as error:
        raise ValueError(f"{path}: not a whole Parquet file: {error}") from None


def _rewritten(path: str, rewriter: Rewriter) -> Iterator[pa.RecordBatch]:
    numbers = count(1)
    for batch in _batches(path):
        rows, moved = _deciding_fields(batch, rewriter), []
        for row in rows:
            source: Source = {"path": path, "record": next(numbers)}
            check_schema(row.get("schema"), source)
            try:
                verdict = checked(msgspec.convert(row, StoredVerdict), source)
                row |= rewriter.new_fields(verdict, source)
            except (BadRecord, msgspec.ValidationError):
                raise ValueError(f"{place(source)}: the row is not a verdict that Tamis wrote") from None
            moved.append(row["action"] != verdict.action)
        columns = [
            pa.array([row.get(field.name) for row in rows], field.type) if field.name in _REWRITTEN else column
            for field, column in zip(batch.schema, batch.columns, strict=True)
        ]
        new = pa.record_batch(columns, batch.schema)
        yield new.filter(moved) if rewriter.only_changed else new


def _deciding_fields(batch: pa.RecordBatch, rewriter: Rewriter) -> list[dict[str, Any]]:
    """An answer that no rule tests is left empty."""
    columns = {}
    for name in batch.schema.names:
        if name == "answers" and pa.types.is_map(batch[name].type):
            found = {each: pc.map_lookup(batch[name], pa.scalar(each), "first") for each in rewriter.policy.questions}
            parts = {each: _values(found[each], _NUMBERS if each in rewriter.tested else ()) for each in found}
            columns[name] = _present(parts, len(batch))
        elif name in FIELDS:
            columns[name] = _values(batch[name])
    return _rows(columns) if columns else [{}] * len(batch)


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
