"""Examples to the runtime's prompts, varied anew each time that they are seen."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from model_runtime.answers import option_keys
from model_runtime.decider.batching import Prompt, PromptImage, batches, split
from model_runtime.decider.checkpoint import Checkpoint, LocateConfig
from model_runtime.decider.prompt import Prompter
from model_runtime.decider.vision import Tower, vision_obstacle
from model_runtime.images import ImageError, check_image, decode_image, image_bytes
from model_runtime.protocol import Choice, Decision, Locate
from tamis.training.decider.examples import Example, Spans, refuse_bad_examples
from tamis.training.decider.span_head import TokenSpans

REWORDED_SHARE = 0.3
LABEL_WORDS = 3
"""A description of up to so many words is a label."""
INSTRUCTIONS = ["{}", "Find every {}.", "Each {} in the text", "Extract any {} that is mentioned, exactly as written."]


class DecisionPass(NamedTuple):
    prompt: Prompt
    targets: list[np.ndarray | None]
    """For each block, over its options as they are shown. None for a question that is only asked."""


class LocatePass(NamedTuple):
    prompt: Prompt
    targets: list[TokenSpans | None]
    state_tokens: list[int]
    """The state's tokens, by their place in the context."""


Pass = TypeVar("Pass", bound=DecisionPass | LocatePass)


class Unfit(Exception):
    """This checkpoint cannot learn from the example."""


