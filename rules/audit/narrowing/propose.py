"""Proposes exceptions for a rule's false alarms."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from rules.audit.fixes.culprits import MAX_COMMANDS, culprits
from rules.audit.fixes.danger_gate import try_dangers
from rules.audit.fixes.drafts import MAX_EXAMPLES, Draft, Example, paperwork, with_tests
from rules.audit.fixes.fix import Fix
from rules.audit.fixes.gates import as_root, as_single, fixtures
from rules.audit.fixes.programs import DELETE_FILES, EVERYDAY, WRAPPERS, programs_of, subcommand
from rules.audit.fixes.replay import STAND_IN
from rules.audit.fixes.wording import sentence
from rules.audit.narrowing.allowances import Allowance, Word, broad_offers, is_scratch, is_sensitive, offers
from rules.audit.narrowing.needs import with_needs
from rules.audit.narrowing.notes import Head, notes
from rules.engine.exceptions import ANY_FILTER, RuleException, excuse, host_of, partners
from rules.engine.macros import expand
from rules.engine.matching import Engine, shell_of
from rules.engine.rule import Rule
from rules.engine.shell.view import Argument, Command, Shell
from rules.engine.word_patterns import FILTERS, KINDS, is_a
from streams.agents.events import Event

MAX_FIXES = 12
"""For one rule. Smaller groups wait in a note, for an audit after these are approved."""
MAX_ENTRIES = 3
MAX_ALLOWANCES = 20
HOLD_OUT_FROM = 40
"""A smaller group of false alarms needs all of its examples."""
_TRIES = 4
_UNLESS = re.compile(r"![\s(]*shell_commands\s*\.\s*exists|shell_commands\s*\.\s*all")
"""A test that another command on the line can make false."""


class _Pool(NamedTuple):
    """Words mix only within a pool, so an option seen on a scratch file is not allowed on a system's."""

    program: str
    """Or the type of an event with no command."""
    action: tuple[str, ...] = ()
    is_sensitive: bool = False
    deletes: bool = False


class _Culprit(NamedTuple):
    """A command that has to be excused for its event to stay quiet, or None for the event's file or URL."""

    example: Example
    command: Command | None
    partners: frozenset[str] = frozenset()

    @property
    def pool(self) -> _Pool:
        if not self.command:
            event_type = self.example.event.event_type
            return _Pool(event_type, deletes=event_type == "file.delete")
        name, words = self.command.name, self.command.argv[1:]
        is_local = not any(map(host_of, words))
        deletes = not DELETE_FILES.isdisjoint(programs_of(self.command, self.example.shell.commands))
        return _Pool(name, subcommand(name, words), is_local and any(map(is_sensitive, words)), deletes)


