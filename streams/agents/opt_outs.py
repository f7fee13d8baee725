"""Who opted out, by the logs and by lists of ids. Every doubt is settled in favour of the opt-out."""

import os
import re
import unicodedata
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any

from streams.agents.values import decoded, flag, listed, mapping

OPTED_OUT = "opted_out"
"""The reason for such a session's exclusion, and the tag of its events, by which it outlives `tamis events`."""
_KEY = r"opt(?:ed)?[_ -]?out"
_ID_KEYS = ("session_id", "sessionId", "conversation_id", "trajectory_id", "instance_id", "id")
_HOLDERS = frozenset(
    ("metadata", "request", "payload", "extra", "message", "messages", "input", "steps", "events", "history")
)
_BROKEN_OPT_OUT = re.compile(rf'"{_KEY}"\s*+:\s*+(?!"?(?:false|null))'.encode(), re.IGNORECASE)
_BROKEN_ID = re.compile(rf'"(?:{"|".join(_ID_KEYS)})"\s*+:\s*+"?([^",}}]{{1,256}}+)'.encode())
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
_FILE = "FILE "  # In capitals, which no id's key has.


class Exclusions:
    """An exclusion covers every session with the same id, and their sub-agents, forks and continuations.

    A session is named by an id or by its file. Exclusions and ties may come in any order.
    """

    def __init__(self) -> None:
        self._reasons: dict[str, str] = {}
        self._heirs: defaultdict[str, set[str]] = defaultdict(set)

    def reason(self, session: str) -> str:
        """Empty if the session is not excluded."""
        return self._reasons.get(id_key(session), "") if self._reasons else ""

    def ids(self) -> list[str]:
        """The `id_key` of all that are excluded."""
        return [key for key in self._reasons if not key.startswith(_FILE)]

    def add(self, session: str, reason: str = OPTED_OUT) -> None:
        self._spread(id_key(session), reason)

    def tie(self, parent: str | Path, heir: str | Path) -> None:
        """`heir` may repeat what `parent` holds."""
        if parent and heir and parent != heir:
            first, second = _key(parent), _key(heir)
            self._heirs[first].add(second)
            if first in self._reasons:
                self._spread(second, self._reasons[first])

    def _spread(self, first: str, reason: str) -> None:
        """An opt-out replaces any other reason."""
        waiting = [first]
        while waiting:
            known = self._reasons.get(key := waiting.pop())
            if known is None or (reason == OPTED_OUT and known != OPTED_OUT):
                self._reasons[key] = reason
                waiting += self._heirs.get(key, ())


def _key(session: str | Path) -> str:
    return _FILE + os.path.realpath(session) if isinstance(session, Path) else id_key(session)


def id_key(value: str) -> str:
    """One spelling for an id, whatever a spreadsheet did to its case or its zeros."""
    text = unicodedata.normalize("NFC", value).strip(" \t\ufeff\u00a0\u200b").casefold()
    number = re.fullmatch(r"0*(0|[^\D0]\d*)(?:\.0+)?", text)
    return number[1] if number else text


def opts_out(record: dict[str, Any]) -> bool:
    """Any value but a plain no counts, on the record, its metadata or its messages, but not in what tools handle."""
    waiting = [record]
    while waiting:
        holder = waiting.pop()
        for key in filter(_matters, holder):
            value = holder[key]
            if key in _HOLDERS:
                waiting += [value] if type(value) is dict else map(mapping, listed(value))
            elif (answer := value.strip() if isinstance(value, str) else value) and flag(answer) is not False:
                return True
    return False


@lru_cache(1024)
def _matters(key: str) -> bool:
    return key in _HOLDERS or bool(re.fullmatch(_KEY, key[-99:].rpartition(".")[2], re.IGNORECASE))


def ids_in(record: dict[str, Any]) -> list[str]:
    """The names that a record may give its session, the likeliest first."""
    holders = [record, mapping(record.get("request"))]
    values = [holder[key] for key in _ID_KEYS for holder in holders if key in holder]
    return [str(value) for value in values if type(value) in (str, int, float) and value != ""]


def opt_outs_in_broken(line: bytes) -> list[str]:
    """Every id in a record that is not JSON, if it seems to opt out."""
    found = _BROKEN_ID.findall(line) if _BROKEN_OPT_OUT.search(line) else []
    return [each.decode(errors="replace") for each in found]


def read_id_list(path: Path) -> set[str]:
    """Lines, CSV or JSON: each line, each cell and each word counts as an id."""
    text = path.read_text("utf-8-sig", "replace")
    if "\0" in text or "\ufffd" in text:
        raise ValueError(f"{path}: save the list of opt-outs as UTF-8 text")
    ids: set[str] = set()
    for number, line in enumerate(text.splitlines(), 1):
        if _ROUNDED.search(line):
            raise ValueError(f"{path}:{number}: a spreadsheet has rounded this id: save the column as text")
        cells = [cell.strip(" \"'") for cell in re.split(r"[,;\t]", line)]
        words = re.split(r"""[\s,;"'\[\]{}]""", line)
        json_strings = map(decoded, re.findall(r'"(?:[^"\\]|\\.)*+"', line))
        json_numbers = re.findall(r'":\s*+([\d.]++)', line)
        ids.update(map(id_key, [line, *cells, *words, *json_strings, *json_numbers]))
    if not ids - {""}:  # As a failed export leaves it. A heading alone says that nobody opted out.
        raise ValueError(f"{path}: the list of opt-outs is empty: if that is right, give it a heading such as id")
    return ids - {""}
