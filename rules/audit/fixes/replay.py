"""Runs the old and the new rule over the same stored events, and lists the alerts lost and gained."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from pydantic import BaseModel

from rules.audit.fixes.fix import Change
from rules.audit.fixes.forms import by_form
from rules.engine.matching import RULE_GAP, Engine, Outcome, Scanner
from rules.engine.shell.commands import Shell
from rules.store.history import Entry, Opinion
from streams.agents.events import Event
from streams.agents.values import digest

MARKER = "[SECRET]"
STAND_IN = "MASKED"
LISTED = 500
_EXCUSED = 5000
_UNKNOWN = Opinion()


class Alert(BaseModel):
    event: int
    """A `StoredEvent.id`. For a sequence, that of its last step."""
    event_id: str
    label: bool | None
    probability: float | None
    unseen: bool


class Counts(BaseModel):
    before: int = 0
    after: int = 0
    lost: int = 0
    gained: int = 0


class Preview(BaseModel):
    """A few commands, paths or URLs of each sort. Some are from the history, and some are made up by a gate."""

    will_stop_alerting: list[str]
    still_alerts: list[str]
    will_start_alerting: list[str]


class Replay(BaseModel):
    events: int
    total: Counts
    unseen: Counts
    """In the sessions that were kept from the proposer."""
    days: dict[str, Counts]
    """By the events' date. Those with none are under the empty key."""
    lost: list[Alert]
    """At most 500: those labelled true, then those that only a model cleared, then the unjudged, then the rest."""
    gained: list[Alert]
    """At most 500, those labelled false first."""
    undecided: int
    """Events on which the new rule fails to evaluate, and the old one does not."""
    lost_forms: list[list[int]] = []
    gained_forms: list[list[int]] = []
    """Every alert lost or gained, as `StoredEvent.id`, grouped by `by_form`."""
    preview: Preview | None = None
    """None in a replay that Tamis 0.1.0 stored."""


class Trace(NamedTuple):
    """A replay, with what the gates need of it."""

    replay: Replay
    digest: str
    lost_true: list[Entry]
    kept_true: list[Entry]
    excused: list[Entry]
    """The other alerts lost, each action once, up to a limit."""
    veiled: list[Entry]
    """Labelled true and alerted on when they happened, but masking has taken away what the rule saw."""
    gained_labels: Counter[bool | None]
    gained_actions: list[str]


def action_of(event: Event) -> str:
    return event.command or event.file_path or event.url or event.tool_name or event.event_type


def held_out(session: str) -> bool:
    """One session in five is kept from the proposer. `session` is a digest."""
    return int(session[:8], 16) % 5 == 0


def as_replayed(entry: Entry) -> Event:
    """A shell would read the marker's brackets as a pattern, and a URL cannot hold them. A plain word stands in."""
    event = entry.event
    if entry.unmasked is None:
        return event
    fields = ("command", "file_path", "url", "content")
    return event.model_copy(update={name: getattr(event, name).replace(MARKER, STAND_IN) for name in fields})


def replay(
    changes: Sequence[Change], history: Iterable[Entry], opinions: Mapping[int, Opinion], seen: Sequence[set[str]]
) -> list[Trace]:
    """One pass for all the changes, each on its own. `seen` has, for each, the sessions of its evidence."""
    ledgers = [_Ledger(change, sessions) for change, sessions in zip(changes, seen, strict=True)]
    old = {change.after.id: change.before for change in changes if change.before}
    new = {f"#{number}": ledger for number, ledger in enumerate(ledgers) if not ledger.only_excuses}
    watchers = {name: [ledger] for name, ledger in new.items()}
    for ledger in ledgers:
        watchers.setdefault(ledger.change.after.id, []).append(ledger)
    names = {ledger: name for name, ledger in new.items()}
    renamed = [ledger.change.after.model_copy(update={"id": name}) for name, ledger in new.items()]
    scanner, events = Scanner(Engine([*old.values(), *renamed])), 0
    for entry in history:
        events += 1
        event = as_replayed(entry)
        shell = scanner.shell_of(event, entry.shell)
        outcome = scanner.feed(event, shell)
        if outcome.matches or outcome.gaps or entry.unmasked:
            fired, failed = {match.rule.id for match in outcome.matches}, set(_failed(outcome))
            concerned = fired.union(failed, entry.unmasked["rules"] if entry.unmasked else ())
            for ledger in {ledger for name in concerned for ledger in watchers.get(name, ())}:
                was, now = ledger.change.after.id, names.get(ledger)
                after = now in fired if now else was in fired and ledger.still_fires(event, shell)
                ledger.add(entry, opinions.get(entry.id, _UNKNOWN), was in fired, after)
                ledger.undecided += now in failed and was not in failed
    return [ledger.trace(events) for ledger in ledgers]


