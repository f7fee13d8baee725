"""Any kind of record to its verdict. A kind supplies each record's id, states and facts, as a `Subject`."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field, field_validator

from model_runtime.protocol import Answer, Model
from policies.asking import Answered, Asker
from policies.conditions import Fact
from policies.images.statuses import IMAGE_NOT_READ, IMAGES, READ, Shown
from policies.policy import SCREENED, Policy
from policies.windows import state_windows
from streams.messages import DeadLetter, Result, Source

TOO_LONG = "too_long"
READ_IN_PART = "read_in_part"


class Subject(NamedTuple):
    """One record, ready to be asked about."""

    id: str
    states: Sequence[Any]
    """One for each window, as from `fit_state`. The first gets every question, the others the safety questions."""
    source: Source
    facts: Mapping[str, Fact] = {}
    gaps: Sequence[str] = ()
    """Why the states do not hold the whole record. A record with a gap never gets the clean action."""
    extra: Mapping[str, Any] = {}
    """The values of the fields that the kind's verdict adds to RecordVerdict."""
    masked_facts: Mapping[str, Fact] = {}
    """Stored in place of the facts of the same names, which may hold personal data."""
    images: Shown | None = None
    """They go with the first window. Their status becomes the fact `images`, and a gap unless all were read."""


class RecordVerdict(BaseModel):
    """All that `tamis eval`, `calibrate` and `redecide` need. A kind adds its own fields in a subclass."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True, hide_input_in_errors=True, extra="forbid")

    schema_version: Literal[1] = Field(default=1, alias="schema")
    id: str
    action: str
    reasons: list[str] = Field(description="The rules that gave the action, then whatever was left unchecked.")
    margin: float | None = Field(description="Distance to the nearest threshold that would change the action.")
    answers: dict[str, Answer] = Field(description="For a safety question, the answer of the worst window.")
    unanswered: list[str] = Field(description="The policy's questions that have no answer.")
    facts: dict[str, Fact] = Field(description="What the rules were told besides the answers.")
    gaps: list[str] = Field(description="Why the record was not checked in full, if it was not.")
    asked: dict[str, str] = Field(description="A digest of each question that was put to the model.")
    model: str
    policy: str
    source: Source

    @field_validator("schema_version", mode="before")
    @classmethod
    def _refuse_newer(cls, version: Any) -> Any:
        if isinstance(version, int) and version > 1:
            raise ValueError(f"this Tamis reads verdicts of schema 1, not {version}: upgrade it")
        return version

    def result(self) -> Result:
        return Result(self.action, self.reasons, self.model_dump_json().encode())


Verdict = TypeVar("Verdict", bound=RecordVerdict)


class Judge(Generic[Verdict]):
    """Safe to call from several threads. ModelError passes through: an outage is no record's verdict."""

    def __init__(self, policy: Policy, model: Model, verdict: type[Verdict]) -> None:
        self.policy = policy
        self.asker = Asker(policy, model)
        self._verdict = verdict

    def __call__(self, subjects: Sequence[Subject]) -> list[Verdict]:
        """One verdict for each subject, in order. The model is not asked about one that its facts settle."""
        states = [() if self._is_settled(subject) else subject.states for subject in subjects]
        images = [subject.images.urls if subject.images else () for subject in subjects]
        verdicts = []
        for subject, answered in zip(subjects, self.asker.ask(states, images), strict=True):
            if len(answered.states) > len(subject.states):
                subject = subject._replace(gaps=[*subject.gaps, *_gaps_of_cutting(answered.states, self.policy)])
            verdicts.append(self.verdict(subject, answered))
        return verdicts

    def _is_settled(self, subject: Subject) -> bool:
        facts = {**subject.facts, IMAGES: subject.images.status} if subject.images else subject.facts
        return self.policy.settled_by(facts)

    def verdict(self, subject: Subject, answered: Answered) -> Verdict:
        if subject.images:
            status = answered.image_status(subject.images)
            unseen = [] if status == READ else [IMAGE_NOT_READ]
            subject = subject._replace(facts={**subject.facts, IMAGES: status}, gaps=[*subject.gaps, *unseen])
        screened = [f"{SCREENED}{name}" for name in self.policy.safety if name in answered.screened]
        gaps = list(dict.fromkeys([*subject.gaps, *answered.gaps, *screened]))
        outcome = self.policy.decide(answered.stored, subject.facts, gaps, subject.extra.get("located"))
        return self._verdict(
            **subject.extra,
            **outcome._asdict(),
            id=subject.id,
            answers=answered.answers,
            unanswered=[name for name in self.policy.questions if name not in answered.answers],
            facts={**subject.facts, **subject.masked_facts},
            gaps=gaps,
            asked=answered.asked,
            model=answered.model,
            policy=self.policy.id,
            source=subject.source,
        )

    def results(self, items: Sequence[Subject | DeadLetter]) -> list[Result]:
        """What a handler returns. Dead letters keep their places."""
        verdicts = iter(self([item for item in items if isinstance(item, Subject)]))
        return [(next(verdicts) if isinstance(item, Subject) else item).result() for item in items]


def fit_state(state: Mapping[str, Any], policy: Policy) -> tuple[list[dict[str, Any]], list[str]]:
    """The windows of a state, and the gaps that cutting it leaves."""
    limit = policy.reading.max_windows
    states = list(islice(state_windows(state, policy.reading), limit + 1))
    too_long = [TOO_LONG] if len(states) > limit else []
    return states[:limit], [*too_long, *_gaps_of_cutting(states, policy)]


def _gaps_of_cutting(states: Sequence[Any], policy: Policy) -> list[str]:
    """Only safety questions are asked of later windows, so any other question leaves a gap."""
    return [READ_IN_PART] if len(states) > 1 and policy.questions.keys() - policy.safety else []
