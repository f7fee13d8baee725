"""Holds a run's sessions on disk until all have been read: the last line of the logs can exclude the first."""

import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from policies.masking.text import mask_id
from streams.agents.opt_outs import Exclusions, read_id_list
from streams.agents.reading import Logs
from streams.files.spool import Spool
from tamis.sessions.steps import Rollout, rollout_of


class _Entry(NamedTuple):
    session_id: str
    position: int
    compared: bool


class SessionStore:
    def __init__(self, opt_out_lists: Iterable[Path]) -> None:
        self._spool: Spool[Rollout] = Spool(pickle.loads)
        self._entries: dict[str, _Entry] = {}
        self._repeats: Counter[str] = Counter()
        self._exclusions = Exclusions()
        for path in opt_out_lists:
            for session_id in read_id_list(path):
                self._exclusions.add(session_id)

    def fill(self, logs: Logs, screen: Callable[[Rollout], str | None] | None = None, compared: bool = False) -> None:
        """`screen` gives a reason to exclude a session. `compared` ones are kept apart from the others."""
        exclusions = self._exclusions
        for session in logs.sessions(exclusions):
            rollout = rollout_of(session, self._unique_name(session.id))
            if not session.messages and "attachments left out" in logs.coverage[-1].gaps:
                rollout.is_whole = False  # Only the file's account shows these.
            if screen and not exclusions.reason(session.id) and (reason := screen(rollout)):
                exclusions.add(session.id, reason)
            self._entries[rollout.name] = _Entry(session.id, len(self._spool), compared)
            self._spool.add(b"" if exclusions.reason(session.id) else pickle.dumps(rollout))

    def exclude(self, name: str, reason: str) -> None:
        self._exclusions.add(self._entries[name].session_id, reason)

    def rollouts(self, compared: bool = False) -> Iterator[Rollout]:
        """Those that were not excluded when this was called, in the order of the logs."""
        return map(self.get, [name for name, reason in self._reasons(compared).items() if not reason])

    def get(self, name: str) -> Rollout:
        return self._spool[self._entries[name].position]

    def funnel(self, compared: bool = False) -> Counter[str]:
        """Sessions by the reason for their exclusion. The others are under an empty one."""
        return Counter(self._reasons(compared).values())

    def _reasons(self, compared: bool) -> dict[str, str]:
        reason = self._exclusions.reason
        return {name: reason(each.session_id) for name, each in self._entries.items() if each.compared == compared}

    def _unique_name(self, session_id: str) -> str:
        name = first = mask_id(session_id)
        while name in self._entries:
            self._repeats[first] += 1
            name = f"{first}~{self._repeats[first] + 1}"
        return name
