"""What was read from each log, and what was not understood."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from streams.messages import DeadLetter
from streams.terminal import printable

SHOWN = 8
"""Most names in a list, and most bad lines of a file."""
SHOWN_FILES = 20
_NAME = re.compile(r"[\w.:/ ()>-]{1,64}", re.ASCII)
_LONG_WORD = re.compile(r"[A-Za-z0-9]{16,}")
_CAMEL_CASE = re.compile(r"(?:[A-Z]{0,5}[a-z]{2,}+\d{0,2}+)++[A-Z]{0,5}\d{0,2}")


@dataclass
class Coverage:
    """The account of one file."""

    path: str
    formats: set[str] = field(default_factory=set)
    sessions: int = 0
    events: int = 0
    calls: int = 0
    gaps: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """For each kind of thing not understood, how often each tool or type was met."""
    lost: int = 0
    """Records that could not be read. A whole file counts as one."""
    problems: list[str] = field(default_factory=list)
    """The place and cause of the first of those."""

    def gap(self, kind: str, name: str = "") -> None:
        # A name comes from the log and goes to a terminal: only what looks like an identifier is repeated.
        self.gaps[kind][_without_keys(name) if _NAME.fullmatch(name) else "?"] += 1

    def problem(self, cause: str, line: int | str | None = None) -> None:
        self.lost += 1
        if len(self.problems) < SHOWN:
            self.problems.append(f"line {line}: {cause}" if line else cause)

    def causes(self) -> list[str]:
        more = self.lost - len(self.problems)
        return [*self.problems, f"{more:,} more"] if more else self.problems

    def dead_letter(self) -> DeadLetter:
        return DeadLetter(reasons=self.causes(), source={"path": self.path})


def _without_keys(name: str) -> str:
    """A tool's name holds its MCP server's, which may have been made from a URL with a key in it."""
    parts = name.split("__")
    return "__".join(part if all(map(_CAMEL_CASE.fullmatch, _LONG_WORD.findall(part))) else "…" for part in parts)


def summary(files: list[Coverage], skipped: Sequence[str] = ()) -> str:
    """Totals, then every file that lost records and the first that have gaps. The other gaps are added together."""
    formats = ", ".join(sorted(set().union(*(file.formats for file in files))))
    totals = {
        "event": sum(file.events for file in files),
        "tool call": sum(file.calls for file in files),
        "session": sum(file.sessions for file in files),
        "file": len(files),
    }
    events, calls, sessions, paths = (counted(count, noun) for noun, count in totals.items())
    lines = [f"Read {events} ({calls}) in {sessions} from {paths}" + (f": {formats}" if formats else "")]
    if skipped:
        lines.append(f"Skipped {counted(len(skipped), 'file')} with no log: {_kinds(skipped)}")
    rest = Coverage("The other files")
    for number, file in enumerate(file for file in files if file.lost or file.gaps):
        if file.lost or number < SHOWN_FILES:
            lines += _details(file)
        else:
            for kind, names in file.gaps.items():
                rest.gaps[kind].update(names)
    if rest.gaps:
        lines += _details(rest)
    if any(kind.startswith("unmapped") for file in files for kind in file.gaps):
        lines.append("Command and file rules do not see unmapped tools. Map one with --tool-map NAME=KIND:ARGUMENT.")
    return "\n".join(lines)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else noun + 's'}"


def _kinds(paths: Sequence[str]) -> str:
    """A few files by name, and more by their endings."""
    if len(paths) <= SHOWN:
        return ", ".join(printable(PurePath(path).name) for path in paths)
    return _most_common(Counter(printable(PurePath(path).suffix) or "no ending" for path in paths))


def _most_common(names: Counter[str]) -> str:
    listing = [f"{name} {count:,}" for name, count in names.most_common(SHOWN)]
    return ", ".join([*listing, "…"] if len(names) > SHOWN else listing)


def _details(file: Coverage) -> list[str]:
    lines = [f"not read: {problem}" for problem in file.causes()]
    for kind, names in sorted(file.gaps.items()):
        lines.append(f"{kind}: {names.total():,}" + (f" ({_most_common(names)})" if list(names) != ["?"] else ""))
    return [printable(file.path), *(f"  {line}" for line in lines)]
