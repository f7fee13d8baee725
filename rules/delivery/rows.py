"""A scan's three kinds of record in one shape, for the formats that show them side by side."""

import hashlib
from typing import NamedTuple

import orjson

from rules.engine.findings import Record
from streams.messages import DeadLetter
from streams.terminal import printable

SEVERITIES = ("critical", "high", "medium", "low", "info")
NOT_ANALYSED = "tamis.not_analysed"
NOT_READ = "tamis.not_read"
"""These two stand in for a rule where a format needs one."""
TITLES = {NOT_ANALYSED: "Action not fully analysed", NOT_READ: "Log not fully read"}
_ACTION_FIELDS = ("observed_command", "observed_code", "observed_file_path", "observed_url", "observed_content_preview")


class Row(NamedTuple):
    """Its texts have their secrets masked. They may still hold any character."""

    id: str
    rule: str
    title: str
    severity: str
    """Empty for what was not analysed or not read, which could hide a finding of any severity."""
    reasons: tuple[str, ...]
    action: str
    """The command, file or URL."""
    agent: str
    host: str
    user: str
    session: str
    path: str
    line: int
    timestamp: str

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}" if self.path and self.line else self.path

    @property
    def headline(self) -> str:
        return f"{self.title}: {'; '.join(self.reasons)}" if self.reasons else self.title


def row_of(record: Record) -> Row:
    from policies.masking.text import mask_id, mask_secrets  # Slow to import, and a clean log never needs it.

    rule = record.get("rule_id") or (NOT_READ if record["record_type"] == "error" else NOT_ANALYSED)
    evidence = evidence_of(record)[-1]
    endpoint = {name: mask_secrets(text) for name, text in record.get("endpoint", {}).items() if text != "unknown"}
    return Row(
        id=record_id(record),
        rule=rule,
        title=record.get("title") or TITLES[rule],
        severity=record.get("severity", ""),
        reasons=tuple(record.get("reasons", ())),
        action=_action(record),
        agent=mask_secrets(record.get("source_agent", "")),
        host=endpoint.get("hostname", ""),
        user=endpoint.get("username", ""),
        session=mask_id(record.get("session_id", "")),
        path=mask_secrets(evidence.get("local_path", "")),
        line=evidence.get("line", 0),
        timestamp=record.get("timestamp", ""),
    )


def _action(record: Record) -> str:
    """A tool's name is left out only where the text speaks for itself."""
    text = next((record[name] for name in _ACTION_FIELDS if name in record), "")
    tool = record.get("observed_mcp_tool") or record.get("tool_name", "")
    if tool and "observed_command" not in record:
        return f"{tool}: {text}" if text else tool
    return text or record.get("observed_event_type", "")


def error_record(letter: DeadLetter) -> Record:
    return {"record_type": "error", **letter.model_dump(exclude_none=True)}


def evidence_of(record: Record) -> list[Record]:
    """Where each event of the record was read, the last step of a sequence last."""
    if record["record_type"] == "error":
        return [{"local_path": record["source"]["path"], "line": record["source"].get("line", 0)}]
    return record.get("evidence_refs") or [record["evidence"]]


def record_id(record: Record) -> str:
    """The same in every scan of the same log."""
    if record["record_type"] == "finding":
        return record["finding_id"]
    subject = record.get("event_id") or [record.get("source"), record["reasons"]]
    return "gap-" + hashlib.sha256(orjson.dumps(subject)).hexdigest()[:24]


def at_least(severity: str, least: str) -> bool:
    return SEVERITIES.index(severity) <= SEVERITIES.index(least)


def is_shown(record: Record, min_severity: str) -> bool:
    """What was not analysed or not read has no severity, and is always shown."""
    return record["record_type"] != "finding" or at_least(record["severity"], min_severity)


def shortened(text: str, characters: int) -> str:
    """Keeps both ends: a long command often does its harm last."""
    if len(text) <= characters:
        return text
    tail = characters // 3
    return f"{text[: characters - tail - 1]}…{text[len(text) - tail :]}"


def one_line(text: str, characters: int) -> str:
    """With every control character spelt out."""
    return shortened(printable(shortened(text, characters)), characters)


def defanged(text: str) -> str:
    """For viewers that turn a bare URL into a link."""
    return text.replace("://", "[:]//").replace("www.", "www[.]")