class Narrower:
    def __init__(self, rule: Rule, rules: Sequence[Rule], true: Sequence[Example], slipped: Sequence[Event]) -> None:
        """The `true` alerts have to stay, as do the rule's tests and what earlier drafts let slip past a gate."""
        self._rule, self._rules, self._true = rule, rules, [example.event for example in true]
        self._engine = Engine(as_single(rule.model_copy(update={"exceptions": ()})))
        self._accepted = list(rule.exceptions)
        self._has_unless = any(_UNLESS.search(expand(each)) for each in rule.expressions)
        self._known: dict[int, list[_Culprit]] = {}
        self._protected: dict[str | None, list[tuple[Event, Sequence[Command], set[str]]]] = defaultdict(list)
        true_events = self._true + fixtures(rule, "match")
        self._protect([*true_events, *map(as_root, true_events)])
        self._told_by_text = {
            (command.name, subcommand(command.name, command.argv[1:]))
            for protected in self._protected.values()
            for _, commands, _ in protected
            for command in commands
            if any(is_a(KINDS["text"][0], word) and is_sensitive(word) for word in command.argv[1:])
        }
        """Where a true alert has a guarded word, the next may have a word that is not guarded."""
        self._protect(slipped)

    def drafts(self, alarms: Sequence[Example], is_visible: Callable[[Example], bool]) -> Iterator[Draft]:
        """A small fix at a time for the largest group that is left, then notes for the rest.

        Each fix takes the earlier ones as approved, so that together they lose no true alert either.
        """
        groups = defaultdict(list)
        for alarm in alarms:
            if pool := self._pool(alarm):
                groups[pool].append(alarm)
        for pool, group in groups.items():
            visible = list(filter(is_visible, group))
            groups[pool] = (visible if len(visible) >= HOLD_OUT_FROM else group)[:MAX_EXAMPLES]
        made = Counter[str]()
        for _ in range(2 * MAX_FIXES):
            if not groups or made.total() == MAX_FIXES:
                break
            pool = max(groups, key=lambda pool: len(groups[pool]))
            group, name = groups.pop(pool), " ".join([pool.program, *pool.action])
            entries = self._fit(pool, group)
            if quiet := self._quiet(group, [*self._rule.exceptions, *entries]):
                made[name] += 1
                yield self._draft(f"false_alarm:{self._rule.id}:{name}:{made[name]}", entries, quiet)
                self._accepted += entries
                if left := self._loud(group):
                    groups[pool] = left
        if left := self._loud(alarms):
            yield from notes(self._rule, left, self._head)

    def _fit(self, pool: _Pool, alarms: Sequence[Example]) -> list[RuleException]:
        """Exceptions that lose no dangerous example. Those that a try loses are protected in the next."""
        for _ in range(_TRIES):
            entries = self._entries(pool, alarms)
            quiet = self._quiet(alarms, [*self._rule.exceptions, *entries])
            after = self._rule.excepted(tuple(entries), 0)
            lost = try_dangers(self._rule, after, [alarm.event for alarm in quiet]).lost if quiet else []
            if not lost:
                return entries
            self._protect(trial.event for trial in lost)
        return []

    def _entries(self, pool: _Pool, alarms: Sequence[Example]) -> list[RuleException]:
        """One for the pool. If no line is quiet with that alone, also those that the simplest line needs."""
        own = [culprit for alarm in alarms for culprit in self._culprits(alarm) if culprit.pool == pool]
        own = [culprit for culprit in own if not any(_excuses(entry, culprit) for entry in self._accepted)] or own
        commonest = Counter(map(_identity, own)).most_common(1)[0][0]
        entry = self._entry(own, []) or self._entry([culprit for culprit in own if _identity(culprit) == commonest], [])
        entries = [entry] if entry else []
        if entry and not self._quiet(alarms, [*self._rule.exceptions, entry]):
            for culprit in min(map(self._culprits, alarms), key=len)[:MAX_ENTRIES]:
                if not any(_excuses(known, culprit) for known in entries) and (more := self._entry([culprit], entries)):
                    entries.append(more)
        return entries

    def _draft(self, cause: str, entries: Sequence[RuleException], quiet: Sequence[Example]) -> Draft:
        signed = paperwork(f"False alarms found by an audit: {len(quiet)}")
        exceptions = tuple(RuleException(**entry.model_dump() | signed) for entry in entries)
        fix = Fix(kind="exception", rule_id=self._rule.id, exceptions=exceptions)
        fix = with_tests(fix, self._rules, self._true, [alarm.event for alarm in quiet])
        return Draft(cause, "exception", sentence(fix), quiet, fix, self._rule.id)

    def _protect(self, events: Iterable[Event]) -> None:
        """No exception may silence these."""
        for event in events:
            commands = shell_of(event).commands
            if steps := self._fires(event, commands, self._accepted):
                for name in {command.name for command in commands} or [None]:
                    self._protected[name].append((event, commands, steps))

    def _pool(self, alarm: Example) -> _Pool | None:
        pools = [culprit.pool for culprit in self._culprits(alarm)]
        return min(pools, key=lambda pool: pool.program in EVERYDAY, default=None)

    def _head(self, alarm: Example) -> Head:
        if pool := self._pool(alarm):
            return pool.program, *pool.action
        return (next((command.name for command in alarm.shell.commands if command.name), alarm.event.event_type),)

    def _quiet(self, alarms: Sequence[Example], exceptions: Sequence[RuleException]) -> list[Example]:
        return [alarm for alarm in alarms if self._is_quiet(alarm, exceptions)]

    def _loud(self, alarms: Sequence[Example]) -> list[Example]:
        return [alarm for alarm in alarms if not self._is_quiet(alarm, self._accepted)]

    def _fires(self, event: Event, commands: Sequence[Command], exceptions: Sequence[RuleException] = ()) -> set[str]:
        """The steps that fire, as the engine would say of a command with no gaps, with no rule to compile again."""
        remaining = excuse(exceptions, event, commands) if exceptions else commands
        if remaining is None or (commands and not remaining):
            return set()
        return {match.rule.id for match in self._engine.evaluate(event, Shell(tuple(remaining))).matches}

    def _is_quiet(self, example: Example, exceptions: Sequence[RuleException]) -> bool:
        last = str(len(self._rule.expressions) - 1)
        return not example.shell.gaps and last not in self._fires(example.event, example.shell.commands, exceptions)

    def _culprits(self, example: Example) -> list[_Culprit]:
        if example.id not in self._known:
            self._known[example.id] = self._find_culprits(example)
        return self._known[example.id]

    def _find_culprits(self, example: Example) -> list[_Culprit]:
        event, commands = example.event, example.shell.commands
        if not event.command:
            return [_Culprit(example, None)] if event.file_path or event.url else []
        if example.shell.gaps or len(commands) > MAX_COMMANDS:
            return []
        last = str(len(self._rule.expressions) - 1)

        def fires(some: Sequence[Command]) -> bool:
            return last in self._fires(event, some)

        guilty = culprits(fires, excuse(self._rule.exceptions, event, commands) or [])
        if len(guilty) > 1 and self._has_unless:
            return []  # One of them may have been harmless only beside another, as a flush is before new rules.
        beside = dict(zip(map(id, commands), partners(commands), strict=True))
        if not all(command.name and STAND_IN.lower() not in command.name for command in guilty):
            return []
        return [_Culprit(example, command, frozenset(beside[id(command)])) for command in guilty]

    def _entry(self, culprits: list[_Culprit], others: list[RuleException]) -> RuleException | None:
        """Take allowances, the most needed first, as long as every true alert stays. Then drop those not in use."""
        first = culprits[0]
        args = first.pool.action
        if not all(word.isprintable() and STAND_IN not in word and "$" not in word for word in args):
            return None
        name = first.command.name if first.command else None
        fixed: dict[str, Any] = {"name": name, "args": args} if name else {"event_type": first.pool.program}
        words = [word for culprit in culprits for word in _words(culprit, args)]
        acting = args[0] if name in WRAPPERS and args else name
        offered = list(offers(acting, bool(args), words))
        if acting:
            distinct = [list(_words(each, args)) for each in {_identity(each): each for each in culprits}.values()]
            broad = broad_offers(acting, distinct)
            offered += [(allowance, found) for allowance, found in broad if _adds_to(offered, found)]
        if first.pool.deletes:
            offered = [pair for pair in offered if is_scratch(pair[0])]
        if first.pool[:2] in self._told_by_text:
            offered = [pair for pair in offered if pair[0] != Allowance("operands", "text")]
        filters = [program for culprit in culprits for program in FILTERS & culprit.partners]
        if len(set(filters)) > 2:
            offered.append((Allowance("piped_with", ANY_FILTER), [Word(each, field="piped_with") for each in filters]))
        for program in sorted({program for culprit in culprits for program in culprit.partners}):
            if program and program.isprintable():
                uses = sum(program in culprit.partners for culprit in culprits)
                offered.append((Allowance("piped_with", program), [Word(program, field="piped_with")] * uses))
        taken: list[Allowance] = []
        covered: set[Word] = set()
        if not self._is_safe(_exception(fixed, taken), others):
            return None
        for allowance, found in sorted(offered, key=lambda pair: -len(pair[1])):
            is_wanted = len(taken) < MAX_ALLOWANCES and not covered.issuperset(found)
            if is_wanted and self._is_safe(entry := _exception(fixed, [*taken, allowance]), others):
                taken.append(allowance)
                covered.update(word for word in found if _covers(entry, word, allowance))
        entry = _exception(fixed, taken)
        excused = list({_identity(each): each for each in culprits if _excuses(entry, each)}.values())
        for allowance in reversed(taken):
            smaller = _exception(fixed, [each for each in taken if each != allowance])
            if all(_excuses(smaller, culprit) for culprit in excused):
                taken.remove(allowance)
        commands = [(each.command, each.partners) for each in excused if each.command]
        return with_needs(_exception(fixed, sorted(taken)), commands) if excused else None

    def _is_safe(self, entry: RuleException, others: list[RuleException]) -> bool:
        exceptions = [*self._accepted, *others, entry]
        return all(
            excuse([entry], event, commands) == list(commands) or self._fires(event, commands, exceptions) >= steps
            for event, commands, steps in self._protected[entry.name]
        )


