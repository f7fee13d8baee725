"""The rollouts job, and what it shares with curation: reading whole sessions, and choosing a model."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

from pydantic import Field

from model_runtime.protocol import Model, ModelError
from tamis.agent_logs import LogSettings, open_logs
from tamis.settings import ModelSettings

if TYPE_CHECKING:
    from policies.policy import Policy
    from policies.rollouts.diagnosis import Diagnosis
    from policies.rollouts.shelf import Shelf
    from streams.files import Tally


class SessionSettings(ModelSettings, LogSettings):
    policy: Path | None = Field(None, description="A policy file. Default: the built-in one.")
    opt_out: list[Path] = Field([], description="A file that lists the ids of sessions to leave out. Repeatable.")
    write_labels: Path | None = Field(None, description="Write the sessions' own labels here, for tamis eval.")

    def inputs(self, paths: Iterable[Path], *others: Path | None) -> list[str]:
        """Every file that the run reads, so that no output replaces one."""
        from streams.agents.reading import log_files

        return [*log_files(paths), *map(str, filter(None, [self.policy, *self.opt_out, *others]))]


class RolloutSettings(SessionSettings):
    output: Path | None = Field(None, description="Write here: .jsonl, .jsonl.gz, .jsonl.zst or .parquet.")
    report: Path | None = Field(None, description="Write a self-contained HTML report here.")
    reward_field: str | None = Field(
        None, description="The session's field with the reward, dotted if nested. Default: reward or labels.reward."
    )
    pass_reward: float = Field(0.5, allow_inf_nan=False, description="The lowest reward that counts as a pass.")
    time_field: str | None = Field(
        None, description="The session's field with a date or a training step. Default: the log's timestamps."
    )
    all_steps: bool = Field(False, description="Also ask about each of the agent's other turns.")


def run_rollouts(paths: Sequence[Path], settings: RolloutSettings) -> Tally:
    """One verdict for each part, then a dead letter for each file with records that could not be read."""
    from policies.judging import Judge
    from policies.loading import builtin_path, load_policy
    from policies.rollouts.diagnosis import RECORDS, Diagnosis, PartVerdict
    from policies.rollouts.labels import part_labels
    from policies.rollouts.report import RolloutReport
    from streams import files
    from streams.messages import DeadLetter
    from streams.writers import check_outputs
    from tamis.runs import open_run, run_key

    inputs, tally, report = settings.inputs(paths), files.Tally(), RolloutReport()
    check_outputs([settings.output, *filter(None, [settings.report, settings.write_labels])], inputs)
    policy = load_policy(settings.policy or builtin_path(RECORDS), RECORDS)
    model = capable_model(settings, policy)
    diagnosis = Diagnosis(policy, settings.reward_field, settings.pass_reward, settings.time_field, settings.all_steps)
    with open_shelf(settings) as shelf:
        with open_logs(paths, settings) as logs:
            shelf.fill(logs)
        _survey_sessions(shelf, diagnosis, tally)
        read = [*inputs, *(file.path for file in logs.coverage if Path(file.path).exists())]
        key = run_key(settings, read, tally, policy.id, model.name)
        tally.bytes_total = shelf.funnel()[""] if key else None  # The files are read: the bar counts sessions.

        def subjects() -> Iterator[Any]:
            for rollout in shelf.rollouts():
                yield from diagnosis.subjects(rollout)
                tally.on_read(1)

        with open_run(settings.output, key, tally, "parts", [PartVerdict, DeadLetter]) as output:
            items, judge = chain(subjects(), logs.dead_letters()), Judge(policy, model, PartVerdict)
            files.run(items, judge.results, output, tally, observers=[report.add], size=lambda _: 0)
            if settings.report:  # Before the journal goes, so that a failure here loses no work.
                report.write(settings.report, shelf.get, settings.time_field)
            if settings.write_labels:
                labels = (line for rollout in shelf.rollouts() for line in part_labels(rollout, settings.all_steps))
                write_lines(settings.write_labels, labels)
    counts = (f"{len(names):,} {action.replace('_', ' ')}" for action, names in report.flagged.items())
    print(f"Rollouts worth a look: {', '.join(counts)}", file=sys.stderr)
    return tally


def _survey_sessions(shelf: Shelf, diagnosis: Diagnosis, tally: Tally) -> None:
    """Counts what will give no line, and stops a run with a mistyped field before the model's time is spent."""
    from streams.agents.opt_outs import OPTED_OUT

    sessions = rewards = times = idle = 0
    for rollout in shelf.rollouts():
        sessions += 1
        rewards += diagnosis.reward(rollout) is not None
        times += bool(diagnosis.time(rollout))
        idle += not rollout.by_role["assistant"]
    if sessions and diagnosis.reward_field and not rewards:
        raise ValueError(f"--reward-field: no session has a number in {diagnosis.reward_field}")
    if sessions and diagnosis.time_field and not times:
        raise ValueError(f"--time-field: no session has a date or a number in {diagnosis.time_field}")
    if rewards < sessions:
        print(f"{sessions - rewards:,} of {sessions:,} sessions have no reward: see --reward-field.", file=sys.stderr)
    skipped = {"sessions that opted out": shelf.funnel()[OPTED_OUT], "sessions with no turn of the agent": idle}
    tally.skipped.update({reason: count for reason, count in skipped.items() if count})


def capable_model(settings: ModelSettings, policy: Policy) -> Model:
    from tamis.models import load_model

    model = load_model(settings)
    if lacking := [name for name, question in policy.questions.items() if not model.can_answer(question)]:
        raise ModelError(
            f"{model.name} cannot answer the questions of the {policy.name} policy ({', '.join(lacking)}). This "
            "command needs Decider: give --model flash, or a hosted one such as perplexity:pplx-decider-v1.3"
        )
    return model


@contextmanager
def open_shelf(settings: SessionSettings) -> Iterator[Shelf]:
    from policies.rollouts.shelf import Shelf
    from streams.agents.opt_outs import read_id_list

    listed = [identifier for path in settings.opt_out for identifier in read_id_list(path)]
    with TemporaryFile() as file:
        yield Shelf(file, listed)


def write_lines(path: Path, records: Iterable[Any]) -> None:
    import orjson

    from streams.writers import open_output

    with open_output(path, None) as output:
        output.file.writelines(orjson.dumps(record) + b"\n" for record in records)
