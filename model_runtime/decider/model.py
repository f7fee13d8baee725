"""Decider behind the Model interface."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal

import numpy as np
from tokenizers import Encoding

from model_runtime.answers import answer, option_keys
from model_runtime.decider.batching import Prompt, split
from model_runtime.decider.checkpoint import Checkpoint
from model_runtime.decider.prompt import STATE_HEADING, Prompter
from model_runtime.decider.runner import Features, Runner
from model_runtime.decider.weights import Precision
from model_runtime.protocol import (
    Answer,
    Locate,
    LocateAnswer,
    ModelError,
    Question,
    Refusal,
    Request,
    Response,
    Usage,
    refuse_images,
)

Mode = Literal["isolated", "separate"]


@dataclass
class Pass:
    """The decision questions of one request, or its locate questions."""

    request: Request
    locate: bool
    state: str
    questions: dict[str, str]
    encoding: Encoding = field(init=False)
    prompts: list[Prompt] = field(default_factory=list)
    answers: dict[str, Answer] = field(default_factory=dict)


def passes_of(plans: Sequence[list[Pass] | Refusal]) -> list[Pass]:
    return [each for plan in plans if not isinstance(plan, Refusal) for each in plan]


@dataclass
class Decider:
    name: str
    checkpoint: Checkpoint
    prompter: Prompter
    runner: Runner
    precision: Precision
    mode: Mode
    max_tokens: int
    reads_images: bool = False

    def can_answer(self, question: Question) -> bool:
        if isinstance(question, Locate):
            return self.checkpoint.locate is not None
        return len(option_keys(question)) <= len(self.checkpoint.decision.codes)

    def decide(self, requests: Sequence[Request]) -> list[Response | Refusal]:
        plans = self.plan(requests)
        passes = passes_of(plans)
        try:
            for locate in False, True:
                self._answer([each for each in passes if each.locate == locate], locate)
        except RuntimeError as error:  # What torch raises for a lost or faulting device.
            raise ModelError(f"{self.name} failed: {error}") from error
        return [
            plan if isinstance(plan, Refusal) else self._respond(request, plan)
            for request, plan in zip(requests, plans, strict=True)
        ]

    def stats(self) -> dict[str, float]:
        return self.runner.stats()

    def plan(self, requests: Sequence[Request]) -> list[list[Pass] | Refusal]:
        """Tokenise everything before any forward pass, so that a request is answered whole or not at all."""
        plans = [self._render(request) for request in requests]
        passes = passes_of(plans)
        for each, encoding in zip(passes, self.prompter.encode_states([each.state for each in passes]), strict=True):
            each.encoding = encoding
        return [plan if isinstance(plan, Refusal) else self._group(plan) for plan in plans]

    def probabilities(self, question: Question, logits: np.ndarray) -> np.ndarray:
        assert not isinstance(question, Locate)
        scaled = logits[: len(option_keys(question))].astype(float) / self.checkpoint.decision.temperature
        weights = np.exp(scaled - scaled.max())
        return weights / weights.sum()

    def _render(self, request: Request) -> list[Pass] | Refusal:
        if request.images:
            return refuse_images(self.name)
        passes = []
        for locate in False, True:
            questions = {
                name: self.prompter.question(name, question)
                for name, question in request.questions.items()
                if isinstance(question, Locate) == locate and self.can_answer(question)
            }
            if questions:
                state = self.prompter.text(request.state, locate)
                characters = len(state) + max(map(len, questions.values()))
                if characters > self.max_tokens * self.prompter.longest_token:
                    return self._too_long(f"{characters:,} characters")
                passes.append(Pass(request, locate, state, questions))
        return passes

    def _group(self, passes: list[Pass]) -> list[Pass] | Refusal:
        for each in passes:
            context = self.prompter.context(each.encoding)
            blocks = [self.prompter.block(question, each.locate) for question in each.questions.values()]
            if (tokens := len(context) + max(map(len, blocks))) > self.max_tokens:
                return self._too_long(f"{tokens:,} tokens")
            if each.locate or self.mode == "isolated":
                each.prompts = split(Prompt(context, blocks), self.max_tokens)
            else:
                each.prompts = [Prompt(context, [block]) for block in blocks]
        return passes

    def _too_long(self, size: str) -> Refusal:
        limit = f"the maximum context length is {self.max_tokens:,} tokens"
        return Refusal(code="too_long", message=f"the state and one question take {size}; {limit}")

    def _answer(self, passes: list[Pass], locate: bool) -> None:
        prompts, owners = [], []
        for each in passes:
            names = iter(each.questions)
            for prompt in each.prompts:
                prompts.append(prompt)
                owners.append((each, [next(names) for _ in prompt.blocks]))
        for index, features in self.runner.run(prompts, locate):
            each, asked = owners[index]
            found = self._spans(each, features) if locate else self._decisions(each, asked, features)
            each.answers.update(zip(asked, found, strict=True))

    def _decisions(self, each: Pass, names: list[str], features: Features) -> Iterator[Answer]:
        for name, logits in zip(names, features.markers, strict=True):
            question = each.request.questions[name]
            assert not isinstance(question, Locate)
            yield answer(question, self.probabilities(question, logits).tolist())

    def _spans(self, each: Pass, features: Features) -> Iterator[Answer]:
        state, head = each.request.state, self.runner.weights.span_head
        assert isinstance(state, str) and head and features.tokens is not None
        offsets = np.fromiter(chain.from_iterable(each.encoding.offsets), int).reshape(-1, 2) - len(STATE_HEADING)
        tokens = features.tokens[len(self.prompter.preamble) :][: len(offsets)]
        return (LocateAnswer(spans=spans) for spans in head.finder.find(state, offsets, tokens, features.markers))

    def _respond(self, request: Request, passes: list[Pass]) -> Response:
        answers = {name: found for each in passes for name, found in each.answers.items()}
        prompts = [prompt for each in passes for prompt in each.prompts]
        return Response(
            model=self.name,
            answers={name: answers[name] for name in request.questions if name in answers},
            unanswered=[name for name in request.questions if name not in answers],
            usage=Usage(input_tokens=sum(prompt.length for prompt in prompts), sequences=len(prompts)),
        )