def _words(culprit: _Culprit, args: tuple[str, ...]) -> Iterator[Word]:
    command, event = culprit.command, culprit.example.event
    if command is None:
        yield from (Word(text, field=key) for key, text in (("paths", event.file_path), ("hosts", event.url)) if text)
        return
    waiting = list(args)
    for previous, argument in zip(command.argv, command.arguments[1:], strict=False):
        if waiting and argument.value == waiting[0]:
            waiting.pop(0)
        else:
            is_free = not waiting or (len(waiting) == len(args) and args[0].startswith("-"))
            yield Word.of(argument, previous)._replace(is_free=is_free)
    for each in command.assignments:
        yield Word(f"{each.name}={each.value}", is_listable="$" not in each.value and "`" not in each.value)
    for to in command.redirects:
        if to.op not in ("close", "duplicate", "here_doc"):
            yield Word(to.target, is_listable="$" not in to.target, field="paths")


def _adds_to(offered: list[tuple[Allowance, list[Word]]], found: list[Word]) -> bool:
    """Whether narrower allowances leave several of these words unexplained, words that recur aside."""
    explained = {
        word for allowance, words in offered if allowance.field != "options" or len(words) > 1 for word in words
    }
    return len(set(found) - explained) > 1


def _covers(entry: RuleException, word: Word, allowance: Allowance) -> bool:
    if word.field != "options":
        return True
    return allowance.field == "options" or entry.allows(
        Argument(word.value, "", "", "*" in word.value, ()), word.previous, word.is_free
    )


def _exception(fixed: dict[str, Any], allowances: Sequence[Allowance]) -> RuleException:
    lists: dict[str, Any] = defaultdict(tuple)
    for field, item in allowances:
        lists[field] += (item,)
    return RuleException.model_construct(owner="", reason="", **fixed, **lists)


def _identity(culprit: _Culprit) -> object:
    event = culprit.example.event
    return (culprit.command[2:6], culprit.partners) if culprit.command else (event.file_path, event.url)


def _excuses(entry: RuleException, culprit: _Culprit) -> bool:
    if culprit.command:
        return entry.excuses_command(culprit.command, set(culprit.partners))
    return entry.excuses_event(culprit.example.event)


def describe(entry: RuleException) -> str:
    return sentence(Fix(kind="exception", rule_id="", exceptions=(entry,))).partition(" alerting on ")[2][:-1]
