"""Runs a function in recycled processes, so that a crash, a hang or a leak costs one item at most.

It is not Pebble, whose workers run the user's main script again, so that a script with no `__main__` guard fails. On
real pages with Resiliparse, Pebble 5.2 also took 7.5 ms of CPU time a page against 6.2.
"""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import LifoQueue
from typing import Any, Generic, Self, TypeVar

from streams.forking import ForkServer, PoolError, Unexplained
from streams.messages import BadRecord

Item = TypeVar("Item")
Value = TypeVar("Value")

EXTRA_S_PER_MIB = 6
"""The deadline is for hangs, and honest work grows with an item's size."""
MAX_CHUNK = 8
CHECK_DEADLINE_S = 10
"""A machine that takes longer on a warm-up item, once all is loaded, is too slow to judge others by their time."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class ProcessPool(Generic[Item, Value]):
    """`function` is pickled: a function of an importable module, a partial of one, or an instance that is callable.

    It runs on the `warm_up` items before any worker is forked, so what it loads on first use is loaded once. They
    are known to be good: when they fail, then or after another item has, the machine is at fault and not the item.
    """

    def __init__(
        self,
        function: Callable[[Item], Value],
        workers: int | None = None,
        deadline_s: float = 30,
        *,
        size: Callable[[Item], int] = lambda _: 0,
        warm_up: Sequence[Item] = (),
        recycle_after: int = 5000,
    ) -> None:
        self._function, self._warm_up, self._recycle_after = function, warm_up, recycle_after
        self._deadline = lambda item: deadline_s + EXTRA_S_PER_MIB * (size(item) >> 20)
        self._workers = workers or usable_cores()

    def __enter__(self) -> Self:
        self._server = ForkServer(self._function, self._warm_up)
        self._threads = ThreadPoolExecutor(self._workers)
        self._idle: LifoQueue[_Worker] = LifoQueue()
        for _ in range(self._workers):
            self._idle.put(_Worker(self._server, self._recycle_after))
        return self

    def __exit__(self, *_: object) -> None:
        self._server.close()
        self._threads.shutdown()

    def map(self, items: Sequence[Item]) -> list[Value | BadRecord]:
        """One result for each item, in order, or PoolError. Safe to call from several threads."""
        # A process gets a few items at once, so that it has work while its thread waits for the GIL.
        size = max(1, min(MAX_CHUNK, len(items) // (2 * self._workers)))
        try:
            chunks = self._threads.map(self._run, [items[start : start + size] for start in range(0, len(items), size)])
        except RuntimeError:
            raise PoolError("the process pool is not open") from None
        return [result for chunk in chunks for result in chunk]

    def _run(self, items: Sequence[Item]) -> list[Value | BadRecord]:
        worker = self._idle.get()
        try:
            results = worker.run(items, self._deadline)
            # A first failure may be the work of an earlier item, a paused machine or the out-of-memory killer.
            if failed := [index for index, result in enumerate(results) if isinstance(result, Unexplained)]:
                self._check(worker)
            for index in failed:
                [results[index]] = worker.run([items[index]], self._deadline)
                if isinstance(results[index], Unexplained):
                    self._check(worker)
            return results
        finally:
            self._idle.put(worker)

    def _check(self, worker: "_Worker") -> None:
        """Raise PoolError if an item that is known to be good fails twice."""
        for _ in range(2):
            results = worker.run(self._warm_up, lambda _: CHECK_DEADLINE_S)
            failures = [result for result in results if isinstance(result, Unexplained)]
            if not failures:
                return
        raise PoolError(f"the worker processes fail on a record known to be good: {failures[0]}")


class _Worker:
    """One process at a time, forked when there is work for it."""

    def __init__(self, server: ForkServer, recycle_after: int) -> None:
        self._server, self._recycle_after = server, recycle_after
        self._pid: int | None = None
        self._served = 0

    def run(self, items: Sequence[Any], deadline: Callable[[Any], float]) -> list[Any]:
        results: list[Any] = []
        while len(results) < len(items):
            if self._pid is None or self._served >= self._recycle_after:
                self._stop()
                self._pid, self._pipe = self._server.fork()
            try:
                self._exchange(items[len(results) :], deadline, results)
            except TimeoutError:
                self._stop()
                results.append(Unexplained(f"processing passed its deadline of {deadline(items[len(results)]):g} s"))
            except (EOFError, ConnectionError):
                results.append(Unexplained(f"the record crashed its worker process twice ({self._stop()})"))
            except Exception:
                self._stop()  # Its unread results must not answer for later items.
                raise
        return results

    def _exchange(self, items: Sequence[Any], deadline: Callable[[Any], float], results: list[Any]) -> None:
        self._pipe.send(items)
        for item in items:
            if not self._pipe.poll(deadline(item)):
                raise TimeoutError
            try:
                result = self._pipe.recv()
            except OSError:  # It died in the middle of a message.
                raise EOFError from None
            if isinstance(result, PoolError):
                raise result
            results.append(result)
            self._served += 1

    def _stop(self) -> str:
        """Ends the process, and says how it ended. Raises PoolError once the pool is closed."""
        pid, self._pid, self._served = self._pid, None, 0
        if pid is None:
            return ""
        with self._pipe:
            return self._server.kill(pid)
