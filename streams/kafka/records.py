"""A record as a consumer gives it."""

from typing import Any, Protocol

from streams.messages import Source

Headers = list[tuple[str, Any]]


class Record(Protocol):
    """A confluent_kafka.Message that is not an error, and so has a place."""

    def topic(self) -> str: ...
    def partition(self) -> int: ...
    def offset(self) -> int: ...
    def key(self) -> bytes | None: ...
    def value(self) -> bytes | None: ...
    def headers(self) -> Headers | None: ...
    def __len__(self) -> int: ...


class LoggedRecord(Record, Protocol):
    def timestamp(self) -> tuple[int, int]: ...
    def leader_epoch(self) -> int | None: ...


def source_of(record: Record) -> Source:
    return {"topic": record.topic(), "partition": record.partition(), "offset": record.offset()}


def headers_of(record: Record) -> Headers:
    try:
        return record.headers() or []
    except (UnicodeDecodeError, SystemError):  # A header's name is not UTF-8, and the client cannot give us any.
        return []
