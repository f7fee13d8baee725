"""Tasks that a tiny random model learns in a few dozen steps."""

import random

import numpy as np

from model_runtime.decider.checkpoint import Checkpoint
from model_runtime.decider.load import load_decider
from tamis.training.decider.examples import parse_example
from tamis.training.decider.predictions import predict
from tamis.training.decider.settings import Recipe
from tamis.training.decider.trainer import train

FILLER = ["the", "page", "has", "useful", "text", "about", "title", "and", "with"]
RIVER = {"type": "noul", "instructions": "river"}
QUICK = {"epochs": 1, "learning_rate": 1e-2, "lora_rank": 4, "merge_weight": [1], "device": "cpu"}


def example(state, questions, targets, **more):
    return parse_example({"state": state, "questions": questions, "targets": targets, **more}, "examples.jsonl:7")


def river_examples(count, seed=0):
    """Is it about the river, or the museum?"""
    rng = random.Random(seed)
    examples = []
    for number in range(count):
        words = [*rng.sample(FILLER, 2), *["river" if number % 2 else "museum"] * 3]
        examples.append(example(" ".join(rng.sample(words, 5)), {"river": RIVER}, {"river": bool(number % 2)}))
    return examples


def number_examples(count, seed=0):
    """Find the digit. Every fourth text has none."""
    rng = random.Random(seed)
    examples = []
    for number in range(count):
        words = [*rng.sample(FILLER, 3), rng.choice("37") if number % 4 else "an"]
        state = " ".join(rng.sample(words, 4))
        spans = [{"start": start, "end": start + 1} for start, letter in enumerate(state) if letter.isdigit()]
        examples.append(example(state, {"digit": {"type": "locate"}}, {"digit": {"spans": spans}}))
    return examples


def trained(base, output, training, development=None, **settings):
    recipe = Recipe(model=str(base), output=output, **QUICK | settings)
    result = train(recipe, training, river_examples(8, seed=1) if development is None else development)
    if result:
        result.publish()
    return result


def served(folder, **options):
    return load_decider(Checkpoint(folder), device="cpu", **options)


def decided(folder, examples):
    return predict(served(folder), examples, flips=False).decided


def accuracy(folder, examples):
    return np.mean([row.is_right for row in decided(folder, examples)])
