"""Adds a condition to the one clause of a rule that causes most of its false alarms.

It is for noise too varied for exceptions. Adding words or commands to a line cannot make the condition false.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from rules.audit.drafts import Draft, Example, quoted, with_tests
from rules.audit.export import literal
from rules.audit.fixes import Fix
from rules.audit.gates import fixtures
from rules.audit.narrowing import Narrower
from rules.audit.operands import operands
from rules.audit.programs import WRAPPERS, runs_code
from rules.audit.replay import STAND_IN
from rules.cel.functions import compiled_pattern
from rules.engine import Engine, shell_of
from rules.ordinary import FILTERS, POWERS, escape, is_a
from rules.rule import Rule, condition
from rules.shell.view import Command, Shell
from streams.agents.events import Event

_ALARMS_NEEDED = 12
_MANY = 48
_REACH, _REACH_IF_FEW = 0.9, 0.75
"""The share of new false alarms at which exceptions are good enough. Signs, being bolder, need many alarms."""
_SITES = 30
_MARKS = 10
_NOISE_KEPT = 0.2
_STANDING = ["/etc/", "/var/", "/usr/", "/dev/", "/proc/", "/root/", "/boot/", "secret", "credential", "passw", "token"]
_SHELL = ("(^|/)(ba|da|z|k)?sh$", "a shell")
_MACROS = {"SYSTEM_FOLDER": "a system's folder", "SECRET": "a secret's file"}

_Parsed = tuple[Event, Shell]
_Bindings = list[list[Command]]
"""Some commands of each alert."""
_Mark = tuple[str, str]
"""A pattern for a word, and how to say it."""


class _Site(NamedTuple):
    text: str
    variable: str
    false: list[_Parsed]
    true: list[_Parsed]
    """The alerts that depend on it."""


def tighten(rule: Rule, rules: Sequence[Rule], alarms: Sequence[Example], true: Sequence[Example]) -> Draft | None:
    """Exceptions come first, since they let through only what was seen. This is for where they would not keep up."""
    if not rule.expr or len(alarms) < _ALARMS_NEEDED or (reach := Narrower(rule, rules, true).reach(alarms)) >= _REACH:
        return None
    protected = [(each.event, each.shell) for each in true] + [
        (each, shell_of(each)) for each in fixtures(rule, "match")
    ]
    sites = _sites(rule, [(each.event, each.shell) for each in alarms], protected)
    site = min(sites, key=lambda each: (-len(each.false), len(each.text)), default=None)
    if not site or len({event.command for event, _ in site.false}) < _ALARMS_NEEDED:
        return None
    probe = _engine(rule, site.text, f'({site.text}) && {site.variable}.preview == "probe"')
    # An action that another rule flags too may be true for that rule's reason, so it shows little of this clause's.
    elsewhere = {each.event.event_id for each in true if len(each.rules) > 1}
    own = [each for each in site.true if each[0].event_id not in elsewhere]
    bound = [[list(_bound(probe, *each)) for each in side] for side in (own, site.false)]
    if 2 * sum(any(_bound(probe, *each, name="unheard-of")) for each in site.false) > len(site.false):
        found = _programs(site.variable, *bound)
    elif reach >= _REACH_IF_FEW and len(site.false) < _MANY:
        found = None
    else:
        found = _by_signs(site.variable, own + site.false, *bound)
    if not found:
        return None
    test, said = found
    # It has to stay all the same, so look for a sign of it anywhere on its line.
    engine = _engine(rule, site.text, f"({site.text}) && {test}")
    lines = _Marks([list(shell.commands) for _, shell in site.false])
    lines.cover([list(each[1].commands) for each in site.true if not engine.evaluate(*each).matches])
    if lines.chosen:
        test = f"({test} ||\n    {lines.cel()})"
        said += f", though it still fires on a line with {lines.said}"
        engine = _engine(rule, site.text, f"({site.text}) && {test}")
    fix = Fix(kind="condition", rule_id=rule.id, site=site.text, clause=test)
    quiet = [each for each in alarms if not engine.evaluate(each.event, each.shell).matches]
    if 2 * len(quiet) < len(site.false) or not all(engine.evaluate(*each).matches for each in site.true):
        return None
    summary = (
        f"Make one clause of {rule.id} {said}. The clause caused {len(site.false)} false alarms, too varied for "
        f"exceptions. Check that nothing else was meant: only {len(own)} true alerts and tests show what it is for."
    )
    fix = with_tests(fix, rules, [event for event, _ in site.true], [each.event for each in quiet])
    return Draft(f"false_alarm:{rule.id}", "condition", summary, quiet, fix, rule.id)


def _engine(rule: Rule, old: str, new: str) -> Engine:
    return Engine([rule.model_copy(update={"expr": (rule.expr or "").replace(old, new)})])


def _sites(rule: Rule, false: list[_Parsed], true: list[_Parsed]) -> Iterator[_Site]:
    expression = rule.expr or ""
    clauses = {
        expression[each.start : each.end].strip(): each.variable
        for each in operands(expression)
        if each.variable and each.operator != "&&"
    }
    true = [each for engine in [Engine([rule])] for each in true if engine.evaluate(*each).matches]
    for text in sorted(clauses, key=len, reverse=True)[:_SITES]:
        if expression.count(text) == 1 and not re.search(r"(^|\s)//", text):
            engine = _engine(rule, text, "false")
            silenced = ([each for each in side if not engine.evaluate(*each).matches] for side in (false, true))
            yield _Site(text, clauses[text], *silenced)


def _bound(probe: Engine, event: Event, shell: Shell, **changes: str) -> Iterator[Command]:
    commands = shell.commands
    for at, command in enumerate(commands[:64]):
        marked = command._replace(preview="probe", **changes)  # type: ignore[arg-type]
        if probe.evaluate(event, Shell((*commands[:at], marked, *commands[at + 1 :]))).matches:
            yield command


def _programs(variable: str, own: _Bindings, good: _Bindings) -> tuple[str, str] | None:
    """The clause holds for any program. Leave out those on which it was only ever wrong, and the plainest tools."""
    right = {command.name for commands in own for command in commands}
    wrong = {command.name for commands in good for command in commands if re.fullmatch(r"[\w.+-]*", command.name)}
    names = sorted((wrong | FILTERS) - right)
    if len(wrong - right) < 3:
        return None
    return f"!({variable}.name in {literal(names)})", f"pass over the programs {quoted(names, 80)}"


def _by_signs(variable: str, lines: list[_Parsed], own: _Bindings, good: _Bindings) -> tuple[str, str] | None:
    """Look in the command's own pipeline, and if that will not do, on its whole line."""
    names = {command.name for commands in own + good for command in commands}
    # What a launcher may not run has no end, so no list of signs would do.
    if len(own) < 1 + (len(good) < _MANY) or not WRAPPERS.isdisjoint(names):
        return None
    piped = f"PIPED({variable}, beside) || PIPED(beside, {variable})"
    near = f"(beside.statement_id == {variable}.statement_id || {piped}) && "
    for place, scope in (("pipeline", near), ("line", "")):
        commands = [
            [each for each in shell.commands if not scope or any(_are_piped(each, other) for other in bound)]
            for (_, shell), bound in zip(lines, own + good, strict=True)
        ]
        if marks := _signed(commands[: len(own)], commands[len(own) :], any(map(runs_code, names))):
            return marks.cel(scope), f"also need a {place} with {marks.said}"
    return None


