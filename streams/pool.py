"""Runs a function in recycled processes, so that a crash, a hang or a leak costs one item at most.

The processes are fresh interpreters: multiprocessing's would run the user's main script again, torch and all.
"""

import ctypes
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from multiprocessing.connection import Connection, Pipe
from queue import SimpleQueue
from typing import Any, Generic, Self, TypeVar

from streams.messages import BadRecord

Item = TypeVar("Item")
Value = TypeVar("Value")

START_TIMEOUT_S = 120
WARM_UP_S = 10
"""Added to the deadline of a process's first item, which pays for whatever the function loads on first use."""
EXTRA_S_PER_MIB = 6
"""The deadline is for hangs, and honest work grows with an item's size."""
MAX_CHUNK = 8
_PR_SET_PDEATHSIG = 1
# A supervisor may signal every process of a service. Stopping is the parent's decision.
_CHILD = """
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sys.path[:] = sys.argv[2:]
from streams.pool import _serve
_serve(int(sys.argv[1]))
"""


class PoolError(OSError):
    """The pool cannot run. No item is to blame."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class ProcessPool(Generic[Item, Value]):
    """`function` is pickled: a function of an importable module, a partial of one, or an instance that is callable."""

    def __init__(
        self,
        function: Callable[[Item], Value],
        workers: int | None = None,
        deadline_s: float = 30,
        *,
        size: Callable[[Item], int] = lambda _: 0,
        recycle_after: int = 5000,
    ) -> None:
        def deadline(item: Item) -> float:
            return deadline_s + EXTRA_S_PER_MIB * (size(item) >> 20)

        pickled = pickle.dumps(function)
        self._workers = [_Worker(pickled, deadline, recycle_after) for _ in range(workers or usable_cores())]
        self._jobs: SimpleQueue[tuple[Sequence[Item], Future] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()
        self._open = False

    def __enter__(self) -> Self:
        self._open = True
        started: list[Future] = [Future() for _ in self._workers]
        try:
            for pair in zip(self._workers, started, strict=True):
                thread = threading.Thread(target=self._feed, args=pair, daemon=True)
                thread.start()
                self._threads.append(thread)
            for future in started:
                future.result()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._open = False
        for worker in self._workers:
            worker.close()
            self._jobs.put(None)
        for thread in self._threads:
            thread.join()

    def map(self, items: Sequence[Item]) -> list[Value | BadRecord]:
        """One result for each item, in order, or PoolError. Safe to call from several threads."""
        # A process gets a few items at once, so that it has work while its thread waits for the GIL.
        size = max(1, min(MAX_CHUNK, len(items) // (2 * len(self._workers))))
        jobs: list[tuple[Sequence[Item], Future]] = [
            (items[start : start + size], Future()) for start in range(0, len(items), size)
        ]
        with self._lock:
            if not self._open:
                raise PoolError("the process pool is not open")
            for job in jobs:
                self._jobs.put(job)
        return [result for _, future in jobs for result in future.result()]

    def _feed(self, worker: "_Worker", started: Future) -> None:
        """Linux kills a child when the thread that started it ends, so this one thread starts all of a worker's."""
        _settle(started, worker.start)
        while job := self._jobs.get():
            _settle(job[1], worker.run, job[0])
            del job
        worker.stop()


def _settle(future: Future, function: Callable[..., object], *arguments: object) -> None:
    try:
        future.set_result(function(*arguments))
    except Exception as error:
        future.set_exception(error)


class _Worker:
    """One process at a time, and the parent's end of its pipe."""

    def __init__(self, function: bytes, deadline: Callable[[Any], float], recycle_after: int) -> None:
        self._function, self._deadline, self._recycle_after = function, deadline, recycle_after
        self._process: subprocess.Popen | None = None
        self._served = 0
        self._closed = False

    def start(self) -> None:
        self._check_open()
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _CHILD, str(theirs.fileno()), *map(str, sys.path)],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # Parsers print what they choke on.
                start_new_session=True,
                env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            )
        self._served = 0
        try:
            self._pipe.send_bytes(self._function)
            problem = self._pipe.recv() if self._pipe.poll(START_TIMEOUT_S) else f"no answer in {START_TIMEOUT_S} s"
        except (EOFError, OSError):
            problem = self.stop()
        if problem:
            self.stop()
            raise PoolError(f"a worker process could not start: {problem}")

    def run(self, items: Sequence[Any]) -> list[Any]:
        results: list[Any] = []
        crashed_on = None
        while len(results) < len(items):
            if self._process is None or self._served >= self._recycle_after:
                self.stop()
                self.start()
            try:
                self._exchange(items, results)
            except TimeoutError:
                self.stop()
                results.append(
                    BadRecord(f"processing passed its deadline of {self._deadline(items[len(results)]):g} s")
                )
            except (EOFError, ConnectionError):
                ending = self.stop()
                self._check_open()
                # The first death may be the work of an earlier item or of the out-of-memory killer.
                if crashed_on == len(results):
                    results.append(BadRecord(f"the record crashed its worker process twice ({ending})"))
                else:
                    crashed_on = len(results)
            except Exception:
                self.stop()  # Its unread results must not answer for later items.
                raise
        return results

    def _exchange(self, items: Sequence[Any], results: list[Any]) -> None:
        self._pipe.send(items[len(results) :])
        while len(results) < len(items):
            if not self._pipe.poll(self._deadline(items[len(results)]) + (0 if self._served else WARM_UP_S)):
                raise TimeoutError
            try:
                result = self._pipe.recv()
            except OSError:  # It died in the middle of a message.
                raise EOFError from None
            if isinstance(result, PoolError):
                raise result
            results.append(result)
            self._served += 1

    def stop(self) -> str:
        """Ends the process, and says how it ended."""
        process, self._process = self._process, None
        if process is None:
            return ""
        process.kill()
        status = process.wait()
        self._pipe.close()
        return f"exit status {status}" if status >= 0 else signal.strsignal(-status) or f"signal {-status}"

    def close(self) -> None:
        """Makes the work in hand fail at once. The only method that another thread may call."""
        self._closed = True
        if process := self._process:
            process.kill()

    def _check_open(self) -> None:
        if self._closed:
            raise PoolError("the process pool was closed")


def _serve(descriptor: int) -> None:
    """The child's whole life. It ends when the pipe closes, or by a signal if its parent dies while it is busy."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    pipe = Connection(descriptor)
    try:
        function = pipe.recv()
    except Exception as error:
        pipe.send(f"{type(error).__name__}: {error}")
        return
    pipe.send(None)
    while True:
        for item in pipe.recv():
            pipe.send(_apply(function, item))


def _apply(function: Callable[[Any], object], item: object) -> object:
    try:
        return function(item)
    except BadRecord as error:
        return error
    except ImportError as error:
        return PoolError(f"a worker process cannot import what it needs: {error}")
    except Exception as error:
        return BadRecord(f"processing failed with {type(error).__name__}")  # Its message may quote the record.
