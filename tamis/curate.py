"""The curate job: three passes over the sessions, each of which ends before the next lets anyone else see them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

from pydantic import Field

from tamis.agent_logs import open_logs
from tamis.chat import ChatSettings, open_chat
from tamis.rollouts import SessionSettings, capable_model, open_shelf, write_lines

if TYPE_CHECKING:
    from policies.curate.curator import Curator
    from policies.curate.panel import Panel
    from policies.curate.summary import Summary
    from policies.rollouts.shelf import Shelf
    from policies.rollouts.steps import Rollout
    from streams.writers import Output

BATCH_SESSIONS = 16
Done = TypeVar("Done")


class CurateSettings(SessionSettings, ChatSettings):
    output: Path | None = Field(None, description="Write the training file here: .jsonl, .jsonl.gz or .jsonl.zst.")
    verdicts_output: Path | None = Field(
        None, description="Store the judges' probabilities here. Default: NAME.verdicts.jsonl beside the output."
    )
    reuse: Path | None = Field(None, description="The verdicts of an earlier run. What they answer is not asked again.")
    judge: list[str] = Field([], description="Another judge, named as for --model. Judges must agree. Repeatable.")
    min_difficulty: float | None = Field(None, ge=0, le=4, description="Leave out sessions easier than this, 0 to 4.")
    allow_pattern: list[Literal["email", "phone", "card", "iban", "ssn", "secret"]] = Field(
        [], description="For made-up data: email, phone, card, iban, ssn or secret excludes no session. Repeatable."
    )
    tools: Path | None = Field(None, description="A JSON list of tool definitions, for sessions that have none.")
    compare: list[Path] = Field([], description="Logs to compare the tool-error rate with. Not exported. Repeatable.")

    @property
    def verdicts_path(self) -> Path | None:
        output = self.output or Path("-")
        if self.verdicts_output or str(output) == "-" or str(output).startswith(("/dev/", "/proc/")):
            return self.verdicts_output
        return output.with_name(f"{output.name.partition('.json')[0]}.verdicts.jsonl")


def run_curate(paths: Sequence[Path], settings: CurateSettings) -> int:
    from policies.curate.case import Case
    from policies.curate.curator import Curator
    from policies.curate.privacy import screen_locally
    from policies.curate.summary import Summary
    from streams.writers import check_outputs, open_output

    inputs = settings.inputs([*paths, *settings.compare], settings.tools, settings.reuse)
    check_outputs([settings.output, *filter(None, [settings.verdicts_path, settings.write_labels])], inputs)
    tools, panel, summary = _read_tools(settings.tools), _panel(settings), Summary()
    curator = Curator(panel, open_chat(settings), settings.allow_pattern)

    def screen(rollout: Rollout) -> str | None:
        rollout.fields["tools"] = rollout.fields.get("tools") or rollout.fields.get("functions") or tools
        return screen_locally(rollout, settings.allow_pattern)

    with ExitStack() as stack:
        shelf = stack.enter_context(open_shelf(settings))
        output = stack.enter_context(open_output(settings.output, None))
        verdicts = stack.enter_context(_open_verdicts(settings.verdicts_path, panel))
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
            summary.add_calls(Case(rollout), summary.compared)
        verdicts.write(letter.result() for letter in letters)
        lines = list(summary.lines(shelf.funnel(), shelf.funnel(compared=True), bool(settings.chat_url)))
    stored = settings.verdicts_path
    lines.append(
        f"Probabilities are in {stored}." if stored else "Give -o or --verdicts-output to store the probabilities."
    )
    print("\n".join(lines), file=sys.stderr)
    return 1 if letters else 0


def _screen(shelf: Shelf, curator: Curator, verdicts: Output) -> None:
    from policies.curate.summary import BY_MODEL, UNCHECKED

    sessions = chain(shelf.rollouts(), shelf.rollouts(compared=True))
    total = shelf.funnel()[""] + shelf.funnel(compared=True)[""]
    for name, verdict in _through(curator.screen, sessions, total, "sessions screened"):
        verdicts.write([verdict.result()])
        if verdict.action != "select":
            shelf.exclude(name, BY_MODEL if verdict.action == "exclude" else UNCHECKED)


def _label(
    shelf: Shelf, curator: Curator, summary: Summary, output: Output, verdicts: Output, settings: CurateSettings
) -> None:
    from policies.curate.export import Export, training_record
    from policies.curate.labels import case_labels

    labels: list[Any] = []
    with TemporaryFile() as waiting:
        export = Export(output.file, waiting)
        for case in _through(curator.label, shelf.rollouts(), shelf.funnel()[""], "sessions labelled"):
            verdicts.write(verdict.result() for verdict in case.verdicts)
            labels += case_labels(case) if settings.write_labels else ()
            if summary.add(case):
                export.write(training_record(case))
        export.flush()
    if settings.write_labels:
        write_lines(settings.write_labels, labels)


def _through(
    stage: Callable[[Sequence[Rollout]], list[Done]], rollouts: Iterable[Rollout], total: int, noun: str
) -> Iterator[Done]:
    from streams.batches import in_batches
    from streams.files import Tally
    from streams.progress import show_progress

    tally = Tally(bytes_total=total)
    batches: Any = in_batches(rollouts, cast(Any, stage), size=lambda _: 0, batch_records=BATCH_SESSIONS)
    with show_progress(tally, noun, None), closing(batches):
        for batch in batches:
            tally.records = tally.bytes_read = tally.records + len(batch)
            yield from batch


def _panel(settings: CurateSettings) -> Panel:
    from policies.curate.panel import RECORDS, Panel, read_verdicts, with_floor
    from policies.loading import builtin_path, load_policy

    policy = load_policy(settings.policy or builtin_path(RECORDS), RECORDS)
    policy = policy if settings.min_difficulty is None else with_floor(policy, settings.min_difficulty)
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
    from policies.curate.panel import StageVerdict
    from streams.agents.values import digest
    from streams.messages import DeadLetter
    from streams.writers import NOWHERE, open_output

    with open_output(path or NOWHERE, digest(version("tamis")), [StageVerdict, DeadLetter]) as output:
        if earlier := list(output.earlier()):
            panel.remember(StageVerdict.model_validate_json(each.value) for each in earlier if each.action != "error")
            output.file.seek(0)
            output.file.truncate()
        yield output


def _read_tools(path: Path | None) -> list[Any]:
    from policies.curate.schemas import Toolbox
    from streams.agents.values import listed, loads, mapping
    from streams.lines import read_lines
    from streams.messages import BadRecord, Message

    if path is None:
        return []
    try:
        records = [loads(line.value) if isinstance(line, Message) else None for line in read_lines(path, 64 << 20)]
    except BadRecord as problem:
        raise ValueError(f"{path}: {problem}") from None
    tools = [tool for record in records for tool in listed(mapping(record).get("tools") or [record])]
    if not tools or not all(Toolbox([tool]).functions for tool in tools):
        raise ValueError(f"{path}: --tools takes a UTF-8 JSON list of tool definitions, each with a name")
    return tools
