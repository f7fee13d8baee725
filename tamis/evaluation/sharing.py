"""Shares a long stream of verdicts among processes, in batches.

A batch goes out and comes back through scratch files, which are used over and over and so stay in the page cache.
A pipe would cost as much as the work itself.
"""

import multiprocessing
import os
import shutil
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from policies.policy import Policy
from streams.messages import DeadLetter, Message, Source
from tamis.evaluation.redecide import Changes, Rewriter

LINES_ALONE = 1_000
"""So many are done before other processes would have started."""
BATCH_BYTES, BATCH_LINES = 4 << 20, 1_000
BUFFER_BYTES = 1 << 18
MAX_PROCESSES = 4
"""More would wait for the one that reads and writes."""

Index = list[tuple[int, Source] | DeadLetter]
"""The size and the source of each message in a scratch file."""

_rewriter: Rewriter


def rewrite(messages: Iterable[Message | DeadLetter], rewriter: Rewriter, processes: int | None) -> Iterator[bytes]:
    """JSON Lines in the order of the input, counted in the rewriter's `changes`."""
    processes = processes or min(os.cpu_count() or 1, MAX_PROCESSES)
    messages = iter(messages)
    yield from rewriter.lines(islice(messages, LINES_ALONE if processes > 1 else None))
    settings = rewriter.policy, rewriter.only_changed
    flying: deque[tuple[Path, Future[tuple[int, Changes]]]] = deque()
    with (
        TemporaryDirectory() as folder,
        ProcessPoolExecutor(processes, initializer=_start, initargs=(*settings, folder)) as pool,
    ):
        slots = [(Path(folder, f"{number}.in"), Path(folder, f"{number}.out")) for number in range(2 * processes + 1)]
        for given, taken in cycle(slots):
            if index := _store_batch(messages, given):
                flying.append((taken, pool.submit(_rewrite_batch, index, given, taken)))
            if not flying:
                return
            if not index or len(flying) == len(slots):
                oldest, work = flying.popleft()
                size, changes = work.result()
                rewriter.changes.add(changes)
                with oldest.open("rb") as file:
                    yield file.read(size)


def _store_batch(messages: Iterator[Message | DeadLetter], path: Path) -> Index:
    index: Index = []
    size = 0
    with _overwrite(path) as file:
        for message in islice(messages, BATCH_LINES):
            if isinstance(message, Message):
                size += file.write(message.value)
                index.append((len(message.value), message.source))
            else:
                index.append(message)
            if size >= BATCH_BYTES:
                break
    return index


def _overwrite(path: Path) -> BinaryIO:
    """Not truncated, which would give its pages back."""
    path.touch()
    return path.open("r+b", BUFFER_BYTES)


def _start(policy: Policy, only_changed: bool, folder: str) -> None:
    global _rewriter
    _rewriter = Rewriter(policy, only_changed)
    threading.Thread(target=_end_with_parent, args=[folder], daemon=True).start()


def _end_with_parent(folder: str) -> None:
    """A killed parent would leave its pool waiting for ever, and verdicts in the scratch files."""
    if parent := multiprocessing.parent_process():
        parent.join()
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)


def _rewrite_batch(index: Index, given: Path, taken: Path) -> tuple[int, Changes]:
    _rewriter.changes = Changes()
    with given.open("rb", BUFFER_BYTES) as values, _overwrite(taken) as output:
        messages = (Message(values.read(each[0]), each[1]) if isinstance(each, tuple) else each for each in index)
        output.writelines(_rewriter.lines(messages))
        return output.tell(), _rewriter.changes
