"""Proposes small exceptions for a rule's false alarms, and notes for those that are left."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from rules.audit.fixes.culprits import MAX_COMMANDS, culprits
from rules.audit.fixes.danger_gate import try_dangers
from rules.audit.fixes.drafts import MAX_EXAMPLES, Draft, Example, paperwork, with_tests
from rules.audit.fixes.fix import Fix
from rules.audit.fixes.gates import as_single, fixtures
from rules.audit.fixes.programs import EVERYDAY
from rules.audit.fixes.replay import STAND_IN
from rules.audit.fixes.wording import fixed_command, sentence
from rules.audit.narrowing.fitting import Fitter
from rules.audit.narrowing.notes import Head, notes
from rules.audit.narrowing.pools import Culprit, Pool
from rules.engine.exceptions import RuleException, excuse
from rules.engine.macros import expand
from rules.engine.matching import Engine
from rules.engine.rule import Rule
from rules.engine.surroundings import partners
from streams.agents.events import Event

MAX_FIXES = 20
"""For one rule. Smaller groups wait in a note, for an audit after these are approved."""
MAX_EXCEPTIONS = 4
"""In one fix. It has several only if each is one fixed command, or if they are for the commands of one line."""
HOLD_OUT_FROM = 40
"""A smaller group of false alarms needs all of its examples."""
_PARTS = 60
_TRIES = 4
_UNLESS = re.compile(r"![\s(]*shell_commands\s*\.\s*exists|shell_commands\s*\.\s*all")
"""A test that another command on the line can make false."""


class _Part(NamedTuple):
    """Exceptions, and the false alarms of a pool that they quiet."""

    pool: Pool
    exceptions: list[RuleException]
    quiet: list[Example]


class Narrower:
    def __init__(self, rule: Rule, rules: Sequence[Rule], true: Sequence[Example], slipped: Sequence[Event]) -> None:
        """The `true` alerts have to stay, as do the rule's tests and what earlier drafts let slip past a gate."""
        self._rule, self._rules, self._true = rule, rules, [example.event for example in true]
        self._fitter = Fitter(rule, self._true + fixtures(rule, "match"))
        self._fitter.protect(slipped)
        self._last_step = as_single(rule)[-1]
        self._has_unless = any(_UNLESS.search(expand(expression)) for expression in rule.expressions)
        self._culprits: dict[int, list[Culprit]] = {}

    def drafts(self, alarms: Sequence[Example], is_visible: Callable[[Example], bool]) -> Iterator[Draft]:
        self._culprits = {alarm.id: self._find_culprits(alarm) for alarm in alarms}
        groups = defaultdict(list)
        for alarm in alarms:
            if pool := self._pool(alarm):
                groups[pool].append(alarm)
        for pool, group in groups.items():
            visible = list(filter(is_visible, group))
            groups[pool] = (visible if len(visible) >= HOLD_OUT_FROM else group)[:MAX_EXAMPLES]
        parts, made = _packed(self._parts(groups))[:MAX_FIXES], Counter[str]()
        for part in parts:
            name = " ".join([part.pool.program, *part.pool.action])
            made[name] += 1
            yield self._draft(f"false_alarm:{self._rule.id}:{name}:{made[name]}", part)
        if left := self._loud(alarms, [exception for part in parts for exception in part.exceptions]):
            yield from notes(self._rule, left, self._head)

    def _parts(self, groups: dict[Pool, list[Example]]) -> Iterator[_Part]:
        """For the largest group that is left. Each takes the earlier as approved, so together they are safe too."""
        for _ in range(_PARTS):
            if not groups:
                return
            pool = max(groups, key=lambda pool: len(groups[pool]))
            group = groups.pop(pool)
            if part := self._safe_part(pool, group):
                yield part
                self._fitter.accepted += part.exceptions
                if left := self._loud(group, self._fitter.accepted):
                    groups[pool] = left

    def _safe_part(self, pool: Pool, alarms: Sequence[Example]) -> _Part | None:
        """One that loses no dangerous example. Those that a try loses are protected in the next."""
        before = self._rule.model_copy(update={"exceptions": tuple(self._fitter.accepted)})
        for _ in range(_TRIES):
            exceptions = self._exceptions(pool, alarms)
            if not (quiet := self._quiet(alarms, exceptions)):
                break
            lost = try_dangers(before, before.excepted(tuple(exceptions), 0), [alarm.event for alarm in quiet]).lost
            if not lost:
                return _Part(pool, exceptions, quiet)
            self._fitter.protect(trial.event for trial in lost)
        return None

    def _exceptions(self, pool: Pool, alarms: Sequence[Example]) -> list[RuleException]:
        """One for the pool. If that quiets no line by itself, also those for the rest of a line."""
        own = [
            culprit
            for alarm in alarms
            for culprit in self._culprits[alarm.id]
            if culprit.pool == pool and not any(map(culprit.is_excused_by, self._fitter.accepted))
        ]
        if not own:
            return []
        [(commonest, _)] = Counter(culprit.identity for culprit in own).most_common(1)
        first = self._fitter.fit(own) or self._fitter.fit([culprit for culprit in own if culprit.identity == commonest])
        if not first or self._quiet(alarms, [first]):
            return [first] if first else []
        for alarm in alarms:
            if exceptions := self._for_the_whole_line(first, self._culprits[alarm.id]):
                return exceptions
        return []

    def _for_the_whole_line(self, first: RuleException, line: Sequence[Culprit]) -> list[RuleException]:
        exceptions = [first]
        for culprit in line:
            if not any(map(culprit.is_excused_by, exceptions)):
                if len(exceptions) == MAX_EXCEPTIONS or not (exception := self._fitter.fit([culprit], exceptions)):
                    return []
                exceptions.append(exception)
        return exceptions if len(exceptions) > 1 else []

    def _draft(self, cause: str, part: _Part) -> Draft:
        signed = paperwork(f"False alarms found by an audit: {len(part.quiet)}")
        exceptions = tuple(RuleException(**exception.model_dump() | signed) for exception in part.exceptions)
        fix = Fix(kind="exception", rule_id=self._rule.id, exceptions=exceptions)
        fix = with_tests(fix, self._rules, self._true, [alarm.event for alarm in part.quiet])
        return Draft(cause, "exception", sentence(fix), part.quiet, fix, self._rule.id)

    def _pool(self, alarm: Example) -> Pool | None:
        pools = [culprit.pool for culprit in self._culprits[alarm.id]]
        return min(pools, key=lambda pool: pool.program in EVERYDAY, default=None)

    def _head(self, alarm: Example) -> Head:
        if pool := self._pool(alarm):
            return pool.program, *pool.action
        return (next((command.name for command in alarm.shell.commands if command.name), alarm.event.event_type),)

    def _quiet(self, alarms: Sequence[Example], exceptions: Sequence[RuleException]) -> list[Example]:
        """Those that more `exceptions` would silence. One that only its session sets off cannot be tried here."""
        old, new = Engine([self._last_step]), Engine([self._last_step.excepted(tuple(exceptions), 0)])
        return [
            alarm
            for alarm in alarms
            if not new.evaluate(alarm.event, alarm.shell).matches and old.evaluate(alarm.event, alarm.shell).matches
        ]

    def _loud(self, alarms: Sequence[Example], exceptions: Sequence[RuleException]) -> list[Example]:
        quiet = {alarm.id for alarm in self._quiet(alarms, exceptions)}
        return [alarm for alarm in alarms if alarm.id not in quiet]

    def _find_culprits(self, alarm: Example) -> list[Culprit]:
        """None where no exception could help."""
        event, line = alarm.event, alarm.shell.commands
        if not event.command:
            return [Culprit.of_event(alarm)] if event.file_path or event.url else []
        if alarm.shell.gaps or len(line) > MAX_COMMANDS:
            return []
        left = excuse(self._rule.exceptions, event, line) or []
        guilty = culprits(lambda some: self._last_step.id in self._fitter.fires(event, some), left)
        if len(guilty) > 1 and self._has_unless:
            return []  # One of them may have been harmless only beside another, as a flush is before new rules.
        if not all(command.name and STAND_IN.lower() not in command.name for command in guilty):
            return []
        beside = dict(zip(map(id, line), partners(line), strict=True))
        return [Culprit.of_command(alarm, command, beside[id(command)]) for command in guilty]


def _packed(parts: Iterable[_Part]) -> list[_Part]:
    """Fixed commands of one program make one fix, as `npm test` and `npm install` do. The most useful come first."""
    packed: list[_Part] = []
    for part in parts:
        for earlier in packed:
            exceptions = earlier.exceptions + part.exceptions
            is_short = len(exceptions) <= MAX_EXCEPTIONS and all(map(fixed_command, exceptions))
            if earlier.pool.program == part.pool.program and is_short:
                earlier.exceptions.extend(part.exceptions)
                earlier.quiet.extend(part.quiet)
                break
        else:
            packed.append(part._replace(exceptions=list(part.exceptions)))
    return sorted(packed, key=lambda part: -len(part.quiet))
