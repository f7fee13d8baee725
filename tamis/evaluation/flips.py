"""How often a model changes its answer under a change that should not matter."""

import heapq
import threading
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import orjson
from pydantic import BaseModel

from model_runtime.cache import Cached
from model_runtime.protocol import Choice, Decision, Model, Refusal, Request, Response
from model_runtime.wrapper import ModelWrapper
from policies.asking import decide, fits
from policies.conditions import Stored
from policies.intervals import Estimate, proportion
from policies.policy import Policy
from tamis.evaluation.scores import likeliest
from tamis.evaluation.stored import distribution


class Flips(BaseModel):
    change: str
    question: str | None = None
    """None stands for the action that all the answers give."""
    flipped: Estimate | None = None
    largest_shift: float | None = None
    """In the probability of any option."""
    unanswered: int = 0
    not_measured: str | None = None


class Variant(NamedTuple):
    question: Decision
    names: dict[str, str]
    """The original name of each renamed option."""


class Sampler(ModelWrapper):
    """Stands in for a model, and keeps a sample of the first windows that it is asked about: the same in each run."""

    def __init__(self, model: Model, policy: Policy, size: int) -> None:
        super().__init__(model)
        self._policy, self._size = policy, size
        self._kept: dict[int, Any] = {}
        self._lock = threading.Lock()

    @property
    def states(self) -> list[Any]:
        return list(self._kept.values())

    def decide(self, requests: Sequence[Request]) -> list[Response | Refusal]:
        first = [each.state for each in requests if each.questions.keys() == self._policy.questions.keys()]
        with self._lock:
            self._kept |= {zlib.crc32(orjson.dumps(state)): state for state in first}
            self._kept = {key: self._kept[key] for key in heapq.nsmallest(self._size, self._kept)}
        return self.model.decide(requests)


def measure_flips(model: Model, policy: Policy, states: Sequence[Any]) -> list[Flips]:
    same = {name: Variant(question, {}) for name, question in policy.questions.items()}
    before = _ask(model, same, states)
    changes: dict[str, Callable[[Choice], Variant]] = {"options reversed": reverse_options, "options renamed": _renamed}
    rows = []
    for title, change in changes.items():
        varied = {name: change(each) for name, each in policy.questions.items() if isinstance(each, Choice)}
        varied = {name: each for name, each in varied.items() if model.can_answer(each.question)}
        if varied:
            rows += _compare(title, policy, list(varied), before, _ask(model, same | varied, states))
        else:
            rows.append(Flips(change=title, not_measured="the model answers no choice question in that form"))
    if other := _in_other_mode(model):
        return rows + _compare("other mode", policy, list(same), before, _ask(other, same, states))
    return [*rows, Flips(change="other mode", not_measured="only Decider on this machine has the two modes")]


def reverse_options(question: Choice) -> Variant:
    return Variant(question.model_copy(update={"criteria": dict(reversed(question.criteria.items()))}), {})


def _renamed(question: Choice) -> Variant:
    """A name may be most of an option's meaning, so it moves into the description."""
    names = {f"option_{number}": name for number, name in enumerate(question.criteria, 1)}
    criteria: dict[str, Any] = {}
    for new, old in names.items():
        meaning, words = question.criteria[old], old.replace("_", " ")
        criteria[new] = (
            words if not meaning else f"{words}: {meaning}" if isinstance(meaning, str) else {words: meaning}
        )
    return Variant(question.model_copy(update={"criteria": criteria}), names)


def _in_other_mode(model: Any) -> Model | None:
    """It shares the weights, and not the cache."""
    decider: Any = model.model if isinstance(model, Cached) else model
    other = {"isolated": "separate", "separate": "isolated", "cached": "isolated"}.get(getattr(decider, "mode", ""))
    return replace(decider, mode=other) if other else None


def _ask(model: Model, variants: dict[str, Variant], states: Sequence[Any]) -> list[dict[str, Stored]]:
    """The usable answers for each state, under the options' original names."""
    questions: dict[str, Any] = {name: variant.question for name, variant in variants.items()}
    found = []
    for reply in decide(model, [Request.model_construct(state=state, questions=questions) for state in states]):
        given = {name: vars(each) for name, each in reply.answers.items()} if isinstance(reply, Response) else {}
        answers: dict[str, Stored] = {}
        for name, (question, names) in variants.items():
            if name in given and fits(question, given[name]):
                renamed = {old: given[name]["probabilities"][new] for new, old in names.items()}
                answers[name] = given[name] | {"probabilities": renamed} if names else given[name]
        found.append(answers)
    return found


def _compare(
    change: str, policy: Policy, names: list[str], before: list[dict[str, Stored]], after: list[dict[str, Stored]]
) -> list[Flips]:
    rows = []
    for name in names:
        pairs = [(a[name], b[name]) for a, b in zip(before, after, strict=True) if name in a and name in b]
        shifts = [abs(p - distribution(b)[key]) for a, b in pairs for key, p in distribution(a).items()]
        flipped = proportion([likeliest(a) != likeliest(b) for a, b in pairs], np.arange(len(pairs)))
        unanswered, largest = len(before) - len(pairs), max(shifts, default=None)
        rows.append(Flips(change=change, question=name, flipped=flipped, largest_shift=largest, unanswered=unanswered))
    both = [(a, b) for a, b in zip(before, after, strict=True) if a or b]
    moved = [policy.decide(a, {}).action != policy.decide(b, {}).action for a, b in both]
    flipped = proportion(moved, np.arange(len(moved)))
    return [*rows, Flips(change=change, flipped=flipped, unanswered=len(before) - len(both))]
