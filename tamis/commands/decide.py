from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import Field

from model_runtime.protocol import Model
from tamis.cli import command
from tamis.settings import Location, ModelSettings

if TYPE_CHECKING:
    from streams.files.pipeline import Tally

BATCH_REQUESTS = 256


class DecideSettings(ModelSettings):
    policy: Path | None = Field(None, description="Read any JSON records in place of requests, and give verdicts.")
    output: Location | None = Field(
        None, description="Write here: .jsonl, .jsonl.gz, .jsonl.zst or, for verdicts, .parquet."
    )


@command("decide")
def decide(
    settings: DecideSettings,
    requests: Annotated[
        str, typer.Argument(metavar="REQUESTS.jsonl", help="One request or record a line, or - for stdin.")
    ],
) -> int:
    """Answer Decisions API requests, or run a policy over any JSON records: one result for each line."""
    if settings.policy:
        return run_records(requests, settings, settings.output, settings.policy).exit_status
    return run_requests(requests, settings, settings.output).exit_status


def run_requests(path: str, settings: ModelSettings, target: str | Path | None) -> "Tally":
    from streams.files import pipeline
    from streams.files.lines import read_lines
    from streams.messages import DeadLetter
    from tamis.requests import MAX_REQUEST_BYTES, Unread, answer_lines
    from tamis.runs import open_run

    model, tally, key = _start([path], settings, target)
    lines = (
        Unread(line.reasons[0], line.source) if isinstance(line, DeadLetter) else line
        for line in read_lines(path, MAX_REQUEST_BYTES, tally.on_read)
    )
    with open_run(target, key, tally, "requests") as output:
        pipeline.run(lines, partial(answer_lines, model), output, tally, batch_records=BATCH_REQUESTS)
    return tally


def run_records(path: str, settings: ModelSettings, target: str | None, policy_path: Path) -> "Tally":
    from policies.json.records import MAX_RECORD_BYTES, JsonHandler, JsonVerdict
    from policies.loading import load_policy
    from streams.files import pipeline
    from streams.files.lines import read_lines
    from streams.messages import DeadLetter
    from tamis.notices import check_questions, to_stderr
    from tamis.pages import PageFileSettings, run_pages
    from tamis.runs import open_run

    policy = load_policy(policy_path)
    if policy.records == "pages":
        return run_pages(
            path, PageFileSettings.model_validate(dict(settings) | {"policy": policy_path, "output": target})
        )
    if policy.records != "json":
        raise ValueError(f"{policy_path} is for {policy.records}, which has its own command: see tamis --help")
    model, tally, key = _start([path, str(policy_path)], settings, target)
    handler = JsonHandler(policy, model)
    check_questions(policy, model, to_stderr)
    lines = read_lines(path, MAX_RECORD_BYTES, tally.on_read)
    with open_run(target, key, tally, "records", [JsonVerdict, DeadLetter]) as output:
        pipeline.run(lines, handler, output, tally, batch_records=BATCH_REQUESTS)
    return tally


def _start(paths: list[str], settings: ModelSettings, target: str | Path | None) -> tuple[Model, "Tally", str | None]:
    """The model, and the key under which an interrupted run of the same job left its results."""
    from streams.files.folders import check_inputs
    from streams.files.pipeline import Tally
    from streams.files.writers import check_outputs
    from tamis.models import load_model
    from tamis.runs import run_key

    check_inputs(paths)
    check_outputs([target], paths)
    model, tally = load_model(settings), Tally()
    return model, tally, run_key(settings, paths, tally, model.name)
