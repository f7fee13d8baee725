"""Sorts input files into their shards. It is the same code in a plain run and in an actor on Ray."""

import io
import tempfile
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any, NamedTuple, Protocol

from policies.pages.sorter import PageSorter, masked_if_dead
from policies.pages.verdict import Verdict
from policies.policy import Policy
from streams.batches import in_batches
from streams.files.folders import InputFile
from streams.files.inputs import FileFault, open_ahead
from streams.files.locations import join, path_text, suffix
from streams.files.pipeline import Tally
from streams.files.shards import ShardFolder, ShardRecord, shard_id
from streams.files.writers import convert, naming_full_disk, remove_file, write_whole
from streams.messages import DeadLetter, Message, Result
from streams.pages.fields import PageFormat
from streams.pages.readers import PageItem, item_size, read_file
from tamis.pages import PageFileSettings

PUBLISHERS = 8
"""Shards that are converted and uploaded at once, while the model goes on with later ones."""

_FOLDER_SETTINGS = {"extractor", "text_format", "mode", "dtype", "max_tokens"}


class Shard(NamedTuple):
    """One to be written."""

    input: InputFile
    name: str
    key: str
    replaces: bool
    """Whether an earlier run left something of it."""
    outdated_key: str | None = None
    """The key of that run's shard, if the input has changed since."""


class Outcome(NamedTuple):
    shard: Shard
    record: ShardRecord
    is_written: bool = True
    """False if reading failed for a reason outside the file. Then the folder is as it was."""


@dataclass
class _End:
    """Follows the pages of an input through the pipeline, with what reading it found."""

    shard: Shard
    skipped: Counter[str] = field(default_factory=Counter)
    damage: str | None = None
    failure: str | None = None


def failed(shard: Shard, cause: str) -> Outcome:
    record = ShardRecord(input=path_text(shard.input), key=shard.key, actions={"error": 1}, problem=cause)
    return Outcome(shard, record, is_written=False)


class Writer(Protocol):
    policy: Policy
    made_with: dict[str, Any]
    """What every shard of a folder must share."""

    def write(self, shards: Sequence[Shard], progress: Tally) -> Generator[Outcome, None, None]: ...

    def summary(self) -> list[str]: ...


class LocalWriter:
    def __init__(self, sorter: PageSorter, settings: PageFileSettings) -> None:
        assert settings.output
        self._sorter, self._format = sorter, settings.page_format()
        self.folder = ShardFolder(settings.output)
        self.policy = sorter.policy
        self.made_with: dict[str, Any] = {
            "policy": sorter.policy.id,
            "model": sorter.model.name,
            "output_format": settings.output_format or "jsonl",
            **settings.model_dump(include=_FOLDER_SETTINGS),
        }
        if settings.send_images:
            self.made_with["send_images"] = True
        if sorter.cascade:
            self.made_with["first"] = sorter.cascade.name
            self.made_with |= settings.model_dump(include={"first_error", "first_checked"})

    def write(self, shards: Sequence[Shard], progress: Tally) -> Generator[Outcome, None, None]:
        """All the inputs pass through one pipeline, so that batches stay full however small the files are."""
        files = zip(shards, open_ahead([shard.input for shard in shards], progress.on_read), strict=True)
        items = (item for shard, opened in files for item in _read(shard, opened, self._format))
        publishing: deque[Future[Outcome]] = deque()
        lines, actions = _scratch_file(), Counter[str]()
        with (
            ThreadPoolExecutor(PUBLISHERS) as publishers,
            closing(in_batches(items, partial(_sort, self._sorter), size=_size)) as batches,
        ):
            for batch in batches:
                for result in batch:
                    if isinstance(result, _End):
                        publishing.append(publishers.submit(_publish, result, lines, actions, self.folder))
                        lines, actions = _scratch_file(), Counter()
                    else:
                        with naming_full_disk(tempfile.gettempdir()):
                            lines.write(result.value + b"\n")
                        actions[result.action] += 1
                        progress.records += 1
                while publishing and (publishing[0].done() or len(publishing) > 8 * PUBLISHERS):
                    yield publishing.popleft().result()
            lines.close()
            while publishing:
                yield publishing.popleft().result()

    def summary(self) -> list[str]:
        return [self._sorter.cascade.summary()] if self._sorter.cascade else []


def _scratch_file() -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(max_size=1 << 20)


def _read(shard: Shard, opened: Future[io.BufferedReader], page_format: PageFormat) -> Iterator[PageItem | _End]:
    end, item = _End(shard), None
    try:
        with opened.result() as stored:
            for item in read_file(stored, shard.input, page_format, end.skipped):
                if isinstance(item, FileFault):
                    end.damage = end.damage or item.reasons[0]
                yield masked_if_dead(item)
    except OSError as error:
        end.failure = error.strerror or str(error)
    if isinstance(item, Message) and item.value.startswith(b"{") and not item.value.endswith(b"}"):
        end.damage = end.damage or "the file is cut short in its last record"
    yield end


def _size(item: Any) -> int:
    return 0 if isinstance(item, _End) else item_size(item)


def _sort(sorter: PageSorter, items: Sequence[Any]) -> list[Result | _End]:
    pages = [item for item in items if not isinstance(item, _End)]
    results = iter(sorter(pages) if pages else ())
    return [item if isinstance(item, _End) else next(results) for item in items]


def _publish(end: _End, lines: IO[bytes], actions: Counter[str], folder: ShardFolder) -> Outcome:
    """The old record goes first and the new one comes last, so that no kill leaves a record of another shard."""
    shard = end.shard
    path, size = join(folder.path, shard.name), None
    with lines:
        if end.failure:
            return failed(shard, end.failure)
        if shard.replaces:
            folder.remove_record(shard_id(shard.input))
        if actions:
            with write_whole(path) as local:
                convert(lines, local, suffix(shard.name), [Verdict, DeadLetter])
                size = local.stat().st_size
        elif shard.replaces:
            remove_file(path)
    record = ShardRecord(
        input=path_text(shard.input),
        key=shard.key,
        file=shard.name if actions else None,
        size=size,
        actions=actions,
        skipped=end.skipped,
        problem=end.damage,
    )
    folder.save_record(shard_id(shard.input), record)
    return Outcome(shard, record)
