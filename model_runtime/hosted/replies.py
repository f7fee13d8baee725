"""Reads another server's answers. One that is refused, missing or malformed is no answer."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from model_runtime.answers import answer, option_keys
from model_runtime.protocol import Answer, Decision, Locate, LocateAnswer, Noul, Question, Span

_PROBABILITY: TypeAdapter[float] = TypeAdapter(Annotated[float, Field(strict=True, ge=0, le=1)])


def sum_tolerance(options: int) -> float:
    """Rounding to two decimals moves each option by up to 0.005. The ceiling keeps a row of zeros out."""
    return min(0.1, max(0.02, 0.005 * options)) + 1e-9


def read_answers(found: Mapping[str, Any], questions: Mapping[str, Question], state: Any) -> dict[str, Answer]:
    answers: dict[str, Answer] = {}
    for name, question in questions.items():
        try:
            given = found[name]
            answers[name] = _located(given, state) if isinstance(question, Locate) else _decided(given, question)
        except (AttributeError, LookupError, TypeError, ValueError):
            continue
    return answers


def _decided(given: Any, question: Decision) -> Answer:
    """Only the probabilities are taken, since servers disagree on what confidence means."""
    if given["type"] != question.type:
        raise ValueError("an answer of another type")
    if isinstance(question, Noul):
        yes = _PROBABILITY.validate_python(given["noul"])
        return answer(question, [1 - yes, yes])
    keys = option_keys(question)
    values = [_PROBABILITY.validate_python(given["probabilities"][key]) for key in keys]
    error = abs((total := sum(values)) - 1)
    if len(given["probabilities"]) != len(keys) or error > sum_tolerance(len(keys)):
        raise ValueError("not a distribution over these options")
    return answer(question, [value / total for value in values] if error > 1e-9 else values)


def _located(given: Any, state: str) -> LocateAnswer:
    """One wrong span spoils the answer: it would mask the wrong words."""
    listed = _extracted(given, state) if given["type"] == "list" else given["spans"]
    if given["type"] not in ("list", "locate") or not isinstance(listed, list):
        raise ValueError("an answer of another type")
    spans = [Span.model_validate(span, strict=True) for span in listed]
    for span in spans:
        _PROBABILITY.validate_python(span.score)
        if not (0 <= span.start < span.end <= len(state) and state[span.start : span.end] == span.text):
            raise ValueError("offsets that do not hold the text")
    return LocateAnswer(spans=sorted(spans, key=lambda span: (span.start, span.end)))


def _extracted(given: Any, state: str) -> list[dict[str, Any]]:
    """OpenRouter's list field as spans. A value that comes without offsets stands wherever the state has it."""
    texts = [] if given["value"] is None else given["value"]
    if not isinstance(texts, list):
        raise ValueError("not a list")
    places, scores = given.get("spans") or [None] * len(texts), given.get("confidences") or [1.0] * len(texts)
    spans: dict[tuple[int, int], dict[str, Any]] = {}
    for text, place, score in zip(texts, places, scores, strict=True):
        if not (found := [place] if place else [match.span() for match in re.finditer(re.escape(text), state)]):
            raise ValueError("a value that is not in the state")
        spans |= {(start, end): {"start": start, "end": end, "text": text, "score": score} for start, end in found}
    return list(spans.values())
