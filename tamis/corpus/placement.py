"""How a cluster is divided into actors, and the shards into tasks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tamis.corpus.shard_writer import Shard

MAX_GROUP_CORES = 8
TASK_BYTES = 32 << 20
TASK_FILES = 256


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
