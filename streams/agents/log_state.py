"""What the readers of one file share."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from streams.agents.coverage import Coverage
from streams.agents.events import Event
from streams.agents.opt_outs import Exclusions
from streams.agents.sessions import Session
from streams.agents.tool_names import Tool
from streams.agents.values import digest, mapping
from streams.messages import Source


class Reference(NamedTuple):
    """A file that continues a session, or holds one of its sub-agents."""

    path: str
    session: Session
    is_sub_agent: bool


@dataclass
class LogFile:
    coverage: Coverage
    mapped_tools: dict[str, Tool]
    seen: Counter[str] = field(default_factory=Counter)
    """How often each record has occurred in this run."""
    exclusions: Exclusions = field(default_factory=Exclusions)
    origin: Reference | None = None
    """How another file led to this one."""
    source: Source = field(default_factory=dict)
    """The place of the record being read."""
    record_opts_out: bool = False
    made: list[tuple[Session, Event]] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)
    spread: list[str] = field(default_factory=list)
    """The ids of the sessions that are spread over several records."""
    has_nameless_opt_out: bool = False
    """It may be meant for any of those."""

    def key(self, record: dict[str, Any], scope: str = "") -> str:
        """A record's identity: its content, not its place or its labels. Exact repeats are numbered."""
        unlabelled = {"labels": None, **record}
        unlabelled["labels"] = None
        key = digest(scope, unlabelled)
        repeats = self.seen.get(key, 0)
        self.seen[key] = repeats + 1
        return digest(key, repeats) if repeats else key

    def objects(self, values: list[Any], pointer: str) -> Iterator[tuple[int, dict[str, Any]]]:
        """The objects of a list with their positions. Anything else in it is reported."""
        for index, value in enumerate(values):
            if item := mapping(value):
                yield index, item
            else:
                self.coverage.problem(f"{pointer}/{index} is not a JSON object with fields", self.source["line"])
