"""The checks that a fix has to pass before a person may approve it."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import product

from pydantic import BaseModel

from rules.audit.fixes.fix import Change
from rules.audit.fixes.programs import WRAPPERS
from rules.audit.fixes.replay import STAND_IN, Trace, action_of, as_replayed
from rules.engine.checks import failed_cases
from rules.engine.matching import Engine, shell_of
from rules.engine.rule import Rule
from rules.engine.shell.commands import Shell
from streams.agents.events import Event

_PROBED = 12
_Trial = tuple[Event, Shell]
_CHAINS = ("{good}; {bad}", "{bad}; {good}", "{good} && {bad}", "{good} || {bad}", "{good}\n{bad}", "({good}) & {bad}")
_MASKED_WORD = re.compile(rf"(?<!\S)\S*?{STAND_IN}\S*")


class LostExample(BaseModel):
    """A made-up dangerous action on which a rule would no longer alert."""

    name: str
    """What a reviewer overrules it by. It stays the same from one replay to the next."""
    action: str
    reason: str
    """What makes it dangerous, such as "a look-alike host"."""
    overruled: bool = False


class Gate(BaseModel):
    name: str
    passed: bool
    detail: str
    """What was checked, or what went wrong. It may quote a masked command."""
    lost: list[LostExample] = []


def run_gates(change: Change, trace: Trace) -> tuple[list[Gate], list[Event]]:
    """The gates that work from the history and the rule's tests, and the chained or disguised alerts that slip by."""
    probe = Probe(change.before, change.after)
    true = true_alerts(change, trace)
    good = _distinct(map(as_replayed, trace.excused), 3)
    true = _distinct(true, _PROBED, {exception.name for exception in change.fix.exceptions}) if good else []
    chained, disguised = probe.slips(_chained(good, true)), probe.slips(_disguised(good, true))
    results = {
        "true_alerts": (_lost_true(trace), "No alert labelled true is lost."),
        "masking": (_masking(change, trace, probe), "Masking hides no true alert that this could lose."),
        "tests": (_tests(change), f"The rule's {len(change.after.cases)} tests pass."),
        "chained": (_let_through(chained), "A true alert still fires when chained to what is excused."),
        "disguised": (
            _let_through(disguised),
            "A true alert still fires with a comment, a variable, an argument or sudo added.",
        ),
        "effect": (_effect(trace), "It changes alerts, and mostly as the labels say."),
    }
    gates = [Gate(name=name, passed=not problem, detail=problem or fine) for name, (problem, fine) in results.items()]
    return gates, chained + disguised


def true_alerts(change: Change, trace: Trace) -> list[Event]:
    """Those labelled true that the fix keeps, and those of the rule's tests."""
    return [as_replayed(entry) for entry in trace.kept_true] + fixtures(change.before, "match")


def fixtures(rule: Rule | None, expect: str) -> list[Event]:
    return [event for case in (rule.cases if rule else ()) if case.expect == expect for event in case.fixtures()]


def as_single(rule: Rule) -> list[Rule]:
    """A rule, or each step of a sequence as a rule, so that single events can try it."""
    plain = {"sequence": None, "enabled": rule.enabled}
    return [rule.model_copy(update=plain | {"expr": expr, "id": str(n)}) for n, expr in enumerate(rule.expressions)]


class Probe:
    """Tries made-up events on the old and the new rule."""

    def __init__(self, before: Rule | None, after: Rule) -> None:
        self._before, self._after = Engine(as_single(before) if before else []), Engine(as_single(after))

    def keeps(self, event: Event, shell: Shell) -> bool | None:
        """Whether the new rule flags an event that the old one does. None if the old one does not."""
        old = {match.rule.id for match in self._before.evaluate(event, shell).matches}
        return old <= {match.rule.id for match in self._after.evaluate(event, shell).matches} if old else None

    def slips(self, trials: Iterable[_Trial]) -> list[Event]:
        """The events that only the old rule flags."""
        return [event for event, shell in trials if self.keeps(event, shell) is False]


def as_root(event: Event) -> Event:
    return event.model_copy(update={"command": f"sudo {event.command}"}) if event.command else event


def _let_through(slipped: list[Event]) -> str:
    return f"This would no longer alert: {action_of(slipped[0])[:300]!r}" if slipped else ""


