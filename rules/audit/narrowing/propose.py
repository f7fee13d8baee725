"""Proposes exceptions for a rule's false alarms."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from rules.audit.fixes.drafts import MAX_COMMANDS, MAX_EXAMPLES, Draft, Example, paperwork, quoted, with_tests
from rules.audit.fixes.fix import Fix
from rules.audit.fixes.gates import as_root, as_single, fixtures
from rules.audit.fixes.programs import EVERYDAY, WRAPPERS, subcommand
from rules.audit.fixes.replay import STAND_IN
from rules.audit.narrowing.allowances import Allowance, Word, broad_offers, is_sensitive, offers
from rules.audit.narrowing.needs import with_needs
from rules.engine.exceptions import ANY_FILTER, RuleException, excuse, host_of, partners
from rules.engine.macros import expand
from rules.engine.matching import Engine, shell_of
from rules.engine.rule import Rule
from rules.engine.shell.view import Argument, Command, Shell
from rules.engine.word_patterns import FILTERS, KINDS, is_a
from streams.agents.events import Event

MAX_GROUPS = 12
"""For one rule. Smaller ones wait for an audit after these are approved."""
MAX_ENTRIES = 24
MAX_ALLOWANCES = 60
_UNLESS = re.compile(r"![\s(]*shell_commands\s*\.\s*exists|shell_commands\s*\.\s*all")
"""A test that another command on the line can make false."""


class _Culprit(NamedTuple):
    """A command that has to be excused for its event to stay quiet, or None for the event's file or URL."""

    example: Example
    command: Command | None
    partners: frozenset[str] = frozenset()

    @property
    def program(self) -> str:
        return self.command.name if self.command else self.example.event.event_type

    @property
    def pool(self) -> tuple[str, tuple[str, ...], bool]:
        """Words mix only within a pool, so an option seen on a scratch file is not allowed on a system's."""
        if not self.command:
            return self.program, (), False
        words = self.command.argv[1:]
        is_local = not any(map(host_of, words))
        return self.program, subcommand(self.program, words), is_local and any(map(is_sensitive, words))


