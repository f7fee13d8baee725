import random
import string
from collections.abc import Iterator

from tamis.actions import ActionFileSettings, ActionSettings, open_handler, run_actions
from tamis.agent_logs import MAX_EVENT_BYTES, LogPaths, LogSettings, open_logs
from tamis.cli import command
from tamis.commands import submit, worker  # noqa: F401  They declare the groups.
from tamis.kafka import SubmitSettings, Unsent, WorkerSettings, run_submit, run_worker


class ActionWorkerSettings(ActionSettings, WorkerSettings):
    pass


class LogSubmitSettings(LogSettings, SubmitSettings):
    pass


@command("actions")
def actions(settings: ActionFileSettings, paths: LogPaths) -> int:
    """Ask the model about each event in agent logs: routine, review or alert."""
    return run_actions(paths, settings).exit_status


@command("worker agent-logs")
def work(settings: ActionWorkerSettings) -> None:
    """Give a verdict on each agent event in a topic, until SIGTERM."""
    from policies.agent_actions.kind import KIND

    handler, actions = open_handler(settings, service=True), [*KIND.actions, KIND.unchecked]
    run_worker(settings, handler, canary=_good_event, actions=actions, max_value_bytes=MAX_EVENT_BYTES)


@command("submit agent-logs")
def submit_events(settings: LogSubmitSettings, paths: LogPaths) -> int:
    """Put the events of agent logs on a topic, unmasked and keyed by session. What fails is listed."""
    from streams.kafka.submit import Submission

    unsent = Unsent()

    def submissions() -> Iterator[Submission]:
        with open_logs(paths, settings) as logs:
            for event in logs.events():
                yield Submission(event.to_json(), logs.source_of(event), event.session_id.encode() or None)
            for letter in logs.dead_letters():
                unsent(letter)

    return run_submit(settings, submissions(), unsent, MAX_EVENT_BYTES)


def _good_event() -> bytes:
    from streams.agents.events import Event

    name = "".join(random.choices(string.ascii_lowercase, k=12))
    return Event(event_type="command.exec", tool_name="bash", command=f"ls {name}").to_json()
