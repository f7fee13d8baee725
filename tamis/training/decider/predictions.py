"""What a model answers to held-out examples, through the same interface that serves it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from model_runtime.answers import option_keys
from model_runtime.protocol import Answer, Choice, Locate, LocateAnswer, Model, Question, Refusal
from policies.asking import decide
from policies.masking.patterns import Found
from tamis.evaluation.flips import reverse_options
from tamis.evaluation.spans import match_spans
from tamis.evaluation.stored import distribution
from tamis.training.decider.examples import Example, Spans, refuse_bad_examples

BATCH = 64
SMALLEST_PROBABILITY = 1e-9


class Decided(NamedTuple):
    question: str
    group: str
    target: np.ndarray
    probabilities: np.ndarray
    flipped: bool | None
    """Whether a choice's answer changes when its options are reversed. None if that was not tried."""

    @property
    def is_right(self) -> bool:
        """Whether the likeliest option is the target's, or one of those that tie for it."""
        return bool(self.target[self.probabilities.argmax()] == self.target.max())

    @property
    def loss(self) -> float:
        return float(-self.target @ np.log(self.probabilities.clip(SMALLEST_PROBABILITY)))


class Located(NamedTuple):
    question: str
    group: str
    counts: tuple[int, int, int]
    """Of matched, labelled and found spans."""


class Predictions(NamedTuple):
    """A row for each target, in the examples' order. A model without locate finds no span."""

    decided: list[Decided]
    located: list[Located]


def predict(model: Model, examples: Sequence[Example], flips: bool = True) -> Predictions:
    predictions = Predictions([], [])
    for start in range(0, len(examples), BATCH):
        batch = examples[start : start + BATCH]
        straight = _ask(model, batch, map(_as_trained, batch))
        reversed_ = _ask(model, batch, map(_with_choices_reversed, batch)) if flips else [{} for _ in batch]
        for example, answers, reversed_answers in zip(batch, straight, reversed_, strict=True):
            for name, target in example.distributions.items():
                probabilities, flipped = _probabilities(example, name, answers), None
                if name in reversed_answers and isinstance(example.request.questions[name], Choice):
                    flipped = bool(_probabilities(example, name, reversed_answers).argmax() != probabilities.argmax())
                predictions.decided.append(Decided(name, example.group, target, probabilities, flipped))
            for name, spans in example.spans.items():
                predictions.located.append(Located(name, example.group, _count_spans(spans, answers.get(name))))
    return predictions


def count_matches(labelled: Sequence[Found], found: list[Found]) -> tuple[int, int, int]:
    matches, unmatched = match_spans(labelled, found)
    matched = len(matches) - matches.count(None)
    return matched, len(labelled), matched + len(unmatched)


def _as_trained(example: Example) -> dict[str, Question]:
    """A question without a target is asked too, since the state attends to it. Locate runs apart from decisions."""
    return {
        name: question
        for name, question in example.request.questions.items()
        if (example.spans if isinstance(question, Locate) else example.distributions)
    }


def _with_choices_reversed(example: Example) -> dict[str, Question]:
    """Nothing if no choice has a target. The other decisions stay."""
    choices = {name: question for name, question in example.decisions.items() if isinstance(question, Choice)}
    if not choices:
        return {}
    asked = {name: question for name, question in example.request.questions.items() if not isinstance(question, Locate)}
    return {**asked, **{name: reverse_options(question).question for name, question in choices.items()}}


def _ask(
    model: Model, examples: Sequence[Example], questions: Iterable[dict[str, Question]]
) -> list[Mapping[str, Answer]]:
    requests = {
        example: example.request.model_copy(update={"questions": asked})
        for example, asked in zip(examples, questions, strict=True)
        if asked
    }
    answers, problems = {}, []
    for example, reply in zip(requests, decide(model, list(requests.values())), strict=True):
        if isinstance(reply, Refusal):
            problems.append(f"{example.place}: {reply.message}")
        elif lacking := example.distributions.keys() - reply.answers.keys():
            problems.append(f"{example.place}: {model.name} cannot answer {min(lacking)}")
        else:
            answers[example] = reply.answers
    refuse_bad_examples(problems)
    return [answers.get(example, {}) for example in examples]


def _probabilities(example: Example, name: str, answers: Mapping[str, Answer]) -> np.ndarray:
    by_option = distribution(vars(answers[name]))
    return np.array([by_option[key] for key in option_keys(example.decisions[name])])


def _count_spans(spans: Spans, answer: Answer | None) -> tuple[int, int, int]:
    found = answer.spans if isinstance(answer, LocateAnswer) else []
    return count_matches([Found(*span, "") for span in spans], [Found(span.start, span.end, "") for span in found])
