"""What the two ends of a pipeline, files and Kafka, exchange with the function that they are handed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

Source = dict[str, str | int]
"""Where a record came from: `path` with `offset` or `line`, or `topic`, `partition` and `offset`."""


class BadRecord(Exception):
    """One record cannot be processed. The message names the cause and quotes none of the record."""


class Message(NamedTuple):
    """One JSON record, not yet parsed: a line of a file or a Kafka value."""

    value: bytes
    source: Source


class Result(NamedTuple):
    """The one output of an input. `value` is its JSON; `action` and `reasons` repeat it for routing and counting."""

    action: str
    reasons: Sequence[str]
    value: bytes


Handler = Callable[[Sequence[Message]], list[Result]]
"""Gives one result for each message, in order, and is called from several threads at once.

A bad record is a result with the action `error`. An exception means that the handler itself has failed.
"""


class DeadLetter(BaseModel):
    """The output of a record that could not be processed."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    schema_version: Literal[1] = Field(default=1, alias="schema")
    id: str | None = None
    action: Literal["error"] = "error"
    reasons: list[str]
    source: Source

    def result(self) -> Result:
        return Result(self.action, self.reasons, self.model_dump_json().encode())


def place(source: Mapping[str, Any]) -> str:
    return f"{source['path']}:{source.get('line') or source.get('record') or source.get('offset')}"
