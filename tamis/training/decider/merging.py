"""Choose how much of the trained change to keep, and the temperature that goes with it."""

import logging
from collections.abc import Sequence

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from pydantic import BaseModel
from scipy.special import softmax

from model_runtime.known_answers import KNOWN
from model_runtime.protocol import Locate
from tamis.training.decider.calibration import Scored, cross_entropy, fit_temperature
from tamis.training.decider.changes import Change, load_changed, mean
from tamis.training.decider.examples import Example, parse_example
from tamis.training.decider.network import DecisionNetwork
from tamis.training.decider.passes import Encoder, packed
from tamis.training.decider.settings import Recipe

logger = logging.getLogger(__name__)

MERGE_WEIGHTS = 0.25, 0.5, 0.75, 1.0
SURE = 0.9
"""The base can do a general task if it gives the right answer this probability."""


class Merge(BaseModel):
    weight: float
    temperature: float
    losses: dict[float, float]
    """The held-out cross-entropy of each weight that was tried, at its own temperature."""


@torch.no_grad()
def choose_merge(
    network: DecisionNetwork,
    changes: Sequence[Change],
    development: Sequence[Example],
    encoder: Encoder,
    recipe: Recipe,
    accelerator: Accelerator,
) -> Merge:
    """`network` has the base's weights. The general tasks that it can do count too, so that drift from them costs."""

    def score(examples: Sequence[Example]) -> list[Scored]:
        """Each process takes a share of the examples, and gets the results of all."""
        own, questions = examples[accelerator.process_index :: accelerator.num_processes], []
        for start in range(0, len(own), recipe.batch_size):  # Decoded images are large.
            passes = [item for example in own[start : start + recipe.batch_size] for item in encoder.decisions(example)]
            for batch in packed(passes, recipe.batch_tokens):
                for logits, target in network.scored(batch):
                    questions.append(Scored(logits.cpu().double().numpy(), target.cpu().numpy()))
        return gather_object(questions)

    weights = sorted(set(recipe.merge_weight or MERGE_WEIGHTS))
    general = general_examples() if len(weights) > 1 else []
    base_temperature = network.checkpoint.decision.temperature
    can_do = [softmax(logits / base_temperature) @ target >= SURE for logits, target in score(general)]

    losses, temperatures = {}, {}
    for weight in weights:
        load_changed(network, mean(changes, weight))
        questions = score(development)
        temperatures[weight] = fit_temperature(questions)
        if any(can_do):
            questions += [question for question, counts in zip(score(general), can_do, strict=True) if counts]
        losses[weight] = cross_entropy(questions, temperatures[weight])
        if accelerator.is_main_process:
            logger.info("merge weight %g: held-out loss %.3f", weight, losses[weight])
    best = min(losses, key=losses.__getitem__)
    return Merge(weight=best, temperature=temperatures[best], losses=losses)


def general_examples() -> list[Example]:
    """The decisions among the known answers of `tamis verify`."""
    examples = []
    for known in KNOWN:
        targets = {name: label for name, (asked, label) in known.questions.items() if not isinstance(asked, Locate)}
        request = known.request().model_dump(include={"state", "questions"}, exclude_none=True)
        examples.append(parse_example(request | {"targets": targets}, "the known answers"))
    return examples
