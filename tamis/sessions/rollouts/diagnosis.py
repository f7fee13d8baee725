"""A rollout's parts as subjects for the judge: what the model is shown of each, and what the rules are told."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from math import isfinite
from typing import Any, NamedTuple

from pydantic import Field

from policies.conditions import Fact
from policies.images.statuses import NOT_READ, READ, Shown, Sight
from policies.judging import RecordVerdict, Subject
from policies.policy import Policy
from streams.agents.values import dotted, flag, timestamp
from tamis.sessions.fitting import LEFT_OUT, SIGNS_OF_FAILURE, Fitted, fit
from tamis.sessions.rollouts.evidence import Evidence
from tamis.sessions.rollouts.images import show_steps
from tamis.sessions.rollouts.parts import CODE, FAILED_CALL, FINAL_ANSWER, REPLY, Part, pick_parts
from tamis.sessions.steps import Rollout, shown_name

NEARBY_STEPS = 6
NOTES_BYTES = 1_000
"""Room for the state's keys and the list of unseen values."""


class PartVerdict(RecordVerdict):
    session_id: str
    part: str = Field(description="failed_call, code, reply, final_answer, unfinished or step.")
    step: int = Field(description="The `message_index` of the agent's turn.")
    time: str = Field(description="The value of --time-field, or else the step's timestamp. May be empty.")
    steps_left_out: int = Field(description="How many earlier steps the model was not shown.")
    steps_shortened: list[int] = Field(description="The steps that it saw in part.")


class _View(NamedTuple):
    """What the model is shown of a part."""

    state: dict[str, Any]
    fitted: Fitted
    holds_all_text: bool
    images: Shown | None


@dataclass(frozen=True)
class Diagnosis:
    policy: Policy
    reward_field: str | None = None
    pass_reward: float = 0.5
    time_field: str | None = None
    all_steps: bool = False
    sight: Sight = NOT_READ

    def reward(self, rollout: Rollout) -> float | None:
        paths = [self.reward_field] if self.reward_field else ["reward", "labels.reward"]
        return next((found for path in paths if (found := _number(dotted(rollout.fields, path))) is not None), None)

    def time(self, rollout: Rollout) -> str:
        value = dotted(rollout.fields, self.time_field or "timestamp")
        number = _number(value) if self.time_field else None
        return timestamp(value)[:40] if number is None else f"{number:.15g}"

    def subjects(self, rollout: Rollout) -> Iterator[Subject]:
        steps, evidence = rollout.steps, Evidence(rollout)
        reward, time = self.reward(rollout), self.time(rollout)
        rewards = {"reward": reward, "rewarded": None if reward is None else reward >= self.pass_reward}
        worked = {
            (call.name, call.arguments): call.turn for step in steps if (call := step.answers) and not step.failed
        }
        for part in pick_parts(rollout, self.all_steps):
            state, fitted, is_whole, images = self._view(rollout, part, evidence)
            # A value that no text holds may be in an image that the model does not see.
            sees_all_images = images is None or images.status == READ
            call = part.call
            facts: dict[str, Fact] = {
                "part": part.kind,
                "tool": shown_name(call.name) if call else "",
                "recovered": call is not None and worked.get((call.name, call.arguments), -1) > call.turn,
                "checkable": sees_all_images and (is_whole or bool(state.get("values_not_found_earlier"))),
            }
            extra = {
                "session_id": rollout.session_id,
                "part": part.kind,
                "step": steps[part.turn].number,
                "time": time if self.time_field else steps[part.at].timestamp[:40] or time,
                "steps_left_out": part.turn - sum(at < part.turn for at in fitted.texts),
                "steps_shortened": [steps[at].number for at in fitted.shortened],
            }
            gaps = [] if is_whole else [LEFT_OUT]
            yield Subject(part_id(rollout, part), [state], rollout.source, facts | rewards, gaps, extra, images=images)

    def _view(self, rollout: Rollout, part: Part, evidence: Evidence) -> _View:
        budget, turn = self.policy.reading.window_bytes - NOTES_BYTES, part.turn
        step, briefing, earlier = rollout.steps[turn], rollout.briefing(turn), range(turn - 1, -1, -1)
        if part.kind in (FINAL_ANSWER, REPLY):
            traces = evidence.trace(turn)
            fitted = fit(rollout, [turn], chain(briefing[:2], traces.steps, briefing, earlier), budget, traces.terms)
            images = show_steps(fitted, [turn, *earlier], self.sight)
            state: dict[str, Any] = {
                "earlier": fitted.between(0, turn),
                "answer": fitted.step(turn),
                "values_not_found_earlier": traces.unseen,
            }
            if images and images.urls:
                state["images"] = "The search did not cover the images. A value that one of them shows is supported."
            return _View(state, fitted, fitted.holds(range(turn + 1)), images)
        is_result = part.kind in (FAILED_CALL, CODE) and rollout.steps[part.at].role == "tool"
        results = [part.at] if is_result else [call.result for call in step.calls[:NEARBY_STEPS] if call.result]
        after = rollout.following("assistant", max([turn, *results]))
        focus = [turn, *results, *after]
        terms = [f"{part.call.name}: {part.call.arguments[:200]}", *SIGNS_OF_FAILURE] if part.call else SIGNS_OF_FAILURE
        fitted = fit(rollout, focus, chain(briefing[:2], earlier[:NEARBY_STEPS], briefing), budget, terms)
        between = range(max(results) + 1, after[0]) if results and after else ()
        images = show_steps(fitted, [*results, turn, *between], self.sight)
        notes = [f"This is about call {part.call.order + 1} of the turn."] if part.call and len(step.calls) > 1 else []
        if part.call and not is_result:
            notes.append("The call got no result.")
        state = {
            "earlier": fitted.between(0, turn),
            "action": fitted.step(turn),
            "result": [*notes, *map(fitted.step, results)],
            "next": list(map(fitted.step, after)),
        }
        return _View(state, fitted, fitted.holds(focus), images)


def part_id(rollout: Rollout, part: Part) -> str:
    return f"{rollout.name}#{part.at}"


def _number(value: Any) -> float | None:
    try:
        return number if isfinite(number := float(value)) else None
    except (TypeError, ValueError):
        return None if (truth := flag(value)) is None else float(truth)
