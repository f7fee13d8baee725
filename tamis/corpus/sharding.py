"""`tamis pages -o FOLDER/`: finds the shards that are still to be written, has them written, and accounts for all."""

import hashlib
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import orjson

from policies.pages.report import PageReport
from policies.pages.sorter import masked_if_dead
from streams.files.folders import InputFile, check_inputs, find_files
from streams.files.listings import expand_listings
from streams.files.locations import STDIN, AnyPath, canonical, is_url, join, path_text
from streams.files.pipeline import Tally
from streams.files.progress import show_progress
from streams.files.shards import Job, ShardFolder, ShardRecord, Todo, shard_id, shard_name
from streams.files.writers import check_outputs, check_writable_folder
from streams.messages import DeadLetter, Message
from streams.pages.readers import is_unread_file
from streams.terminal import printable
from tamis.corpus.shard_writer import LocalWriter, Outcome, Shard, Writer
from tamis.notices import Say, to_stderr
from tamis.pages import PageFileSettings, open_sorter

Observer = Callable[[bytes], object]

_READING_SETTINGS = {"crawler", "field", "base64", "max_page_bytes", "deadline_s"}
"""These may differ within a folder. An input that is given again under other ones is read again."""


def run_shards(
    inputs: Sequence[AnyPath], settings: PageFileSettings, *, observers: Sequence[Observer] = (), quiet: bool = False
) -> Tally:
    """The tally, the observers and the report cover every input, also those whose shards an earlier run finished."""
    assert settings.output
    folder = ShardFolder(settings.output)
    check_writable_folder(folder.path)
    files = _input_files(inputs, folder, settings)
    if settings.report:
        check_outputs([settings.report], [*files.values(), *filter(None, [settings.policy])])
    tally, say = Tally(), warnings.warn if quiet else to_stderr
    with _open_writer(settings, len(files), say) as writer:
        _claim(folder, writer.made_with, settings.overwrite)
        finished, pending, others = _plan(files, folder, settings)
        tally.bytes_total = sum(shard.input.size or 0 for shard in pending)
        outcomes = dict(finished)
        run = hashlib.sha256(orjson.dumps(sorted(files))).hexdigest()[:16]
        folder.save_todo(run, _todo(pending))
        with nullcontext() if quiet else show_progress(tally, "pages", folder.path):
            with closing(writer.write(pending, tally)) as written:
                outcomes |= {shard_id(outcome.shard.input): outcome for outcome in written}
            folder.remove_partials(set(files))
            in_order = [outcomes[shard] for shard in files]
            folder.save_todo(run, _todo([outcome.shard for outcome in in_order if not outcome.is_written]))
            _count(in_order, tally)
    if not quiet:
        lines = [_shards_line(folder, in_order, len(finished), others), *tally.problem_lines(), *writer.summary()]
        print("\n".join(map(printable, lines)), file=sys.stderr)
    _check_something_was_read(in_order, tally)

    report = PageReport()
    observers = [*observers, report.add] if settings.report else observers
    for result in _results(in_order, folder) if observers else ():
        for observe in observers:
            observe(result)
    if settings.report:
        report.skipped.update(tally.skipped)
        report.write(settings.report, writer.policy)
    return tally


@contextmanager
def _open_writer(settings: PageFileSettings, inputs: int, say: Say) -> Iterator[Writer]:
    if settings.ray:
        from tamis.corpus.cluster import ray_cluster

        with ray_cluster(settings.ray):
            from tamis.corpus.actors import RayWriter  # It imports Ray, which has to wait for its environment.

            with closing(RayWriter(settings, inputs, say)) as writer:
                yield writer
    else:
        with open_sorter(settings, say=say) as sorter:
            yield LocalWriter(sorter, settings)


def _input_files(inputs: Sequence[AnyPath], folder: ShardFolder, settings: PageFileSettings) -> dict[str, InputFile]:
    """By `shard_id`, so a file that is given twice is read once. What this run writes is no input."""
    inputs = expand_listings(inputs, settings.prefix)
    check_inputs(inputs)
    inside = canonical(folder.path).rstrip("/") + "/"
    report = canonical(settings.report) if settings.report else None
    files: dict[str, InputFile] = {}
    for given in inputs:
        is_above = not f"{canonical(given)}/".startswith(inside)
        for file in find_files([given]):
            if file.path == STDIN or (not is_url(file) and Path(file.path).is_fifo()):
                raise ValueError("a pipe cannot be read again, so it has no shard: give files, or give -o a file name")
            place = canonical(file)
            is_output = folder.holds(file) or (place == report and not file.named)
            if not is_output and not (is_above and place.startswith(inside)):
                files.setdefault(shard_id(file), file)
    if not files:
        raise ValueError("no input could be read: no files were found")
    return files


