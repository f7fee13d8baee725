"""Runs a handler on Kafka records, and tells a bad record from a broken handler."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from streams.kafka.outputs import Output, Outputs
from streams.kafka.records import Record, source_of
from streams.logs import describe
from streams.messages import Handler, Message, Result


class Outage(OSError):
    """The handler has stopped working, and no record is to blame."""


@dataclass(frozen=True)
class Job:
    handler: Handler
    canary: Callable[[], bytes]
    """Makes a good record that needs the model. Each must be new, or a cache would answer for a dead model."""
    outages: tuple[type[Exception], ...] = ()
    """Exceptions that never mean a bad record, and whose messages quote none."""

    def check(self) -> None:
        (result,) = self._call([Message(self.canary(), {"canary": 1})], blameless=True)
        if result.action == "error":
            raise Outage(f"a record known to be good was refused: {'; '.join(result.reasons)}")

    def run(self, records: Sequence[Record], outputs: Outputs) -> list[Output]:
        """One output for each record, or Outage."""
        messages = [Message(value, source_of(record)) for record in records if (value := record.value()) is not None]
        results = iter(self._isolating(messages) if messages else ())
        written = []
        for record in records:
            if record.value() is None:
                written.append(outputs.dead_letter(record, "tombstone", "the record is a tombstone: it has no value"))
            elif isinstance(result := next(results), str):
                written.append(outputs.dead_letter(record, "exception", f"the record caused {result}"))
            else:
                written.append(outputs.for_result(record, result))
        return written

    def _isolating(self, messages: list[Message], tries: int = 2) -> Sequence[Result | str]:
        """Halve a batch that raises. A record is blamed if it twice fails alone while a good one passes."""
        try:
            return self._call(messages)
        except Outage:
            raise
        except Exception as error:
            failure = describe(error)
        self.check()
        if half := len(messages) // 2:
            return [*self._isolating(messages[:half]), *self._isolating(messages[half:])]
        return self._isolating(messages, tries - 1) if tries > 1 else [failure]

    def _call(self, messages: list[Message], *, blameless: bool = False) -> list[Result]:
        try:
            results = self.handler(messages)
        except self.outages as error:
            raise Outage(f"the model has failed: {error}") from None
        except (OSError, MemoryError) as error:
            raise Outage(f"the machine has failed: {describe(error)}") from None
        except Exception as error:
            if blameless:
                raise Outage(f"a record known to be good caused {describe(error)}") from None
            raise
        if len(results) != len(messages):
            raise Outage(f"the handler gave {len(results)} results for {len(messages)} records")
        return results
