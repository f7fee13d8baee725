"""Writes shards on Ray: one actor for each GPU or group of cores, each with the model loaded once.

Ray places the actors, and restarts one whose process or node has died. Its tasks go back into the queue: Ray's own
retries would be used up in the seconds before it declares a node dead.
"""

import os
import threading
from collections.abc import Generator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import ActorUnavailableError, RayError, RayTaskError

from model_runtime.hosted import is_hosted
from model_runtime.protocol import ModelError
from model_runtime.student.folder import is_student
from policies.pages import load_page_policy
from streams.files.locations import path_text
from streams.files.pipeline import Tally
from streams.files.shards import ShardFolder
from tamis.corpus.placement import ATTEMPTS, TASKS_PER_ACTOR, TaskQueue, plan_actors
from tamis.corpus.shard_writer import LocalWriter, Outcome, Shard, failed
from tamis.notices import Say
from tamis.pages import PageFileSettings, open_sorter

PATIENCE_S = 120
_NOT_STARTED = "a Ray actor could not start (every node needs the same Tamis, and memory for the model)"


@ray.remote(max_restarts=-1)
class ShardActor:
    """Each call brings the policy, in a list so that Ray leaves it in its store until it is needed.

    Ray does not promise a restarted actor the large arguments of its constructor.
    """

    def __init__(self, settings: PageFileSettings, working_folder: str) -> None:
        with suppress(OSError):
            os.chdir(working_folder)  # Relative paths mean what they mean to the command.
        self._settings = settings
        self._notices: list[str] = []
        self._writer: LocalWriter | None = None
        self._loading = threading.Lock()
        self._open = ExitStack()

    @ray.method(max_task_retries=-1)
    def ping(self) -> None:
        """Returns once the actor runs, however long Ray takes to start it again."""

    @ray.method(max_task_retries=ATTEMPTS - 1)
    def describe(self, policy: list[ray.ObjectRef]) -> tuple[dict[str, Any], list[str]]:
        return self._loaded(policy).made_with, self._notices

    def write(self, policy: list[ray.ObjectRef], shards: list[Shard]) -> list[Outcome]:
        writer = self._loaded(policy)
        _check_folder(writer.folder, writer.made_with)
        return list(writer.write(shards, Tally()))

    def _loaded(self, policy: list[ray.ObjectRef]) -> LocalWriter:
        with self._loading:
            if not self._writer:
                sorter = open_sorter(self._settings, say=self._notices.append, policy=ray.get(policy[0]))
                self._writer = LocalWriter(self._open.enter_context(sorter), self._settings)
            return self._writer


def _check_folder(folder: ShardFolder, made_with: dict[str, Any]) -> None:
    node = f"the Ray node {ray.util.get_node_ip_address()}"
    if not (job := folder.job()):
        raise ValueError(f"{node} does not see {path_text(folder.path)}: write to a bucket, or to a shared disk")
    if job.made_with != made_with:
        raise ValueError(f"{node} loaded {made_with['model']}, and not what the other nodes did: give --model")