def _are_piped(one: Command, other: Command) -> bool:
    return one.statement_id == other.statement_id or 0 < one.pipeline_id == other.pipeline_id


def _signed(own: _Bindings, good: _Bindings, is_code: bool) -> "_Marks | None":
    """Ask for any sign that true alerts show and few false alarms do, or for a system's path or a risky call."""
    marks = _Marks(good)
    support = Counter(mark for commands in own for mark in sorted(set(_signs(commands))))
    # With several true alerts, each must have a sign that was not learnt from it alone, or the next may have none.
    proven = [mark for mark, count in support.most_common(200) if count > (len(own) > 3)]
    for mark in sorted(proven, key=lambda mark: (-support[mark], len(marks.noise(mark)), mark)):
        if len(marks.chosen) < _MARKS or any(mark in _signs(each) for each in own if not marks.keeps(each)):
            marks.take(mark, _NOISE_KEPT / 2)
    for mark in _macro_marks():
        marks.take(mark, _NOISE_KEPT / 2)
    words = _STANDING + [word for word in POWERS if is_code and word.isalpha()]
    for mark in [_SHELL, *((f"(?i:{word})", word) for word in words)]:
        marks.take(mark, _NOISE_KEPT / 8)
    return marks if all(map(marks.keeps, own)) else None


