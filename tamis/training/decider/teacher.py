"""Distillation: a teacher's distributions in the place of the labels."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from model_runtime.answers import option_keys
from model_runtime.protocol import Locate, LocateAnswer, Model, Refusal, Response
from policies.asking import decide
from tamis.evaluation.stored import distribution
from tamis.training.decider.examples import Example, refuse_bad_examples

logger = logging.getLogger(__name__)

BATCH = 256


def with_teachers_targets(examples: Sequence[Example], teacher: Model) -> list[Example]:
    """Labelled spans stay, and so do the labels of questions that the teacher cannot answer."""
    taught, problems = [], []
    for start in range(0, len(examples), BATCH):
        logger.info("Asking %s: %s of %s examples", teacher.name, f"{start:,}", f"{len(examples):,}")
        batch = examples[start : start + BATCH]
        for example, reply in zip(batch, decide(teacher, [example.request for example in batch]), strict=True):
            if isinstance(reply, Refusal):
                problems.append(f"{example.place}: the teacher refused it: {reply.message}")
            elif not (reply.answers or example.distributions or example.spans):
                problems.append(f"{example.place}: it has no targets, and the teacher answers none of its questions")
            else:
                taught.append(_taught(example, reply))
    refuse_bad_examples(problems)
    pairs = list(zip(examples, taught, strict=True))
    if kept := sum(new.distributions[name] is label for old, new in pairs for name, label in old.distributions.items()):
        logger.warning("%s cannot answer every question, so %s labels stay", teacher.name, f"{kept:,}")
    return taught


def _taught(example: Example, reply: Response) -> Example:
    distributions, spans = dict(example.distributions), dict(example.spans)
    for name, answer in reply.answers.items():
        question = example.request.questions[name]
        if isinstance(answer, LocateAnswer):
            spans.setdefault(name, tuple((span.start, span.end) for span in answer.spans))
        elif not isinstance(question, Locate):
            by_option = distribution(vars(answer))
            probabilities = np.array([by_option[key] for key in option_keys(question)])
            distributions[name] = probabilities / probabilities.sum()  # A hosted model may round them.
    return replace(example, distributions=distributions, spans=spans)
