"""Adds a condition to the one clause of a rule that causes most of its false alarms."""

from collections.abc import Callable, Mapping, Sequence

from rules.audit.fixes.drafts import MAX_EXAMPLES, Draft, Example, with_tests
from rules.audit.fixes.fix import Fix
from rules.audit.fixes.gates import fixtures
from rules.audit.narrowing.propose import Narrower
from rules.audit.tightening.conditions import Condition
from rules.audit.tightening.signs import Sign
from rules.audit.tightening.sites import sites
from rules.engine.matching import shell_of
from rules.engine.rule import Rule
from streams.agents.events import Event

_ALARMS_NEEDED = 8
_REACH = 0.95
"""The share of new false alarms at which exceptions are good enough."""


def tighten(
    rule: Rule,
    rules: Sequence[Rule],
    alarms: Sequence[Example],
    true: Sequence[Example],
    slipped: Sequence[Event],
    common: Callable[[], Mapping[Sign, float]],
) -> Draft | None:
    """Exceptions come first, since they let through only what was seen. This is for where they would not keep up.

    `slipped` are made-up events that an earlier condition let through, and `common` says how routine each sign is.
    """
    if not rule.expr or len(alarms) < _ALARMS_NEEDED or Narrower(rule, rules, true).reach(alarms) >= _REACH:
        return None
    caused = [(site, site.depending(alarms[:MAX_EXAMPLES])) for site in sites(rule)]
    site, false = min(caused, key=lambda pair: (-len(pair[1]), len(pair[0].text)), default=(None, []))
    if not site or len({each.event.command for each in false}) < _ALARMS_NEEDED:
        return None
    logged, tests = site.depending(true), site.depending(_made_up(fixtures(rule, "match")))
    # An action that another rule flags too may be true for that rule's reason, and shows little of this clause's.
    own = [each for each in logged if len(each.rules) == 1]
    others = [each for each in logged if len(each.rules) > 1] + site.depending(_made_up(slipped))
    condition = Condition(site, false, own, tests, others, common())
    quiet = site.silenced(condition.cel, alarms)
    if 3 * len(quiet) < len(false) or site.silenced(condition.cel, own + tests + others):
        return None
    summary = (
        f"Make one clause of {rule.id} fire on a command only {condition.said}. New means that none of its "
        f"{len(false)} false alarms had it. Check that nothing else was meant: {len(own + tests)} true alerts and "
        "tests show what the clause is for."
    )
    fix = Fix(kind="condition", rule_id=rule.id, site=site.text, clause=condition.cel)
    fix = with_tests(fix, rules, [each.event for each in logged + tests], [each.event for each in quiet])
    return Draft(f"false_alarm:{rule.id}", "condition", summary, quiet, fix, rule.id)


def _made_up(events: Sequence[Event]) -> list[Example]:
    return [Example(0, "", each, shell_of(each), (), True) for each in events]
