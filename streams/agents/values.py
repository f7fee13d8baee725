"""JSON values as logs hold them: loosely typed, and often nested inside strings."""

import hashlib
import json
from typing import Any

import orjson

from streams.messages import BadRecord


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
        raise BadRecord(f"not JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}") from None
    except (ValueError, RecursionError):
        raise BadRecord("not JSON: nested too deeply, or a number is too long") from None


def decoded(value: Any) -> Any:
    """The JSON inside a string, or else the value itself."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[", '"')):
        return value
    try:
        return loads(value.encode())
    except BadRecord:
        return value


def encoded(value: Any) -> str:
    try:
        return orjson.dumps(value).decode()
    except orjson.JSONEncodeError:
        raise BadRecord("nested too deeply") from None


def digest(*parts: Any) -> str:
    return hashlib.sha256(encoded(parts).encode()).hexdigest()[:24]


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
