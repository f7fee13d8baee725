"""The curate job: three passes over the sessions, each of which ends before the next lets anyone else see them."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from policies.loading import policy_for
from streams.agents.values import digest
from streams.batches import Done, in_batches
from streams.files.pipeline import Tally
from streams.files.progress import show_progress
from streams.files.writers import NOWHERE, Output, check_outputs, open_output
from streams.messages import DeadLetter
from tamis.agent_logs import open_logs
from tamis.chat import open_chat
from tamis.sessions.curate.case import Case
from tamis.sessions.curate.curator import Curator
from tamis.sessions.curate.export import Export, training_record
from tamis.sessions.curate.labels import case_labels
from tamis.sessions.curate.panel import Panel, StageVerdict, read_verdicts, with_floor
from tamis.sessions.curate.privacy import screen_locally
from tamis.sessions.curate.schemas import read_tools
from tamis.sessions.curate.summary import BY_MODEL, UNCHECKED, Summary
from tamis.sessions.rollouts.survey import capable_model, files_read, write_lines
from tamis.sessions.session_store import Shelf
from tamis.sessions.settings import CurateSettings
from tamis.sessions.steps import Rollout

BATCH_SESSIONS = 16


def run_curate(paths: Sequence[Path], settings: CurateSettings) -> int:
    inputs = files_read([*paths, *settings.compare], settings, settings.tools, settings.reuse)
    check_outputs([settings.output, *filter(None, [settings.verdicts_path, settings.write_labels])], inputs)
    tools = read_tools(settings.tools) if settings.tools else []
    shelf, panel, summary = Shelf(settings.opt_out), _panel(settings), Summary()
    curator = Curator(panel, open_chat(settings), settings.allow_pattern)

    def screen(rollout: Rollout) -> str | None:
        rollout.fields["tools"] = rollout.fields.get("tools") or rollout.fields.get("functions") or tools
        return screen_locally(rollout, settings.allow_pattern)

    with open_output(settings.output, None) as output, _open_verdicts(settings.verdicts_path, panel) as verdicts:
        with open_logs(paths, settings) as logs:
            shelf.fill(logs, screen)
        letters = logs.dead_letters()
        if settings.compare:
            with open_logs(settings.compare, settings) as logs:
                shelf.fill(logs, screen, compared=True)
            letters += logs.dead_letters()
        _screen(shelf, curator, verdicts)
        _label(shelf, curator, summary, output, verdicts, settings)
        for rollout in shelf.rollouts(compared=True):
            summary.compared.add_calls(Case(rollout))
        verdicts.write(letter.result() for letter in letters)
        lines = list(summary.lines(shelf.funnel(), shelf.funnel(compared=True), bool(settings.chat_url)))
    stored = settings.verdicts_path
    lines.append(
        f"Probabilities are in {stored}." if stored else "Give -o or --verdicts-output to store the probabilities."
    )
    print("\n".join(lines), file=sys.stderr)
    return 1 if letters else 0


def _screen(shelf: Shelf, curator: Curator, verdicts: Output) -> None:
    sessions = chain(shelf.rollouts(), shelf.rollouts(compared=True))
    total = shelf.funnel()[""] + shelf.funnel(compared=True)[""]
    for name, verdict in _through(curator.screen, sessions, total, "sessions screened"):
        verdicts.write([verdict.result()])
        if verdict.action != "select":
            shelf.exclude(name, BY_MODEL if verdict.action == "exclude" else UNCHECKED)


def _label(
    shelf: Shelf, curator: Curator, summary: Summary, output: Output, verdicts: Output, settings: CurateSettings
) -> None:
    labels: list[Any] = []
    with TemporaryFile() as waiting:
        export = Export(output.file, waiting)
        for case in _through(curator.label, shelf.rollouts(), shelf.funnel()[""], "sessions labelled"):
            verdicts.write(verdict.result() for verdict in case.verdicts)
            if settings.write_labels:
                labels += case_labels(case)
            if summary.add(case):
                export.write(training_record(case))
        export.flush()
    if settings.write_labels:
        write_lines(settings.write_labels, labels)


def _through(
    stage: Callable[[Sequence[Rollout]], list[Done]], rollouts: Iterable[Rollout], total: int, noun: str
) -> Iterator[Done]:
    tally = Tally(bytes_total=total)
    batches = in_batches(rollouts, stage, size=lambda _: 0, batch_records=BATCH_SESSIONS)
    with show_progress(tally, noun, None), closing(batches):
        for batch in batches:
            tally.records = tally.bytes_read = tally.records + len(batch)
            yield from batch


def _panel(settings: CurateSettings) -> Panel:
    policy = policy_for("curate", settings.policy)
    if settings.min_difficulty is not None:
        policy = with_floor(policy, settings.min_difficulty)
    stored = read_verdicts(str(settings.reuse)) if settings.reuse else []
    # The key of --model is not for another judge's server.
    others = [settings.model_copy(update={"model": name, "model_api_key": None}) for name in settings.judge]
    panel = Panel(policy, [capable_model(each, policy) for each in [settings, *others]])
    if len({model.name for model in panel.models}) < len(panel.models):
        raise ValueError("--judge: a model is named twice, and would only agree with itself")
    panel.remember(stored)
    return panel


@contextmanager
def _open_verdicts(path: Path | None, panel: Panel) -> Iterator[Output]:
    """An interrupted run's verdicts are reused whatever else has changed, since each names its exact request."""
    with open_output(path or NOWHERE, digest(version("tamis")), [StageVerdict, DeadLetter]) as output:
        if earlier := list(output.earlier()):
            panel.remember(StageVerdict.model_validate_json(each.value) for each in earlier if each.action != "error")
            output.file.seek(0)
            output.file.truncate()
        yield output
