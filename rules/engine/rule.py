"""A rule and its tests, in numbat's format."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, field_validator, model_validator

from rules.engine.cel.checker import checked
from rules.engine.cel.syntax import ExpressionError, Node
from rules.engine.documents import Document, Strict, read_document, read_yaml, write_yaml
from rules.engine.exceptions import RuleException
from rules.engine.macros import expand
from rules.engine.precompiled import stored_tree
from streams.agents.events import Event, event_from
from streams.messages import BadRecord

CATALOG = Path(__file__).parents[1] / "catalog"
_SEGMENT = "[a-z0-9](?:[a-z0-9_-]*[a-z0-9])?"
_REVISION = re.compile(r"\+e([0-9]+)$")
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})")


@lru_cache(512)
def condition(expression: str) -> Node:
    """The checked tree of an expression, macros expanded."""
    try:
        return stored_tree(expression) or checked(expand(expression))
    except RecursionError:
        raise ExpressionError("nested too deeply") from None


def _compiles(expression: str) -> str:
    condition(expression)
    return expression


Expression = Annotated[str, AfterValidator(_compiles)]
Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Step(Strict):
    expr: Expression


class Chain(Strict):
    """The `sequence` of a rule."""

    within: str = ""
    within_events: int = Field(default=0, ge=0, le=4096)
    max_matches: int = Field(default=1, ge=0, le=16)
    steps: tuple[Step, ...] = Field(min_length=2, max_length=8)

    @property
    def seconds(self) -> float:
        return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION.findall(self.within))

    @property
    def last_step(self) -> int:
        """Its bit. The first step's is 1."""
        return 1 << (len(self.steps) - 1)

    @property
    def limit(self) -> int:
        """How often it may fire in a session. 0 stands for the default."""
        return self.max_matches or 1

    @model_validator(mode="after")
    def _has_window(self) -> Self:
        if self.within and (_DURATION.sub("", self.within) or not self.seconds):
            raise ValueError("within must be a duration such as 90s, 10m or 1h30m")
        if not self.within and not self.within_events:
            raise ValueError("give within, within_events or both")
        if 0 < self.within_events < len(self.steps):
            raise ValueError("within_events is less than the number of steps")
        return self


class Case(Strict):
    """A test. Each event is written as its fields, or as just a command."""

    name: Label
    expect: Literal["match", "no_match"]
    expect_enforcement: bool | None = None
    events: tuple[dict[str, Any], ...] = Field(min_length=1)

    @field_validator("events", mode="before")
    @classmethod
    def _commands(cls, events: Any) -> Any:
        if not isinstance(events, list | tuple):
            return events
        return [{"event_type": "command.exec", "command": each} if isinstance(each, str) else each for each in events]

    @model_validator(mode="after")
    def _valid(self) -> Self:
        if unknown := {key for fields in self.events for key in fields} - Event.model_fields.keys():
            raise ValueError(f"an event has no field {min(unknown)}")
        try:
            self.fixtures()
        except BadRecord as error:
            raise ValueError(str(error)) from None
        return self

    def fixtures(self) -> list[Event]:
        evidence = {"artifact_type": "rule_fixture", "local_path": "rule-fixture"}
        return [
            event_from({"event_id": f"fixture-{number}", "evidence": evidence} | fields, {})
            for number, fields in enumerate(self.events, 1)
        ]


class TestsFile(Document):
    """`match` and `no_match` are short for cases of one event each."""

    rule_id: str
    cases: tuple[Case, ...] = ()
    match: tuple[str | dict[str, Any], ...] = ()
    no_match: tuple[str | dict[str, Any], ...] = ()

    def all_cases(self) -> tuple[Case, ...]:
        short = [
            Case.model_validate({"name": f"{expect} {number}", "expect": expect, "events": [event]})
            for expect in ("match", "no_match")
            for number, event in enumerate(getattr(self, expect), 1)
        ]
        return (*self.cases, *short)

    @model_validator(mode="after")
    def _has_cases(self) -> Self:
        if not self.all_cases():
            raise ValueError("there are no cases")
        return self


class RuleFile(Document):
    id: Annotated[str, StringConstraints(pattern=rf"^{_SEGMENT}(?:\.{_SEGMENT})*$")]
    version: Label
    title: Label
    severity: Literal["info", "low", "medium", "high", "critical"]
    description: str = ""
    tags: tuple[str, ...] = ()
    enabled: bool = True
    enforce: bool = False
    deny_message: str = ""
    expr: Expression | None = None
    sequence: Chain | None = None
    decision: dict[str, Any] | None = None
    """numbat's rules that ask a model. They load, and are reported as not evaluated."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if [self.expr, self.sequence, self.decision].count(None) != 2:
            raise ValueError("a rule has either expr or sequence")
        return self


class Rule(RuleFile):
    """A rule's file, with what other files add to it."""

    source: str
    path: Path | None = None
    exceptions: tuple[RuleException, ...] = ()
    cases: tuple[Case, ...] = ()

    @property
    def builtin(self) -> bool:
        return bool(self.path and self.path.is_relative_to(CATALOG))

    @property
    def revision(self) -> int:
        found = _REVISION.search(self.version)
        return int(found[1]) if found else 0

    def excepted(self, exceptions: tuple[RuleException, ...], revision: int) -> "Rule":
        version = f"{_REVISION.sub('', self.version)}+e{revision}" if revision > self.revision else self.version
        return self.model_copy(update={"exceptions": self.exceptions + exceptions, "version": version})

    @property
    def expressions(self) -> list[str]:
        """The rule's one expression, or its steps'."""
        return [step.expr for step in self.sequence.steps] if self.sequence else [self.expr] if self.expr else []

    def rewritten(self, source: str) -> "Rule":
        """The rule that `source` describes, with this one's exceptions and tests."""
        return parse_rule(source).model_copy(update={"exceptions": self.exceptions, "cases": self.cases})

    def numbat_source(self) -> str:
        """The rule's YAML with its macros written out. numbat has no exceptions, so they are not in it."""
        data = read_yaml(self.source, self.id)
        for holder in data["sequence"]["steps"] if self.sequence else [data] if self.expr else []:
            holder["expr"] = expand(holder["expr"])
        data |= self.model_dump(include={"enabled", "enforce"}, exclude_unset=True)
        if self.sequence:
            data["sequence"] |= self.sequence.model_dump(include={"within_events", "max_matches"}, exclude_unset=True)
        return write_yaml({key: value for key, value in data.items() if key != "schema"})


def parse_rule(source: str, path: Path | None = None) -> Rule:
    """Check a rule's YAML text, or raise RuleError."""
    fields = read_document(RuleFile, source, str(path or "rule"))
    return Rule.model_construct(fields.model_fields_set, **vars(fields), source=source, path=path)
