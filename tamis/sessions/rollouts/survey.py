"""A first look at the sessions of a run, before the model is asked."""

import sys

from streams.agents.opt_outs import OPTED_OUT
from streams.files.pipeline import Tally
from tamis.sessions.rollouts.diagnosis import Diagnosis
from tamis.sessions.session_store import SessionStore


def survey_sessions(store: SessionStore, diagnosis: Diagnosis, tally: Tally) -> None:
    """Counts what will give no line, and stops a run with a mistyped field before the model's time is spent."""
    sessions = rewards = times = idle = 0
    for rollout in store.rollouts():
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
    skipped = {"sessions that opted out": store.funnel()[OPTED_OUT], "sessions with no turn of the agent": idle}
    tally.skipped.update({reason: count for reason, count in skipped.items() if count})
