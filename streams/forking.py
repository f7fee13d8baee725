"""A process that loads a function once and forks workers, which then start at once and share its memory.

It is a fresh interpreter: multiprocessing's fork server would run the user's main script again, torch and all.
"""

import ctypes
import gc
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import recv_handle, send_handle
from typing import Any

from streams.messages import BadRecord

ANSWER_TIMEOUT_S = 120
_PR_SET_PDEATHSIG = 1
# A supervisor may signal every process of a service. Stopping is the parent's decision.
_PROGRAM = """
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sys.path[:] = sys.argv[2:]
from streams.forking import serve
serve(int(sys.argv[1]))
"""


class PoolError(OSError):
    """The pool cannot run. No item is to blame."""


class Unexplained(BadRecord):
    """An item crashed the function or its process. It is to blame only if a good item passes."""


class ForkServer:
    """The parent's end. Safe to call from several threads."""

    def __init__(self, function: Callable[[Any], object], warm_up: Sequence[Any]) -> None:
        self._lock = threading.Lock()
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, str(theirs.fileno()), *map(str, sys.path)],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # Parsers print what they choke on.
                start_new_session=True,
                env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            )
        try:
            self._ask((function, warm_up))
        except BaseException:
            self._end()
            raise

    def fork(self) -> tuple[int, Connection]:
        """A new worker's id, and a pipe that takes lists of items and gives a result for each."""
        ours, theirs = Pipe()
        with theirs:
            return self._ask("fork", theirs), ours

    def kill(self, pid: int) -> str:
        """Ends a worker, and says how it ended."""
        return _ending(self._ask(pid))

    def close(self) -> None:
        """Ends every worker, so that the work in hand fails at once."""
        with suppress(PoolError):
            self._ask("close")
        with self._lock:
            self._end()

    def _end(self) -> None:
        self._process.kill()
        self._process.wait()
        self._pipe.close()

    def _ask(self, request: object, pipe: Connection | None = None) -> Any:
        with self._lock:
            try:
                self._pipe.send(request)
                if pipe:
                    send_handle(self._pipe, pipe.fileno(), self._process.pid)
                if not self._pipe.poll(ANSWER_TIMEOUT_S):
                    raise TimeoutError
                answer = self._pipe.recv()
            except TimeoutError:
                self._end()  # Its late answer must not stand for another request's.
                raise PoolError(f"the worker processes gave no answer in {ANSWER_TIMEOUT_S} s") from None
            except (EOFError, OSError):
                self._end()
                ending = _ending(self._process.returncode)
                raise PoolError(f"the worker processes were stopped, or could not start ({ending})") from None
        if isinstance(answer, PoolError):
            raise answer
        return answer


def _ending(status: int) -> str:
    return f"exit status {status}" if status >= 0 else signal.strsignal(-status) or f"signal {-status}"


def serve(descriptor: int) -> None:
    """The server's whole life. It ends when it is told to, or when its parent dies and the pipe closes."""
    parent = Connection(descriptor)
    try:
        function, warm_up = parent.recv()
        for item in warm_up:
            with suppress(BadRecord):  # A user's limits may refuse it.
                function(item)
    except Exception as error:
        parent.send(PoolError(f"a worker process could not start: {_cause(error)}"))
        return
    parent.send(None)
    gc.freeze()  # A collection would write to every object, and so copy the shared memory.
    workers = set()
    while (request := parent.recv()) != "close":
        if request == "fork":
            try:
                workers.add(pid := _fork(function, parent))
            except OSError as error:
                parent.send(PoolError(f"a worker process could not start: {_cause(error)}"))
            else:
                parent.send(pid)
        else:
            workers.remove(request)
            parent.send(_kill(request))
    parent.send(list(map(_kill, workers)))


def _fork(function: Callable[[Any], object], parent: Connection) -> int:
    with Connection(recv_handle(parent)) as pipe:
        if pid := os.fork():
            return pid
        try:
            parent.close()
            if sys.platform == "linux":  # A hung worker would never notice that its pipe has closed.
                ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            while True:
                for item in pipe.recv():
                    pipe.send(_apply(function, item))
        finally:
            os._exit(1)


def _kill(pid: int) -> int:
    os.kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _apply(function: Callable[[Any], object], item: object) -> object:
    try:
        return function(item)
    except BadRecord as error:
        return error
    except ImportError as error:
        return PoolError(f"a worker process cannot import what it needs: {error}")
    except Exception as error:
        if isinstance(error, OSError) and error.errno:  # A system call failed, and no item asks for one.
            return PoolError(f"a worker process failed: {error.strerror}")
        return Unexplained(f"processing failed with {type(error).__name__}")  # Its message may quote the record.


def _cause(error: Exception) -> str:
    """Only for an error that no item has caused."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return "out of memory" if isinstance(error, MemoryError) else f"{type(error).__name__}: {error}"
