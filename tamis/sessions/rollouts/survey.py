"""The rollouts job, and what it shares with curation: its inputs, its model and its labels."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import orjson

from model_runtime.protocol import Model, ModelError
from policies.judging import Judge, Subject
from policies.loading import policy_for
from policies.policy import Policy
from streams.agents.opt_outs import OPTED_OUT
from streams.agents.reading import log_files
from streams.files import pipeline
from streams.files.pipeline import Tally
from streams.files.writers import check_outputs, open_output
from streams.messages import DeadLetter
from tamis import models
from tamis.agent_logs import open_logs
from tamis.runs import open_run, run_key
from tamis.sessions.rollouts.diagnosis import Diagnosis, PartVerdict
from tamis.sessions.rollouts.labels import part_labels
from tamis.sessions.rollouts.report import RolloutReport
from tamis.sessions.session_store import Shelf
from tamis.sessions.settings import RolloutSettings, SessionSettings


def run_rollouts(paths: Sequence[Path], settings: RolloutSettings) -> Tally:
    """One verdict for each part, then a dead letter for each file with records that could not be read."""
    inputs, tally, report = files_read(paths, settings), Tally(), RolloutReport()
    check_outputs([settings.output, *filter(None, [settings.report, settings.write_labels])], inputs)
    policy, shelf = policy_for("rollouts", settings.policy), Shelf(settings.opt_out)
    model = capable_model(settings, policy)
    diagnosis = Diagnosis(policy, settings.reward_field, settings.pass_reward, settings.time_field, settings.all_steps)
    with open_logs(paths, settings) as logs:
        shelf.fill(logs)
    _survey_sessions(shelf, diagnosis, tally)
    read = [*inputs, *(file.path for file in logs.coverage if Path(file.path).exists())]
    key = run_key(settings, read, tally, policy.id, model.name)
    tally.bytes_total = shelf.funnel()[""] if key else None  # The files are read: the bar counts sessions.

    def subjects() -> Iterator[Subject]:
        for rollout in shelf.rollouts():
            yield from diagnosis.subjects(rollout)
            tally.on_read(1)

    with open_run(settings.output, key, tally, "parts", [PartVerdict, DeadLetter]) as output:
        items, judge = chain(subjects(), logs.dead_letters()), Judge(policy, model, PartVerdict)
        pipeline.run(items, judge.results, output, tally, observers=[report.add], size=lambda _: 0)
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


def capable_model(settings: SessionSettings, policy: Policy) -> Model:
    model = models.load_model(settings)
    if lacking := [name for name, question in policy.questions.items() if not model.can_answer(question)]:
        raise ModelError(
            f"{model.name} cannot answer the questions of the {policy.name} policy ({', '.join(lacking)}). This "
            "command needs Decider: give --model flash, or a hosted one such as perplexity:pplx-decider-v1.3"
        )
    return model


def files_read(logs: Iterable[Path], settings: SessionSettings, *others: Path | None) -> list[str]:
    """Every file that a run reads, so that no output replaces one."""
    return [*log_files(logs), *map(str, filter(None, [settings.policy, *settings.opt_out, *others]))]


def write_lines(path: Path, records: Iterable[Any]) -> None:
    with open_output(path, None) as output:
        output.file.writelines(orjson.dumps(record) + b"\n" for record in records)
