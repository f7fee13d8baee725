"""A teacher's probabilities as targets. Its answers are kept on disk, so that a run that resumes has the same ones."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from model_runtime.answers import option_keys
from model_runtime.protocol import Locate, Model, Refusal, Request, Response
from policies.asking import decide, fits
from tamis.evaluation.stored import distribution
from tamis.notices import Say
from tamis.training.decider.examples import Example, Splits, refuse_bad_examples

logger = logging.getLogger(__name__)

BATCH = 128


def with_teachers_targets(splits: Splits, teacher: Model, folder: Path, say: Say) -> Splits:
    """In training, each decision that the teacher answers takes its probabilities.

    A held-out example takes them only if it has no target, so that the result is measured against what labels there are.
    """
    held_out = [*splits.development, *splits.evaluation]
    asked = [*splits.training, *(example for example in held_out if not (example.distributions or example.spans))]
    replies = _replies(teacher, [example for example in asked if _decisions(example)], folder)

    taught, problems, labels_kept = {}, [], 0
    for example in asked:
        reply = replies.get(example)
        given = _distributions(example, reply) if isinstance(reply, Response) else {}
        if isinstance(reply, Refusal):
            problems.append(f"{example.place}: the teacher refused it: {reply.message}")
        elif not (given or example.distributions or example.spans):
            problems.append(f"{example.place}: it has no targets, and the teacher answers none of its decisions")
        elif given:
            taught[example] = replace(example, distributions={**example.distributions, **given})
        labels_kept += len(example.distributions.keys() - given.keys())
    refuse_bad_examples(problems)
    if not taught:
        raise ValueError(f"--teacher: {teacher.name} answers none of the examples' decisions")
    if labels_kept:
        say(f"Kept {labels_kept:,} labels: the teacher does not answer their questions, or only screens for them.")
    return Splits(*([taught.get(example, example) for example in split] for split in splits))


def _decisions(example: Example) -> Request | None:
    questions = {name: asked for name, asked in example.request.questions.items() if not isinstance(asked, Locate)}
    return example.request.model_copy(update={"questions": questions}) if questions else None


def _replies(teacher: Model, examples: Sequence[Example], folder: Path) -> dict[Example, Response | Refusal]:
    replies: dict[Example, Response | Refusal] = {}
    for start in range(0, len(examples), BATCH):
        batch = examples[start : start + BATCH]
        requests = [request for example in batch if (request := _decisions(example))]
        wording = json.dumps([teacher.name, *(request.model_dump() for request in requests)])
        path = folder / f"{hashlib.sha256(wording.encode()).hexdigest()}.json"
        replies |= zip(batch, _stored(path) or _ask(teacher, requests, path), strict=True)
        logger.info("The teacher has answered %s of %s", f"{len(replies):,}", f"{len(examples):,}")
    return replies


def _stored(path: Path) -> Sequence[Response]:
    with suppress(FileNotFoundError, ValueError):  # A kill may have cut the file short.
        return [Response.model_validate(reply) for reply in json.loads(path.read_bytes())]
    return []


def _ask(teacher: Model, requests: Sequence[Request], path: Path) -> Sequence[Response | Refusal]:
    replies = decide(teacher, requests)
    if all(isinstance(reply, Response) for reply in replies):
        path.write_text(json.dumps([reply.model_dump() for reply in replies]))
    return replies


def _distributions(example: Example, reply: Response) -> Mapping[str, np.ndarray]:
    """A screen's answer is no target: that a record passed does not show that it is clean."""
    found = {}
    for name, question in example.request.questions.items():
        answer = reply.answers.get(name)
        if answer and name not in reply.screened and not isinstance(question, Locate) and fits(question, vars(answer)):
            given = np.array([distribution(vars(answer))[key] for key in option_keys(question)])
            found[name] = given / given.sum()
    return found
