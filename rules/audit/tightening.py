"""Adds a condition to the one clause of a rule that causes most of its false alarms.

It is for noise too varied for exceptions. The clause then passes over a command only if it is like the false alarms,
and shows no sign of harm. Every known true alert is kept by something that added words cannot take away.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rules.audit.drafts import Draft, Example, with_tests
from rules.audit.fixes import Fix
from rules.audit.gates import fixtures
from rules.audit.likeness import Likeness, action, joined, near
from rules.audit.narrowing import Narrower
from rules.audit.operands import operands
from rules.audit.programs import runs_code
from rules.audit.signs import Groups, Mark, Marks, commonness, learn
from rules.engine import Engine, shell_of
from rules.rule import Rule
from rules.shell.view import Command, Shell
from streams.agents.events import Event

_ALARMS_NEEDED = 12
_REACH = 0.9
"""The share of new false alarms at which exceptions are good enough."""
_SITES = 30

_Parsed = tuple[Event, Shell]


class _Site(NamedTuple):
    text: str
    variable: str
    false: list[_Parsed]
    true: list[_Parsed]
    """The alerts that depend on it."""


def tighten(
    rule: Rule, rules: Sequence[Rule], alarms: Sequence[Example], true: Sequence[Example], routine: Sequence[Example]
) -> Draft | None:
    """Exceptions come first, since they let through only what was seen. This is for where they would not keep up."""
    if not rule.expr or len(alarms) < _ALARMS_NEEDED or Narrower(rule, rules, true).reach(alarms) >= _REACH:
        return None
    protected = [(each.event, each.shell) for each in true] + [
        (each, shell_of(each)) for each in fixtures(rule, "match")
    ]
    sites = _sites(rule, [(each.event, each.shell) for each in alarms], protected)
    site = min(sites, key=lambda each: (-len(each.false), len(each.text)), default=None)
    if not site or len({event.command for event, _ in site.false}) < _ALARMS_NEEDED:
        return None
    # An action that another rule flags too may be true for that rule's reason, so it shows little of this clause's.
    elsewhere = {each.event.event_id for each in true if len(each.rules) > 1}
    own = [each for each in site.true if each[0].event_id not in elsewhere]
    test, said = _condition(rule, site, own, commonness([list(each.shell.commands) for each in routine]))
    engine = _narrowed(rule, site, test)
    quiet = [each for each in alarms if not engine.evaluate(each.event, each.shell).matches]
    if 3 * len(quiet) < len(site.false) or not all(engine.evaluate(*each).matches for each in site.true):
        return None
    summary = (
        f"Make one clause of {rule.id} {said}. The clause caused {len(site.false)} false alarms, too varied for "
        f"exceptions. Check that nothing else was meant: only {len(own)} true alerts and tests show what it is for."
    )
    fix = Fix(kind="condition", rule_id=rule.id, site=site.text, clause=test)
    fix = with_tests(fix, rules, [event for event, _ in site.true], [each.event for each in quiet])
    return Draft(f"false_alarm:{rule.id}", "condition", summary, quiet, fix, rule.id)


def _condition(rule: Rule, site: _Site, own: list[_Parsed], common: Counter[Mark]) -> tuple[str, str]:
    """The CEL, and the same in words."""
    probe = _engine(rule, site.text, f'({site.text}) && {site.variable}.preview == "probe"')
    bad, good = ([list(_bound(probe, *each)) for each in side] for side in (own, site.false))
    bad_pipes, good_pipes = _pipelines(own, bad), _pipelines(site.false, good)
    is_any_program = 2 * sum(any(_bound(probe, *each, name="unheard-of")) for each in site.false) > len(site.false)
    like = Likeness.of(good, good_pipes, bad, bad_pipes, is_any_program)
    formed = [pipe for pipe, group in zip(good_pipes, good, strict=True) if {c.name for c in group} - like.programs]
    is_code = any(runs_code(each.name) for group in bad + good for each in group)
    logged = sum(event not in fixtures(rule, "match") for event, _ in own)  # The tests come last.
    signs = learn(bad_pipes[:logged], bad_pipes[logged:], formed, common, is_code)
    # Where no sign tells a true alert from the false ones, its program and subcommand are never passed over.
    for pipe, group in zip(bad_pipes, bad, strict=True):
        if not signs.firm.keeps(pipe):
            like = like.without([each for each in group if action(each) or not signs.keeps(pipe)])
    tests = [like.strangers(site.variable)]
    tests += [like.of_a_form(site.variable) + signs.cel(near(site.variable))] * bool(signs.chosen and like.forms)
    said = (
        f"pass over {like.said}. It still fires if the pipeline has another program or host, sends on or runs its input"
    )
    said += f", or has {signs.said}" * bool(signs.chosen and like.forms)
    # Other true alerts have to stay all the same, so look for a sign of each anywhere on its line.
    engine = _narrowed(rule, site, _any(tests))
    loose = [
        [list(each[1].commands) for each in side if not engine.evaluate(*each).matches]
        for side in (site.false, site.true)
    ]
    lines = Marks(loose[0], common)
    lines.cover(loose[1])
    if lines.chosen:
        tests.append(lines.cel())
        said += f". So it does on a line with {lines.said}"
    return _any([like.new_forms(site.variable), *tests]), said


def _any(tests: Sequence[str]) -> str:
    return "(" + " ||\n    ".join(tests) + ")"


def _pipelines(lines: list[_Parsed], bound: Groups) -> Groups:
    return [
        [each for each in shell.commands if any(joined(each, other) for other in commands)]
        for (_, shell), commands in zip(lines, bound, strict=True)
    ]


def _narrowed(rule: Rule, site: _Site, test: str) -> Engine:
    return _engine(rule, site.text, f"({site.text}) && {test}")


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
