"""The whole export. Verdicts are read twice: to sketch their pages and, with the duplicates known, to write them."""

import os
import shutil
import sys
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import track

from streams.files.inputs import open_input
from streams.files.locations import AnyPath, base_name, is_url, location
from streams.files.shards import Inventory, list_result_files, take_inventory
from streams.files.writers import is_stdout, naming_full_disk, open_output
from streams.pool import usable_cores
from streams.terminal import printable
from tamis.corpus.cluster import ray_cluster
from tamis.corpus.export.destination import check_destination, output_folder, part_target, remove_earlier_parts
from tamis.corpus.export.documents import Document, Part, Selection, export_part
from tamis.corpus.export.duplicates import Removed, find_duplicates
from tamis.corpus.export.pages import Survey
from tamis.corpus.export.settings import ExportSettings
from tamis.corpus.export.sketches import Sketches, sketch_file
from tamis.corpus.export.summary import ExportSummary
from tamis.corpus.export.workers import run_here, run_in_pool, run_on_ray
from tamis.evaluation.stored import is_pipe

Runner = Callable[[Callable[[Any], Iterable[Any]], Iterable[Any]], Iterator[Any]]


def export_pages(verdicts: AnyPath | Iterable[AnyPath], output: AnyPath, **settings: Any) -> ExportSummary:
    """Does what `tamis export` does. `settings` are its flags, such as `dedup="exact"`. Its remarks are warnings."""
    inputs = [verdicts] if isinstance(verdicts, str | os.PathLike) else list(verdicts)
    summary = run_export(inputs, ExportSettings(output=output, **settings), quiet=True)
    for warning in summary.warnings():
        warnings.warn(printable(warning), stacklevel=2)
    return summary


def run_export(inputs: Sequence[AnyPath], settings: ExportSettings, *, quiet: bool = False) -> ExportSummary:
    inventory = take_inventory(inputs)  # First, so that a shard which appears meanwhile is not taken for read.
    files = list_result_files(inputs)
    check_destination(settings, files)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="tamis-export-")))
        stack.enter_context(naming_full_disk(scratch.parent))
        run: Runner = run_here
        if settings.ray:
            files, settings = _for_other_nodes(files, settings)
            stack.enter_context(ray_cluster(settings.ray or ""))
            run = run_on_ray
        elif (processes := min(settings.workers or usable_cores(), len(files))) > 1:
            run = partial(run_in_pool, processes, scratch)
        files = [_saved(path, scratch / f"pipe-{n}") if is_pipe(path) else path for n, path in enumerate(files)]
        return _Export(files, settings, run, scratch, quiet).run(inventory)


class _Removals(NamedTuple):
    exact: int = 0
    near: int = 0
    repeated_ids: int = 0


class _Export:
    def __init__(self, files: list[str], settings: ExportSettings, run: Runner, scratch: Path, quiet: bool) -> None:
        self._files, self._settings, self._run, self._scratch = files, settings, run, scratch
        self._shows_progress = not quiet and sys.stderr.isatty() and not is_stdout(settings.output)

    def run(self, inventory: Inventory) -> ExportSummary:
        with ExitStack() as listing:  # The list of removed pages appears only after the export that it is about.
            removals = _Removals()
            selections: Iterable[Selection | None] = [None] * len(self._files)
            if self._settings.dedup != "none":
                removals, selections = self._deduplicate(listing)
            survey = self._write(selections)
        return ExportSummary(
            actions=dict(survey.actions.most_common()),
            written=survey.written,
            exact_duplicates=removals.exact,
            near_duplicates=removals.near,
            repeated_ids=removals.repeated_ids,
            text_formats=dict(survey.text_formats),
            unreadable=survey.unreadable,
            first_problem=survey.first_problem,
            inventory=inventory,
        )

    def _deduplicate(self, listing: ExitStack) -> tuple[_Removals, Iterator[Selection]]:
        surveys: list[Survey] = []
        copies_path = self._scratch / "copies"
        with (
            closing(self._sketches(surveys)) as sketches,  # An error must stop the workers too.
            find_duplicates(sketches, self._settings, self._scratch) as duplicates,
        ):
            with copies_path.open("wb") as file:
                file.writelines(batch.astype(np.uint32).tobytes() for batch in duplicates.copies())
            if self._settings.removed:
                output = listing.enter_context(open_output(self._settings.removed, None, [Removed]))
                output.file.writelines(duplicates.removed_lines())
                output.file.flush()
            removals = _Removals(**duplicates.counts(), repeated_ids=duplicates.repeated_ids())
        return removals, _selections(copies_path, surveys)

    def _sketches(self, surveys: list[Survey]) -> Generator[Sketches, None, None]:
        for result in self._run(partial(sketch_file, self._settings), self._progress(self._files, "Reading")):
            if isinstance(result, Survey):
                surveys.append(result)
            else:
                yield result

    def _write(self, selections: Iterable[Selection | None]) -> Survey:
        settings, total, written = self._settings, Survey(), set()
        folder = output_folder(settings)
        if folder and not is_url(folder):
            Path(location(folder)).mkdir(parents=True, exist_ok=True)
        targets = [folder and part_target(folder, number, settings) for number in range(len(self._files))]
        parts = map(Part, self._progress(self._files, "Writing"), selections, targets)
        with open_output(os.devnull if folder else settings.output, None, [Document]) as output:
            finished = iter(targets)
            for result in self._run(partial(export_part, settings), parts):
                if isinstance(result, bytes):
                    output.file.write(result)
                    continue
                total.add(result)
                if (target := next(finished)) and result.written:
                    written.add(base_name(target))
            output.file.flush()
            if not total.actions.keys() - {"error"}:  # Before an earlier export is replaced.
                cause = f" ({total.first_problem})" if total.unreadable else ""
                raise ValueError(printable(f"found no verdict of a page{cause}"))
        if folder:
            remove_earlier_parts(folder, written)
        return total

    def _progress(self, files: list[str], stage: str) -> Iterable[str]:
        return track(files, stage, console=Console(stderr=True), transient=True) if self._shows_progress else files


def _selections(copies_path: Path, surveys: list[Survey]) -> Iterator[Selection]:
    with copies_path.open("rb") as file:
        for survey in surveys:
            yield Selection(np.fromfile(file, np.uint32, survey.text_formats.total()), survey.checksum)


def _saved(pipe: str, copy: Path) -> str:
    with open_input(pipe) as source, copy.open("wb") as target:
        shutil.copyfileobj(source, target)
    return str(copy)


def _for_other_nodes(files: list[str], settings: ExportSettings) -> tuple[list[str], ExportSettings]:
    """Their working folder is not this one."""
    if any(map(is_pipe, files)):
        raise ValueError("--ray reads files that every node can reach, not a pipe")
    if (folder := output_folder(settings)) and not is_url(folder):
        settings = settings.model_copy(update={"output": f"{Path(location(folder)).absolute()}/"})
    return [path if is_url(path) else str(Path(location(path)).absolute()) for path in files], settings