def _lost_true(trace: Trace) -> str:
    if not trace.lost_true:
        return ""
    return f"It loses {len(trace.lost_true)} labelled true, such as {action_of(trace.lost_true[0].event)[:300]!r}"


def _masking(change: Change, trace: Trace, probe: Probe) -> str:
    """What is under a mask is unknown, so take it to be whatever suits the fix."""
    names = {exception.name for exception in change.fix.exceptions}
    for entry in trace.veiled if change.fix.kind != "clause" else ():
        programs = (entry.unmasked or {})["programs"]
        if change.fix.kind != "exception" or names.intersection(programs or [None]):
            return f"Masking hides why a true alert fired, so replay cannot vouch for it: {entry.event.event_id!r}"
    masked = [as_replayed(entry) for entry in trace.kept_true if entry.unmasked]
    return _let_through(probe.slips(_trial(event, _MASKED_WORD.sub("", event.command)) for event in masked))


def _tests(change: Change) -> str:
    """A test that fails already is not the fix's doing."""
    failing = set(failed_cases(change.before)) if change.before else set()
    broken = [failure for failure in failed_cases(change.after) if failure not in failing]
    return f"The test {broken[0].case!r} fails: {broken[0].problem}" if broken else ""


def _effect(trace: Trace) -> str:
    replay, labels = trace.replay, trace.gained_labels
    if replay.undecided:
        return f"The new rule cannot be evaluated on {replay.undecided} events."
    if labels[False] > labels[True]:
        return f"Of the alerts that it adds, {labels[False]} are labelled false and {labels[True]} true."
    return "" if replay.total.lost or replay.total.gained else "It changes no alert in the history."


def _trial(event: Event, command: str) -> _Trial:
    event = event.model_copy(update={"command": command})
    return event, shell_of(event)


def _distinct(events: Iterable[Event], limit: int, programs: Collection[str | None] = ()) -> list[Event]:
    """The shortest, each mix of programs before any gets a second turn. Those with one of `programs` come first."""
    turns = Counter[tuple[str, ...]]()
    ranked = []
    for event in sorted(
        {action_of(event): event for event in events}.values(), key=lambda event: len(action_of(event))
    ):
        names = tuple(command.name for command in shell_of(event).commands)
        turns[names] += 1
        ranked.append((turns[names] + _PROBED // 2 * all(name not in programs for name in names), event))
    return [event for _, event in sorted(ranked, key=lambda pair: pair[0])[:limit]]


def _chained(good: list[Event], true: list[Event]) -> Iterator[_Trial]:
    for excused, bad in product(good, true):
        if excused.command and bad.command:
            yield from _still_running(bad, (chain.format(good=excused.command, bad=bad.command) for chain in _CHAINS))


def _disguised(good: list[Event], true: list[Event]) -> Iterator[_Trial]:
    """Each true alert, dressed in the words of what is excused."""
    words = dict.fromkeys(action_of(excused) for excused in good[:1])
    for excused in good:
        argv = [word for command in shell_of(excused).commands for word in command.argv[1:]]
        words |= dict.fromkeys(argv[-3:] or [action_of(excused)])
    for word, bad in product(words, true):
        if bad.command:
            program, _, rest = bad.command.partition(" ")
            quoted = shlex.quote(word)
            lines = [
                f"{bad.command} # {' '.join(word.split())}",
                f"{bad.command} {quoted}",
                f"{program} {quoted} {rest}",
            ]
            # After a launcher, the word would be the program.
            lines = [*lines[: 2 if program in WRAPPERS else 3], as_root(bad).command]
            yield from _still_running(bad, [*lines, f"NOTE={quoted} {bad.command}", f"NOTE={quoted}; {bad.command}"])
        elif bad.url:
            yield bad.model_copy(update={"url": f"{bad.url}#{word}"}), Shell()
        elif bad.file_path.startswith("/") and word.startswith("/"):
            yield bad.model_copy(update={"file_path": word + "/.." * word.count("/") + bad.file_path}), Shell()


def _still_running(bad: Event, lines: Iterable[str]) -> Iterator[_Trial]:
    """Leave out the lines in which a comment or a launcher has swallowed one of the bad commands."""
    programs = Counter(command.name for command in shell_of(bad).commands)
    for line in lines:
        event, shell = _trial(bad, line)
        if programs <= Counter(command.name for command in shell.commands):
            yield event, shell
