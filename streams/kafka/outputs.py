"""The record that is written for an input: its verdict, or a dead letter that holds the original."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from confluent_kafka import TopicPartition
from pydantic import ValidationError

from streams.kafka.records import Headers, Record, headers_of, source_of
from streams.messages import DeadLetter, Result

GROUP_HEADER = "tamis.group"
"""On a verdict, the consumer group that gave it."""
ERROR_HEADER = "tamis.error"
"""The dead letter, as the JSON that a file run would write."""
OMITTED_HEADER = "tamis.omitted"
"""The SHA-256 of an original value that did not fit. The letter then has no key, value or other header."""
_FRAMING_BYTES = 256


class Output(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    headers: Headers
    action: str = "error"
    reasons: Sequence[str] = ()
    """For counting. A dead letter has one, its kind of cause."""

    def fits(self, limit: int) -> bool:
        headers = sum(len(name.encode()) + len(value or b"") + 10 for name, value in self.headers)
        size = len(self.key or b"") + len(self.value or b"") + headers
        return size + size // 256 + _FRAMING_BYTES <= limit  # What cannot be compressed grows a little.


def value_digest(record: Record) -> bytes:
    return hashlib.sha256(record.value() or b"").hexdigest().encode()


def origin_of(letter: Record) -> TopicPartition | None:
    """Where a dead letter's original was. None if the record is no dead letter."""
    try:
        source = DeadLetter.model_validate_json(dict(headers_of(letter))[ERROR_HEADER]).source
        return TopicPartition(str(source["topic"]), int(source["partition"]), int(source["offset"]))
    except (KeyError, ValidationError):
        return None


@dataclass(frozen=True)
class Outputs:
    verdicts: str
    dead_letters: str
    limits: Mapping[str, int]
    """The largest record that each topic takes. One that the broker refused would fail its batch for ever."""
    routes: Mapping[str, str] = field(default_factory=dict)
    """Topics that take the verdicts of one action, in place of `verdicts`."""
    safe_key: Callable[[bytes], bytes] = bytes
    """A verdict's key, given its input's."""
    group: str = ""

    @property
    def verdict_topics(self) -> list[str]:
        return sorted({self.verdicts, *self.routes.values()})

    def for_result(self, record: Record, result: Result) -> Output:
        if result.action == "error":
            return self._letter(record, result.value, "bad_record")
        topic, key = self.routes.get(result.action, self.verdicts), record.key()
        headers = [(GROUP_HEADER, self.group.encode())]
        output = Output(topic, key and self.safe_key(key), result.value, headers, result.action, result.reasons)
        if output.fits(self.limits[topic]):
            return output
        reason = f"the verdict is {len(result.value):,} bytes, too large for the topic {topic}"
        return self.dead_letter(record, "too_large", reason)

    def dead_letter(self, record: Record, cause: str, reason: str) -> Output:
        return self._letter(record, DeadLetter(reasons=[reason], source=source_of(record)).result().value, cause)

    def _letter(self, record: Record, letter: bytes, cause: str) -> Output:
        headers = [*headers_of(record), (ERROR_HEADER, letter)]
        output = Output(self.dead_letters, record.key(), record.value(), headers, reasons=[cause])
        if output.fits(self.limits[self.dead_letters]):
            return output
        # Even the id can be what is too long.
        reasons = [reason[:300] for reason in DeadLetter.model_validate_json(letter).reasons[:1]]
        short = DeadLetter(reasons=reasons, source=source_of(record)).result().value
        digest = value_digest(record)
        return output._replace(key=None, value=None, headers=[(ERROR_HEADER, short), (OMITTED_HEADER, digest)])
