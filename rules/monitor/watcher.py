"""What the Faust app calls: an event's findings, and what its session must remember of it."""

import hashlib
from collections.abc import Sequence
from typing import Any

import orjson
from prometheus_client import Counter

from rules.engine.findings import MASKED, Match, Record, link_to, masked_texts, seconds_of
from rules.engine.matching import Engine, runs_commands, shell_of
from rules.engine.sequences import VERSION, Completed, Mark, Note, State, advance, counts, new_state, session_key
from rules.monitor.scripts import fold_scripts, script_note
from streams.agents.events import Event, parse_event
from streams.faust_app.stages import Alert, Reading
from streams.kafka.cluster import KafkaFailure
from streams.messages import Message

SHOWN_CHARACTERS = 16_384
"""The longest text in a finding, so that padding a command cannot make its finding too large to deliver."""
STORED_CHARACTERS = 256
"""The longest text that is kept of a last step, in case an earlier step has yet to arrive."""
SESSION_BYTES = 512 << 10
_SHOWN = {
    *MASKED,
    *("event_id", "event_type", "source_agent", "source_type", "session_id", "case_id", "run_id", "endpoint"),
    *("timestamp", "project_path", "content_preview_truncated"),
}

FINDINGS = Counter("tamis_findings", "Findings, repeats included.", ["rule", "severity"])
NOT_ANALYSED = Counter("tamis_events_not_analysed", "Events that the rules could not fully judge.")
SESSIONLESS = Counter("tamis_events_without_session", "Events that can be part of no sequence.")
DROPPED_STEPS = Counter("tamis_monitor_dropped_steps", "Steps forgotten because their session's state was full.")


def session_of(event: Event) -> bytes | None:
    """A short key that gives nothing away. An event on a topic need not name a file to have a session."""
    key = session_key(event) or session_key(event.model_copy(update={"source_type": "hook"}))
    return hashlib.blake2b(key.encode(), digest_size=16).hexdigest().encode() if key else None


class RuleWatcher:
    def __init__(self, engine: Engine) -> None:
        self.use(engine)

    def use(self, engine: Engine) -> None:
        """May be called from any thread."""
        for rule in engine.rules:
            FINDINGS.labels(rule.id, rule.severity)  # From 0, or an alert on the increase would miss the first one.
        self._engine = engine

    def read(self, message: Message, sent_ms: int) -> Reading:
        engine = self._engine
        if (event := parse_event(message.value, message.source)) is None:
            return Reading("not_an_event")
        shell = shell_of(event) if runs_commands(event) else None
        outcome, steps = engine.apply(event, shell)
        alerts = [_alert(record) for record in outcome.records()]
        if outcome.gaps:
            NOT_ANALYSED.inc()
        action = "flagged" if outcome.matches else "not_analysed" if outcome.gaps else "clean"
        scripts = script_note(engine, outcome, shell, _shown)
        if not scripts and not (engine.sequences and (steps or counts(event))):
            return Reading(action, alerts)
        if not (session := session_of(event)):
            SESSIONLESS.inc()
            return Reading(action, alerts)
        seconds, source = seconds_of(event), message.source
        note = (
            VERSION,
            f"{source['topic']}/{source['partition']}",
            source["offset"],
            sent_ms,
            sent_ms if seconds is None else int(seconds * 1000),
            hashlib.blake2b(event.event_id.encode(), digest_size=6).hexdigest(),
            _mark(event, steps, engine) if steps else None,
            scripts,
        )
        return Reading(action, alerts, session, orjson.dumps(note))

    def fold(self, stored: bytes | None, notes: Sequence[bytes]) -> tuple[bytes, list[Alert]]:
        engine = self._engine
        state: State = orjson.loads(stored) if stored else new_state()
        _check_version(state["schema"])
        state["schema"] = VERSION
        alerts: list[Alert] = []
        for line in notes:
            fields = orjson.loads(line)
            _check_version(fields[0])
            note = Note(*fields)
            if note.scripts and note.digest not in state["recent"]:
                alerts += map(_alert, fold_scripts(engine, state.setdefault("verdicts", []), note.scripts))
            alerts += [_alert(_finding(engine, each)) for each in advance(engine.chains, state, note)]
            if note.mark and state["marks"] and (shown := state["marks"][-1].get("shown")):
                shown |= {name: _clipped(shown[name], STORED_CHARACTERS) for name in MASKED if name in shown}
        while len(packed := orjson.dumps(state)) > SESSION_BYTES and state["marks"]:
            DROPPED_STEPS.inc(count := len(state["marks"]) // 8 + 1)
            del state["marks"][:count]
        return packed, alerts


def _mark(event: Event, steps: dict[str, int], engine: Engine) -> Mark:
    """It goes into two topics, so it holds no more than a finding would show."""
    place = [event.evidence.line, event.message_index or 0]
    mark = Mark(
        steps=steps,
        link=link_to(event),
        seconds=seconds_of(event),
        place=place if place[0] or event.message_index is not None else None,
    )
    if any(bits & engine.chains[key].last_step for key, bits in steps.items()):
        mark["shown"] = _shown(event)
    return mark


def _shown(event: Event) -> dict[str, Any]:
    shown = {name: value for name, value in event.record().items() if name in _SHOWN}
    masked = masked_texts(event)
    return _clipped(shown | masked | {"redacted": shown | masked != shown}, SHOWN_CHARACTERS)


def _finding(engine: Engine, completed: Completed) -> Record:
    shown = completed.last["shown"]
    event = Event.model_validate(shown | completed.last["link"])
    return Match(engine.sequences[completed.key], event, completed.earlier).finding() | {"redacted": shown["redacted"]}


def _alert(record: Record) -> Alert:
    if record["record_type"] == "finding":
        FINDINGS.labels(record["rule_id"], record["severity"]).inc()
    record = _clipped(record, SHOWN_CHARACTERS)
    return (record.get("finding_id") or record["event_id"]).encode(), orjson.dumps(record)


def _clipped(value: Any, characters: int) -> Any:
    if isinstance(value, dict):
        return {key: _clipped(item, characters) for key, item in value.items()}
    if isinstance(value, list):
        return [_clipped(item, characters) for item in value[:256]]
    return value[: characters - 1] + "…" if isinstance(value, str) and len(value) > characters else value


def _check_version(version: int) -> None:
    if version > VERSION:
        raise KafkaFailure(f"a newer monitor wrote sequence state of version {version}; this Tamis reads {VERSION}")