def _failed(outcome: Outcome) -> Iterator[str]:
    return (gap.removeprefix(RULE_GAP).partition(":")[0] for gap in outcome.gaps if gap.startswith(RULE_GAP))


class _Ledger:
    def __init__(self, change: Change, seen: set[str]) -> None:
        self.change, self.seen, self.undecided = change, seen, 0
        self.tallies: Counter[tuple[str, bool, bool, bool]] = Counter()
        self.lost: list[tuple[int, str, bool | None, float | None, bool]] = []
        self.gained: list[tuple[int, str, bool | None, float | None, bool]] = []
        self.lost_true: list[Entry] = []
        self.kept_true: list[Entry] = []
        self.excused: dict[str, Entry] = {}
        self.lost_actions: dict[int, str] = {}
        self.gained_actions: dict[int, str] = {}
        self.folders: dict[int, str] = {}
        self.veiled: list[Entry] = []
        self.only_excuses = change.fix.kind == "exception" and not change.after.sequence
        """Then the new rule need run only where the old one fires and one of these programs is there."""
        self._programs = {exception.name for exception in change.fix.exceptions}

    @cached_property
    def _engine(self) -> Engine:
        return Engine([self.change.after])

    def still_fires(self, event: Event, shell: Shell) -> bool:
        if event.command and self._programs.isdisjoint(command.name for command in shell.commands):
            return True
        return bool(self._engine.evaluate(event, shell).matches)

    def add(self, entry: Entry, opinion: Opinion, before: bool, after: bool) -> None:
        if opinion.label and not before and entry.unmasked and self.change.after.id in entry.unmasked["rules"]:
            self.veiled.append(entry)
        if not (before or after):
            return
        unseen = held_out(entry.session) and entry.session not in self.seen
        date = entry.event.timestamp[:10]
        self.tallies[date if date.replace("-", "").isdecimal() else "", unseen, before, after] += 1
        if before != after:
            (self.lost if before else self.gained).append((entry.id, entry.event.event_id, *opinion, unseen))
            (self.lost_actions if before else self.gained_actions)[entry.id] = action_of(entry.event)
            self.folders[entry.id] = entry.event.project_path
        if before and opinion.label:
            (self.kept_true if after else self.lost_true).append(entry)
        elif not after and len(self.excused) < _EXCUSED:
            self.excused.setdefault(action_of(entry.event), entry)

    def trace(self, events: int) -> Trace:
        total, unseen, days = Counts(), Counts(), dict[str, Counts]()
        for (day, is_unseen, before, after), count in sorted(self.tallies.items()):
            for counts in [total, days.setdefault(day, Counts()), *([unseen] if is_unseen else [])]:
                counts.before += count * before
                counts.after += count * after
                counts.lost += count * (not after)
                counts.gained += count * (not before)
        order = {True: 0, None: 1, False: 2}
        lost = sorted(self.lost, key=lambda row: (order[row[2]], row[3] is None, -(row[3] or 0)))
        gained = sorted(self.gained, key=lambda row: -order[row[2]])
        listed = [
            [Alert(**dict(zip(Alert.model_fields, row, strict=True))) for row in side[:LISTED]]
            for side in (lost, gained)
        ]
        result = Replay(
            events=events,
            total=total,
            unseen=unseen,
            days=days,
            lost=listed[0],
            gained=listed[1],
            undecided=self.undecided,
            lost_forms=by_form(self.lost_actions, self.folders),
            gained_forms=by_form(self.gained_actions, self.folders),
        )
        change = self.change
        rule = change.before and [
            change.before.source,
            [exception.model_dump_json() for exception in change.before.exceptions],
        ]
        tests = [case.model_dump_json() for case in change.fix.cases]
        moved = [[row[:3] for row in side] for side in (self.lost, self.gained)]
        identity = digest(rule, change.new_text, tests, moved, *change.fix.overruled)
        labels = Counter(row[2] for row in gained)
        excused, added = list(self.excused.values()), list(self.gained_actions.values())
        return Trace(result, identity, self.lost_true, self.kept_true, excused, self.veiled, labels, added)
