import sys

from tamis.cli import command
from tamis.rules import RuleSettings, notices, rules_in_force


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
    tested = [rule for rule in rules if rule.cases and rule.expressions]
    summary = f"Rules: {len(rules):,}, of which {len(rules) - len(tested):,} have no tests. "
    summary += f"Tests: {sum(len(rule.cases) for rule in tested):,}, of which {len(failures):,} failed."
    print("\n".join([*notices(Engine(rules)), summary]), file=sys.stderr)
    return 1 if failures else 0
