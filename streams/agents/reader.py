"""What the readers of all formats share."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from streams.agents.log_state import LogFile
from streams.agents.opt_outs import ids_in, opts_out
from streams.agents.tool_names import tools_of
from streams.agents.transcript import Transcript
from streams.agents.unread import FIELDS, holds_call
from streams.agents.values import digest


class Reader(ABC):
    """Reads the records of one format from one file."""

    name: ClassVar[str]
    agent: ClassVar[str] = "unknown"
    takes_unknown_types: ClassVar[bool] = False
    """The format keeps gaining types of line, so in its files a line with a `type` that no reader knows is its own."""

    def __init__(self, log: LogFile) -> None:
        self.log = log
        self.gap, self.objects = log.coverage.gap, log.objects
        self.tools = tools_of(self.agent, log.mapped_tools)
        self.transcripts: dict[str, Transcript] = {}
        self.doubtful: dict[Transcript, None] = {}
        """The sessions in which something like a call was not understood, in order."""
        self._read_once: set[str] = set()

    @staticmethod
    @abstractmethod
    def recognises(record: dict[str, Any]) -> bool: ...

    @abstractmethod
    def read(self, record: dict[str, Any]) -> None: ...

    @property
    def holds_back(self) -> bool:
        """Whether there are records whose events come only with `finish`."""
        return False

    def finish(self) -> None:  # noqa: B027  (Most formats have nothing left to do.)
        """The file has ended."""

    def tool_name(self, name: str) -> str:
        """A tool's name with an MCP tool's as `mcp__SERVER__TOOL`, however this agent spells those."""
        return name

    def begin(self, session_id: str) -> Transcript:
        """A session that later records may add to."""
        self.log.spread.append(session_id)
        return Transcript(self, session_id)

    def resume(self, session_id: str, record: dict[str, Any]) -> Transcript:
        """The session that a line belongs to, in a format that spreads sessions over lines."""
        key = self.log.key(record, session_id)
        if session_id not in self.transcripts:
            self.transcripts[session_id] = self.begin(session_id or f"ses-{key}")
        transcript = self.transcripts[session_id]
        transcript.start(key, self.log.record_opts_out)
        return transcript

    def whole(self, session_id: str, record: dict[str, Any], *bodies: str) -> Transcript:
        """The session that a record holds in full, under the keys `bodies`."""
        key = self.log.key(record)
        transcript = Transcript(self, session_id or f"ses-{key}")
        transcript.start(key, opts_out(record))
        transcript.known_as(*ids_in(record))
        transcript.session.fields = {name: value for name, value in record.items() if name not in bodies}
        transcript.session.complete = True
        return transcript

    def is_new(self, transcript: Transcript, *piece: Any) -> bool:
        """For agents that write a message again whenever it grows. If this piece of it has not been read, the next
        events are the piece's, so that their ids stay the same whatever is added around it."""
        identity = digest(transcript.session.id, *piece)
        if identity in self._read_once:
            return False
        self._read_once.add(identity)
        transcript.start(self.log.key({"piece": identity}), self.log.record_opts_out)
        return True

    def check_new_fields(self, transcript: Transcript, holder: dict[str, Any], known: frozenset[str]) -> None:
        """`check_other_fields` for such an agent."""
        for key, value in holder.items():
            if key not in known and holds_call({key: value}) and self.is_new(transcript, key, value):
                transcript.unread(FIELDS, key, {key: value})
