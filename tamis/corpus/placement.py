"""How a cluster is divided into actors, and the shards into tasks."""

import math
from collections import Counter, deque
from collections.abc import Sequence
from typing import NamedTuple

from tamis.corpus.shard_writer import Shard

MAX_GROUP_CORES = 8
TASK_BYTES = 32 << 20
TASK_FILES = 256
TASKS_PER_ACTOR = 2
"""One task starts while the other ends, so that the model has work all the time."""
ATTEMPTS = 4


class Layout(NamedTuple):
    actors: int
    cores: int
    gpus: int


def plan_actors(nodes: Sequence[dict[str, float]], wants_gpu: bool, cores: int | None) -> Layout:
    """`nodes` are their resources. All actors have one size, so that any node can take over from one that dies."""
    with_cores = [node for node in nodes if node.get("CPU", 0) >= 1]
    with_gpus = [node for node in with_cores if node.get("GPU", 0) >= 1]
    if not with_cores:
        raise ValueError("the Ray cluster has no node with a CPU: wait for its workers to start")
    if wants_gpu and with_gpus:
        cores = cores or max(1, min(int(node["CPU"] // node["GPU"]) for node in with_gpus))
        layout = Layout(sum(int(min(node["GPU"], node["CPU"] // cores)) for node in with_gpus), cores, 1)
    else:
        smallest = min(int(node["CPU"]) for node in with_cores)
        cores = cores or smallest // math.ceil(smallest / MAX_GROUP_CORES)
        layout = Layout(sum(int(node["CPU"] // cores) for node in with_cores), cores, 0)
    if not layout.actors:
        raise ValueError(f"no node of the Ray cluster has the {cores} cores that --workers asks for each actor")
    return layout


def group_into_tasks(shards: Sequence[Shard], actors: int) -> list[list[Shard]]:
    """Small files share a task. The largest go first, so that no actor starts a long one when the others are done."""
    most_files = max(1, min(TASK_FILES, len(shards) // (4 * actors)))
    tasks: list[list[Shard]] = []
    size = 0
    for shard in sorted(shards, key=lambda shard: shard.input.size or 0, reverse=True):
        if not tasks or size >= TASK_BYTES or len(tasks[-1]) == most_files:
            tasks.append([])
            size = 0
        tasks[-1].append(shard)
        size += shard.input.size or 0
    return tasks


class TaskQueue:
    """The files of a dead actor are tried again one at a time, so that one which kills actors takes no other along."""

    def __init__(self, shards: Sequence[Shard], actors: int) -> None:
        self.waiting = deque(group_into_tasks(shards, actors))
        self._actors = actors
        self._deaths: Counter[Shard] = Counter()

    def take(self, in_hand: list[list[Shard]]) -> list[list[Shard]]:
        """The next tasks of an actor that has these already."""
        tasks = list(in_hand)
        while self.waiting and (not tasks or self._may_join(tasks)):
            tasks.append(self.waiting.popleft())
        return tasks[len(in_hand) :]

    def retry(self, task: list[Shard]) -> list[Shard]:
        """Gives the shards that have had all their attempts."""
        self._deaths.update(task)
        self.waiting.extendleft([shard] for shard in task if self._deaths[shard] < ATTEMPTS)
        return [shard for shard in task if self._deaths[shard] == ATTEMPTS]

    def _may_join(self, tasks: list[list[Shard]]) -> bool:
        """The last tasks go one to an actor, so that none waits behind another while an actor is idle."""
        has_retry = any(self._deaths[task[0]] for task in [*tasks, self.waiting[0]])
        return len(tasks) < TASKS_PER_ACTOR and len(self.waiting) > self._actors and not has_retry