def _claim(folder: ShardFolder, made_with: dict[str, Any], overwrite: bool) -> None:
    """A folder holds the shards of one policy and model. Days of work are not replaced for a mistyped flag."""
    job = folder.job()
    if job and job.made_with == made_with and not overwrite:
        return
    if folder.files() and not overwrite:
        if job:
            changes = [
                f"{name.replace('_', '-')} {job.made_with.get(name)} (now {made_with.get(name)})"
                for name in job.made_with | made_with
                if job.made_with.get(name) != made_with.get(name)
            ]
            cause = f"were made with {', '.join(changes)}"
        else:
            cause = "have lost their bookkeeping in .tamis/, so nothing says how they were made"
        advice = "write to another folder, or pass --overwrite to delete them all and start again"
        raise ValueError(printable(f"the shards in {path_text(folder.path)} {cause}: {advice}"))
    folder.clear()
    folder.save_job(Job(made_with=made_with))


def _plan(
    files: dict[str, InputFile], folder: ShardFolder, settings: PageFileSettings
) -> tuple[dict[str, Outcome], list[Shard], int]:
    """The shards that are finished, those to write, and how many in the folder are of other inputs."""
    records = folder.records()
    sizes = folder.sizes()
    reading = settings.model_dump(include=_READING_SETTINGS)
    finished, pending, names = {}, [], set()
    for identifier, file in files.items():
        name = shard_name(file, settings.output_format or "jsonl")
        names.add(name)
        key = hashlib.sha256(orjson.dumps([file.size, file.version, reading])).hexdigest()[:16]
        record = records.get(identifier)
        outdated_key = record.key if record and record.key != key and file.size is not None else None
        shard = Shard(file, name, key, replaces=record is not None or name in sizes, outdated_key=outdated_key)
        if record and _is_finished(shard, record, sizes):
            finished[identifier] = Outcome(shard, record)
        else:
            pending.append(shard)
    return finished, pending, len(sizes.keys() - names)


def _is_finished(shard: Shard, record: ShardRecord, sizes: dict[str, int | None]) -> bool:
    if shard.input.named and any(map(is_unread_file, record.skipped)):
        return False  # It was passed over in a folder, and now it is asked for.
    return record.key == shard.key and not record.problem and record.is_intact(sizes)


def _todo(shards: Sequence[Shard]) -> Todo:
    return Todo(
        inputs={shard_id(shard.input): path_text(shard.input) for shard in shards},
        outdated={shard_id(shard.input): shard.outdated_key for shard in shards if shard.outdated_key},
    )


def _count(outcomes: Iterable[Outcome], tally: Tally) -> None:
    for _, record, _ in outcomes:
        tally.actions.update(record.actions)
        tally.skipped.update(record.skipped)
        if record.problem:
            tally.problems[record.input] = record.problem
    tally.records = tally.actions.total()


def _shards_line(folder: ShardFolder, outcomes: Sequence[Outcome], earlier: int, others: int) -> str:
    unfinished = sum(1 for outcome in outcomes if outcome.record.problem)
    counts = {
        "finished now": len(outcomes) - earlier - unfinished,
        "skipped as already finished": earlier,
        "not finished": unfinished,
    }
    parts = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
    line = f"Shards in {path_text(folder.path)}: {parts}."
    return f"{line} The folder also holds {others:,} of other inputs." if others else line


def _check_something_was_read(outcomes: Sequence[Outcome], tally: Tally) -> None:
    """As in a run to one file. A WARC file with no page in it was read, and so was an empty file."""

    def was_read(record: ShardRecord) -> bool:
        if record.problem:
            return any(action != "error" for action in record.actions)
        return bool(record.actions) or not any(map(is_unread_file, record.skipped))

    if not any(was_read(outcome.record) for outcome in outcomes):
        causes = [*dict.fromkeys(tally.problems.values()), *tally.skipped_lines()]
        raise ValueError(printable(f"no input could be read: {'; '.join(causes[:5])}"))


def _results(outcomes: Iterable[Outcome], folder: ShardFolder) -> Iterator[bytes]:
    from tamis.evaluation.stored import read_messages

    for _, record, is_written in outcomes:
        if not is_written:
            letter = DeadLetter(id=record.input, reasons=[str(record.problem)], source={"path": record.input})
            yield masked_if_dead(letter).result().value
        elif record.file:
            for message in read_messages(join(folder.path, record.file)):
                yield message.value if isinstance(message, Message) else message.result().value
