from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from tamis.agent_logs import LogPaths, LogSettings, open_logs
from tamis.cli import command
from tamis.notices import UnseenImages, check_questions, to_log, to_stderr
from tamis.settings import ImageSettings

if TYPE_CHECKING:
    from policies.agent_actions.handler import ActionHandler


class ActionSettings(ImageSettings):
    policy: Path | None = Field(None, description="A policy file. Default: the built-in one.")


class ActionFileSettings(ActionSettings, LogSettings):
    output: Path | None = Field(None, description="Write here: .jsonl, .jsonl.gz, .jsonl.zst or .parquet.")


@contextmanager
def open_handler(settings: ActionSettings, *, service: bool = False) -> Iterator["ActionHandler"]:
    from policies.agent_actions.handler import ActionHandler
    from policies.loading import policy_for
    from tamis.models import load_model

    policy, model = policy_for("agent-actions", settings.policy), load_model(settings, service=service)
    check_questions(policy, model, to_log if service else to_stderr)
    yield ActionHandler(policy, model, settings.sight(model))


@command("actions")
def actions(settings: ActionFileSettings, paths: LogPaths) -> int:
    """Ask the model about each event in agent logs: routine, review or alert."""
    from policies.agent_actions.handler import ActionVerdict
    from streams.files import pipeline
    from streams.files.writers import check_outputs
    from streams.messages import DeadLetter, Message
    from tamis.runs import open_run, run_key

    tally, unseen = pipeline.Tally(), UnseenImages()
    with open_logs(paths, settings) as logs:
        check_outputs([settings.output], [*logs.paths, *filter(None, [settings.policy])])

        def items() -> Iterator[Message | DeadLetter]:
            yield from (Message(event.to_json(), logs.source_of(event)) for event in logs.events())
            yield from logs.dead_letters()

        with open_handler(settings) as handler:
            key = run_key(settings, logs.paths, tally, handler.policy.id, handler.model.name)
            with open_run(settings.output, key, tally, "events", [ActionVerdict, DeadLetter]) as output:
                pipeline.run(items(), handler, output, tally, observers=[unseen.add])
    unseen.tell(to_stderr)
    return tally.exit_status
