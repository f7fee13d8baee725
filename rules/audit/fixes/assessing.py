"""Replays fixes over the stored history and runs their gates."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy.orm import Session

from rules.audit.fixes.danger_gate import danger_gate, try_dangers
from rules.audit.fixes.fix import Change, Fix, apply
from rules.audit.fixes.gates import Gate, run_gates, true_alerts
from rules.audit.fixes.preview import preview
from rules.audit.fixes.replay import Replay, Trace, as_replayed, replay
from rules.engine.rule import Rule
from rules.store.history import all_entries, entries, opinions
from rules.store.tables import PENDING, REFUSED
from streams.agents.events import Event


class Assessment(NamedTuple):
    change: Change
    replay: Replay
    replay_hash: str
    gates: list[Gate]
    slipped: list[Event]
    """The gates' made-up events that it lets through."""

    @property
    def passed(self) -> bool:
        return all(gate.passed for gate in self.gates)

    def columns(self) -> dict[str, Any]:
        """The values of a `Proposal` that has not been decided."""
        return {
            "status": PENDING if self.passed else REFUSED,
            "impact": self.replay.total.lost + self.replay.total.gained,
            "fix": self.change.fix.model_dump(mode="json", exclude_defaults=True),
            "base_text": self.change.base_text,
            "new_text": self.change.new_text,
            "replay": self.replay.model_dump(),
            "replay_hash": self.replay_hash,
            "gates": [gate.model_dump() for gate in self.gates],
        }


def assess(db: Session, fix: Fix, rules: Sequence[Rule], evidence: Sequence[int] = ()) -> Assessment:
    """Writes nothing. Load `rules` with their tests. Raises RuleError if the fix does not fit them."""
    return assess_all(db, [apply(fix, rules)], [{entry.session for entry in entries(db, evidence)}])[0]


def assess_all(db: Session, changes: Sequence[Change], seen: Sequence[set[str]]) -> list[Assessment]:
    """Each change on its own, in one pass over the history."""
    traces = replay(changes, all_entries(db), opinions(db), seen) if changes else []
    return [_assessed(change, trace) for change, trace in zip(changes, traces, strict=True)]


def _assessed(change: Change, trace: Trace) -> Assessment:
    # A new expression may also drop what is near the true alerts, with no alert in the history to show it.
    true = true_alerts(change, trace) if change.fix.kind == "rewrite" else []
    tried = try_dangers(change.before, change.after, map(as_replayed, trace.excused), true)
    gates, slipped = run_gates(change, trace)
    gates.append(danger_gate(tried, change.fix.overruled))
    shown = trace.replay.model_copy(update={"preview": preview(change, trace, tried)})
    return Assessment(change, shown, trace.digest, gates, slipped + [trial.event for trial in tried.lost])
