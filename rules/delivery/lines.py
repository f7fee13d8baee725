"""A record as a line of JSON, numbat's or OCSF's, that is safe to print."""

import json
from collections.abc import Callable
from pathlib import Path

import orjson

from rules.engine.findings import Record


def format_by_name(output: Path | None) -> str:
    suffixes = [suffix.lower() for suffix in output.suffixes] if output else []
    if ".sarif" in suffixes:
        return "sarif"
    return "ocsf" if ".ocsf" in suffixes else "jsonl"


def line_writer(output_format: str) -> Callable[[Record], bytes]:
    if output_format == "jsonl":
        return json_line
    from importlib.metadata import version

    from rules.delivery.ocsf import detection_finding

    tamis_version = version("tamis")
    return lambda record: json_line(detection_finding(record, tamis_version))


def json_line(record: Record) -> bytes:
    """JSON escapes only ASCII's first controls. Others can steer a terminal too, or reorder a line."""
    line = orjson.dumps(record)
    if not line.decode().isprintable():
        line = json.dumps(record, separators=(",", ":")).encode()
    return line + b"\n"
