"""A scan's summary as one HTML file."""

from collections.abc import Sequence
from pathlib import Path

from policies.report import write_report
from rules.delivery.rows import SEVERITIES, one_line, shortened
from rules.delivery.summary import Summary, by_severity
from rules.engine.attack import techniques
from rules.engine.rule import Rule
from streams.terminal import printable

SHOWN_ACTIONS = 100
SHOWN_SESSIONS = 200
ACTION_CHARACTERS = 2000


def write_findings_report(path: Path, summary: Summary, rules: Sequence[Rule], notes: Sequence[str]) -> None:
    """`notes` are the lines that say what was read, of which the first has the totals."""
    write_report(
        path,
        "findings.html",
        "rules.delivery",
        summary=summary,
        rules={rule.id: rule for rule in rules},
        notes=notes,
        severities=SEVERITIES,
        shown_actions=SHOWN_ACTIONS,
        shown_sessions=SHOWN_SESSIONS,
        by_severity=by_severity,
        techniques=techniques,
        line=lambda text: one_line(text, 300),
        lines=lambda text: printable(shortened(text, ACTION_CHARACTERS), keep="\n\t"),
    )
