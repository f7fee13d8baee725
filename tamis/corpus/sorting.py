"""The whole pages job as one call, whether it writes one file or a folder of shards."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Discriminator, TypeAdapter

from tamis.installation import check_packages
from tamis.pages import PageFileSettings, run_pages

if TYPE_CHECKING:
    from policies.pages.verdict import Verdict
    from streams.files.locations import AnyPath
    from streams.files.pipeline import Tally
    from streams.messages import DeadLetter
    from tamis.pages import PageInput


def sort_pages(
    inputs: PageInput | Iterable[PageInput],
    output: AnyPath | None = None,
    report: AnyPath | None = None,
    **settings: Any,
) -> Sequence[Verdict | DeadLetter]:
    """Does what `tamis pages` does, and returns one Verdict or DeadLetter for each page, in order.

    `inputs` is a file, a folder, a glob, a URL or a page as a dict, or any number of these. `settings` are the
    command's flags, such as `model="starter"`. With `output`, the results stay on disk and are read as they are asked
    for. If it is a folder, they include those of the shards that were finished already. Warnings count the files and
    WARC records that were skipped, and name the inputs that were not finished and the questions that have no answer.
    """
    check_packages("model_runtime", "policies")
    from policies.pages.verdict import Verdict
    from streams.files.spool import Spool
    from streams.messages import DeadLetter

    result: TypeAdapter[Verdict | DeadLetter] = TypeAdapter(Annotated[Verdict | DeadLetter, Discriminator("action")])
    results = Spool(result.validate_json)
    settings |= {"output": output, "report": report}
    tally = run_job(inputs, PageFileSettings(**settings), observers=[results.add], quiet=True)
    if notes := [*tally.skipped_lines(), *tally.problem_lines()]:
        warnings.warn(". ".join(notes), stacklevel=2)
    return results if output else list(results)


def run_job(
    inputs: PageInput | Iterable[PageInput],
    settings: PageFileSettings,
    *,
    observers: Sequence[Callable[[bytes], object]] = (),
    quiet: bool = False,
) -> Tally:
    if settings.ray_actors and not settings.ray:
        raise ValueError("--ray-actors needs --ray: give local, auto or a cluster's address")
    if not _writes_shards(settings):
        return run_pages(inputs, settings, observers=observers, quiet=quiet)
    from streams.pages.readers import split_inputs
    from tamis.corpus.sharding import run_shards

    inputs, paths = split_inputs(inputs)
    if inputs != paths:
        raise ValueError("a shard is the output of one input file: give files, or give the output a file name")
    return run_shards(paths, settings, observers=observers, quiet=quiet)


def _writes_shards(settings: PageFileSettings) -> bool:
    """A flag for shards makes a folder of a name with no extension, since pathlib drops the slash at its end."""
    from streams.files.folders import is_folder
    from streams.files.locations import suffix
    from streams.files.writers import is_stdout

    output = settings.output or "-"
    if output.endswith("/") or is_folder(output):
        return True
    repeats_extension = output.lower().endswith(f".{settings.output_format}")
    if not (settings.ray or (settings.output_format and not repeats_extension)):
        return False
    if is_stdout(output) or suffix(output):
        raise ValueError(f"{'--ray' if settings.ray else '--output-format'} is for shards: give -o FOLDER/")
    return True
