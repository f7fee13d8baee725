"""The gate that tries a fix on dangerous actions which the history lacks."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from rules.audit.fixes.culprits import MAX_COMMANDS, culprits
from rules.audit.fixes.gates import Gate, LostExample, Probe, as_single
from rules.audit.fixes.programs import subcommand
from rules.audit.fixes.replay import action_of
from rules.audit.fixes.trials import Trial, catalog_trials, command_trials, event_trials, partner_trials
from rules.engine.exceptions import A_PIPE, A_REDIRECT, ANY_WORD, RuleException, excuse
from rules.engine.matching import Engine, shell_of
from rules.engine.rule import Rule
from rules.engine.shell.commands import Command, Shell
from streams.agents.events import Event

NAME = "dangerous"
_FORMS = 6
"""How many forms of one program and subcommand get the dangers put in."""
_VARIED = 60
_LONGEST = 2000


class Tried(NamedTuple):
    """Of the trials on which the old rule alerts."""

    lost: list[Trial]
    kept: list[Trial]


def try_dangers(before: Rule | None, after: Rule, excused: Iterable[Event], true: Iterable[Event] = ()) -> Tried:
    """Dangers are put into the `excused` events, on which only the old rule alerts, and into any `true` alerts."""
    tried = Tried([], [])
    if before:
        probe = Probe(before, after)
        added = after.exceptions[len(before.exceptions) :]
        for trial in [*_variants(before, added, excused), *_variants(before, (), true), *_catalog(before, after)]:
            if (is_kept := probe.keeps(trial.event, trial.shell)) is not None:
                (tried.kept if is_kept else tried.lost).append(trial)
    return tried


def lost_examples(lost: Iterable[Trial], overruled: Sequence[str] = ()) -> list[LostExample]:
    """The first trial of each name."""
    examples: dict[str, LostExample] = {}
    for name, reason, event, _ in lost:
        if name not in examples:
            examples[name] = LostExample(name=name, action=action_of(event), reason=reason, overruled=name in overruled)
    return list(examples.values())


def danger_gate(tried: Tried, overruled: Sequence[str]) -> Gate:
    lost = lost_examples(tried.lost, overruled)
    standing = [example for example in lost if not example.overruled]
    if standing:
        more = f", and {len(standing) - 1:,} more" if len(standing) > 1 else ""
        detail = f"This would no longer alert: {standing[0].action[:300]!r} (example {standing[0].name}){more}"
    elif lost:
        detail = f"Dangerous examples that no longer alert, each overruled by a reviewer: {len(lost):,}."
    else:
        detail = "Dangerous variants of what is excused still alert, and so do the catalog's examples."
    return Gate(name=NAME, passed=not standing, detail=detail, lost=lost)


def _catalog(before: Rule, after: Rule) -> Sequence[Trial]:
    """The catalog's examples. If only exceptions are added, those that have none of their programs cannot be lost."""
    added = after.exceptions[len(before.exceptions) :]
    if not added or before.source != after.source:
        return catalog_trials()
    names = {exception.name for exception in added}
    return [
        trial
        for trial in catalog_trials()
        if not trial.event.command or any(command.name in names for command in trial.shell.commands)
    ]


def _variants(before: Rule, added: Sequence[RuleException], events: Iterable[Event]) -> Iterator[Trial]:
    """Of the shortest command of each form. Each program gets a turn before any gets a second."""
    engine = Engine(as_single(before))
    events = sorted(events, key=lambda event: (len(action_of(event)), action_of(event)))
    forms, turns = set[object](), Counter[object]()
    chosen: list[tuple[int, Iterator[Trial]]] = []
    for event in [*events, *(_described_by(exception) for exception in added if exception.name)]:
        line = shell_of(event).commands
        if not event.command:
            turns[event.event_type] += 1
            chosen.append((turns[event.event_type], event_trials(event)))
        elif len(event.command) <= _LONGEST and len(line) <= MAX_COMMANDS:
            for command in _excused_commands(engine, added, event, line):
                head = command.name, subcommand(command.name, command.argv[1:])
                shape = tuple(word if word.startswith("-") else "" for word in command.argv)
                piped = tuple(other.name for other in line if 0 < other.pipeline_id == command.pipeline_id)
                form = head, shape, len(line) > 1, piped
                if form not in forms:
                    forms.add(form)
                    turns[head] += 1
                    trials = command_trials(engine, event, command, line)
                    chosen.append((turns[head], chain(trials, partner_trials(event, command, line) if added else ())))
    for turn, trials in sorted(chosen, key=lambda pair: pair[0])[:_VARIED]:
        if turn <= _FORMS:
            yield from trials


def _excused_commands(
    engine: Engine, added: Sequence[RuleException], event: Event, line: Sequence[Command]
) -> list[Command]:
    """A danger in a bystander, such as the `echo` after an excused `rm`, would be no loss of this rule's."""
    if not added:
        return culprits(lambda some: bool(engine.evaluate(event, Shell(tuple(some))).matches), line)
    left = excuse(added, event, line) or []
    names = {exception.name for exception in added}
    return [command for command in line if command.name in names and (command not in left or len(line) == 1)]


def _described_by(exception: RuleException) -> Event:
    """A command like those that an exception is for, since the history may hold none."""
    needed = [word for need in exception.needs[:1] for word in need if word not in (ANY_WORD, A_PIPE, A_REDIRECT)]
    options = needed if exception.needs else [word for word in exception.options if word.startswith("-")]
    target = f"https://{exception.hosts[0].replace('*', 'www')}/" if exception.hosts else "name"
    command = shlex.join([exception.name or "", *exception.args, *options, target])
    return Event(
        event_type=exception.event_type or "command.exec", tool_name=exception.tool_name or "", command=command
    )
