"""Training examples: requests with `targets`, read from JSON Lines."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from model_runtime.answers import option_keys
from model_runtime.protocol import Decision, Locate, Request
from policies.labels import BadLabel, group_of, option_of
from streams.files.lines import parse_line, read_lines
from streams.files.locations import AnyPath
from streams.messages import BadRecord, place
from streams.terminal import printable
from tamis.requests import MAX_REQUEST_BYTES, ApiError, parse_request

OWN_FIELDS = ("targets", "group", "id")
"""What an example has beside its request."""
SUM_TOLERANCE = 0.02
"""Probabilities that were rounded to two places may miss 1 by this much."""
PROBLEMS_SHOWN = 20

Spans = tuple[tuple[int, int], ...]
"""Each start and end in the state, in code points, without the end. None at all says that the field has no answer."""


@dataclass(frozen=True, eq=False)
class Example:
    request: Request
    """It keeps the questions that have no target too."""
    distributions: Mapping[str, np.ndarray]
    """The targets of decision questions, in the order of `option_keys`. A label puts all of the mass on one option."""
    spans: Mapping[str, Spans]
    """The targets of locate questions."""
    group: str
    """Examples of one group are held out together."""
    place: str
    """Where it came from, for messages."""

    @property
    def has_targets(self) -> bool:
        return bool(self.distributions or self.spans)

    @property
    def decisions(self) -> dict[str, Decision]:
        """The decision questions that have a target."""
        return {
            name: question
            for name, question in self.request.questions.items()
            if name in self.distributions and not isinstance(question, Locate)
        }


class Splits(NamedTuple):
    training: list[Example]
    development: list[Example]
    """For the merge weight and the temperature."""
    evaluation: list[Example]
    """Only for the comparison with the base."""


def read_examples(paths: Iterable[AnyPath], group_field: str | None = None, unlabelled: bool = False) -> list[Example]:
    """Raises ValueError, which names the bad lines. With `unlabelled`, targets may be absent: a teacher gives them."""
    examples, problems = [], []
    for path in paths:
        for line in read_lines(path, MAX_REQUEST_BYTES):
            try:
                examples.append(parse_example(parse_line(line), place(line.source), group_field, unlabelled))
            except (BadRecord, BadLabel, ApiError) as problem:
                problems.append(f"{place(line.source)}: {problem}")
    refuse_bad_examples(problems)
    return examples


def refuse_bad_examples(problems: Sequence[str]) -> None:
    if not problems:
        return
    lines = [printable(problem) for problem in problems[:PROBLEMS_SHOWN]]
    if len(problems) > PROBLEMS_SHOWN:
        lines.append(f"and {len(problems) - PROBLEMS_SHOWN:,} more")
    count = "1 bad example" if len(problems) == 1 else f"{len(problems):,} bad examples"
    raise ValueError("\n  ".join([f"{count}, so nothing was trained:", *lines]))


def parse_example(
    record: Mapping[str, Any], where: str, group_field: str | None = None, unlabelled: bool = False
) -> Example:
    body = {key: value for key, value in record.items() if key not in (*OWN_FIELDS, group_field)}
    if "questions" not in body:
        raise BadRecord("an example needs a state, questions and targets: for records and their labels, give --policy")
    request = parse_request(json.dumps(body).encode())
    targets = record.get("targets")
    if not isinstance(targets, dict | None):
        raise BadRecord('write the targets as {"QUESTION": VALUE}')

    distributions, spans = {}, {}
    for name, target in (targets or {}).items():
        question = request.questions.get(name)
        if question is None:
            raise BadRecord(f"targets.{name[:60]}: the request has no such question")
        if target is None:
            continue
        if isinstance(question, Locate):
            spans[name] = _spans(str(request.state), target, f"targets.{name[:60]}")
        else:
            distributions[name] = _distribution(question, target, f"targets.{name[:60]}")
    if not (distributions or spans or unlabelled):
        raise BadRecord("the example has no targets: add them, or give --teacher")

    group = group_of(record, group_field or "group")
    if group_field and not group:
        raise BadRecord(f"the example has no {group_field} to group by")
    return Example(request, distributions, spans, group or state_digest(request), where)


def state_digest(request: Request) -> str:
    return hashlib.sha256(json.dumps([request.state, request.images]).encode()).hexdigest()[:16]


def _distribution(question: Decision, target: Any, where: str) -> np.ndarray:
    keys = option_keys(question)
    if not isinstance(target, dict | list):
        return np.eye(len(keys))[keys.index(option_of(question, target, where))]
    given = target.get("probabilities") if isinstance(target, dict) else None
    if not isinstance(given, dict):
        raise BadRecord(f'{where}: write a label, or {{"probabilities": {{OPTION: P}}}}')
    distribution = np.zeros(len(keys))
    for option, probability in given.items():
        if type(probability) not in (int, float) or not 0 <= probability <= 1:
            raise BadRecord(f"{where}: a probability is a number from 0 to 1")
        distribution[keys.index(option_of(question, option, where))] += probability
    if not math.isclose(distribution.sum(), 1, abs_tol=SUM_TOLERANCE):
        raise BadRecord(f"{where}: the probabilities add up to {distribution.sum():.3g}, not to 1")
    return distribution / distribution.sum()


def _spans(state: str, target: Any, where: str) -> Spans:
    given = target.get("spans") if isinstance(target, dict) else None
    if not isinstance(given, list) or not all(map(_has_offsets, given)):
        raise BadRecord(f'{where}: write {{"spans": [{{"start": N, "end": N}}]}}, with an empty list for no answer')
    spans = set()
    for span in given:
        start, end = int(span["start"]), int(span["end"])
        text = state[start:end]
        if not 0 <= start < end <= len(state) or span.get("text") not in (None, text):
            raise BadRecord(f"{where}: a span is not where its offsets say: count code points, and leave the end out")
        if not text.strip():
            raise BadRecord(f"{where}: a span holds only white space")
        spans.add((end - len(text.lstrip()), start + len(text.rstrip())))  # As locate trims its answers.
    return tuple(sorted(spans))


def _has_offsets(span: Any) -> bool:
    """pandas writes 7 as 7.0."""
    offsets = [span.get("start"), span.get("end")] if isinstance(span, dict) else [None]
    return all(type(offset) is int or (type(offset) is float and offset.is_integer()) for offset in offsets)
