import sys
from collections.abc import Iterator
from textwrap import indent
from typing import TYPE_CHECKING

from streams.terminal import printable
from tamis.cli import command
from tamis.rules import RuleSettings, notices, rules_in_force

if TYPE_CHECKING:
    from rules.engine.rule import Rule

_EXAMPLES = 12


@command("rules check")
def check(settings: RuleSettings) -> int:
    """Load the rules and run their tests. Each failed test is a line of output."""
    import orjson

    from rules.engine.checks import failed_cases
    from rules.engine.matching import Engine

    rules = rules_in_force(settings, tests=True)
    failures = [failure for rule in rules for failure in failed_cases(rule)]
    for failure in failures:
        print(orjson.dumps(failure._asdict()).decode())
    warnings = [line for rule in rules if not rule.builtin for line in _condition_warning(rule)]
    tested = [rule for rule in rules if rule.cases and rule.expressions]
    summary = f"Rules: {len(rules):,}, of which {len(rules) - len(tested):,} have no tests. "
    summary += f"Tests: {sum(len(rule.cases) for rule in tested):,}, of which {len(failures):,} failed."
    print("\n".join([*warnings, *notices(Engine(rules)), summary]), file=sys.stderr)
    return 1 if failures else 0


def _condition_warning(rule: "Rule") -> Iterator[str]:
    from rules.audit.fixes.conditions import condition_in

    if not (condition := condition_in(rule)):
        return
    lost = condition.lets_through
    yield f"{rule.id} has a condition from an audit by Tamis 0.1.0. A condition can silence real attacks."
    if lost:
        yield f"  It lets through {len(lost):,} of the dangerous examples tried:"
        yield from (f"    {printable(example.action)}" for example in lost[:_EXAMPLES])
        if len(lost) > _EXAMPLES:
            yield f"    and {len(lost) - _EXAMPLES:,} more"
    else:
        yield "  It lets through none of the dangerous examples tried, but may let others through."
    yield "  To roll it back, find its number with `tamis review list --db DB`, and run"
    yield "    tamis review rollback NUMBER --db DB --reviewer NAME"
    yield f"  With no database, set `expr` in {rule.path} to"
    yield indent(printable(condition.expression_without.strip(), keep="\n"), "    ")
    if condition.stale_tests:
        yield f"  and delete the tests {', '.join(printable(repr(name)) for name in condition.stale_tests)}."
