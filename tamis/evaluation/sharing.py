"""Shares a long stream of verdicts among the processes of a pool, in batches.

A batch goes out and comes back through scratch files, which are used over and over and so stay in the page cache. The
pool's pipes would cost as much as the work itself. The files have no name, so a killed run leaves no verdict behind.
"""

import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, cycle, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

from policies.policy import Policy
from streams.forking import PoolError
from streams.messages import BadRecord, DeadLetter, Message, Source
from streams.pool import ProcessPool, usable_cores
from tamis.evaluation.redecide import Changes, Rewriter

LINES_ALONE = 5_000
"""So many are done before other processes would have started."""
BATCH_BYTES, BATCH_LINES = 4 << 20, 1_000
BATCH_DEADLINE_S = 3_600
BUFFER_BYTES = 1 << 18
MAX_PROCESSES = 4
"""More would wait for the one that reads and writes."""

Index = list[tuple[int, Source] | DeadLetter]
"""The size and the source of each message in a scratch file."""


class _Batch(NamedTuple):
    messages: Index
    input_path: Path
    output_path: Path


def rewrite(messages: Iterable[Message | DeadLetter], rewriter: Rewriter, processes: int | None) -> Iterator[bytes]:
    """JSON Lines in the order of the input, counted in the rewriter's `changes`."""
    processes = processes or min(usable_cores(), MAX_PROCESSES)
    messages = iter(messages)
    can_share = processes > 1 and sys.platform == "linux"
    yield from rewriter.lines(islice(messages, LINES_ALONE if can_share else None))
    if following := next(messages, None):
        yield from _rewrite_in_pool(chain([following], messages), rewriter, processes)


def _rewrite_in_pool(messages: Iterator[Message | DeadLetter], rewriter: Rewriter, processes: int) -> Iterator[bytes]:
    flying: deque[tuple[Path, Future[list[Any]]]] = deque()
    with (
        ExitStack() as files,
        ThreadPoolExecutor(processes) as threads,
        ProcessPool(_BatchRewriter(rewriter.policy, rewriter.only_changed), processes, BATCH_DEADLINE_S) as pool,
    ):
        slots = [(_scratch_file(files), _scratch_file(files)) for _ in range(2 * processes + 1)]
        for input_path, output_path in cycle(slots):
            if index := _store_batch(messages, input_path):
                flying.append((output_path, threads.submit(pool.map, [_Batch(index, input_path, output_path)])))
            if not flying:
                return
            if not index or len(flying) == len(slots):
                oldest, work = flying.popleft()
                [result] = work.result()
                if isinstance(result, BadRecord):
                    raise PoolError(f"a batch of verdicts could not be rewritten: {result}")
                if isinstance(result, Exception):
                    raise result
                size, changes = result
                rewriter.changes.add(changes)
                with oldest.open("rb") as file:
                    yield file.read(size)


def _scratch_file(files: ExitStack) -> Path:
    """The path by which other processes can open it."""
    file = files.enter_context(TemporaryFile())  # noqa: SIM115
    return Path(f"/proc/{os.getpid()}/fd/{file.fileno()}")


def _store_batch(messages: Iterator[Message | DeadLetter], path: Path) -> Index:
    index: Index = []
    size = 0
    with path.open("r+b", BUFFER_BYTES) as file:  # Not truncated, which would give its pages back.
        for message in islice(messages, BATCH_LINES):
            if isinstance(message, Message):
                size += file.write(message.value)
                index.append((len(message.value), message.source))
            else:
                index.append(message)
            if size >= BATCH_BYTES:
                break
    return index


class _BatchRewriter:
    """Runs in the pool's processes. A Rewriter cannot be pickled, so each process makes its own."""

    def __init__(self, policy: Policy, only_changed: bool) -> None:
        self._policy, self._only_changed = policy, only_changed
        self._rewriter: Rewriter | None = None

    def __call__(self, batch: _Batch) -> tuple[int, Changes] | Exception:
        """The size of the output. An error that has to stop the run is returned, or the pool would hide its cause."""
        self._rewriter = self._rewriter or Rewriter(self._policy, self._only_changed)
        self._rewriter.changes = Changes()
        try:
            with (
                batch.input_path.open("rb", BUFFER_BYTES) as values,
                batch.output_path.open("r+b", BUFFER_BYTES) as output,
            ):
                messages = (
                    entry if isinstance(entry, DeadLetter) else Message(values.read(entry[0]), entry[1])
                    for entry in batch.messages
                )
                output.writelines(self._rewriter.lines(messages))
                return output.tell(), self._rewriter.changes
        except (ValueError, OSError) as error:
            return error
