"""AgentRx's labels, as lines for `tamis eval` on the verdicts of a run."""

from collections.abc import Iterator
from typing import Any

from tamis.sessions.curate.case import Case
from tamis.sessions.rollouts.labels import failing_steps, label_line


def case_labels(case: Case) -> Iterator[dict[str, Any]]:
    """A session with a labelled failure failed. Only its labelled steps are at fault."""
    if not (steps := {number for number, _ in failing_steps(case.rollout)}):
        return
    for verdict in {verdict.id: verdict for verdict in case.verdicts}.values():
        if verdict.facts["stage"] == "outcome":
            yield label_line(case.rollout, verdict.id, {"success": False})
        elif verdict.facts["stage"] == "fault" and verdict.id.endswith(":outcome"):
            yield label_line(case.rollout, verdict.id, {"at_fault": verdict.step in steps})
