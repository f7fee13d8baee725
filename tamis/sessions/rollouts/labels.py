"""Turns the labels that sessions carry into lines for `tamis eval`. It knows AgentRx's failures, and `cause`."""

from collections.abc import Iterator
from typing import Any

from streams.agents.values import integer, listed, mapping, string
from tamis.sessions.rollouts.diagnosis import part_id
from tamis.sessions.rollouts.parts import FAILED_CALL, pick_parts
from tamis.sessions.steps import Rollout

_CAUSES = {"remote_service": "outside_site"}


def failing_steps(rollout: Rollout) -> list[tuple[int, str]]:
    """Each labelled failure's `message_index` and category. AgentRx counts steps from 1."""
    failures = map(mapping, listed(mapping(rollout.fields.get("labels")).get("failures")))
    return [
        (number - 1, string(failure, "failure_category").lower())
        for failure in failures
        if (number := integer(failure.get("step_number"))) is not None
    ]


def label_line(rollout: Rollout, identifier: str, labels: dict[str, Any]) -> dict[str, Any]:
    return {"id": identifier, "labels": labels, "group": string(rollout.fields, "group") or rollout.session_id}


def part_labels(rollout: Rollout, all_steps: bool) -> Iterator[dict[str, Any]]:
    cause = string(mapping(rollout.fields.get("labels")), "cause")
    failures = failing_steps(rollout)
    misread = {number for number, category in failures if "misinterpret" in category}
    for part in pick_parts(rollout, all_steps):
        labels: dict[str, Any] = {}
        if cause and part.kind == FAILED_CALL:
            labels["cause"] = _CAUSES.get(cause, cause)
        if failures and part.reader is not None:
            labels["misread"] = rollout.steps[part.reader].number in misread
        if labels:
            yield label_line(rollout, part_id(rollout, part), labels)
