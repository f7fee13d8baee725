"""The passes of curation over the sessions. Each ends before the next lets anyone else see them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from streams.agents.values import digest
from streams.batches import Done, in_batches
from streams.files.pipeline import Tally
from streams.files.progress import show_progress
from streams.files.writers import NOWHERE, Output, open_output
from streams.messages import DeadLetter
from tamis.sessions.curate.curator import Curator
from tamis.sessions.curate.export import Export, training_record
from tamis.sessions.curate.labels import case_labels
from tamis.sessions.curate.panel import Panel, StageVerdict
from tamis.sessions.curate.summary import BY_MODEL, UNCHECKED, Summary
from tamis.sessions.runs import write_lines
from tamis.sessions.session_store import SessionStore
from tamis.sessions.steps import Rollout

BATCH_SESSIONS = 16


def screen_sessions(store: SessionStore, curator: Curator, verdicts: Output) -> None:
    sessions = chain(store.rollouts(), store.rollouts(compared=True))
    total = store.funnel()[""] + store.funnel(compared=True)[""]
    for name, verdict in _through(curator.screen, sessions, total, "sessions screened"):
        verdicts.write([verdict.result()])
        if verdict.action != "select":
            store.exclude(name, BY_MODEL if verdict.action == "exclude" else UNCHECKED)


def label_sessions(
    store: SessionStore, curator: Curator, summary: Summary, output: Output, verdicts: Output, labels_path: Path | None
) -> None:
    labels: list[Any] = []
    with TemporaryFile() as waiting:
        export = Export(output.file, waiting)
        for case in _through(curator.label, store.rollouts(), store.funnel()[""], "sessions labelled"):
            verdicts.write(verdict.result() for verdict in case.verdicts)
            if labels_path:
                labels += case_labels(case)
            if summary.add(case):
                export.write(training_record(case))
        export.flush()
    if labels_path:
        write_lines(labels_path, labels)


def _through(
    stage: Callable[[Sequence[Rollout]], list[Done]], rollouts: Iterable[Rollout], total: int, noun: str
) -> Iterator[Done]:
    tally = Tally(bytes_total=total)
    batches = in_batches(rollouts, stage, size=lambda _: 0, batch_records=BATCH_SESSIONS)
    with show_progress(tally, noun, None), closing(batches):
        for batch in batches:
            tally.records = tally.bytes_read = tally.records + len(batch)
            yield from batch


@contextmanager
def open_verdicts(path: Path | None, panel: Panel) -> Iterator[Output]:
    """An interrupted run's verdicts are reused whatever else has changed, since each names its exact request."""
    with open_output(path or NOWHERE, digest(version("tamis")), [StageVerdict, DeadLetter]) as output:
        if earlier := list(output.earlier()):
            panel.remember(StageVerdict.model_validate_json(each.value) for each in earlier if each.action != "error")
            output.file.seek(0)
            output.file.truncate()
        yield output
