"""A rule's conditions: tests of one answer or one fact."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    StrictBool,
    StrictInt,
    StrictStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from model_runtime.protocol import Strict
from policies.sites.lists import SiteFile, SiteList, check_entry, normal_entry
from policies.sites.names import SITE_FACTS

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


class ListFiles:
    """Reads the files that a policy names, each once. It is the context of the policy's validation."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read: dict[tuple[str, str], SiteFile] = {}

    def read(self, fact: str, name: str) -> SiteFile:
        if (fact, name) not in self._read:
            path = self._folder / Path(name).expanduser()
            try:
                self._read[fact, name] = SiteFile(fact, path)
            except OSError as error:
                raise ValueError(f"{path}: {error.strerror}") from None
        return self._read[fact, name]


def _read_list(name: Any, info: ValidationInfo) -> SiteFile:
    if info.data is None or info.data.get("fact") not in SITE_FACTS:
        raise ValueError(f"a file can only list values of these facts: {', '.join(SITE_FACTS)}")
    if not isinstance(name, str) or not name:
        raise ValueError("must be the path of one file")
    return (info.context or ListFiles(Path())).read(info.data["fact"], name)


ListFile = Annotated[
    SiteFile | None,
    PlainValidator(_read_list),
    PlainSerializer(lambda file: file and file.digest),  # A policy's id follows the entries, wherever the file lies.
    Field(exclude_if=lambda file: file is None),
]


class Condition(Strict):
    question: str | None = None
    fact: str | None = None
    any_of: tuple[Value, ...] | None = None
    none_of: tuple[Value, ...] | None = None
    at_least: Threshold | None = None
    below: Threshold | None = None
    any_of_file: ListFile = None
    none_of_file: ListFile = None

    @field_validator("any_of", "none_of")
    @classmethod
    def _check_sites(cls, values: tuple[Value, ...] | None, info: ValidationInfo) -> tuple[Value, ...] | None:
        if info.data and info.data.get("fact") in SITE_FACTS:
            for value in values or ():
                check_entry(info.data["fact"], str(value))
        return values

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if (self.question is None) == (self.fact is None):
            raise ValueError("a condition names either a question or a fact")
        if self.any_of == () or self.none_of == ():
            raise ValueError("the list is empty")
        lists = sum(given is not None for given in (self.any_of, self.none_of, self.any_of_file, self.none_of_file))
        bounds = (self.at_least is not None) + (self.below is not None)
        if self.fact in SITE_FACTS and (lists != 1 or bounds):
            raise ValueError(f"{self.fact} takes one of any_of, none_of, any_of_file and none_of_file")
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


class SiteCheck(FactCheck):
    """A condition on a page's host, domain or URL."""

    __slots__ = ("sites",)

    def __init__(self, condition: Condition) -> None:
        super().__init__(condition)
        self.rising = condition.none_of is None and condition.none_of_file is None
        entries = (normal_entry(self.fact, str(value)) for value in self.values)
        self.sites = condition.any_of_file or condition.none_of_file or SiteList(self.fact, entries)

    def holds(self, facts: Mapping[str, Any]) -> bool:
        return facts.get(self.fact) is not None and self.sites.matches(facts) == self.rising


def fact_check(condition: Condition) -> FactCheck:
    return SiteCheck(condition) if condition.fact in SITE_FACTS else FactCheck(condition)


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
