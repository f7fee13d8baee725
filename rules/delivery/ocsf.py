"""A record as an OCSF Detection Finding, for a SIEM."""

import time
from datetime import datetime

from rules.delivery.rows import Row, row_of
from rules.engine.attack import VERSION as ATTACK_VERSION
from rules.engine.attack import Entry, tactics, techniques
from rules.engine.findings import Record

OCSF_VERSION = "1.3.0"
_CLASS = {
    "category_uid": 2,
    "category_name": "Findings",
    "class_uid": 2004,
    "class_name": "Detection Finding",
    "activity_id": 1,
    "activity_name": "Create",
    "type_uid": 200401,
    "type_name": "Detection Finding: Create",
    "status_id": 1,
    "status": "New",
}
_SEVERITIES = {
    "": (0, "Unknown"),
    "info": (1, "Informational"),
    "low": (2, "Low"),
    "medium": (3, "Medium"),
    "high": (4, "High"),
    "critical": (5, "Critical"),
}
_CONFIDENCES = {"unknown": 0, "low": 1, "medium": 2, "high": 3}
_EVIDENCE_FIELDS = ("tool_name", "model", "sub_agent", "cited_event_ids", "event_id", "evidence_refs", "evidence")


def detection_finding(record: Record, version: str) -> Record:
    """What was not analysed or not read is a finding of unknown severity. `version` is that of Tamis."""
    row = row_of(record)
    now_ms = int(time.time() * 1000)
    severity_id, severity = _SEVERITIES[row.severity]
    confidence = record.get("confidence", "unknown")
    analytic = {"type_id": 1, "type": "Rule", "uid": row.rule, "name": row.title}
    if "rule_version" in record:
        analytic["version"] = record["rule_version"]
    info = {"uid": row.id, "title": row.title, "types": [record["record_type"]], "created_time": now_ms}
    finding = _CLASS | {
        "time": int(datetime.fromisoformat(row.timestamp).timestamp() * 1000) if row.timestamp else now_ms,
        "severity_id": severity_id,
        "severity": severity,
        "confidence_id": _CONFIDENCES[confidence],
        "confidence": confidence.capitalize(),
        "message": row.headline,
        "finding_info": _present(**info, analytic=analytic, attacks=_attacks(record.get("tags", []))),
        "evidences": [_evidence(record)],
        "actor": _actor(row),
        "device": {"type_id": 0, "hostname": row.host} if row.host else None,
        "metadata": _present(
            version=OCSF_VERSION,
            product={"name": "Tamis", "vendor_name": "Tamis", "version": version},
            profiles=["host"],
            log_name=row.path,
            labels=record.get("tags"),
        ),
    }
    return _present(**finding)


def _attacks(tags: list[str]) -> list[Record]:
    attacks: list[Record] = [{"tactic": _entry(tactic)} for tactic in tactics(tags)]
    for technique in techniques(tags):
        parent, _, sub_technique = technique.id.partition(".")
        if sub_technique:
            attacks.append({"technique": {"uid": parent}, "sub_technique": _entry(technique)})
        else:
            attacks.append({"technique": _entry(technique)})
    return [entry | {"version": ATTACK_VERSION} for entry in attacks]


def _entry(entry: Entry) -> Record:
    return _present(uid=entry.id, name=entry.name, src_url=entry.url)


def _actor(row: Row) -> Record:
    return _present(app_name=row.agent, session=_present(uid=row.session), user=_present(name=row.user))


def _evidence(record: Record) -> Record:
    """An agent's log has no process id, so the event's id stands for the process."""
    data = {name: value for name, value in record.items() if name.startswith("observed_") or name in _EVIDENCE_FIELDS}
    evidence = {"data": data or record["source"]}
    if command := record.get("observed_command"):
        evidence["process"] = {"uid": record.get("event_id") or record["cited_event_ids"][-1], "cmd_line": command}
    if path := record.get("observed_file_path"):
        evidence["file"] = {"type_id": 0, "name": path.rpartition("/")[2], "path": path}
    if url := record.get("observed_url"):
        evidence["url"] = {"url_string": url}
    return evidence


def _present(**fields: object) -> Record:
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}
