import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from pydantic import Field

from tamis.agent_logs import LogPaths, open_logs
from tamis.cli import command
from tamis.notices import UnseenImages, to_stderr
from tamis.sessions.settings import SessionSettings
from tamis.settings import ImageSettings


class RolloutSettings(ImageSettings, SessionSettings):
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


@command("rollouts")
def rollouts(settings: RolloutSettings, paths: LogPaths) -> int:
    """Diagnose RL rollouts: what failed, and which rewards look wrong."""
    from policies.judging import Judge, Subject
    from policies.loading import policy_for
    from streams.files import pipeline
    from streams.files.writers import check_outputs
    from streams.messages import DeadLetter
    from tamis.runs import open_run, run_key
    from tamis.sessions.rollouts.diagnosis import Diagnosis, PartVerdict
    from tamis.sessions.rollouts.labels import part_labels
    from tamis.sessions.rollouts.report import RolloutReport
    from tamis.sessions.rollouts.survey import survey_sessions
    from tamis.sessions.runs import capable_model, files_read, write_lines
    from tamis.sessions.session_store import SessionStore

    inputs, tally, report = files_read(paths, settings), pipeline.Tally(), RolloutReport()
    check_outputs([settings.output, *filter(None, [settings.report, settings.write_labels])], inputs)
    policy, store = policy_for("rollouts", settings.policy), SessionStore(settings.opt_out)
    model = capable_model(settings, policy)
    diagnosis = Diagnosis(
        policy,
        settings.reward_field,
        settings.pass_reward,
        settings.time_field,
        settings.all_steps,
        settings.sight(model),
    )
    with open_logs(paths, settings) as logs:
        store.fill(logs)
    survey_sessions(store, diagnosis, tally)
    read = [*inputs, *(file.path for file in logs.coverage if Path(file.path).exists())]
    key = run_key(settings, read, tally, policy.id, model.name)
    tally.bytes_total = store.funnel()[""] if key else None  # The files are read: the bar counts sessions.

    def subjects() -> Iterator[Subject]:
        for rollout in store.rollouts():
            yield from diagnosis.subjects(rollout)
            tally.on_read(1)

    def image_bytes(subject: Subject) -> int:
        return sum(map(len, subject.images.urls)) if subject.images else 0

    unseen = UnseenImages()
    with open_run(settings.output, key, tally, "parts", [PartVerdict, DeadLetter]) as output:
        items, judge = chain(subjects(), logs.dead_letters()), Judge(policy, model, PartVerdict)
        pipeline.run(items, judge.results, output, tally, observers=[report.add, unseen.add], size=image_bytes)
        if settings.report:  # Before the journal goes, so that a failure here loses no work.
            report.write(settings.report, store.get, settings.time_field)
        if settings.write_labels:
            labels = (line for rollout in store.rollouts() for line in part_labels(rollout, settings.all_steps))
            write_lines(settings.write_labels, labels)
    unseen.tell(to_stderr)
    counts = (f"{len(names):,} {action.replace('_', ' ')}" for action, names in report.flagged.items())
    print(f"Rollouts worth a look: {', '.join(counts)}", file=sys.stderr)
    return tally.exit_status
