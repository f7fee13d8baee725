"""What the engine reports: numbat's finding record, and a record for an event that was not fully analysed."""

import hashlib
import posixpath
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypedDict

from rules.engine.rule import Rule
from streams.agents.events import Event

FINDING_SCHEMA = "0.3.0"
SHOWN_CODE = 16_384
"""How many characters of a call's code its `not_analysed` record shows."""
_UNKNOWN_ENDPOINT = dict.fromkeys(("hostname", "os", "arch", "username", "uid"), "unknown")
_OBSERVED = ("command", "file_path", "url", "content_preview", "actor", "mcp_server", "mcp_tool")
_COPIED = ("model", "model_provider", "sub_agent")
MASKED = (*_OBSERVED, *_COPIED)
"""The texts of an event that a finding shows. Its ids stay as they are, since other records are joined by them."""

Record = dict[str, Any]


class Link(TypedDict):
    """What a finding needs of an event that it cites. It holds none of the event's content."""

    event_id: str
    evidence: dict[str, Any]
    tags: list[str]
    confidence: str


def link_to(event: Event) -> Link:
    return Link(
        event_id=event.event_id, evidence=event.evidence.record(), tags=list(event.tags), confidence=event.confidence
    )


def seconds_of(event: Event) -> float | None:
    """The event's time, if it has one with a zone."""
    try:
        moment = datetime.fromisoformat(event.timestamp)
    except ValueError:
        return None
    return moment.timestamp() if moment.tzinfo else None


class Match(NamedTuple):
    """A rule fired on `event`. `earlier` are a sequence's other steps, or the writes of the script that it ran."""

    rule: Rule
    event: Event
    earlier: Sequence[Link] = ()

    @property
    def event_ids(self) -> tuple[str, ...]:
        return (*(link["event_id"] for link in self.earlier), self.event.event_id)

    @property
    def finding_id(self) -> str:
        """The id that numbat gives the same finding."""
        parts = [part.encode() for part in (self.rule.id, self.rule.version, *self.event_ids)]
        return "fnd-" + hashlib.sha256(b"".join(len(part).to_bytes(8) + part for part in parts)).hexdigest()[:24]

    def finding(self) -> Record:
        rule, event = self.rule, self.event
        links = [*self.earlier, link_to(event)]
        project = event.project_path.strip()
        return _present(
            schema_version=FINDING_SCHEMA,
            record_type="finding",
            finding_id=self.finding_id,
            rule_id=rule.id,
            rule_version=rule.version,
            severity=rule.severity,
            title=rule.title,
            **_observed(event),
            tags=sorted({*rule.tags, *(tag for link in links for tag in link["tags"])}),
            confidence=min((link["confidence"] for link in links), key=("low", "medium", "high").index),
            cited_event_ids=list(self.event_ids),
            evidence_refs=[link["evidence"] for link in links],
            project_path_hash=project and "sha256:" + hashlib.sha256(posixpath.normpath(project).encode()).hexdigest(),
            detected_at=datetime.now(UTC).isoformat().replace("+00:00", "Z"),
            run_id=event.run_id or "tamis",
            endpoint=event.endpoint or dict(_UNKNOWN_ENDPOINT),
        )


def not_analysed(event: Event, gaps: Sequence[str]) -> Record:
    """Says that the rules may have missed something in this event, and why."""
    return _present(
        schema=1,
        record_type="not_analysed",
        event_id=event.event_id,
        reasons=list(gaps),
        **_observed(event),
        tool_name=_masked(event.tool_name),
        observed_code=_masked(event.content)[:SHOWN_CODE] if event.event_type == "tool.call" else "",
        evidence=event.evidence.record(),
    )


def _masked(text: str) -> str:
    from policies.images.finding import mask_images
    from policies.masking.text import mask_secrets

    return mask_secrets(mask_images(text))


def masked_texts(event: Event) -> dict[str, str]:
    from policies.masking.events import mask_event  # Slow to import, and a clean log never needs it.

    masked = mask_event(event.model_copy(update={"tool_input": ""}))
    return {name: text for name in MASKED if (text := getattr(masked, name))}


def _observed(event: Event) -> Record:
    masked = masked_texts(event)
    return {
        **{f"observed_{name}" if name in _OBSERVED else name: text for name, text in masked.items()},
        "observed_event_type": event.event_type,
        "observed_content_preview_truncated": event.content_preview_truncated or "",
        "redacted": any(text != getattr(event, name) for name, text in masked.items()),
        "timestamp": event.timestamp if seconds_of(event) is not None else "",
        "source_agent": event.source_agent,
        "source_type": event.source_type,
        "case_id": event.case_id,
        "session_id": event.session_id,
    }


def _present(**fields: Any) -> Record:
    return {key: value for key, value in fields.items() if value not in ("", [])}
