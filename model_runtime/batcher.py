"""Joins many callers' single requests into batches, so that they share a device and no caller fails another."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Generic, Self, TypeVar

from model_runtime.protocol import ModelError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

QUIET_S = 0.01
"""While the model is busy, a small batch waits this long for one more request."""
RECHECK_S = 5
CLOSE_S = 3
OUTAGES = (ModelError, OSError)
"""Exceptions that are never an item's own fault, and whose messages quote none."""


class Blamed(Exception):
    """The handler raised `__cause__` on this item alone, twice, while it handled a good one."""


@dataclass(eq=False)
class _Job(Generic[Item, Outcome]):
    item: Item
    size: int
    future: Future[Outcome] = field(default_factory=Future)


class Batcher(Generic[Item, Outcome]):
    """An idle handler starts at once. Under load each lane takes an equal share of the work, within `batch_bytes`.

    Equal shares keep the lanes out of step: one lane's callers get their answers and ask again while the device works
    for another. `canary` makes a good item, new each time, or a cache would answer for a dead model.
    """

    def __init__(
        self,
        handler: Callable[[Sequence[Item]], Sequence[Outcome]],
        canary: Callable[[], Item],
        *,
        batch_bytes: int,
        lanes: int = 2,
    ) -> None:
        self.failure: str | None = None
        """Why a good item last failed, until one passes."""
        self._handler, self._canary, self._batch_bytes = handler, canary, batch_bytes
        self._waiting: deque[_Job[Item, Outcome]] = deque()
        self._waiting_bytes = 0
        self._running: list[tuple[float, int]] = []  # Each batch's start and size, oldest first.
        self._changed_at = 0.0
        self._closed = False
        self._changed = threading.Condition()
        self._lanes = [threading.Thread(target=self._work, name="batcher", daemon=True) for _ in range(lanes)]

    def __enter__(self) -> Self:
        for lane in self._lanes:
            lane.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closed = True
            for job in list(self._waiting):
                job.future.cancel()
            self._changed.notify_all()
        deadline = time.monotonic() + CLOSE_S  # A lane that is stuck in a driver never ends.
        for lane in self._lanes:
            lane.join(max(0, deadline - time.monotonic()))

    def submit(self, item: Item, size: int) -> Future[Outcome]:
        """The future may raise Blamed or one of OUTAGES. Cancelling it while it waits spares the handler."""
        job: _Job[Item, Outcome] = _Job(item, size)
        job.future.add_done_callback(lambda future: self._forget(future) if future.cancelled() else None)
        with self._changed:
            self._waiting.append(job)
            self._waiting_bytes += size
            self._changed_at = time.monotonic()
            if len(self._waiting) == 1 or self._delay() <= 0:  # Otherwise a lane is counting down, or none is free.
                self._changed.notify()
        return job.future

    def busy_s(self) -> float:
        """How long the oldest unfinished batch has run."""
        with self._changed:
            return time.monotonic() - self._running[0][0] if self._running else 0

    def check(self) -> None:
        """Run a good item, and record in `failure` how it went."""
        try:
            self._call([self._canary()])
        except Exception as error:
            self.failure = str(error) if isinstance(error, OUTAGES) else f"a good request caused {type(error).__name__}"
        else:
            self.failure = None

    def _forget(self, future: Future[Outcome]) -> None:
        with self._changed:
            if job := next((job for job in self._waiting if job.future is future), None):
                self._waiting.remove(job)
                self._waiting_bytes -= job.size

    def _work(self) -> None:
        while not self._closed:
            self._turn()

    def _turn(self) -> None:
        with self._changed:
            jobs = self._take()
            self._running.append(entry := (time.monotonic(), sum(job.size for job in jobs)))
        if jobs:
            self._run(jobs)
        elif self.failure and not self._closed:
            self.check()  # A load balancer sends an unhealthy server nothing that could show it has recovered.
        with self._changed:
            self._running.remove(entry)
            self._changed_at = time.monotonic()

    def _delay(self) -> float:
        """Waiting costs nothing while the device has work, and a batch as large as those in flight needs no more."""
        if not self._running or self._waiting_bytes >= min(self._batch_bytes, max(size for _, size in self._running)):
            return 0
        return self._changed_at + QUIET_S - time.monotonic()

    def _take(self) -> list[_Job[Item, Outcome]]:
        while not self._closed and (delay := self._delay() if self._waiting else RECHECK_S) > 0:
            if not self._changed.wait(delay) and self.failure and not (self._waiting or self._running):
                break
        share = (self._waiting_bytes + sum(size for _, size in self._running)) / len(self._lanes)
        room = min(self._batch_bytes, max(share, self._batch_bytes / 16))
        jobs: list[_Job[Item, Outcome]] = []
        while self._waiting and (not jobs or self._waiting[0].size <= 2 * room):
            job = self._waiting.popleft()
            self._waiting_bytes -= job.size
            if job.future.set_running_or_notify_cancel():
                jobs.append(job)
                room -= job.size
        if self._waiting:
            self._changed.notify()
        return jobs

    def _run(self, jobs: list[_Job[Item, Outcome]], tries: int = 2) -> None:
        """Halve a batch that raises, for as long as a good item passes."""
        try:
            outcomes = self._call([job.item for job in jobs])
        except Exception as error:
            problem = error
        else:
            for job, outcome in zip(jobs, outcomes, strict=True):
                job.future.set_result(outcome)
            if self.failure:
                self.check()
            return
        self.check()
        if failure := self.failure:
            for job in jobs:
                job.future.set_exception(ModelError(failure))
        elif half := len(jobs) // 2:
            self._run(jobs[:half])
            self._run(jobs[half:])
        elif tries > 1:
            self._run(jobs, tries - 1)
        else:
            blamed = Blamed()
            blamed.__cause__ = problem
            jobs[0].future.set_exception(problem if isinstance(problem, OUTAGES) else blamed)

    def _call(self, items: list[Item]) -> Sequence[Outcome]:
        outcomes = self._handler(items)
        if len(outcomes) != len(items):  # Every later caller would get its neighbour's answers.
            raise ModelError(f"{len(outcomes)} results came back for {len(items)} requests")
        return outcomes
