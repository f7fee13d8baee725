"""Decider behind the Model interface."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from tokenizers import Encoding

from model_runtime.answers import answer, option_keys
from model_runtime.decider.batching import Prompt, PromptImage, split
from model_runtime.decider.checkpoint import Checkpoint
from model_runtime.decider.prompt import Prompter
from model_runtime.decider.runner import Features, Runner
from model_runtime.decider.weights import Precision
from model_runtime.images import ImageError, check_image, decode_image, image_bytes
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
    refuse_bad_image,
    refuse_images,
)

Mode = Literal["isolated", "separate", "cached"]

IMAGES_IN_HAND = 32
"""How many decoded images one call holds at a time, at up to 5 MB each."""
DECODING_THREADS = 4


class CheckedImage(NamedTuple):
    data: bytes
    size: tuple[int, int]
    """Its width and height for the model."""
    tokens: int


@dataclass
class Pass:
    """The decision questions of one request, or its locate questions."""

    request: Request
    locate: bool
    state: str
    questions: dict[str, str]
    images: list[CheckedImage] = field(repr=False)
    encoding: Encoding = field(init=False)
    prompts: list[Prompt] = field(default_factory=list)
    answers: dict[str, Answer] = field(default_factory=dict)


def passes_of(plans: Sequence[list[Pass] | Refusal]) -> list[Pass]:
    return [planned for plan in plans if not isinstance(plan, Refusal) for planned in plan]


def by_images_in_hand(requests: Sequence[Request]) -> Iterator[Sequence[Request]]:
    """Runs of requests whose images may be decoded together. Requests without images make one run."""
    start = images = 0
    for end, request in enumerate(requests):
        if images and images + len(request.images) > IMAGES_IN_HAND:
            yield requests[start:end]
            start, images = end, 0
        images += len(request.images)
    yield requests[start:]


@dataclass
class Decider:
    name: str
    checkpoint: Checkpoint
    prompter: Prompter
    runner: Runner
    precision: Precision
    mode: Mode
    max_tokens: int
    vision_obstacle: str | None = None
    """Why it cannot read images, if it cannot."""

    @property
    def reads_images(self) -> bool:
        return self.vision_obstacle is None

    @property
    def user_trained(self) -> bool:
        return self.checkpoint.decision.trained_by is not None

    def can_answer(self, question: Question) -> bool:
        if isinstance(question, Locate):
            return self.checkpoint.locate is not None
        return len(option_keys(question)) <= len(self.checkpoint.decision.codes)

    def decide(self, requests: Sequence[Request]) -> list[Response | Refusal]:
        try:
            return [result for run in by_images_in_hand(requests) for result in self._decide(run)]
        except RuntimeError as error:  # What torch raises for a lost or faulting device.
            raise ModelError(f"{self.name} failed: {error}") from error

    def stats(self) -> dict[str, float]:
        return self.runner.stats()

    def plan(self, requests: Sequence[Request]) -> list[list[Pass] | Refusal]:
        """Tokenise and decode everything before any forward pass, so that a request is answered whole or not at all."""
        plans = [self._render(request) for request in requests]
        passes = passes_of(plans)
        for planned, encoding in zip(
            passes, self.prompter.encode_states([planned.state for planned in passes]), strict=True
        ):
            planned.encoding = encoding
        plans = [plan if isinstance(plan, Refusal) else self._group(plan) for plan in plans]
        return self._decode(plans) if any(request.images for request in requests) else plans

    def probabilities(self, question: Question, logits: np.ndarray) -> np.ndarray:
        assert not isinstance(question, Locate)
        scaled = logits[: len(option_keys(question))].astype(float) / self.checkpoint.decision.temperature
        weights = np.exp(scaled - scaled.max())
        return weights / weights.sum()

    def _decide(self, requests: Sequence[Request]) -> list[Response | Refusal]:
        plans = self.plan(requests)
        passes = passes_of(plans)
        for locate in False, True:
            self._answer([planned for planned in passes if planned.locate == locate], locate)
        return [
            plan if isinstance(plan, Refusal) else self._respond(request, plan)
            for request, plan in zip(requests, plans, strict=True)
        ]

    def _render(self, request: Request) -> list[Pass] | Refusal:
        if isinstance(images := self._check_images(request), Refusal):
            return images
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
                passes.append(Pass(request, locate, state, questions, [] if locate else images))
        return passes

    def _check_images(self, request: Request) -> list[CheckedImage] | Refusal:
        """From the headers alone, so that a request that is too long costs no decoding."""
        if request.images and self.vision_obstacle:
            return refuse_images(self.name, self.vision_obstacle)
        tower, images = self.runner.weights.tower, []
        for number, url in enumerate(request.images, 1):
            try:
                data = image_bytes(url)
                width, height = tower.input_size(check_image(data))
            except ImageError as error:
                return refuse_bad_image(number, error)
            images.append(CheckedImage(data, (width, height), width * height // tower.config.token_side**2))
        return images

    def _group(self, passes: list[Pass]) -> list[Pass] | Refusal:
        for planned in passes:
            context = self.prompter.context(planned.encoding, [image.tokens for image in planned.images])
            blocks = [self.prompter.block(question, planned.locate) for question in planned.questions.values()]
            if (tokens := len(context) + max(map(len, blocks))) > self.max_tokens:
                return self._too_long(f"{tokens:,} tokens{', with the images' if planned.images else ''}")
            # The locate adapter lets the state see its questions, so in cached mode each of them is asked alone.
            if self.mode == ("cached" if planned.locate else "separate"):
                planned.prompts = [Prompt(context, [block]) for block in blocks]
            else:
                planned.prompts = split(Prompt(context, blocks, cached=self.mode == "cached"), self.max_tokens)
        return passes

    def _decode(self, plans: list[list[Pass] | Refusal]) -> list[list[Pass] | Refusal]:
        with ThreadPoolExecutor(DECODING_THREADS, "images") as threads:
            decoding = [
                [threads.submit(_pixels, image) for planned in passes_of([plan]) for image in planned.images]
                for plan in plans
            ]
            return [
                self._attach(plan, futures) if futures and not isinstance(plan, Refusal) else plan
                for plan, futures in zip(plans, decoding, strict=True)
            ]

    def _attach(self, passes: list[Pass], decoding: list[Future[np.ndarray]]) -> list[Pass] | Refusal:
        """Give the decisions' prompts their images."""
        decisions, tower, images = passes[0], self.runner.weights.tower, []
        starts = self.prompter.image_starts([image.tokens for image in decisions.images])
        for number, (start, future) in enumerate(zip(starts, decoding, strict=True), 1):
            try:
                pixels = future.result()
            except ImageError as error:
                return refuse_bad_image(number, error)
            rows, columns = (side // tower.config.token_side for side in pixels.shape[:2])
            images.append(PromptImage(start, rows, columns, pixels))
        tower.load()  # Here, where other calls' text does not wait for it.
        decisions.prompts = [prompt._replace(images=tuple(images)) for prompt in decisions.prompts]
        return passes

    def _too_long(self, size: str) -> Refusal:
        limit = f"the maximum context length is {self.max_tokens:,} tokens"
        return Refusal(code="too_long", message=f"the state and one question take {size}; {limit}")

    def _answer(self, passes: list[Pass], locate: bool) -> None:
        prompts, owners = [], []
        for shared in self._by_state(passes, locate):
            asked = iter([(planned, name) for planned in shared for name in planned.questions])
            for prompt in self._joined(shared):
                prompts.append(prompt)
                owners.append([next(asked) for _ in prompt.blocks])
        for index, features in self.runner.run(prompts, locate):
            owner = owners[index]
            found = self._spans(owner[0][0], features) if locate else self._decisions(owner, features)
            for (planned, name), given in zip(owner, found, strict=True):
                planned.answers[name] = given

    def _by_state(self, passes: list[Pass], locate: bool) -> list[list[Pass]]:
        """In cached mode no question moves another, so requests about one state can share a reading of it."""
        if locate or self.mode != "cached":
            return [[planned] for planned in passes]
        by_state = defaultdict(list)
        for planned in passes:
            by_state[planned.prompts[0].state_key()].append(planned)
        return list(by_state.values())

    def _joined(self, passes: list[Pass]) -> list[Prompt]:
        if len(passes) == 1:
            return passes[0].prompts
        blocks = [block for planned in passes for prompt in planned.prompts for block in prompt.blocks]
        return split(passes[0].prompts[0]._replace(blocks=blocks), self.max_tokens)

    def _decisions(self, asked: list[tuple[Pass, str]], features: Features) -> Iterator[Answer]:
        for (planned, name), logits in zip(asked, features.markers, strict=True):
            question = planned.request.questions[name]
            assert not isinstance(question, Locate)
            yield answer(question, self.probabilities(question, logits).tolist())

    def _spans(self, planned: Pass, features: Features) -> Iterator[Answer]:
        state, head = planned.request.state, self.runner.weights.span_head
        assert isinstance(state, str) and head and features.tokens is not None
        offsets = self.prompter.state_offsets(planned.encoding)
        tokens = features.tokens[len(self.prompter.preamble) :][: len(offsets)]
        return (LocateAnswer(spans=spans) for spans in head.finder.find(state, offsets, tokens, features.markers))

    def _respond(self, request: Request, passes: list[Pass]) -> Response:
        answers = {name: found for planned in passes for name, found in planned.answers.items()}
        prompts = [prompt for planned in passes for prompt in planned.prompts]
        return Response(
            model=self.name,
            answers={name: answers[name] for name in request.questions if name in answers},
            unanswered=[name for name in request.questions if name not in answers],
            usage=Usage(input_tokens=sum(prompt.length for prompt in prompts), sequences=len(prompts)),
        )


def _pixels(image: CheckedImage) -> np.ndarray:
    return np.array(decode_image(image.data, image.size))
