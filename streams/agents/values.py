"""JSON values as logs hold them: loosely typed, and often nested inside strings."""

import hashlib
import json
import re
from datetime import UTC, datetime
from typing import Annotated, Any

import orjson
from pydantic import Field, TypeAdapter, ValidationError

from streams.messages import BadRecord

_MAX_DEPTH = 100
_JSON_START = re.compile(r'\s*+[{\["]')
_INTEGER: TypeAdapter[int] = TypeAdapter(Annotated[int, Field(gt=-(2**63), lt=2**63)])
_FLAG = TypeAdapter(bool)
_MOMENT = TypeAdapter(datetime)


def loads(value: bytes) -> Any:
    """Parse a record. Agents log binary output and cut text inside a surrogate pair: neither may hide an action."""
    try:
        return orjson.loads(value)
    except orjson.JSONDecodeError:
        pass
    try:
        parsed = json.loads(value.decode("utf-8-sig", "replace").strip("\0"), strict=False, parse_constant=str)
        return orjson.loads(json.dumps(parsed, ensure_ascii=False).encode(errors="replace"))
    except json.JSONDecodeError as error:
        raise BadRecord(f"not JSON in UTF-8: {error.msg.removesuffix(' at')} at character {error.pos + 1}") from None
    except (ValueError, RecursionError):
        raise BadRecord("not JSON: nested too deeply, or a number is too long") from None


def decoded(value: Any) -> Any:
    """The JSON inside a string, or else the value itself. JSON nested too deeply to walk stays text."""
    if not isinstance(value, str) or not _JSON_START.match(value):
        return value
    try:
        inner = loads(value.encode())
    except BadRecord:
        return value
    return value if value.count("[") + value.count("{") > _MAX_DEPTH and _is_deep(inner) else inner


def _is_deep(value: Any) -> bool:
    level = [value]
    for _ in range(_MAX_DEPTH):
        groups = [item.values() if type(item) is dict else item for item in level if type(item) in (dict, list)]
        level = [child for group in groups for child in group]
    return bool(level)


def encoded(value: Any) -> str:
    return dumps(value).decode()


def dumps(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        raise BadRecord("nested too deeply") from None


def digest(*parts: Any) -> str:
    return hashlib.sha256(dumps(parts)).hexdigest()[:24]


def text_of(value: Any) -> str:
    """Content as text, be it a string, a list of parts or any other JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list) and value and all(_is_part(part) for part in value):
        return "\n".join(part.get("text", f"[{part['type']}]") for part in value)
    return encoded(value)


def _is_part(part: Any) -> bool:
    kinds = ("text", "input_text", "output_text", "summary_text", "reasoning_text", "image", "input_image", "image_url")
    return isinstance(part, dict) and part.get("type") in kinds and isinstance(part.get("text", ""), str)


def mapping(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    value = decoded(value) if isinstance(value, str) else value
    return value if isinstance(value, dict) else {}


def listed(value: Any) -> list[Any]:
    """A list, where a writer may have put its JSON text, its one item or null."""
    value = decoded(value) if isinstance(value, str) else value
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


def pick(record: dict[str, Any], *keys: str) -> Any:
    """The value of the first key that has one."""
    for key in keys:
        if key in record and (value := record[key]) is not None:
            return value
    return None


def dotted(record: dict[str, Any], path: str) -> Any:
    """The value at a path such as `grade.score`, or under that whole name."""
    if path in record:
        return record[path]
    value: Any = record
    for key in path.split("."):
        value = mapping(value).get(key)
    return value


def string(record: dict[str, Any], *keys: str) -> str:
    """The first of these keys that holds a name or an id, as text."""
    for key in keys:
        if key in record:
            value = record[key]
            if type(value) is str and value:
                return value
            if type(value) is int:
                return str(value)
    return ""


def integer(value: Any) -> int | None:
    return None if value is None or type(value) is bool else _parsed(_INTEGER, value)


def flag(value: Any) -> bool | None:
    return value if value is None or type(value) is bool else _parsed(_FLAG, value)


def timestamp(value: Any) -> str:
    """RFC 3339, from an ISO date or from seconds or milliseconds since 1970. A time with no zone is taken as UTC."""
    if isinstance(value, str) and value.endswith("Z") and value[10:11] == "T":
        return value
    moment = _parsed(_MOMENT, value)
    return moment.replace(tzinfo=moment.tzinfo or UTC).isoformat().replace("+00:00", "Z") if moment else ""


def _parsed(kind: TypeAdapter[Any], value: Any) -> Any:
    try:
        return None if value is None else kind.validate_python(value)
    except ValidationError:
        return None
