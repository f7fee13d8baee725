from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tamis.cli import command
from tamis.records import BATCH_RECORDS, DecideSettings, run_records
from tamis.settings import ModelSettings

if TYPE_CHECKING:
    from streams.files.pipeline import Tally

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")


@command("decide")
def decide(
    settings: DecideSettings,
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT",
            help="A file with one request a line, or - for stdin. With --policy: files of records, or images and "
            "folders of them.",
        ),
    ],
) -> int:
    """Answer Decisions API requests, or run a policy over images or any JSON records: one result for each."""
    if settings.policy:
        return run_policy(inputs, settings).exit_status
    from streams.files.folders import is_folder

    if settings.report or len(inputs) > 1 or is_folder(inputs[0]) or inputs[0].lower().endswith(_IMAGE_SUFFIXES):
        raise ValueError("images, several files and --report need --policy. Without it, give one file of requests")
    return run_requests(inputs[0], settings, settings.output).exit_status


def run_requests(path: str, settings: ModelSettings, target: str | Path | None) -> "Tally":
    from streams.files import pipeline
    from streams.files.folders import check_inputs
    from streams.files.lines import read_lines
    from streams.files.writers import check_outputs
    from streams.messages import DeadLetter
    from tamis.models import load_model
    from tamis.requests import MAX_REQUEST_BYTES, Unread, answer_lines
    from tamis.runs import open_run, run_key

    check_inputs([path])
    check_outputs([target], [path])
    model, tally = load_model(settings), pipeline.Tally()
    key = run_key(settings, [path], tally, model.name)
    lines = (
        Unread(line.reasons[0], line.source) if isinstance(line, DeadLetter) else line
        for line in read_lines(path, MAX_REQUEST_BYTES, tally.on_read)
    )
    with open_run(target, key, tally, "requests") as output:
        pipeline.run(lines, partial(answer_lines, model), output, tally, batch_records=BATCH_RECORDS)
    return tally


def run_policy(inputs: list[str], settings: DecideSettings) -> "Tally":
    from policies.loading import load_policy
    from tamis.pages import PageFileSettings, run_pages

    assert settings.policy
    kind = load_policy(settings.policy).records
    if kind == "pages":
        return run_pages(inputs, PageFileSettings.model_validate(dict(settings)))
    if kind != "json":
        raise ValueError(f"{settings.policy} is for {kind}, which has its own command: see tamis --help")
    return run_records(inputs, settings)
