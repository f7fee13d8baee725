"""A scan as a SARIF 2.1.0 log, with the properties that GitHub code scanning reads."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import quote

from rules.delivery.rows import NOT_ANALYSED, NOT_READ, TITLES, Row, defanged, evidence_of, one_line, row_of
from rules.engine.findings import Record
from rules.engine.rule import Rule

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
GITHUB_RESULTS = 25_000
"""GitHub refuses a run with more."""
_GITHUB_TAGS = 10
_GITHUB_DESCRIPTION = 1024
_ACTION_CHARACTERS = 500
_LEVELS = {"critical": "error", "high": "error", "medium": "warning", "low": "note", "info": "note"}
_SECURITY_SEVERITIES = {"critical": "9.5", "high": "8.0", "medium": "5.5", "low": "3.0", "info": "1.0"}
_UNCHECKED = {
    NOT_ANALYSED: ("warning", "The rules ran on what was understood of this action, and may have missed something."),
    NOT_READ: ("error", "This log has records that could not be read. No rule has seen the actions in them."),
}


def sarif_log(records: Iterable[Record], rules: Sequence[Rule], notes: Sequence[str], version: str) -> Record:
    """What was not analysed or not read is a result too, since viewers seldom show a tool's notifications."""
    descriptors = {rule_id: _unchecked_descriptor(rule_id) for rule_id in _UNCHECKED}
    descriptors |= {rule.id: _descriptor(rule) for rule in rules}
    indexes = {rule_id: index for index, rule_id in enumerate(descriptors)}
    results, occurrences = [], Counter[tuple[str, str]]()
    for record in records:
        row = row_of(record)
        occurrences[row.id, row.path] += 1
        result = {
            "ruleId": row.rule,
            "ruleIndex": indexes[row.rule],
            "level": descriptors[row.rule]["defaultConfiguration"]["level"],
            "partialFingerprints": {"primaryLocationLineHash": f"{row.id}:{occurrences[row.id, row.path]}"},
        }
        results.append(result | _details(record, row))
    account = {"level": "note", "message": {"text": _plain("\n".join(notes))}}
    run = {
        "tool": {"driver": {"name": "Tamis", "version": version, "rules": list(descriptors.values())}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": [account]}],
        "results": results,
    }
    return {"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}


def _descriptor(rule: Rule) -> Record:
    tags = list(dict.fromkeys(["security", *rule.tags]))[:_GITHUB_TAGS]
    return _described(rule.id, rule.title, rule.description.strip() or rule.title, _LEVELS[rule.severity]) | {
        "properties": {"tags": tags, "security-severity": _SECURITY_SEVERITIES[rule.severity], "version": rule.version}
    }


def _unchecked_descriptor(rule_id: str) -> Record:
    level, description = _UNCHECKED[rule_id]
    return _described(rule_id, TITLES[rule_id], description, level)


def _described(rule_id: str, title: str, description: str, level: str) -> Record:
    return {
        "id": rule_id,
        "shortDescription": {"text": title[:_GITHUB_DESCRIPTION]},
        "fullDescription": {"text": description[:_GITHUB_DESCRIPTION]},
        "help": {"text": description},
        "defaultConfiguration": {"level": level},
    }


def _details(record: Record, row: Row) -> Record:
    *earlier, last = evidence_of(record)
    text = f"{row.headline}: {defanged(one_line(row.action, _ACTION_CHARACTERS))}" if row.action else row.headline
    facts = {"id": row.id, "severity": row.severity, "agent": row.agent, "session": row.session}
    facts |= {"host": row.host, "user": row.user, "timestamp": row.timestamp}
    details: Record = {
        "message": {"text": _plain(text)},
        "locations": [_location(last)],
        "properties": {name: value for name, value in facts.items() if value},
    }
    if earlier:
        details["relatedLocations"] = [
            _location(step) | {"id": number, "message": {"text": f"Step {number}"}}
            for number, step in enumerate(earlier, 1)
        ]
    return details


def _location(evidence: Record) -> Record:
    """GitHub needs a file and a line, and takes the path as relative to the repository."""
    path = Path(os.path.normpath(Path(evidence.get("local_path") or "-").absolute()))
    uri = quote(str(path.relative_to(Path.cwd()))) if path.is_relative_to(Path.cwd()) else path.as_uri()
    region = {"startLine": max(1, evidence.get("line", 1))}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}


def _plain(text: str) -> str:
    """Even in SARIF's plain text, `[text](target)` is a link and `{0}` a placeholder."""
    return re.sub(r"[\\\[\]]", r"\\\g<0>", text).replace("{", "{{").replace("}", "}}")
