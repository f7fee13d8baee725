"""JSON Lines to Parquet. The columns come from the records' models, so every file of a job has the same schema."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import orjson
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

LAYOUT = 2
"""The version of how records become columns. Layout 1 wrote no version, and had maps, which `datasets` refuses."""
_LAYOUT_KEY = b"tamis.layout"
ROW_GROUP_BYTES = 8 << 20
CHUNK_ROWS = 32
"""Few rows at a time are Python objects, which take many times the room of Arrow's."""

_SCALARS = {"string": pa.string(), "integer": pa.int64(), "number": pa.float64(), "boolean": pa.bool_()}
_JSON_TEXT = pa.large_string()
"""The column of a value with no fixed shape. It holds the value's JSON."""
_SOURCE = pa.struct(
    dict.fromkeys(["path", "topic", "request"], pa.string())
    | dict.fromkeys(["partition", "offset", "line", "record"], pa.int64())
)


def write_parquet(lines: Iterable[bytes], path: Path | BinaryIO, records: Sequence[type[BaseModel]]) -> None:
    schemas = [record.model_json_schema(mode="serialization") for record in records]
    definitions = {name: model for schema in schemas for name, model in schema.get("$defs", {}).items()}
    row = pa.struct({field.name: _field_type(field) for field in _column(schemas, definitions)})
    schema = pa.schema(row, {_LAYOUT_KEY: str(LAYOUT)})
    with pq.ParquetWriter(path, schema, compression="zstd", write_page_checksum=True) as writer:
        rest = iter(lines)
        group, size = [], 0
        while chunk := list(islice(rest, CHUNK_ROWS)):
            group.append(pa.RecordBatch.from_pylist([_cell(orjson.loads(line), row) for line in chunk], schema))
            size += group[-1].nbytes
            if size >= ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))


def layout(schema: pa.Schema) -> int:
    return int((schema.metadata or {}).get(_LAYOUT_KEY, 1))


def is_mapping(column: pa.DataType) -> bool:
    """An object with free keys is a list of `key` and `value` pairs."""
    if pa.types.is_list(column) and pa.types.is_struct(column.value_type):
        return column.value_type.names == ["key", "value"]
    return pa.types.is_map(column)


def _field_type(field: pa.Field) -> pa.DataType:
    """A result's `source` is declared with free keys, but they are known. Other records have a string there."""
    return _SOURCE if field.name == "source" and field.type != pa.string() else field.type


def _column(schemas: list[Any], definitions: dict[str, Any]) -> pa.DataType:
    """One Arrow type for a value that follows any of these JSON Schemas. A union of models has all their fields."""
    options = [option for schema in schemas for option in _options(schema, definitions)]
    kinds = {option.get("type") for option in options}
    if len(kinds) == 1 and (kind := next(iter(kinds))) in _SCALARS:
        return _SCALARS[kind]
    if kinds == {"array"}:
        return pa.list_(_column([option.get("items", {}) for option in options], definitions))
    if all("properties" in option for option in options):
        fields: dict[str, list[Any]] = {}
        for option in options:
            for name, schema in option["properties"].items():
                fields.setdefault(name, []).append(schema)
        return pa.struct({name: _column(field, definitions) for name, field in fields.items()})
    if kinds == {"object"}:
        values = _column([option.get("additionalProperties") for option in options], definitions)
        return _JSON_TEXT if values == _JSON_TEXT else pa.list_(pa.struct({"key": pa.string(), "value": values}))
    return _JSON_TEXT


def _options(schema: Any, definitions: dict[str, Any]) -> list[dict[str, Any]]:
    if not isinstance(schema, dict):
        return [{}]
    if "$ref" in schema:
        return _options(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if union := schema.get("anyOf") or schema.get("oneOf"):
        return [option for member in union for option in _options(member, definitions)]
    return [] if schema.get("type") == "null" else [schema]


def _cell(value: Any, column: pa.DataType) -> Any:
    if value is None or (isinstance(value, str | int | float) and column != _JSON_TEXT):
        return value
    if pa.types.is_struct(column):
        try:
            return {name: _cell(inner, column.field(name).type) for name, inner in value.items()}
        except KeyError as unknown:
            raise ValueError(f"Parquet output has no column for the field {unknown}: write JSON Lines") from None
    if is_mapping(column):
        item = column.value_type.field("value").type
        return [(key, _cell(inner, item)) for key, inner in value.items()]
    if pa.types.is_list(column):
        return [_cell(element, column.value_type) for element in value]
    return orjson.dumps(value).decode()
