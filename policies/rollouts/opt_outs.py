"""Who opted out, by the logs and by lists of ids. Every doubt is settled in favour of the opt-out."""

import os
import re
import unicodedata
from pathlib import Path
from typing import Any

from streams.agents.opt_outs import KEY, opts_out
from streams.agents.values import loads, mapping
from streams.lines import read_lines
from streams.messages import BadRecord, Message

ID_KEYS = ("session_id", "sessionId", "conversation_id", "trajectory_id", "instance_id", "id")
_MENTIONED = re.compile(rb'[oO][uU][tT]\\?"')
_BROKEN_OPT_OUT = re.compile(rf'"{KEY}"\s*+:\s*+(?!"?(?:false|null))'.encode(), re.IGNORECASE)
_BROKEN_ID = re.compile(rf'"(?:{"|".join(ID_KEYS)})"\s*+:\s*+"?([^",}}]++)'.encode())
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)


def id_key(value: object) -> str:
    """One spelling for an id, whatever a spreadsheet did to its case or its zeros."""
    text = unicodedata.normalize("NFC", str(value)).strip(" \t\ufeff\u00a0\u200b").casefold()
    return number[1].lstrip("0") or "0" if (number := re.fullmatch(r"(\d+)(?:\.0+)?", text)) else text


def ids_in(record: dict[str, Any]) -> list[str]:
    holders = [record, mapping(record.get("request"))]
    values = [holder.get(key) for key in ID_KEYS for holder in holders]
    return [id_key(value) for value in values if type(value) in (str, int, float) and value != ""]


def opt_outs_in(path: str, max_bytes: int) -> tuple[set[str], set[int]]:
    """The ids and the lines of a log's opt-outs.

    Readers give nothing for a record that is broken or has no message.
    """
    ids: set[str] = set()
    lines = set()
    for line in read_lines(path, max_bytes) if os.access(path, os.R_OK) else ():  # Readers report the others.
        if isinstance(line, Message) and _MENTIONED.search(line.value):
            try:
                if opts_out(record := mapping(loads(line.value))):
                    ids.update(ids_in(record)[:1])
                    lines.update([] if "record" in line.source else [int(line.source["line"])])
            except BadRecord:
                if _BROKEN_OPT_OUT.search(line.value):
                    ids.update(id_key(found.decode(errors="replace")) for found in _BROKEN_ID.findall(line.value))
    return ids, lines


def read_id_list(path: Path) -> set[str]:
    """Lines, CSV or JSON: each line, each cell and each word counts as an id."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError(f"{path}: save the list of opt-outs as UTF-8 text")
    ids: set[str] = set()
    for number, line in enumerate(text.splitlines(), 1):
        if _ROUNDED.search(line):
            raise ValueError(f"{path}:{number}: a spreadsheet has rounded this id: save the column as text")
        cells = [cell.strip(" \"'") for cell in re.split(r"[,;\t]", line)]
        quoted = [loads(found.encode()) for found in re.findall(r'"(?:[^"\\]|\\["\\/]|\\u[0-9a-fA-F]{4})*+"', line)]
        ids.update(map(id_key, [line, *cells, *quoted, *re.split(r"""[\s,;"'\[\]{}]""", line)]))
        ids.update(map(id_key, re.findall(r'":\s*+([\d.]++)', line)))
    return ids - {""}
