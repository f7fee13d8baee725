"""The pages in a CSV or Parquet file. Each row becomes a JSON record, so that one field mapping serves all three."""

import ast
import base64
import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from streams.files.csv_rows import CsvFile, Row, respell
from streams.files.inputs import BUFFER_BYTES, BadFile, FileFault, raise_if_disk_fault
from streams.messages import DeadLetter, Message, Source
from streams.pages.fields import BODIES, UNMAPPED, UNMAPPED_BODY_KEYS, VERDICT_KEYS, PageFormat

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_ROWS = 16
MAX_NESTED_CELL_CHARS = 1 << 20


class NoPages(BadFile):
    """A table with no column for a body or a URL, such as a file of labels."""


def read_csv(stream: Any, path: str, page_format: PageFormat) -> Iterator[Message | DeadLetter]:
    """Raises BadFile if no column holds a body."""
    rows = _Rows(page_format)
    table = CsvFile(stream, path, rows.wanted_columns, page_format.max_stored_bytes)
    rows.check_columns(table.columns)
    for row in table.rows():
        if isinstance(row, Row):
            cells = {name: cell if name in rows.body_paths else cell.strip() for name, cell in row.cells.items()}
            yield rows.message(cells, row.source)
        else:
            yield row


def read_parquet(stored: Any, path: str, page_format: PageFormat) -> Iterator[Message | DeadLetter]:
    """Reads only the mapped columns, a few rows at a time. A damaged row group costs only its own rows."""
    import pyarrow as pa  # It is slow to import.
    import pyarrow.parquet as pq

    rows = _Rows(page_format)
    try:
        table = pq.ParquetFile(stored, buffer_size=BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True)
        names = table.schema_arrow.names
    except (OSError, ValueError, pa.ArrowException) as error:
        raise_if_disk_fault(error)
        raise BadFile("the Parquet file is cut short, damaged or encrypted") from None
    spelled = zip(names, respell(names, rows.wanted_columns), strict=True)
    columns = {
        name: known for name, known in spelled if known in rows.wanted_columns and (name == known or known not in names)
    }
    rows.check_columns([columns.get(name, name) for name in names])
    number = 0
    for group in range(table.num_row_groups):
        last = number + table.metadata.row_group(group).num_rows
        try:
            for batch in table.iter_batches(BATCH_ROWS, [group], list(columns), use_threads=False):
                for cells in _cells(batch.rename_columns([columns[name] for name in batch.schema.names])):
                    number += 1
                    source: Source = {"path": path, "record": number}
                    if cells is None:
                        yield DeadLetter(reasons=["the row has a value that its type cannot hold"], source=source)
                    else:
                        yield rows.message(cells, source)
        except (OSError, pa.ArrowException) as error:
            raise_if_disk_fault(error)
        if number < last:
            reason = f"the Parquet file is damaged: rows {number + 1:,} to {last:,} could not be read"
            yield FileFault(reasons=[reason], source={"path": path, "record": number + 1})
        number = last


def _cells(batch: "pa.RecordBatch") -> Iterator[dict[str, Any] | None]:
    """None for a row that Python cannot hold, such as one with a string that is not UTF-8."""
    import pyarrow as pa

    # Python's datetime has no nanoseconds, and a time without its zone is in UTC.
    fields = [
        field.with_type(pa.timestamp("us")) if pa.types.is_timestamp(field.type) else field for field in batch.schema
    ]
    table = pa.Table.from_batches([batch]).cast(pa.schema(fields), safe=False)
    for index in range(table.num_rows):
        try:
            yield table.slice(index, 1).to_pylist()[0]
        except (ValueError, OverflowError):
            yield None


class _Rows:
    def __init__(self, page_format: PageFormat) -> None:
        self._mapping = mapping = page_format.mapping
        paths = [path for paths in mapping.values() for path in paths]
        self._nested = {path.partition(".")[0] for path in paths if "." in path}
        self._nested |= {*mapping["headers"], *mapping["meta_tags"]}
        self.body_paths = {path for name in BODIES for path in mapping[name]}
        self._binary = {*mapping["screenshot"], *(() if page_format.base64 else self.body_paths)}
        self._format, self._max_bytes = page_format, page_format.max_record_bytes
        self.wanted_columns = dict.fromkeys([*paths, *sorted(self._nested), *UNMAPPED_BODY_KEYS, *VERDICT_KEYS]).keys()

    def check_columns(self, columns: Collection[str]) -> None:
        """One message for the file, in place of a dead letter for each of its rows."""

        def has(*fields: str) -> bool:
            paths = [path for field in fields for path in self._mapping[field]]
            return any(path in columns or path.partition(".")[0] in columns for path in paths)

        if has("screenshot"):
            self._max_bytes = self._format.max_stored_bytes
        if not has(*BODIES):
            is_of_pages = has("url") or any(key in columns for key in UNMAPPED_BODY_KEYS)
            raise (BadFile if is_of_pages else NoPages)(UNMAPPED)

    def message(self, cells: dict[str, Any], source: Source) -> Message | DeadLetter:
        try:
            record = {name: self._json_value(self._unpacked(name, cell), name) for name, cell in cells.items()}
            value = json.dumps(record, ensure_ascii=False, default=str).encode(errors="replace")
        except RecursionError:
            return DeadLetter(reasons=["a cell is nested too deeply"], source=source)
        if len(value) > self._max_bytes:
            reason = f"the row is {len(value):,} bytes, over the limit of {self._max_bytes:,} (--max-page-bytes)"
            return DeadLetter(reasons=[reason], source=source)
        return Message(value, source)

    def _unpacked(self, column: str, cell: Any) -> Any:
        """A cell that the mapping looks into may hold JSON or, from Scrapy and pandas, a Python literal."""
        if column in self._nested and isinstance(cell, str) and cell.startswith(("{", "[")):
            with suppress(ValueError):
                return json.loads(cell)
            if len(cell) <= MAX_NESTED_CELL_CHARS:
                with suppress(ValueError, SyntaxError, TypeError, MemoryError):
                    return ast.literal_eval(cell)
        return cell

    def _json_value(self, value: Any, path: str) -> Any:
        if isinstance(value, bytes):
            if path in self._binary:
                return {"$binary": {"base64": base64.b64encode(value).decode()}}
            return value.decode(errors="replace")
        if isinstance(value, list) and value and all(isinstance(pair, tuple) and len(pair) == 2 for pair in value):
            values = defaultdict(list)  # Arrow's map, in which a header may repeat.
            for key, item in value:
                values[str(self._json_value(key, ""))].append(item)
            value = {key: items[0] if len(items) == 1 else items for key, items in values.items()}
        if isinstance(value, dict):
            named = {str(self._json_value(key, "")): item for key, item in value.items()}
            return {key: self._json_value(item, f"{path}.{key}") for key, item in named.items()}
        if isinstance(value, list):
            return [self._json_value(item, path) for item in value]
        return value
