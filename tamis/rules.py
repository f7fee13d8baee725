"""Rules over agent logs: the settings that choose them, and the scan."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from tamis.agent_logs import LogSettings, open_logs
from tamis.installation import PACKAGES, check_packages
from tamis.settings import Settings

if TYPE_CHECKING:
    from rules.engine.matching import Engine
    from rules.engine.rule import Rule


class RuleSettings(Settings):
    rules_dir: list[Path] = Field(
        default_factory=list, description="A folder of your own rules, tests and exceptions. May be repeated."
    )
    no_builtin_rules: bool = Field(False, description="Leave out the built-in catalog.")


class ScanSettings(RuleSettings, LogSettings):
    pass


def rules_in_force(settings: RuleSettings, *, tests: bool = False) -> list["Rule"]:
    """Raises ValueError, naming the file, if any does not load."""
    from rules.engine.loading import load_rules

    return load_rules(settings.rules_dir, builtin=not settings.no_builtin_rules, tests=tests)


def scan_logs(paths: str | Path | Iterable[str | Path], **settings: Any) -> list[dict[str, Any]]:
    """The records that `tamis rules scan` writes, whose flags are the keywords. Its summary goes to standard error.

    A record's `record_type` is `finding`, `not_analysed` for an event that rules could not fully judge, or `error`
    for a file with records that could not be read.
    """
    check_packages(*PACKAGES)
    return list(scan([paths] if isinstance(paths, str | Path) else paths, ScanSettings(**settings)))


def scan(paths: Iterable[str | Path], settings: ScanSettings) -> Iterator[dict[str, Any]]:
    from rules.engine.matching import Engine, Scanner

    scanner = Scanner(Engine(rules_in_force(settings)))
    fired, gaps, excused = Counter[str](), Counter[str](), Counter[str]()
    unsure = 0
    with open_logs(paths, settings) as logs:
        for event in logs.events():
            outcome = scanner.feed(event)
            if outcome.matches or outcome.gaps or outcome.excused:
                fired.update(f"{match.rule.id} ({match.rule.severity})" for match in outcome.matches)
                excused.update(rule.id for rule in outcome.excused)
                gaps.update(outcome.gaps)
                unsure += bool(outcome.gaps)
                yield from outcome.records()
    yield from ({"record_type": "error", **letter.model_dump(exclude_none=True)} for letter in logs.dead_letters())
    lines = _section(f"Findings from {len(scanner.engine.rules):,} rules: {fired.total():,}", fired)
    lines += _section(f"Events not fully analysed: {unsure:,}", gaps)
    if excused:
        lines += _section(f"Excused by exceptions: {excused.total():,}", excused)
    print("\n".join(lines + notices(scanner.engine)), file=sys.stderr)


def notices(engine: "Engine") -> list[str]:
    """What an operator may wrongly believe to be in force."""
    lines = [f"{rule.id} is not evaluated: Tamis does not run decision rules" for rule in engine.not_evaluated]
    for rule in engine.rules:
        lines += [f"{rule.id}: an exception expired on {each.expires}" for each in rule.exceptions if each.expired]
        if rule.enforce:
            lines.append(f"{rule.id} only reports: Tamis does not block actions")
    return lines


def _section(heading: str, counts: Counter[str]) -> list[str]:
    return [heading, *(f"  {count:>7,}  {name}" for name, count in counts.most_common())]
