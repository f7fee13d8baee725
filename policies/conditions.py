"""A rule's conditions: tests of one answer or one fact."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, StrictBool, StrictInt, StrictStr, model_validator

from model_runtime.protocol import Strict

Stored = Mapping[str, Any]
"""An answer as a verdict stores it: parsed JSON, or `vars()` of a protocol answer."""

Fact = bool | int | float | str | None
Value = StrictBool | StrictInt | StrictStr
Threshold = Annotated[float, Field(strict=True, allow_inf_nan=False)]

# Hosted models round their probabilities, so sums are only near 1.
SUM_TOLERANCE = 0.1
_ROUNDING = 1e-12  # Or 0.1 + 0.6 would miss a threshold of 0.7.


def usable(answer: Stored) -> bool:
    """Whether an answer holds probabilities. NaN does not, and neither does the null that JSON stores it as."""
    try:
        if answer["type"] == "noul":
            return 0 <= answer["noul"] <= 1
        probabilities = answer["probabilities"].values()
        return abs(sum(probabilities) - 1) <= SUM_TOLERANCE and min(probabilities) >= 0
    except (KeyError, TypeError, AttributeError):
        return False


class Condition(Strict):
    question: str | None = None
    fact: str | None = None
    any_of: tuple[Value, ...] | None = None
    none_of: tuple[Value, ...] | None = None
    at_least: Threshold | None = None
    below: Threshold | None = None

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if (self.question is None) == (self.fact is None):
            raise ValueError("a condition names either a question or a fact")
        if self.any_of == () or self.none_of == ():
            raise ValueError("the list is empty")
        lists = (self.any_of is not None) + (self.none_of is not None)
        bounds = (self.at_least is not None) + (self.below is not None)
        if self.fact is not None and lists + bounds != 1:
            raise ValueError("a fact takes one of any_of, none_of, at_least and below")
        if self.question is not None and (bounds != 1 or lists > 1):
            raise ValueError("a question takes one of at_least and below, and at most one of any_of and none_of")
        return self

    @property
    def threshold(self) -> float:
        return (self.below if self.at_least is None else self.at_least) or 0.0


class FactCheck:
    """A condition on a fact, ready to run."""

    __slots__ = ("fact", "rising", "threshold", "values")

    def __init__(self, condition: Condition) -> None:
        self.fact = condition.fact or ""
        self.values = frozenset(condition.any_of or condition.none_of or ())
        self.threshold = condition.threshold
        self.rising = condition.none_of is None and condition.below is None

    def holds(self, facts: Mapping[str, Any]) -> bool:
        """A fact that is not known, such as a missing status, passes no test."""
        fact = facts.get(self.fact)
        return fact is not None and (fact in self.values if self.values else fact >= self.threshold) == self.rising


class AnswerCheck:
    """A condition on an answer, ready to run."""

    __slots__ = ("measure", "named", "offset", "others", "question", "rising", "sign", "threshold")

    def __init__(self, condition: Condition) -> None:
        self.question = condition.question or ""
        self.named = [str(option) for option in condition.any_of or condition.none_of or ()]
        self.others = condition.none_of is not None
        self.threshold = condition.threshold
        self.rising = condition.below is None
        self.sign = 1.0 if self.rising else -1.0
        self.offset = self.sign * (_ROUNDING - self.threshold)
        self.measure = repr((self.question, sorted(self.named), self.others))
        """The same for all checks that have the same `value`."""

    def excess(self, answer: Stored) -> float:
        """How far the answer is past the threshold: the condition holds from 0 up."""
        return self.sign * self.value(answer) + self.offset

    def value(self, answer: Stored) -> float:
        """The options' total probability or, with none named, P(yes) or the expected score."""
        if not self.named:
            return answer[answer["type"]]
        probabilities = answer["probabilities"]
        value = 0.0
        for option in self.named:
            value += probabilities[option]
        return sum(probabilities.values()) - value if self.others else value

    def likeliest(self, answer: Stored) -> str | None:
        """The option that did most to meet the condition."""
        if not (self.named and self.rising):
            return None
        probabilities = answer["probabilities"]
        counted = [option for option in probabilities if (option in self.named) != self.others]
        return max(counted, key=probabilities.__getitem__, default=None)
