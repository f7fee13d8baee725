"""Counts a scan's records by severity, rule and session, and writes the counts for a terminal."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from rules.delivery.rows import NOT_ANALYSED, NOT_READ, SEVERITIES, Row, at_least, one_line

SHOWN_ACTIONS = 3
SHOWN_SESSIONS = 10


@dataclass
class Group:
    """The rows of one rule, or of one reason. Those with the same action are folded into the first."""

    actions: Counter[str] = field(default_factory=Counter)
    first: dict[str, Row] = field(default_factory=dict)
    sessions: set[str] = field(default_factory=set)

    def add(self, row: Row) -> None:
        self.actions[row.action] += 1
        self.first.setdefault(row.action, row)
        self.sessions.add(row.session or row.path)

    @property
    def count(self) -> int:
        return self.actions.total()

    @property
    def example(self) -> Row:
        return next(iter(self.first.values()))

    def commonest(self, limit: int) -> list[tuple[Row, int]]:
        return [(self.first[action], count) for action, count in self.actions.most_common(limit)]


@dataclass
class SessionCounts:
    example: Row
    severities: Counter[str] = field(default_factory=Counter)
    not_analysed: int = 0
    paths: set[str] = field(default_factory=set)

    @property
    def files(self) -> str:
        return f"{self.example.path} and {len(self.paths) - 1:,} more" if len(self.paths) > 1 else self.example.path


class Summary:
    def __init__(self, rule_count: int, min_severity: str = "info") -> None:
        self.rule_count, self.min_severity = rule_count, min_severity
        self.severities: Counter[str] = Counter()
        self.below_minimum: Counter[str] = Counter()
        self.not_analysed = 0
        self.not_read: list[Row] = []
        self.excused: Counter[str] = Counter()
        self._rules: defaultdict[str, Group] = defaultdict(Group)
        self._reasons: defaultdict[str, Group] = defaultdict(Group)
        self._sessions: dict[tuple[str, str], SessionCounts] = {}

    def add(self, row: Row) -> None:
        if row.rule == NOT_READ and not row.severity:
            self.not_read.append(row)
        elif row.rule == NOT_ANALYSED and not row.severity:
            self.not_analysed += 1
            self._session(row).not_analysed += 1
            for reason in row.reasons:
                self._reasons[reason].add(row)
        elif at_least(row.severity, self.min_severity):
            self.severities[row.severity] += 1
            self._session(row).severities[row.severity] += 1
            self._rules[row.rule].add(row)
        else:
            self.below_minimum[row.severity] += 1

    def _session(self, row: Row) -> SessionCounts:
        session = self._sessions.setdefault((row.agent, row.session or row.path), SessionCounts(row))
        session.paths.add(row.path)
        return session

    def findings_from(self, least: str) -> int:
        """How many findings have this severity or a higher one, shown or not."""
        found = self.severities + self.below_minimum
        return sum(count for severity, count in found.items() if at_least(severity, least))

    def rules(self) -> list[Group]:
        """The most severe first, then the most frequent."""
        return sorted(self._rules.values(), key=lambda group: (SEVERITIES.index(group.example.severity), -group.count))

    def reasons(self) -> list[tuple[str, Group]]:
        return sorted(self._reasons.items(), key=lambda pair: -pair[1].count)

    def sessions(self) -> list[SessionCounts]:
        """The worst first."""

        def counts(session: SessionCounts) -> list[int]:
            return [*(session.severities[severity] for severity in SEVERITIES), session.not_analysed]

        return sorted(self._sessions.values(), key=counts, reverse=True)


def summary_text(summary: Summary, width: int) -> str:
    """The totals come last, where a terminal leaves them in sight."""
    sections = [_by_rule(summary, width), _by_reason(summary, width), _by_session(summary, width), _totals(summary)]
    return "\n" + "\n\n".join("\n".join(lines) for lines in sections if lines)


def by_severity(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[severity]:,} {severity}" for severity in SEVERITIES if counts[severity])


def _by_rule(summary: Summary, width: int) -> list[str]:
    lines = []
    for group in summary.rules():
        row = group.example
        lines.append(one_line(f"{group.count:>7,}  {row.severity.upper():<8}  {row.rule}: {row.title}", 2 * width))
        lines += _actions(group, width)
    return ["By rule", *lines] if lines else []


def _by_reason(summary: Summary, width: int) -> list[str]:
    lines = []
    for reason, group in summary.reasons():
        lines += [one_line(f"{group.count:>7,}  {reason}", 2 * width), *_actions(group, width)]
    return ["Not fully analysed", *lines] if lines else []


def _actions(group: Group, width: int) -> list[str]:
    lines = [one_line(f"{count:>14,} ×   {row.action}", width) for row, count in group.commonest(SHOWN_ACTIONS)]
    if len(group.actions) > SHOWN_ACTIONS:
        lines.append(f"{'':19}and {len(group.actions) - SHOWN_ACTIONS:,} more")
    return lines


def _by_session(summary: Summary, width: int) -> list[str]:
    sessions, lines = summary.sessions(), []
    for session in sessions[:SHOWN_SESSIONS]:
        row = session.example
        counts = [by_severity(session.severities)]
        if session.not_analysed:
            counts.append(f"{session.not_analysed:,} not analysed")
        name = one_line(row.session or "no session id", 48)
        total = session.severities.total() + session.not_analysed
        lines.append(f"{total:>7,}  {name}: {', '.join(filter(None, counts))}")
        if row.path:
            lines.append(f"{'':9}{one_line(session.files, 4 * width)}")  # Whole, so that it can be opened.
    if len(sessions) > SHOWN_SESSIONS:
        lines.append(f"{'':9}and {len(sessions) - SHOWN_SESSIONS:,} more")
    return ["By session", *lines] if lines else []


def _totals(summary: Summary) -> list[str]:
    lines = [f"Findings from {summary.rule_count:,} rules: {summary.severities.total():,}"]
    if summary.severities:
        lines[0] += f" ({by_severity(summary.severities)})"
    if summary.below_minimum:
        lines.append(f"Left out by --min-severity: {by_severity(summary.below_minimum)}")
    if summary.excused:
        rules = ", ".join(f"{rule} {count:,}" for rule, count in summary.excused.most_common())
        lines.append(f"Excused by exceptions: {summary.excused.total():,} ({rules})")
    lines.append(f"Events not fully analysed: {summary.not_analysed:,}")
    if summary.not_read:
        lines.append(f"Files not fully read: {len(summary.not_read):,}")
    return lines
