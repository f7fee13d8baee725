"""Runs a job for each file: in this process, in a pool of processes or on Ray. Results come in the files' order."""

import os
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from streams.messages import BadRecord
from streams.pool import ProcessPool

Item = TypeVar("Item")
Value = TypeVar("Value")
Job = Callable[[Item], Iterable[Value]]

DEADLINE_S = 14 * 86_400
"""The pool wants one, but a file may be of any size."""
FILES_AHEAD = 2
"""For each worker: one in hand, and one that is done and waits for its turn."""


def run_here(job: Job[Item, Value], items: Iterable[Item]) -> Iterator[Value]:
    for item in items:
        yield from job(item)


def run_in_pool(processes: int, scratch: Path, job: Job[Item, Value], items: Iterable[Item]) -> Iterator[Value]:
    """A file's results wait on disk, so that memory does not follow its size."""
    with (
        ThreadPoolExecutor(processes) as threads,
        ProcessPool(partial(_run_to_file, job), processes, DEADLINE_S) as pool,
    ):
        tasks = ((item, scratch / f"results-{number}") for number, item in enumerate(items))
        started = (threads.submit(pool.map, [task]) for task in tasks)
        for work in _ahead(started, FILES_AHEAD * processes):
            [result] = work.result()
            if isinstance(result, BadRecord):
                raise OSError(f"a worker process failed: {result}")
            if isinstance(result, Exception):
                raise result
            with result.open("rb") as file:
                while file.peek(1):
                    yield pickle.load(file)
            result.unlink()


def run_on_ray(job: Job[Item, Value], items: Iterable[Item]) -> Iterator[Value]:
    """On the cluster that this process is connected to. Ray runs a task again if its node is lost."""
    import ray

    task: Any = ray.remote(_run_to_list)
    cores = max(int(ray.cluster_resources().get("CPU", 0)), os.cpu_count() or 1)
    for reference in _ahead((task.remote(job, item) for item in items), FILES_AHEAD * cores):
        try:
            result = ray.get(reference)
        except ray.exceptions.RayError as error:
            raise OSError(f"a task on Ray failed: {error}") from None
        if isinstance(result, Exception):
            raise result
        yield from result


def _ahead(tasks: Iterable[Value], count: int) -> Iterator[Value]:
    """Takes so many tasks, which starts them, before it gives the first."""
    started: deque[Value] = deque()
    for task in tasks:
        started.append(task)
        if len(started) == count:
            yield started.popleft()
    yield from started


def _run_to_file(job: Job[Item, Value], task: tuple[Item, Path]) -> Path | Exception:
    """An error for the user is returned, since the pool would hide its cause."""
    item, path = task
    try:
        with path.open("wb") as file:
            for value in job(item):
                pickle.dump(value, file)
    except (ValueError, OSError) as error:
        return error
    return path


def _run_to_list(job: Job[Item, Value], item: Item) -> list[Value] | Exception:
    """An error for the user is returned, since Ray would add a traceback to its message."""
    try:
        return list(job(item))
    except (ValueError, OSError) as error:
        return error
