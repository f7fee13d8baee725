"""The job of `tamis decide --policy`: any policy over JSON records or image files."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson
from pydantic import Field

from tamis import models
from tamis.installation import check_packages
from tamis.notices import Say, UnseenImages, check_questions, to_stderr
from tamis.settings import ImageSettings, Location

if TYPE_CHECKING:
    from policies.json.records import JsonVerdict
    from streams.batches import BatchHandler
    from streams.files.folders import InputFile
    from streams.files.locations import AnyPath
    from streams.files.pipeline import Tally
    from streams.messages import DeadLetter

BATCH_RECORDS = 256
BATCH_IMAGES = 16


class DecideSettings(ImageSettings):
    policy: Path | None = Field(
        None, description="Read image files, or any JSON records, in place of requests, and give verdicts."
    )
    output: Location | None = Field(
        None, description="Write here: .jsonl, .jsonl.gz, .jsonl.zst or, for verdicts, .parquet."
    )
    report: Location | None = Field(
        None, description="With --policy: write a self-contained HTML report, with thumbnails of image files."
    )


def apply_policy(
    policy: str | os.PathLike[str],
    inputs: AnyPath | Iterable[AnyPath],
    output: AnyPath | None = None,
    report: AnyPath | None = None,
    **settings: Any,
) -> Sequence[JsonVerdict | DeadLetter]:
    """Does what `tamis decide --policy` does, and returns a verdict or a DeadLetter for each image or record, in order.

    `inputs` are image files, folders or globs of them, or else files of JSON records. `settings` are the command's
    flags, such as `model="flash"`. With `output`, the results stay on disk and are read as they are asked for.
    """
    check_packages("model_runtime", "policies")
    from streams.files.spool import Spool

    results = Spool(_parse_result)
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    settings |= {"policy": policy, "output": output, "report": report}
    tally = run_records(paths, DecideSettings(**settings), observers=[results.add], quiet=True)
    if notes := tally.skipped_lines():
        warnings.warn(". ".join(notes), stacklevel=2)
    return results if output else list(results)


def run_records(
    inputs: Sequence[AnyPath],
    settings: DecideSettings,
    *,
    observers: Sequence[Callable[[bytes], object]] = (),
    quiet: bool = False,
) -> Tally:
    """A quiet run prints nothing, and gives its notices as warnings."""
    from policies.json.image_files import ImageHandler, read_image_file
    from policies.json.records import MAX_RECORD_BYTES, JsonHandler, JsonVerdict
    from policies.loading import policy_for
    from streams.files import pipeline
    from streams.files.lines import read_lines
    from streams.files.writers import NOWHERE, check_outputs
    from streams.messages import DeadLetter
    from tamis.runs import open_run, run_key

    assert settings.policy
    policy, tally, unseen = policy_for("json", settings.policy), pipeline.Tally(), UnseenImages()
    files, are_images = _find_inputs(inputs, tally)
    target = settings.output or (NOWHERE if quiet else None)
    read: list[AnyPath] = [*files, settings.policy]
    check_outputs([target, *filter(None, [settings.report])], read)
    model = models.load_model(settings)
    items: Iterable[Any]
    handler: BatchHandler
    if are_images:
        handler = ImageHandler(policy, model)
        items = (read_image_file(file, tally.on_read) for file in files)
        noun, batch_records = "images", BATCH_IMAGES
    else:
        handler = JsonHandler(policy, model, sight=settings.sight(model))
        items = (line for file in files for line in read_lines(file, MAX_RECORD_BYTES, tally.on_read))
        noun, batch_records = "records", BATCH_RECORDS
    say: Say = warnings.warn if quiet else to_stderr
    check_questions(policy, model, say)
    observers = [*observers, unseen.add]
    if settings.report:
        from policies.json.report import RecordReport  # It imports Jinja.

        report = RecordReport(policy, files if are_images else ())
        observers.append(report.add)
    key = run_key(settings, read, tally, model.name)
    with open_run(target, key, tally, None if quiet else noun, [JsonVerdict, DeadLetter]) as output:
        pipeline.run(items, handler, output, tally, observers=observers, batch_records=batch_records)
        if settings.report:  # Before the journal goes, so that a failure here loses no work.
            report.write(settings.report, tally.skipped)
    unseen.tell(say)
    return tally


def _find_inputs(inputs: Sequence[AnyPath], tally: Tally) -> tuple[list[InputFile], bool]:
    """The files to read, and whether they are images. A folder stands for its images."""
    from policies.json.image_files import is_image_file
    from streams.files.folders import check_inputs, find_files
    from streams.files.locations import path_text

    check_inputs(inputs)
    images, records = [], []
    for file in find_files(inputs):
        if is_image_file(file):
            images.append(file)
        elif file.named:
            records.append(file)
        else:
            tally.skipped["files that are not images"] += 1
    if images and records:
        raise ValueError(f"{path_text(records[0])} is not an image: give either images or files of JSON records")
    if not (images or records):
        raise ValueError("no image file was found. To read JSON records, name their files")
    return images or records, bool(images)


def _parse_result(line: bytes) -> JsonVerdict | DeadLetter:
    from policies.json.records import JsonVerdict
    from streams.messages import DeadLetter

    return (DeadLetter if orjson.loads(line)["action"] == "error" else JsonVerdict).model_validate_json(line)
