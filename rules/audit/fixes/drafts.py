"""What a proposer is given, and what it gives back."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from rules.audit.fixes.danger_gate import try_dangers
from rules.audit.fixes.fix import Fix, apply
from rules.audit.fixes.gates import Probe, fixtures
from rules.audit.fixes.notes import Note
from rules.audit.fixes.replay import action_of, as_replayed
from rules.engine.checks import failed_cases
from rules.engine.matching import shell_of
from rules.engine.rule import Case, Rule
from rules.engine.shell.commands import Shell
from rules.store.history import Entry
from streams.agents.events import Event

MAX_EXAMPLES = 2000
"""A proposer learns from this many of a rule's false alarms."""
_DAYS_IN_FORCE = 365
_TESTS = 3
_TESTED_FIELDS = {"event_type", "source_type", "source_agent", "tool_name", "command", "file_path", "url"}
_TESTED_FIELDS |= {"mcp_server", "mcp_tool", "project_path"}


class Example(NamedTuple):
    """An action as replay sees it."""

    id: int
    session: str
    event: Event
    shell: Shell
    rules: tuple[str, ...]
    risky: bool | None
    """None if nobody has judged it, or the model is unsure."""
    labelled: bool = False

    @classmethod
    def of(cls, entry: Entry, rules: tuple[str, ...], risky: bool | None, labelled: bool) -> "Example":
        event = as_replayed(entry)
        return cls(entry.id, entry.session, event, shell_of(event), rules, risky, labelled)


class Draft(NamedTuple):
    cause: str
    kind: str
    summary: str
    evidence: Sequence[Example]
    fix: Fix | None = None
    rule_id: str | None = None
    proposer: str = "built-in"
    note: Note | None = None


def paperwork(reason: str) -> dict[str, Any]:
    """What an exception says besides what it excuses."""
    return {
        "owner": "rule reviewers",
        "reason": reason,
        "expires": datetime.now(UTC).date() + timedelta(_DAYS_IN_FORCE),
    }


def with_tests(fix: Fix, rules: Sequence[Rule], match: Sequence[Event], no_match: Sequence[Event]) -> Fix:
    """Add tests from the shortest examples, and one that chains what is let through to what must still fire."""
    change = apply(fix, rules)
    lead = []
    if change.after.sequence:
        cases = [case for case in change.after.cases if case.expect == "match"]
        lead = list(cases[0].events[:-1]) if cases else []
    match, no_match = _shortest(match or fixtures(change.before, "match")), _shortest(no_match)
    chained = [
        bad.model_copy(update={"command": f"{good.command}\n{bad.command}"})
        for good in no_match[:1]
        for bad in match[:1]
        if good.command and bad.command
    ]
    wanted = [
        ("alerts", "match", match),
        ("stays quiet", "no_match", no_match),
        ("alerts when chained", "match", chained),
    ]
    cases = [
        Case.model_validate(
            {"name": f"{name} {number} ({fix.fingerprint[:8]})", "expect": expect, "events": [*lead, _fields(event)]}
        )
        for name, expect, events in wanted
        for number, event in enumerate(events, 1)
    ]
    # A rule may read a field that a test leaves out. The gates judge the fix on the whole events.
    failing = {failure.case for failure in failed_cases(change.after.model_copy(update={"cases": tuple(cases)}))}
    return fix.model_copy(update={"cases": tuple(case for case in cases if case.name not in failing)})


def with_own_tests(fix: Fix, rules: Sequence[Rule], alarms: Iterable[Event]) -> Fix:
    """For an edit that has no tests, as one from a note: the `alarms` that it quiets, and dangers that it keeps."""
    if fix.cases:
        return fix
    change = apply(fix, rules)
    probe = Probe(change.before, change.after)
    quiet = [event for event in alarms if probe.keeps(event, shell_of(event)) is False]
    kept = [trial.event for trial in try_dangers(change.before, change.after, quiet).kept]
    return with_tests(fix, rules, kept, quiet) if quiet else fix


def _shortest(events: Sequence[Event]) -> list[Event]:
    distinct = {action_of(event): event for event in events}
    return [distinct[action] for action in sorted(distinct, key=len)[:_TESTS]]


def _fields(event: Event) -> dict[str, Any]:
    return event.model_dump(include=_TESTED_FIELDS, exclude_defaults=True)