class Encoder:
    """Without a generator, an example is encoded exactly as the runtime would encode its request."""

    def __init__(self, checkpoint: Checkpoint, tower: Tower, max_tokens: int, cached: bool) -> None:
        self.checkpoint, self.tower, self.cached = checkpoint, tower, cached
        self._model_limit = checkpoint.geometry.max_position_embeddings
        self.max_tokens = min(max_tokens, self._model_limit)
        self.prompter = Prompter(checkpoint)

    def check(self, examples: Sequence[Example]) -> None:
        """Raises ValueError, which names the examples that cannot be encoded."""
        problems = []
        for example in examples:
            try:
                self._check(example)
            except Unfit as problem:
                problems.append(f"{example.place}: {problem}")
        refuse_bad_examples(problems)

    def decisions(self, example: Example, generator: np.random.Generator | None = None) -> list[DecisionPass]:
        blocks, targets = [], []
        for name, question in example.request.questions.items():
            if isinstance(question, Locate):
                continue
            if len(option_keys(question)) > (codes := len(self.checkpoint.decision.codes)):
                raise Unfit(f"a question has more options than the {codes} that this model can tell apart")
            target = example.distributions.get(name)
            if generator:
                question, target = shuffled(question, target, generator)
            blocks.append(self.prompter.block(self.prompter.question(name, question), locate=False))
            targets.append(target)
        [state] = self.prompter.encode_states([self.prompter.text(example.request.state)])
        images = self._images(example.request.images)
        prompt = Prompt(self.prompter.context(state, [image.tokens for image in images]), blocks, images, self.cached)
        return [DecisionPass(*part) for part in self._split(prompt, targets)]

    def locate(self, example: Example, generator: np.random.Generator | None = None) -> list[LocatePass]:
        config, text = self.checkpoint.locate, example.request.state
        assert config and isinstance(text, str)
        [state] = self.prompter.encode_states([self.prompter.text(text, locate=True)])
        offsets = self.prompter.state_offsets(state)
        [inside] = np.nonzero((offsets[:, 1] > offsets[:, 0]) & (offsets[:, 1] > 0))
        blocks, targets = [], []
        for name, question in example.request.questions.items():
            if isinstance(question, Locate):
                worded = reworded(name, question, generator) if generator else question
                blocks.append(self.prompter.block(self.prompter.question(name, worded), locate=True))
                spans = example.spans.get(name)
                targets.append(None if spans is None else token_spans(spans, offsets[inside], config))
        state_tokens = (inside + len(self.prompter.preamble)).tolist()
        context = self.prompter.context(state)
        if self.cached:  # In that mode the runtime asks each field alone.
            fields = [(block, target) for block, target in zip(blocks, targets, strict=True) if target is not None]
            return [LocatePass(Prompt(context, [block]), [target], state_tokens) for block, target in fields]
        return [LocatePass(*part, state_tokens) for part in self._split(Prompt(context, blocks), targets)]

    def _check(self, example: Example) -> None:
        """Only here is the length checked, since a variation may add a few tokens."""
        decisions = self.decisions(example) if example.distributions else []
        spans = self.locate(example) if example.spans else []
        prompts = [item.prompt for item in decisions] + [item.prompt for item in spans]
        tokens = max((prompt.length for prompt in prompts), default=0)
        if tokens > self.max_tokens:
            limit = "the model's limit" if self.max_tokens == self._model_limit else "--max-tokens"
            raise Unfit(f"the state and one question take {tokens:,} tokens, and {limit} is {self.max_tokens:,}")

    def _split(self, prompt: Prompt, targets: list[Any]) -> list[tuple[Prompt, list[Any]]]:
        """Into the runtime's groups of questions, without the groups that have no target."""
        remaining = iter(targets)
        parts = [(part, [next(remaining) for _ in part.blocks]) for part in split(prompt, self.max_tokens)]
        return [(part, own) for part, own in parts if any(target is not None for target in own)]

    def _images(self, urls: Sequence[str]) -> tuple[PromptImage, ...]:
        if not urls:
            return ()
        if obstacle := vision_obstacle(self.checkpoint):
            raise Unfit(f"the example has images, which the model cannot read: {obstacle}")
        self.tower.load()
        pixels = []
        for number, url in enumerate(urls, 1):
            try:
                data = image_bytes(url)
                pixels.append(np.array(decode_image(data, self.tower.input_size(check_image(data)))))
            except ImageError as error:
                raise Unfit(f"image {number}: {error}") from None
        side = self.tower.config.token_side
        grids = [(image.shape[0] // side, image.shape[1] // side) for image in pixels]
        starts = self.prompter.image_starts([rows * columns for rows, columns in grids])
        return tuple(PromptImage(start, *grid, image) for start, grid, image in zip(starts, grids, pixels, strict=True))


def packed(passes: Sequence[Pass], budget: int) -> list[list[Pass]]:
    """Into batches of at most `budget` tokens. A longer pass goes alone."""
    costs = [item.prompt.cost for item in passes]
    return [[passes[number] for number in numbers] for numbers in batches(costs, budget)]


def even_shares(passes: Sequence[Pass], count: int) -> list[list[Pass]]:
    """Of about as many tokens each, so that no process waits long for another."""
    shares: list[list[Pass]] = [[] for _ in range(count)]
    for item in sorted(passes, key=lambda item: -item.prompt.length):
        min(shares, key=lambda share: sum(member.prompt.length for member in share)).append(item)
    return shares


def shuffled(
    question: Decision, target: np.ndarray | None, generator: np.random.Generator
) -> tuple[Decision, np.ndarray | None]:
    """Only a choice has options in no order: `false` always comes first, and a score's levels rise."""
    if not isinstance(question, Choice):
        return question, target
    options, order = list(question.criteria.items()), generator.permutation(len(question.criteria))
    criteria = dict(options[number] for number in order)
    return question.model_copy(update={"criteria": criteria}), None if target is None else target[order]


def reworded(name: str, question: Locate, generator: np.random.Generator) -> Locate:
    """Now and then, turn a label into an instruction, or an instruction into its label."""
    label = label_of(name, question)
    if label is None or generator.random() >= REWORDED_SHARE:
        return question
    return Locate(instructions=INSTRUCTIONS[generator.integers(len(INSTRUCTIONS))].format(label))


def label_of(name: str, question: Locate) -> str | None:
    """A field's name serves only if its description has the same words: `q1` says nothing."""
    description = (question.instructions or "").strip() or name.replace("_", " ")
    if len(description.split()) <= LABEL_WORDS:
        return description
    words = re.findall(r"[^\W_]+", name.lower())
    return " ".join(words) if words and set(words) <= set(re.findall(r"[^\W_]+", description.lower())) else None


def token_spans(spans: Spans, offsets: np.ndarray, config: LocateConfig) -> TokenSpans:
    """Each span's first and last token. An edge inside a token moves outwards."""
    found = []
    for start, end in spans:
        [tokens] = np.nonzero((offsets[:, 0] < end) & (offsets[:, 1] > start))
        if not 1 <= len(tokens) <= config.max_span:
            raise Unfit(f"a span takes {len(tokens):,} tokens, and locate finds spans of 1 to {config.max_span}")
        found.append((int(tokens[0]), int(tokens[-1])))
    return found
