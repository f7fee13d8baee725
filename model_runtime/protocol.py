"""The Decisions API's types, and the one interface that every model implements."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Protocol, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator
from pydantic.json_schema import SkipJsonSchema

from model_runtime.image_forms import gather_images
from model_runtime.images import ImageError

MAX_OPTIONS = 255
MAX_QUESTIONS_WITH_LOCATE = 128


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class Noul(Strict):
    """A yes/no question."""

    type: Literal["noul"] = "noul"
    instructions: JsonValue = None
    criteria: dict[Literal["true", "false"], JsonValue] | None = None


class Choice(Strict):
    """Pick one option. `criteria` maps each option's name to its description."""

    type: Literal["choice"] = "choice"
    instructions: JsonValue = None
    criteria: dict[str, JsonValue] = Field(min_length=1, max_length=MAX_OPTIONS)


class Score(Strict):
    """Rate on a scale. `criteria` describes the levels, lowest first."""

    type: Literal["score"] = "score"
    instructions: JsonValue = None
    criteria: list[JsonValue] = Field(min_length=1, max_length=MAX_OPTIONS)


class Locate(Strict):
    """Find verbatim spans of the state. Without instructions, the question's name says what to find."""

    model_config = ConfigDict(extra="ignore")  # As the hosted API does.

    type: Literal["locate"] = "locate"
    instructions: str | None = None


Decision = Noul | Choice | Score
Question = Annotated[Decision | Locate, Field(discriminator="type")]


class Request(Strict):
    """Questions about one state. The order of questions, options and state keys is part of the prompt."""

    model: str | None = None
    state: JsonValue
    questions: dict[Annotated[str, Field(min_length=1)], Question] = Field(min_length=1)
    images: tuple[str, ...] = Field(default=(), repr=False, exclude_if=lambda urls: not urls)
    """Data URLs, which the model reads before the state. The state's `image_url` parts and `assets` end up here."""

    @model_validator(mode="before")
    @classmethod
    def _gather_images(cls, body: Any) -> Any:
        return gather_images(body) if isinstance(body, dict) else body

    @model_validator(mode="after")
    def _check_locate(self) -> Self:
        if any(isinstance(question, Locate) for question in self.questions.values()):
            if self.images:
                raise ValueError("locate cannot be asked in a request with images")
            if not isinstance(self.state, str) or not self.state:
                raise ValueError("locate needs a state that is a non-empty string")
            if len(self.questions) > MAX_QUESTIONS_WITH_LOCATE:
                raise ValueError(f"a request with locate may have at most {MAX_QUESTIONS_WITH_LOCATE} questions")
        return self


class NoulAnswer(BaseModel):
    type: Literal["noul"] = "noul"
    noul: float


class ChoiceAnswer(BaseModel):
    type: Literal["choice"] = "choice"
    choice: str
    probabilities: dict[str, float]
    confidence: float


class ScoreAnswer(BaseModel):
    type: Literal["score"] = "score"
    score: float
    probabilities: dict[str, float]
    legend: dict[str, JsonValue]
    confidence: float


class Span(BaseModel):
    """`state[start:end] == text`, counted in code points."""

    start: int
    end: int
    text: str
    score: float


class LocateAnswer(BaseModel):
    type: Literal["locate"] = "locate"
    spans: list[Span]


DecisionAnswer = NoulAnswer | ChoiceAnswer | ScoreAnswer
Answer = Annotated[DecisionAnswer | LocateAnswer, Field(discriminator="type")]


class Usage(BaseModel):
    input_tokens: int = 0
    output_tokens: int = 0
    sequences: int = 0


class Pointer(BaseModel):
    """The characters of one of the state's fields that did most for an answer."""

    field: str
    start: int
    end: int


class Response(BaseModel):
    """Each question of the request is in `answers` or in `unanswered`."""

    model: str
    answers: dict[str, Answer]
    unanswered: list[str] = []
    screened: list[str] = Field(
        default=[],
        exclude_if=lambda names: not names,
        description="The answers that come from a screen: one can stop a record, but cannot show that it is clean.",
    )
    pointers: SkipJsonSchema[dict[str, Pointer]] = Field(default={}, exclude=True)
    """By question, from a screen that found something. They stay inside the process."""
    usage: Usage = Usage()


class Refusal(BaseModel):
    """This request cannot be answered, and asking again will not help. The message quotes none of its text."""

    code: Literal["invalid_request", "too_long", "bad_image", "images_unsupported"]
    message: str


def refuse_images(model: str, cause: str = "choose Decider with --model") -> Refusal:
    """What a model that cannot see returns for a request with images."""
    return Refusal(code="images_unsupported", message=f"{model} cannot read images: {cause}")


def refuse_bad_image(number: int, error: ImageError) -> Refusal:
    return Refusal(code="bad_image", message=f"image {number}: {error}")


class ModelError(Exception):
    """The model cannot load or has stopped working. No request is to blame."""


class Model(Protocol):
    name: str
    """Says exactly which weights answer, such as `perplexity-ai/pplx-decider-flash-v1.3@d06fb3f2`."""

    @property
    def reads_images(self) -> bool:
        """If not, a request with images is refused. A hosted model may have to ask its server, once."""

    def can_answer(self, question: Question) -> bool: ...

    def decide(self, requests: Sequence[Request]) -> list[Response | Refusal]:
        """Return one result for each request, in order, or raise ModelError.

        Takes any number of requests and batches them itself. Safe to call from several threads: with two calls in
        flight, one prepares its input while the device works on the other.
        """
        ...
