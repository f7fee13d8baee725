"""Adds a condition to the one clause of a rule that causes most of its false alarms."""

from collections.abc import Sequence

from rules.audit.conditions import Condition
from rules.audit.drafts import Draft, Example, with_tests
from rules.audit.fixes import Fix
from rules.audit.gates import fixtures
from rules.audit.narrowing import Narrower
from rules.audit.signs import commonness
from rules.audit.sites import sites
from rules.engine import Engine, shell_of
from rules.rule import Rule

_ALARMS_NEEDED = 8
_EXAMPLES = 2000
_REACH = 0.95
"""The share of new false alarms at which exceptions are good enough."""


def tighten(
    rule: Rule, rules: Sequence[Rule], alarms: Sequence[Example], true: Sequence[Example], routine: Sequence[Example]
) -> Draft | None:
    """Exceptions come first, since they let through only what was seen. This is for where they would not keep up."""
    if not rule.expr or len(alarms) < _ALARMS_NEEDED or Narrower(rule, rules, true).reach(alarms) >= _REACH:
        return None
    caused = [(site, site.silenced("false", alarms[:_EXAMPLES])) for site in sites(rule)]
    site, false = min(caused, key=lambda pair: (-len(pair[1]), len(pair[0].text)), default=(None, []))
    if not site or len({each.event.command for each in false}) < _ALARMS_NEEDED:
        return None
    engine, tests = Engine([rule]), [Example(0, "", each, shell_of(each), (), True) for each in fixtures(rule, "match")]
    firing = [each for each in [*true, *tests] if engine.evaluate(each.event, each.shell).matches]
    protected = site.silenced("false", firing)
    condition = Condition(site, false, protected, commonness([each.shell.commands for each in routine]))
    quiet = site.silenced(condition.cel, alarms)
    if 3 * len(quiet) < len(false) or site.silenced(condition.cel, protected):
        return None
    summary = (
        f"Make one clause of {rule.id} fire on a command only {condition.said}. New means that none of the clause's "
        f"{len(false)} false alarms had it. Check that nothing else was meant: {len(condition.own)} true alerts and "
        "tests show what the clause is for."
    )
    fix = Fix(kind="condition", rule_id=rule.id, site=site.text, clause=condition.cel)
    fix = with_tests(fix, rules, [each.event for each in protected], [each.event for each in quiet])
    return Draft(f"false_alarm:{rule.id}", "condition", summary, quiet, fix, rule.id)