class RayWriter:
    """Starts the actors, and waits for the first of them to say which model it has loaded."""

    def __init__(self, settings: PageFileSettings, inputs: int, say: Say) -> None:
        self._say = say
        self.policy = load_page_policy(settings.policy)
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        layout = plan_actors(nodes, _wants_gpu(settings), settings.workers)
        self._layout = layout._replace(actors=min(inputs, settings.ray_actors or layout.actors))
        self._shared_policy = [ray.put(self.policy)]
        arguments = settings.model_copy(update={"workers": layout.cores}), str(Path.cwd())
        options = {"num_cpus": layout.cores, "num_gpus": layout.gpus, "max_concurrency": TASKS_PER_ACTOR}
        actor_class = ShardActor.options(**options)  # type: ignore[attr-defined]
        self._actors = [actor_class.remote(*arguments) for _ in range(self._layout.actors)]
        self._starting = {actor.describe.remote(self._shared_policy): actor for actor in self._actors}
        try:
            self.made_with, notices = _started(self._wait(list(self._starting)))
        except BaseException:
            self.close()
            raise
        for notice in notices:
            say(notice)

    def write(self, shards: Sequence[Shard], progress: Tally) -> Generator[Outcome, None, None]:
        queue = TaskQueue(shards, self._layout.actors)
        running: dict[ray.ObjectRef, tuple[Any, list[Shard]]] = {}
        while queue.waiting or running:
            done = self._wait([*running, *self._starting])
            if done in self._starting:
                actor = self._starting.pop(done)
                if _is_unavailable(done):
                    self._await_restart(actor)
            else:
                actor, task = running.pop(done)
                if (outcomes := _outcomes(done)) is None:
                    self._await_restart(actor)
                    cause = f"its Ray actor died in each of {ATTEMPTS} attempts"
                    outcomes = [failed(shard, cause) for shard in queue.retry(task)]
                for outcome in outcomes:
                    progress.records += sum(outcome.record.actions.values())
                    progress.on_read(outcome.shard.input.size or 0)
                    yield outcome
            if actor not in self._starting.values():
                for task in queue.take([task for owner, task in running.values() if owner is actor]):
                    running[actor.write.remote(self._shared_policy, task)] = actor, task
            if not queue.waiting:
                busy = {owner for owner, _ in running.values()}
                self._release([actor for actor in self._actors if actor not in busy])

    def summary(self) -> list[str]:
        actors, cores, gpus = self._layout
        size = f"{cores} core{'s' if cores > 1 else ''}{' and a GPU' if gpus else ''}"
        return [f"Ray ran {self.made_with['model']} on {actors:,} actor{'s' if actors > 1 else ''} of {size}."]

    def close(self) -> None:
        self._release(self._actors)

    def _await_restart(self, actor: Any) -> None:
        if actor not in self._starting.values():
            self._starting[actor.ping.remote()] = actor

    def _release(self, actors: list[Any]) -> None:
        """Their cores are where Ray restarts an actor whose node has died, if the cluster has no others."""
        for actor in actors:
            ray.kill(actor)
        self._actors = [actor for actor in self._actors if actor not in actors]
        self._starting = {start: actor for start, actor in self._starting.items() if actor not in actors}

    def _wait(self, pending: list[ray.ObjectRef]) -> ray.ObjectRef:
        done, _ = ray.wait(pending, timeout=PATIENCE_S)
        if not done and len(self._starting) == len(self._actors):
            self._say("No actor is ready yet: the model may be loading, or `ray status` shows that no node has room.")
        return (done or ray.wait(pending)[0])[0]


def _wants_gpu(settings: PageFileSettings) -> bool:
    model = settings.model or "flash"
    return not (settings.device == "cpu" or model == "starter" or is_hosted(model) or is_student(Path(model)))


def _get(result: ray.ObjectRef) -> Any:
    """An actor's exception is raised as a plain run would raise it."""
    try:
        return ray.get(result)
    except RayTaskError as error:
        if isinstance(error.cause, OSError | ValueError | ModelError):
            raise error.cause from None
        raise


def _started(description: ray.ObjectRef) -> tuple[dict[str, Any], list[str]]:
    try:
        return _get(description)
    except RayError as error:
        raise ValueError(f"{_NOT_STARTED}: {error}") from None


def _is_unavailable(start: ray.ObjectRef) -> bool:
    """A node that is lost while it loads the model does not end the run."""
    try:
        _get(start)
    except ActorUnavailableError:
        return True
    except RayError as error:
        raise ValueError(f"{_NOT_STARTED}: {error}") from None
    return False


def _outcomes(result: ray.ObjectRef) -> list[Outcome] | None:
    """None if the actor died."""
    try:
        return _get(result)
    except RayTaskError:
        raise
    except RayError:
        return None
