"""Joins labels to verdicts, stored or new: the first step of `tamis eval` and of `tamis calibrate`."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from model_runtime.protocol import Model
from policies.json.records import MAX_RECORD_BYTES, JsonHandler
from policies.labels import BadLabel, LabelBook
from policies.loading import builtin_path, load_policy
from policies.pages.cascade import Cascade
from policies.pages.sorter import PageSorter
from policies.policy import Policy
from streams.batches import in_batches
from streams.files.folders import is_folder, list_files
from streams.files.lines import parse_line, read_lines
from streams.files.shards import ShardFolder
from streams.files.writers import check_outputs
from streams.messages import BadRecord, DeadLetter, Message
from streams.pages.readers import item_size, read_pages
from streams.terminal import printable
from tamis.evaluation.cases import Case, Coverage, join
from tamis.evaluation.flips import Sampler
from tamis.evaluation.settings import ScoringSettings
from tamis.evaluation.stored import open_verdicts, read_messages
from tamis.evaluation.training_records import TrainingRecords
from tamis.models import load_model, open_student

PEEKED_LINES = 20


class Gathered(NamedTuple):
    policy: Policy
    cases: list[Case]
    coverage: Coverage
    model: Model | None = None
    states: Sequence[Any] = ()
    """A sample of what the model was shown."""


def gather(inputs: Sequence[str], settings: ScoringSettings, sample_size: int = 0) -> Gathered:
    if input_content(inputs) == "verdicts":
        if not settings.labels:
            raise ValueError("stored verdicts, and a pipe, need --labels")
        policy, verdicts = open_verdicts(inputs, settings.policy)
        return Gathered(
            policy, *join(_read_labels(policy, inputs, settings), verdicts, TrainingRecords(policy, settings))
        )
    policy = chosen_policy(settings)
    if policy.records not in ("pages", "json"):
        raise ValueError(f"a policy for {policy.records} is scored on the output of its own command, with --labels")
    book, model = _read_labels(policy, inputs, settings), load_model(settings)
    sampler = Sampler(model, policy, sample_size)
    cases, coverage = join(book, _new_verdicts(inputs, settings, book, sampler), TrainingRecords(policy, settings))
    return Gathered(policy, cases, coverage, model, sampler.states)


def _read_labels(policy: Policy, inputs: Sequence[str], settings: ScoringSettings) -> LabelBook:
    book = settings.label_book(policy)
    try:
        book.read(map(str, settings.labels) if settings.labels else list_files(inputs), in_records=not settings.labels)
        book.check_fields()
    except BadLabel as problem:
        raise ValueError(f"{problem}. See --labels, --label-field and --label-names") from None
    return book


def _new_verdicts(
    inputs: Sequence[str], settings: ScoringSettings, book: LabelBook, model: Model
) -> Iterator[Message | DeadLetter]:
    def verdicts(items: Iterable[Any], handler: Any) -> Iterator[Message]:
        results = (result for batch in in_batches(items, handler, size=item_size) for result in batch)
        return (
            Message(result.value, {"path": inputs[0], "record": number}) for number, result in enumerate(results, 1)
        )

    sight = settings.sight(model)
    if book.policy.records == "json":
        lines = (line for path in list_files(inputs) for line in read_lines(path, MAX_RECORD_BYTES))
        yield from verdicts(lines, JsonHandler(book.policy, model, list(book.fields.values()), sight))
        return
    page_format = settings.page_format()
    read = {path for part in ("url", "status", "html", "html_base64", "text") for path in page_format.mapping[part]}
    if seen := read & set(book.fields.values()):
        raise ValueError(f"--label-field: the model reads {min(seen)} as a part of the page, so it cannot hold a label")
    options = settings.model_dump(include={"extractor", "workers", "deadline_s"})
    if settings.first:
        student = open_student(settings.first)
        options["cascade"] = Cascade(book.policy, student, settings.first_error, settings.first_checked)
    skipped: Counter[str] = Counter()
    with PageSorter(book.policy, model, page_format=page_format, sight=sight, **options) as sorter:
        yield from verdicts(read_pages(inputs, page_format, skipped), sorter)
    say(f"Skipped {count:,} {reason}" for reason, count in skipped.most_common())


def input_content(inputs: Sequence[str]) -> Literal["verdicts", "spans", "records"]:
    """By the first readable line of the first file that is not empty. A pipe has to bring verdicts."""
    if any(is_folder(path) and ShardFolder(path).job() for path in inputs[:1]):
        return "verdicts"
    for path in list_files(inputs):
        if path == "-" or Path(path).is_fifo():
            return "verdicts"
        for line in islice(read_messages(path), PEEKED_LINES):
            with suppress(BadRecord):
                keys = parse_line(line).keys()
                if keys >= {"schema", "action", "reasons"}:
                    return "verdicts"
                return "spans" if keys >= {"text", "spans"} and "labels" not in keys else "records"
        if next(read_messages(path), None):
            break
    return "records"


def chosen_policy(settings: ScoringSettings) -> Policy:
    return load_policy(settings.policy or builtin_path("pages"))


def check_scoring_outputs(outputs: Sequence[Path | None], inputs: Sequence[Any], settings: ScoringSettings) -> None:
    check_outputs(outputs, list_files(filter(None, [*inputs, *settings.labels, settings.label_names])))


def say(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)
