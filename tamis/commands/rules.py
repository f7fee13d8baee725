import gc
import sys
from pathlib import Path
from typing import Annotated

import typer
from pydantic import Field

from tamis.agent_logs import LogPaths
from tamis.cli import command, group
from tamis.rules import RuleSettings, ScanSettings, notices, rules_in_force, scan

group("rules", "Check rules, and apply them to agent logs.")


class ScanFileSettings(ScanSettings):
    output: Path | None = Field(None, description="Write here: .jsonl, .jsonl.gz or .jsonl.zst.")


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


@command("rules scan")
def scan_files(settings: ScanFileSettings, logs: LogPaths) -> int:
    """Write a finding for each action that a rule flags, and a record for each that was not fully analysed."""
    gc.set_threshold(100_000)  # Compiled rules are many small objects that live to the end: visiting them is wasted.
    import orjson

    from streams.agents.reading import log_files
    from streams.files.writers import check_outputs, open_output

    check_outputs([settings.output], log_files(logs))
    status = 0
    with open_output(settings.output, None) as output:
        for record in scan(logs, settings):
            output.file.write(orjson.dumps(record) + b"\n")
            output.file.flush()
            if record["record_type"] == "error":
                status = 1
    return status


@command("rules show")
def show(settings: RuleSettings, rule_id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Print a rule with its macros written out, as a file that numbat loads too."""
    rule = next((rule for rule in rules_in_force(settings) if rule.id == rule_id), None)
    if rule is None:
        raise ValueError(f"there is no rule {rule_id!r}")
    print(rule.numbat_source(), end="")
