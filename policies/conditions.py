"""A rule's conditions: tests of one answer or one fact."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import FiniteFloat, StrictBool, StrictInt, StrictStr, model_validator

from model_runtime.protocol import Strict

Stored = Mapping[str, Any]
"""An answer as a verdict stores it: parsed JSON, or `vars()` of a protocol answer."""

Fact = bool | int | float | str | None
Value = StrictBool | StrictInt | StrictStr

# Hosted models round their probabilities, so sums are only near 1.
SUM_TOLERANCE = 0.1


def usable(answer: Stored) -> bool:
    """Whether an answer holds probabilities. NaN does not, and neither does the null that JSON stores it as."""
    try:
        if answer["type"] == "noul":
            return 0 <= answer["noul"] <= 1
        probabilities = answer["probabilities"].values()
        return abs(sum(probabilities) - 1) <= SUM_TOLERANCE and min(probabilities) >= 0
    except (KeyError, TypeError):
        return False


class Condition(Strict):
    question: str | None = None
    fact: str | None = None
    any_of: tuple[Value, ...] | None = None
    none_of: tuple[Value, ...] | None = None
    at_least: FiniteFloat | None = None
    below: FiniteFloat | None = None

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

    def passes(self, value: float) -> bool:
        return (value >= self.threshold) == (self.below is None)

    def holds_for(self, fact: Any) -> bool:
        """A fact that is not known, such as a missing status, passes no test."""
        if fact is None:
            return False
        if self.any_of:
            return fact in self.any_of
        if self.none_of:
            return fact not in self.none_of
        return self.passes(fact)

    def options(self, answer: Stored) -> dict[str, float]:
        """The probabilities of the options that this condition adds up."""
        named = [str(option) for option in self.any_of or self.none_of or ()]
        wanted = self.none_of is None
        return {option: p for option, p in answer["probabilities"].items() if (option in named) == wanted}

    def measure(self, answer: Stored) -> float:
        """What the threshold is compared with: the options' total probability, else P(yes) or the expected score."""
        if self.any_of or self.none_of:
            # Rounded, since 0.1 + 0.6 would otherwise miss a threshold of 0.7.
            return round(sum(self.options(answer).values()), 12)
        return answer[answer["type"]]
