"""Applies a policy to verdicts in Parquet, and writes Parquet again."""

import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streams.files.locations import location, path_text
from streams.files.parquet import LAYOUT, is_mapping, layout
from streams.files.writers import write_whole
from streams.messages import BadRecord, Source, place
from tamis.evaluation.columns import column_values, open_parquet, read_batches, to_rows, to_sparse_rows
from tamis.evaluation.redecide import Rewriter
from tamis.evaluation.stored import FIELDS, StoredVerdict, check_schema, checked, is_parquet

_NUMBERS = ("type", "noul", "score", "probabilities")
_REWRITTEN = ("action", "reasons", "margin", "unanswered", "policy")


def common_schema(paths: Sequence[str]) -> pa.Schema | None:
    """None unless all the files are Parquet of today's layout, with the same columns."""
    common = None
    for path in paths:
        if not is_parquet(path):
            return None
        with open_parquet(path) as file:
            schema = file.schema_arrow
        if layout(schema) != LAYOUT or (common is not None and not schema.equals(common)):
            return None
        common = schema
    return common


def rewrite_parquet(paths: Sequence[str], schema: pa.Schema, rewriter: Rewriter, target: str) -> None:
    """Only the columns that an action comes from become Python values. The others pass through untouched."""
    with (
        write_whole(target) as whole,
        pq.ParquetWriter(whole, schema, compression="zstd", use_dictionary=False, write_page_checksum=True) as writer,
        ThreadPoolExecutor(1) as thread,
    ):
        written = thread.submit(bool)
        for batch in (batch for path in paths for batch in _rewritten(path, rewriter)):
            written.result()
            written = thread.submit(writer.write_batch, batch)  # Compression releases the GIL.
        written.result()
        if Path(location(target)).exists():
            shutil.copymode(location(target), whole)


def _rewritten(path: str, rewriter: Rewriter) -> Iterator[pa.RecordBatch]:
    numbers = count(1)
    for batch in read_batches(path):
        rows, moved = _deciding_fields(batch, rewriter), []
        for row in rows:
            source: Source = {"path": path_text(path), "record": next(numbers)}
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
        if name == "answers" and is_mapping(batch[name].type):
            answers = pa.MapArray.from_arrays(batch[name].offsets, *batch[name].values.flatten())
            found = {each: pc.map_lookup(answers, pa.scalar(each), "first") for each in rewriter.policy.questions}
            parts = {each: column_values(found[each], _NUMBERS if each in rewriter.tested else ()) for each in found}
            columns[name] = to_sparse_rows(parts, len(batch))
        elif name in FIELDS:
            columns[name] = column_values(batch[name])
    return to_rows(columns) if columns else [{}] * len(batch)
