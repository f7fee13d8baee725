from typing import Annotated

import typer

from tamis.cli import command
from tamis.rules import RuleSettings, rules_in_force


@command("rules show")
def show(settings: RuleSettings, rule_id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Print a rule with its macros written out, as a file that numbat loads too."""
    rule = next((rule for rule in rules_in_force(settings) if rule.id == rule_id), None)
    if rule is None:
        raise ValueError(f"there is no rule {rule_id!r}")
    print(rule.numbat_source(), end="")