class Narrower:
    def __init__(self, rule: Rule, rules: Sequence[Rule], true: Sequence[Example]) -> None:
        """`true` are alerts that have to stay, as do the rule's tests."""
        self._rule, self._rules, self._true = rule, rules, [example.event for example in true]
        self._engine = Engine(as_single(rule.model_copy(update={"exceptions": ()})))
        self._accepted = list(rule.exceptions)
        self._has_unless = any(_UNLESS.search(expand(each)) for each in rule.expressions)
        self._known: dict[int, list[_Culprit]] = {}
        self._protected = defaultdict(list)
        self._sometimes_right: set[tuple[str, tuple[str, ...]]] = set()
        self._told_by_text: set[tuple[str, tuple[str, ...]]] = set()
        """Where a true alert has a guarded word, the next may have a word that is not guarded."""
        true_events = self._true + fixtures(rule, "match")
        for event in [*true_events, *map(as_root, true_events)]:
            commands = shell_of(event).commands
            if steps := self._fires(event, commands, self._accepted):
                for name in {command.name for command in commands} or [None]:
                    self._protected[name].append((event, commands, steps))
                for each in commands:
                    self._sometimes_right.add(pool := (each.name, subcommand(each.name, each.argv[1:])))
                    if any(is_a(KINDS["text"][0], word) and is_sensitive(word) for word in each.argv[1:]):
                        self._told_by_text.add(pool)

    def group(self, alarms: Sequence[Example]) -> dict[str, list[Example]]:
        """By the program that sets the rule off. Those that no exception could excuse are under the empty name."""
        groups = defaultdict(list)
        for example in alarms:
            programs = [culprit.program for culprit in self._culprits(example)]
            groups[min(programs, key=EVERYDAY.__contains__, default="")].append(example)
        return dict(sorted(groups.items(), key=lambda pair: (-len(pair[1]), pair[0]))[:MAX_GROUPS])

    def reach(self, alarms: Sequence[Example]) -> float:
        """The share of the last quarter of the false alarms that exceptions made from the others would quiet."""
        alarms = sorted(alarms[:MAX_EXAMPLES], key=lambda each: each.session)
        known = alarms[: len(alarms) * 3 // 4]
        entries = [entry for group in self.group(known).values() for entry in self._fit(group)]
        return fmean(self._is_quiet(each, [*self._rule.exceptions, *entries]) for each in alarms[len(known) :])

    def _fit(self, alarms: Sequence[Example]) -> list[RuleException]:
        pools = defaultdict(list)
        for example in alarms[:MAX_EXAMPLES]:
            for culprit in self._culprits(example):
                pools[culprit.pool].append(culprit)
        entries: list[RuleException] = []
        for (_, args, _), culprits in sorted(pools.items(), key=lambda pair: -len(pair[1])):
            entries += self._entries(args, culprits, entries) if len(entries) < MAX_ENTRIES else []
        return entries[:MAX_ENTRIES]

    def draft(self, program: str, alarms: Sequence[Example]) -> Draft:
        """Later drafts take this one as approved, so that together they lose no true alert either."""
        cause, rule, entries = f"false_alarm:{self._rule.id}:{program}", self._rule, self._fit(alarms)
        quiet = [each for each in alarms if self._is_quiet(each, [*rule.exceptions, *entries])]
        if not quiet:
            summary = (
                f"No narrow exception can quiet these false alarms of {rule.id}: they look like its true alerts, "
                "or what they do depends on a variable, on input or on context. The rule itself may need an edit."
            )
            return Draft(cause, "inexpressible", summary, alarms, rule_id=rule.id)
        self._accepted += entries
        signed = paperwork(f"False alarms found by an audit: {len(quiet)}")
        exceptions = tuple(RuleException(**each.model_dump() | signed) for each in entries)
        fix = Fix(kind="exception", rule_id=rule.id, exceptions=exceptions)
        fix = with_tests(fix, self._rules, self._true, [example.event for example in quiet])
        summary = f"Stop {rule.id} alerting on " + "; and on ".join(map(describe, exceptions)) + "."
        return Draft(cause, "exception", summary, alarms, fix, rule.id)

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

        left = excuse(self._rule.exceptions, event, commands) or []
        guilty: list[Command] = []
        # A command that fires alone; then, of those that fire together, the one that says most about the others.
        for command in left:
            if fires([command]) and all(command.statement_id != each.statement_id for each in guilty):
                guilty.append(command)
        left = [each for each in left if all(each.statement_id != other.statement_id for other in guilty)]
        while left and fires(left):
            needed = [each for each in left if not fires([other for other in left if other is not each])]
            chosen = max(needed or left, key=lambda each: (any(map(host_of, each.argv)), len(each.argv)))
            guilty.append(chosen)
            left = [each for each in left if each.statement_id != chosen.statement_id]
        if len(guilty) > 1 and self._has_unless:
            return []  # One of them may have been harmless only beside another, as a flush is before new rules.
        beside = dict(zip(map(id, commands), partners(commands), strict=True))
        culprits = [_Culprit(example, command, frozenset(beside[id(command)])) for command in guilty]
        return culprits if all(command.name and STAND_IN.lower() not in command.name for command in guilty) else []

    def _entries(
        self, args: tuple[str, ...], culprits: list[_Culprit], others: list[RuleException]
    ) -> Iterator[RuleException]:
        """One entry for the pool, then one each for commands that had to be left out of it."""
        if not all(word.isprintable() and STAND_IN not in word and "$" not in word for word in args):
            return
        entry = self._entry(args, culprits, others)
        chosen = [entry] if entry else []
        missed = defaultdict(list)
        for culprit in culprits:
            if culprit.command and not (entry and _excuses(entry, culprit)):
                missed[culprit.command.argv].append(culprit)
        for same in sorted(missed.values(), key=len, reverse=True)[:3] if len(missed) > 1 or entry else []:
            if (len(same) > 1 or len(culprits) < 20) and (extra := self._entry(args, same, others + chosen)):
                chosen.append(extra)
        yield from chosen

    def _entry(
        self, args: tuple[str, ...], culprits: list[_Culprit], others: list[RuleException]
    ) -> RuleException | None:
        """Take allowances, the most needed first, as long as every true alert stays. Then drop those not in use."""
        first = culprits[0]
        name = first.command.name if first.command else None
        fixed: dict[str, Any] = {"name": name, "args": args} if name else {"event_type": first.program}
        words = [word for culprit in culprits for word in _words(culprit, args)]
        acting = args[0] if name in WRAPPERS and args else name
        offered = list(offers(acting, bool(args), words))
        if acting:
            distinct = [list(_words(each, args)) for each in {_identity(each): each for each in culprits}.values()]
            broad = broad_offers(acting, distinct, first.pool[:2] in self._sometimes_right)
            offered += [(allowance, found) for allowance, found in broad if _adds_to(offered, found)]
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
    kinds = {"number": "any number", "text": "any plain text", "option": "any option"}
    kinds["path"] = "any visible path outside the system's folders and homes"
    kinds["code"] = "any script that names no way to reach files, processes or the network"
    parts = [
        entry.options and f"the words {quoted(entry.options)}",
        entry.values and f"any plain value after {quoted(entry.values)}",
        *(kinds[kind] for kind in entry.operands),
        entry.files and f"names like {quoted(entry.files)} (wildcards skip hidden files and secrets)",
        entry.paths and f"the paths {quoted(entry.paths)}",
        entry.hosts and f"addresses at {quoted(entry.hosts)}",
        entry.urls and f"addresses under {quoted(entry.urls)}",
    ]
    allowed = ", ".join(part for part in parts if part)
    subject = quoted([" ".join([entry.name, *entry.args])]) if entry.name else f"{entry.event_type or 'any'} events"
    piped = f", alone or piped with {quoted(entry.piped_with)}" if entry.piped_with else ""
    needs = quoted([" ".join(need) for need in entry.needs], 3)
    needed = f", if it has at least one of {needs}" if needs else ""
    return f"{subject} with {f'only {allowed}' if allowed else 'nothing more'}{piped}{needed}"
