"""Holds a run's sessions on disk until all have been read: the last line of the logs can exclude the first."""

import os
import pickle
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import IO, NamedTuple

from policies.masking import mask_id
from policies.rollouts.opt_outs import id_key, ids_in, opt_outs_in
from policies.rollouts.steps import Rollout, rollout_of
from streams.agents.opt_outs import OPTED_OUT
from streams.agents.reading import Logs
from streams.agents.sessions import Session


class _Entry(NamedTuple):
    key: str
    offset: int
    size: int
    compared: bool


class Shelf:
    """An exclusion covers every session with the same id, and their sub-agents, forks and continuations."""

    def __init__(self, file: IO[bytes], opted_out: Iterable[str] = ()) -> None:
        """`file` is a temporary one that no other program can write to."""
        self._file = file
        self._entries: dict[str, _Entry] = {}
        self._repeats: Counter[str] = Counter()
        self._heirs: defaultdict[str, set[str]] = defaultdict(set)
        self._excluded = dict.fromkeys(opted_out, OPTED_OUT)
        self._reasons: dict[str, str] | None = None

    def fill(self, logs: Logs, screen: Callable[[Rollout], str | None] | None = None, compared: bool = False) -> None:
        """`screen` gives a reason to exclude a session. `compared` ones are kept apart from the others."""
        scan = cache(lambda path: opt_outs_in(path, logs.max_bytes))
        for session in logs.sessions():
            key, rollout = id_key(session.id), rollout_of(session, self._name(session))
            self._link(key, session)
            if not session.messages and "attachments left out" in logs.coverage[-1].gaps:
                rollout.is_whole = False  # Only the file's account shows these.
            _, lines = scan(path := session.source["path"])
            places = (event.evidence for event in session.events if event.evidence.local_path == path)
            if session.opted_out or any(at.line in lines for at in places):
                self._excluded[key] = OPTED_OUT
            elif screen and key not in self._excluded and (reason := screen(rollout)):
                self._excluded[key] = reason
            stored = b"" if key in self._excluded else pickle.dumps(rollout)
            self._entries[rollout.name] = _Entry(key, self._file.tell(), len(stored), compared)
            self._file.write(stored)
        self._file.flush()
        for first, second in filter(all, logs.ties):
            self._heirs[_key(first)].add(_key(second))
        for file in logs.coverage:
            self._excluded |= dict.fromkeys(scan(file.path)[0], OPTED_OUT)
        self._reasons = None

    def exclude(self, name: str, reason: str) -> None:
        self._excluded.setdefault(self._entries[name].key, reason)
        self._reasons = None

    def rollouts(self, compared: bool = False) -> Iterator[Rollout]:
        """Those that were not excluded when this was called, in the order of the logs."""
        reasons = self._spread()
        kept = [entry for entry in self._entries.values() if entry.compared == compared and entry.key not in reasons]
        return map(self._load, kept)

    def get(self, name: str) -> Rollout:
        return self._load(self._entries[name])

    def funnel(self, compared: bool = False) -> Counter[str]:
        """Sessions by the reason for their exclusion. The others are under an empty one."""
        reasons = self._spread()
        return Counter(reasons.get(entry.key, "") for entry in self._entries.values() if entry.compared == compared)

    def _load(self, entry: _Entry) -> Rollout:
        return pickle.loads(os.pread(self._file.fileno(), entry.size, entry.offset))

    def _name(self, session: Session) -> str:
        name = first = mask_id(session.id)
        while name in self._entries:
            self._repeats[first] += 1
            name = f"{first}~{self._repeats[first] + 1}"
        return name

    def _link(self, key: str, session: Session) -> None:
        parents = {name for event in session.events for name in (event.parent_session_id, event.session_tree_id)}
        for other in {*map(id_key, parents - {""}), *ids_in(session.fields)} - {key}:
            self._heirs[other].add(key)

    def _spread(self) -> dict[str, str]:
        if self._reasons is None:
            self._reasons = {}
            for first, reason in sorted(self._excluded.items(), key=lambda pair: pair[1] != OPTED_OUT):
                waiting = [first]
                while waiting:
                    if (key := waiting.pop()) not in self._reasons:
                        self._reasons[key] = reason
                        waiting += self._heirs.get(key, ())
        return self._reasons


def _key(session: str | Path) -> str:
    return f"FILE {os.path.realpath(session)}" if isinstance(session, Path) else id_key(session)
