"""Picks the parts of a rollout that are worth a look. No model is involved."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from streams.agents.tools import holds_program
from streams.agents.values import mapping
from tamis.sessions.steps import Call, Rollout

FAILED_CALL, CODE, STEP = "failed_call", "code", "step"
REPLY, FINAL_ANSWER, UNFINISHED = "reply", "final_answer", "unfinished"
_RUNS_CODE = re.compile(r"python|interpreter|jupyter|(?:^|_)(?:repl|sql|run_code|exec\w*)(?:$|_)", re.IGNORECASE)
_SUBMITS = ("finish", "submit", "final_answer", "submit_answer", "answer", "attempt_completion")


class Part(NamedTuple):
    kind: str
    at: int
    """The position of the result, or of the turn if the part has none. No two parts share one."""
    turn: int
    """Where the agent acted."""
    reader: int | None
    """Where it showed what it made of the results."""
    call: Call | None = None


def pick_parts(rollout: Rollout, all_steps: bool = False) -> Iterator[Part]:
    """In order. `all_steps` adds each of the agent's turns that no other part is about."""
    steps = rollout.steps
    for at, step in enumerate(steps):
        if step.role == "tool" and (kind := _result_kind(rollout, at)):
            reader = next(iter(rollout.following("assistant", at)), None)
            yield Part(kind, at, step.answers.turn if step.answers else at, reader, step.answers)
        elif step.role == "assistant":
            lost = next((call for call in step.calls if call.result is None), None)
            if kind := _turn_kind(rollout, at, lost):
                yield Part(kind, at, at, at, lost)
            elif not any(_result_kind(rollout, call.result) for call in step.calls if call.result):
                if at == rollout.by_role["assistant"][-1]:
                    yield Part(UNFINISHED, at, at, at)
                elif all_steps:
                    yield Part(STEP, at, at, at)


def _result_kind(rollout: Rollout, at: int) -> str | None:
    step = rollout.steps[at]
    call = step.answers
    runs_code = call and (call.is_command or _RUNS_CODE.search(call.name) or holds_program(mapping(call.arguments)))
    return FAILED_CALL if step.failed else CODE if runs_code else None


def _turn_kind(rollout: Rollout, at: int, lost: Call | None) -> str | None:
    step = rollout.steps[at]
    if at == rollout.by_role["assistant"][-1]:
        answers = any(call.name.lower() in _SUBMITS for call in step.calls) or (step.content.strip() and not step.calls)
        return FINAL_ANSWER if answers else UNFINISHED if lost else None
    if lost and rollout.by_role["tool"]:  # Some logs keep no results at all.
        return FAILED_CALL
    has_new_results = rollout.last("tool", at) > rollout.last("user", at)
    return REPLY if has_new_results and not step.calls and rollout.steps[at + 1].role == "user" else None
