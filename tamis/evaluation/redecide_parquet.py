"""Applies a policy to verdicts in Parquet, and writes Parquet again."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streams.messages import BadRecord, Source, place
from tamis.evaluation.columns import column_values, read_batches, to_rows, to_sparse_rows
from tamis.evaluation.redecide import Rewriter
from tamis.evaluation.stored import FIELDS, StoredVerdict, check_schema, checked

_NUMBERS = ("type", "noul", "score", "probabilities")
_REWRITTEN = ("action", "reasons", "margin", "unanswered", "policy")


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


def _rewritten(path: str, rewriter: Rewriter) -> Iterator[pa.RecordBatch]:
    numbers = count(1)
    for batch in read_batches(path):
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
            parts = {each: column_values(found[each], _NUMBERS if each in rewriter.tested else ()) for each in found}
            columns[name] = to_sparse_rows(parts, len(batch))
        elif name in FIELDS:
            columns[name] = column_values(batch[name])
    return to_rows(columns) if columns else [{}] * len(batch)