class _Marks:
    """Patterns, any of which keeps an alert, and the false alarms that they keep too."""

    def __init__(self, good: _Bindings) -> None:
        self._texts = [set(_words(commands)) for commands in good]
        self._kept: set[int] = set()
        self.chosen: list[_Mark] = []

    def noise(self, mark: _Mark) -> set[int]:
        fits = compiled_pattern(mark[0]).__getitem__
        return {at for at, words in enumerate(self._texts) if any(map(fits, words))}

    def take(self, mark: _Mark, share: float) -> None:
        hits = self.noise(mark)
        if len(hits) <= share * len(self._texts) and len(self._kept | hits) <= _NOISE_KEPT * len(self._texts):
            self._kept |= hits
            self.chosen += [mark] * (mark not in self.chosen)

    def cover(self, bad: _Bindings) -> None:
        """Keep these alerts with as little noise as may be, and then with as few marks."""
        left = [signs for commands in bad if (signs := set(islice(_signs(commands), 200)))]
        costs = {mark: len(self.noise(mark)) for mark in set().union(*left)}
        while support := Counter(mark for signs in left for mark in signs):
            best = max(support, key=lambda mark: (support[mark] / (0.5 + costs[mark]), mark))
            self.chosen.append(best)
            left = [signs for signs in left if best not in signs]

    def keeps(self, commands: list[Command]) -> bool:
        return any(is_a(pattern, word) for pattern, _ in self.chosen for word in _words(commands))

    def cel(self, scope: str = "") -> str:
        words = "beside.argv + beside.redirects.map(to, to.target) + beside.assignments.map(each, each.name)"
        macros = _macro_marks()
        plain = "|".join(mark[0] for mark in self.chosen if mark not in macros)
        patterns = [macros[mark] for mark in self.chosen if mark in macros] + [literal(plain)] * bool(plain)
        test = " || ".join(f"word.matches({each})" for each in patterns)
        return f"shell_commands.exists(beside, {scope}({words}).exists(word,\n      {test}))"

    @property
    def said(self) -> str:
        return f"a word that holds one of {quoted(list(dict.fromkeys(said for _, said in self.chosen)), 80)}"


@cache
def _macro_marks() -> dict[_Mark, str]:
    return {(condition(f"event.url.matches({name})").args[1].value, said): name for name, said in _MACROS.items()}


def _words(commands: list[Command]) -> list[str]:
    return [
        word
        for each in commands
        for word in (*each.argv, *(to.target for to in each.redirects), *(one.name for one in each.assignments))
    ]


def _signs(commands: list[Command]) -> Iterator[_Mark]:
    for word in _words(commands):
        yield from (mark for mark in _macro_marks() if is_a(mark[0], word))
        yield from [_SHELL] * is_a(_SHELL[0], word)
        if option := re.match(r"--?[A-Za-z][\w-]*", word):
            yield f"^{option[0]}", option[0]
        if re.fullmatch(r"[-/+]?0?[1-7][0-7]{3}", word):
            yield r"^[-/+]?0?[1-7][0-7]{3}$", "a mode of four digits"
        elif (word.isprintable() and 0 < len(word) < 5) or re.fullmatch(r"(/[a-z]+){1,2}/?", word):
            yield f"^{escape(word)}$", word
        if mode := re.fullmatch(r"[-/]?[ugoa]*[+=]([rwxXst]+)", word):
            yield from ((f"[+=][rwxXst]*{bit}", f"+{bit}") for bit in mode[1])
        for token in re.findall(r"\b[A-Za-z][A-Za-z0-9_]{2,30}", word[:2000]):
            if STAND_IN not in token:
                yield rf"(?i:\b{token.lower()})", token.lower()
