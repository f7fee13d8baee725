"""What a student should answer: labels, or the probabilities stored in verdicts."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from model_runtime.answers import option_keys
from model_runtime.protocol import Decision
from policies.conditions import usable
from policies.policy import Policy
from streams.lines import parse_object, read_lines
from streams.messages import BadRecord, DeadLetter

MAX_LINE_BYTES = 64 << 20

Targets = dict[str, np.ndarray]
"""Probabilities, by the question's name."""


def read_objects(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each JSON object of a file, after its place. A fit on part of the labels would mislead, so bad ones raise."""
    for line in read_lines(path, MAX_LINE_BYTES):
        place = f"{path}:{line.source['line']}"
        if isinstance(line, DeadLetter):
            raise ValueError(f"{place}: {line.reasons[0]}")
        try:
            yield place, parse_object(line.value)
        except BadRecord as error:
            raise ValueError(f"{place}: {error}") from None


def from_labels(place: str, labels: Any, policy: Policy) -> Targets:
    if not isinstance(labels, Mapping):
        raise ValueError(f'{place}: a label is {{"id": ID, "labels": {{QUESTION: VALUE}}}}')
    if labels.keys() - policy.questions.keys():
        raise ValueError(f"{place}: a label is for none of the policy's questions: {', '.join(policy.questions)}")
    return {
        name: _one_hot(f"{place}: {name}", policy.questions[name], value)
        for name, value in labels.items()
        if value not in (None, "")
    }


def _one_hot(place: str, question: Decision, value: Any) -> np.ndarray:
    keys = option_keys(question)
    spelled = str(value).strip().removesuffix(".0").lower()
    if question.type == "noul":
        spelled = {"yes": "true", "1": "true", "no": "false", "0": "false"}.get(spelled, spelled)
    matches = [key == value for key in keys] if value in keys else [key.lower() == spelled for key in keys]
    if sum(matches) != 1:
        raise ValueError(f"{place}: the label is not one of {', '.join(keys)}")
    return np.array(matches, float)


def from_verdict(place: str, verdict: Mapping[str, Any], policy: Policy) -> Targets:
    if verdict.get("schema", 1) != 1:
        raise ValueError(f"{place}: this Tamis reads verdicts of schema 1 only: upgrade it")
    if "action" not in verdict:
        raise ValueError(f"{place}: this is not a verdict")
    targets = {}
    for name, question in policy.questions.items():
        answer = (verdict.get("answers") or {}).get(name)
        if answer is None or not usable(answer):
            continue
        if (verdict.get("asked") or {}).get(name) != policy.digests[name]:
            raise ValueError(f"{place}: the verdict answers another wording of {name}: give its policy with --policy")
        if question.type == "noul":
            given = np.array([1 - answer["noul"], answer["noul"]])
        else:
            given = np.array([answer["probabilities"][key] for key in option_keys(question)])
        targets[name] = given / given.sum()
    return targets


def read_verdicts(policy: Policy, paths: Sequence[Path]) -> dict[str, Targets]:
    targets: dict[str, Targets] = {}
    for path in paths:
        for place, verdict in read_objects(path):
            targets.setdefault(str(verdict.get("id")), {}).update(from_verdict(place, verdict, policy))
    return targets
