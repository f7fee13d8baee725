"""What every run from files to a file shares: the progress bar, and an output that an interrupted run goes on with."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib.metadata import version

from pydantic import BaseModel

from streams.files.folders import examine
from streams.files.inputs import AnyPath, path_text
from streams.files.pipeline import Tally, survey
from streams.files.progress import show_progress
from streams.files.writers import Journal, Output, open_output
from tamis.settings import Settings

# A run may be resumed under other values of these, since no result depends on them.
_PACE_ONLY = {"output", "report", "write_labels", "workers", "cache_size", "state_cache_bytes", "batch_tokens"}
_PACE_ONLY |= {"model_api_key", "model_concurrency", "model_timeout_s"}


def run_key(settings: Settings, inputs: Iterable[AnyPath], tally: Tally, *names: str) -> str | None:
    """What an interrupted run must share with this one to be kept. `names` are those of the policy and the models."""
    return survey(inputs, tally, version("tamis"), settings.model_dump(exclude=_PACE_ONLY), *names)


@contextmanager
def open_run(
    target: AnyPath | None, key: str | None, tally: Tally, noun: str | None, records: Sequence[type[BaseModel]] = ()
) -> Iterator[Output]:
    """`noun` is what the bar and the summary count. Without one, nothing is shown."""
    with show_progress(tally, noun, target) if noun else nullcontext(), open_output(target, key, records) as output:
        yield output


def check_results(target: AnyPath | None, output: Output, tally: Tally, noun: str) -> None:
    """A failed export leaves an empty input, which must not cost the results of the last good one."""
    if target and isinstance(output, Journal) and not tally.records and examine(target).size:
        cause = ". ".join([f"the inputs hold no {noun}", *tally.skipped_lines()])
        raise ValueError(f"{path_text(target)} was left as it is: {cause}")
