"""Distillation: a teacher's distributions in the place of the labels."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from model_runtime.answers import option_keys
from model_runtime.protocol import Locate, LocateAnswer, Model, Refusal, Response
from policies.asking import decide, fits
from tamis.evaluation.stored import distribution
from tamis.training.decider.examples import Example, Splits, refuse_bad_examples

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
            elif (new := _taught(example, reply)).has_targets:
                taught.append(new)
            else:
                problems.append(f"{example.place}: it has no targets, and the teacher answers none of its questions")
    refuse_bad_examples(problems)
    pairs = list(zip(examples, taught, strict=True))
    if kept := sum(new.distributions[name] is label for old, new in pairs for name, label in old.distributions.items()):
        logger.warning("%s cannot answer every question, so %s labels stay", teacher.name, f"{kept:,}")
    return taught


def teach(splits: Splits, teacher: Model) -> Splits:
    """A held-out example that has targets keeps them, so that the result is measured against the labels."""
    questions = (question for example in splits.training for question in example.request.questions.values())
    if not any(map(teacher.can_answer, questions)):
        raise ValueError(f"--teacher: {teacher.name} answers none of the examples' questions")
    unlabelled = [example for example in [*splits.development, *splits.evaluation] if not example.has_targets]
    asked = [*splits.training, *unlabelled]
    taught = dict(zip(asked, with_teachers_targets(asked, teacher), strict=True))
    return Splits(*([taught.get(example, example) for example in split] for split in splits))


def _taught(example: Example, reply: Response) -> Example:
    """A screen's answer is no target: that a record passed does not show that it is clean."""
    distributions, spans = dict(example.distributions), dict(example.spans)
    for name, answer in reply.answers.items():
        question = example.request.questions[name]
        if isinstance(answer, LocateAnswer):
            spans.setdefault(name, tuple((span.start, span.end) for span in answer.spans))
        elif not isinstance(question, Locate) and name not in reply.screened and fits(question, vars(answer)):
            by_option = distribution(vars(answer))
            probabilities = np.array([by_option[key] for key in option_keys(question)])
            distributions[name] = probabilities / probabilities.sum()  # A hosted model may round them.
    return replace(example, distributions=distributions, spans=spans)
