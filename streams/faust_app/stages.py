"""The two stages: read each record where it lies, then gather notes on it by session in a second topic."""

from collections import defaultdict
from collections.abc import Awaitable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from aiokafka import ConsumerRecord
from faust.types import TP, AppT

from streams import metrics
from streams.faust_app.consumer import Batch
from streams.faust_app.headers import BrokenName
from streams.faust_app.table import Change, Sessions
from streams.kafka.outputs import Output, Outputs
from streams.kafka.records import Headers, source_of
from streams.logs import describe
from streams.messages import BadRecord, Message

NOTE_BYTES = 256 << 10
"""The most in one note, and what closes a record of notes, which thus holds twice as much at most."""

Alert = tuple[bytes, bytes]
"""The key and value of a record for the output topic."""


class Reading(NamedTuple):
    action: str
    """For counting."""
    alerts: Sequence[Alert] = ()
    session: bytes | None = None
    note: bytes = b""
    """What the session's state needs to know of the record, on one line."""


class Watcher(Protocol):
    """Neither method may depend on anything but its arguments, since a record can come again."""

    def read(self, message: Message, sent_ms: int) -> Reading:
        """Any exception but MemoryError makes the record a dead letter."""

    def fold(self, state: bytes | None, notes: Sequence[bytes]) -> tuple[bytes, Sequence[Alert]]:
        """The notes of one input partition come in order, though some may come twice. Any exception is fatal."""


@dataclass(frozen=True)
class Topics:
    input: str
    output: str
    dead_letters: str
    sessions: str
    state: str
    limits: Mapping[str, int]
    """The largest record that each of the first three takes."""


class _Record:
    """One of aiokafka's records, in the shape of confluent-kafka's."""

    def __init__(self, record: ConsumerRecord) -> None:
        self._record = record

    def topic(self) -> str:
        return self._record.topic

    def partition(self) -> int:
        return self._record.partition

    def offset(self) -> int:
        return self._record.offset

    def key(self) -> bytes | None:
        return self._record.key

    def value(self) -> bytes | None:
        return self._record.value

    def headers(self) -> Headers:
        return [(str(name), value) for name, value in self._record.headers]  # aiokafka writes no subclass of str.

    def has_broken_name(self) -> bool:
        return any(isinstance(name, BrokenName) for name, _ in self._record.headers)

    def __len__(self) -> int:
        return len(self._record.value or b"")


class Stages:
    def __init__(self, app: AppT, topics: Topics, watcher: Watcher, sessions: Sessions) -> None:
        self._app, self._topics, self._watcher, self._sessions = app, topics, watcher, sessions
        self._outputs = Outputs(topics.output, topics.dead_letters, topics.limits)
        self._sending: list[Awaitable[object]] = []

    def begin(self, partitions: Collection[TP]) -> None:
        self._sessions.restored({place.partition for place in partitions if place.topic == self._topics.sessions})

    async def handle(self, batch: Batch) -> None:
        """Alerts are delivered before the state that records them is stored: a crash between the two repeats them."""
        changes = []
        for place, records in batch.items():
            if place.topic == self._topics.sessions:
                changes += await self._fold(place.partition, records)
            else:
                await self._read(records)
        await self._delivered()
        await self._store(changes)
        await self._store(self._sessions.deletions(min((each[0].timestamp for each in batch.values()), default=None)))

    async def _read(self, records: Sequence[ConsumerRecord]) -> None:
        notes: defaultdict[bytes, list[bytes]] = defaultdict(list)
        actions: defaultdict[str, int] = defaultdict(int)
        size = 0
        for record in records:
            reading, outputs = self._reading(_Record(record), record.timestamp)
            actions[reading.action] += 1
            for output in outputs:
                await self._send(output)
            if reading.session:
                notes[reading.session].append(reading.note)
                if (size := size + len(reading.note) + 1) > NOTE_BYTES:
                    # A later record of notes must not arrive where an earlier one has failed.
                    await self._forward(notes)
                    await self._delivered()
                    notes, size = defaultdict(list), 0
        await self._forward(notes)
        for action, count in actions.items():
            metrics.RECORDS.labels(action).inc(count)

    def _reading(self, record: _Record, sent_ms: int) -> tuple[Reading, list[Output]]:
        if (value := record.value()) is None:
            return self._refused(record, "tombstone", "the record is a tombstone: it has no value")
        if record.has_broken_name():
            return self._refused(record, "bad_record", "the name of one of the record's headers is not UTF-8")
        try:
            reading = self._watcher.read(Message(value, source_of(record)), sent_ms)
        except BadRecord as error:
            return self._refused(record, "bad_record", str(error))
        except MemoryError:
            raise
        except Exception as error:
            return self._refused(record, "exception", f"the record caused {describe(error)}")
        outputs = [self._alert(alert, record) for alert in reading.alerts]
        if len(reading.note) > NOTE_BYTES:
            reading, letter = self._refused(record, "too_large", "the event has too many fields to follow its session")
            outputs += letter
        return reading, outputs

    def _refused(self, record: _Record, cause: str, reason: str) -> tuple[Reading, list[Output]]:
        metrics.DEAD_LETTERS.labels(cause).inc()
        return Reading("error"), [self._outputs.dead_letter(record, cause, reason)]

    def _alert(self, alert: Alert, cause: _Record) -> Output:
        topic = self._topics.output
        if (output := Output(topic, *alert, [])).fits(self._topics.limits[topic]):
            return output
        reason = f"a finding of {len(alert[1]):,} bytes is too large for the topic {topic}"
        return self._refused(cause, "too_large", reason)[1][0]

    async def _forward(self, notes: Mapping[bytes, list[bytes]]) -> None:
        for session, lines in notes.items():
            await self._send(Output(self._topics.sessions, session, b"\n".join(lines), []))

    async def _fold(self, partition: int, records: Sequence[ConsumerRecord]) -> list[Change]:
        by_session: defaultdict[bytes, list[ConsumerRecord]] = defaultdict(list)
        for record in records:
            by_session[record.key].append(record)
        changes = []
        for session, own in by_session.items():
            applied, state = self._sessions.get(session)
            if notes := [note for record in own if record.offset > applied for note in record.value.split(b"\n")]:
                state, alerts = self._watcher.fold(state, notes)
                for alert in alerts:
                    await self._send(self._alert(alert, _Record(own[-1])))
                changes.append(self._sessions.change(partition, session, own[-1].offset, state))
        return changes

    async def _store(self, changes: Sequence[Change]) -> None:
        """Assigning to a Faust table would write its changelog later, and tell nobody if that failed."""
        for partition, key, value in changes:
            await self._send(Output(self._topics.state, key, value, []), partition)
        await self._delivered()
        self._sessions.apply(changes)

    async def _send(self, output: Output, partition: int | None = None) -> None:
        topic, key, value, headers, *_ = output
        if key is None and value is None:  # A dead letter may have only headers, and aiokafka will not send that.
            key = b""
        self._sending.append(await self._app.producer.send(topic, key, value, partition, None, headers))

    async def _delivered(self) -> None:
        sending, self._sending = self._sending, []
        for each in sending:
            await each
