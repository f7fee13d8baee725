"""The file end of a pipeline: records in, one result each out, and an interrupted run goes on where it stopped."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from streams.batches import BATCH_RECORDS, BatchHandler, in_batches, message_size
from streams.files.folders import find_files
from streams.files.locations import AnyPath, path_text
from streams.files.writers import Output
from streams.messages import Result

JOURNAL_FORMAT = 1


@dataclass
class Tally:
    """What a run has done so far. It is read from other threads, for the progress bar."""

    actions: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    problems: dict[str, str] = field(default_factory=dict)
    """For each input whose shard is not finished, why."""
    records: int = 0
    resumed: int = 0
    """How many of the records an earlier run had finished."""
    bytes_read: int = 0
    bytes_total: int | None = None

    def on_read(self, size: int) -> None:
        self.bytes_read += size

    def skipped_lines(self) -> list[str]:
        return [f"Skipped {count:,} {reason}" for reason, count in self.skipped.most_common()]

    def problem_lines(self) -> list[str]:
        return [f"Not finished: {path}: {cause}" for path, cause in self.problems.items()]

    @property
    def exit_status(self) -> int:
        return 1 if self.actions["error"] else 0


def survey(files: Iterable[AnyPath], tally: Tally, *identity: object) -> str | None:
    """Sets the tally's total, and returns a key that changes with the files or with `identity`.

    Returns None if an input is a pipe: nothing says that it will bring the same records again.
    """
    digest = hashlib.sha256(json.dumps([JOURNAL_FORMAT, *identity], default=str).encode())
    total, repeatable = 0, True
    for file in find_files(files):
        if file.size is not None:
            total += file.size
            digest.update(json.dumps([path_text(file), file.size, file.version]).encode())
        else:
            repeatable = False
    tally.bytes_total = total if repeatable else None
    return digest.hexdigest() if repeatable else None


def run(
    items: Iterable[Any],
    handler: BatchHandler,
    output: Output,
    tally: Tally,
    *,
    observers: Sequence[Callable[[bytes], object]] = (),
    size: Callable[[Any], int] = message_size,
    batch_records: int = BATCH_RECORDS,
) -> None:
    """Writes one result for each item. The tally and the observers see every result, an earlier run's included."""

    def count(results: Iterable[Result]) -> None:
        for result in results:
            tally.records += 1
            tally.actions[result.action] += 1
            for observe in observers:
                observe(result.value)

    count(output.earlier())
    tally.resumed = tally.records
    remaining = islice(items, tally.resumed, None)
    with closing(in_batches(remaining, handler, size=size, batch_records=batch_records)) as batches:
        for results in batches:
            output.write(results)
            count(results)
