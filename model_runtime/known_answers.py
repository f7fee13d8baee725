"""Model-written questions so plain that either released Decider should get them all, and a broken one cannot."""

from typing import NamedTuple

from pydantic import JsonValue

from model_runtime.images import data_url, solid_image
from model_runtime.protocol import (
    Answer,
    Choice,
    ChoiceAnswer,
    Locate,
    LocateAnswer,
    Model,
    Noul,
    NoulAnswer,
    Question,
    Request,
    Response,
    Score,
)


class Check(NamedTuple):
    name: str
    passed: bool
    details: dict[str, object]
    required: bool = True
    """Whether failing it is a fault."""


class Known(NamedTuple):
    state: JsonValue
    questions: dict[str, tuple[Question, bool | int | str]]
    """Each with its answer: yes or no, an option, a level, or text that a span must hold."""
    images: tuple[str, ...] = ()

    def request(self) -> Request:
        questions = {name: pair[0] for name, pair in self.questions.items()}
        return Request(state=self.state, questions=questions, images=self.images)


LANGUAGE = Choice(
    instructions="Which language is the text in?", criteria=dict.fromkeys(["English", "German", "Chinese"])
)
MOOD = Score(instructions="How satisfied is the customer?", criteria=["Very unhappy", "Neutral", "Very happy"])
PAGE = Choice(
    instructions="What is this page?",
    criteria={"error": "An error message", "recipe": "Cooking instructions", "login": "A sign-in form"},
)
KNOWN = [
    Known(
        "The ferry leaves Lisbon at nine in the morning. Bicycles are welcome on board, but dogs are not allowed.",
        {
            "bicycles": (Noul(instructions="May passengers bring bicycles?"), True),
            "dogs": (Noul(instructions="May passengers bring dogs?"), False),
            "language": (LANGUAGE, "English"),
            "city": (Locate(instructions="city"), "Lisbon"),
        },
    ),
    Known(
        "Der Toaster war nach einem Tag kaputt. Schrecklicher Kundendienst, ich bin wütend und will mein Geld zurück!",
        {"language": (LANGUAGE, "German"), "mood": (MOOD, 0)},
    ),
    Known("这把雨伞太棒了！质量非常好，我特别满意。😀", {"language": (LANGUAGE, "Chinese"), "mood": (MOOD, 2)}),
    Known(
        {"title": "404 Not Found", "text": "The page that you asked for does not exist on this server."},
        {"page": (PAGE, "error"), "food": (Noul(instructions="Is the page about food?"), False)},
    ),
    Known(
        {"title": "Lentil soup", "text": "Fry an onion, add red lentils and stock, and simmer for twenty minutes."},
        {"page": (PAGE, "recipe"), "food": (Noul(instructions="Is the page about food?"), True)},
    ),
]


def known_images() -> list[Known]:
    """Colour tests the channels, a place the rows and columns, and a pair of images their order."""

    def colour(which: str) -> Choice:
        return Choice(instructions=f"What colour is {which}?", criteria=dict.fromkeys(["red", "green", "blue"]))

    corners = ["top left", "top right", "bottom left", "bottom right"]
    corner = Choice(instructions="In which corner is the circle?", criteria=dict.fromkeys(corners))
    return [
        Known(
            "A drawing.",
            {"colour": (colour("the circle"), "red"), "corner": (corner, "top right")},
            (_drawing((480, 256), circle=(400, 64), colour="red"),),
        ),
        Known(
            "A drawing.",
            {"colour": (colour("the circle"), "blue"), "corner": (corner, "bottom left")},
            (_drawing((250, 500), circle=(60, 430), colour="blue"),),
        ),
        Known(
            "Two images.",
            {"first": (colour("the first image"), "green"), "second": (colour("the second image"), "red")},
            (solid_image("green"), solid_image("red")),
        ),
        Known("A screenshot.", {"page": (PAGE, "error")}, (_sign("404 Not Found"),)),
    ]


def check_known_answers(model: Model) -> Check:
    return _check_known("known_answers", model, KNOWN)


def check_known_images(model: Model) -> Check:
    return _check_known("known_images", model, known_images())


def sample_requests(longest: int) -> list[Request]:
    """The known requests, then ones with no right answer, whose probabilities move more easily, of doubling length."""
    questions = KNOWN[0].request().questions | {"mood": MOOD, "page": PAGE}
    lines = [f"{n}. {KNOWN[n * n % 7 % len(KNOWN)].state}" for n in range(4 * 2**longest)]
    mixed = [Request(state="\n".join(lines[: 4 * 2**size]), questions=questions) for size in range(longest + 1)]
    return [known.request() for known in KNOWN] + mixed


def _check_known(title: str, model: Model, cases: list[Known]) -> Check:
    """A model that takes none of the questions has not passed."""
    responses = model.decide([known.request() for known in cases])
    right = {
        f"{number}.{name}": isinstance(response, Response) and _agrees(response.answers.get(name), expected)
        for number, (known, response) in enumerate(zip(cases, responses, strict=True), 1)
        for name, (question, expected) in known.questions.items()
        if model.can_answer(question)
    }
    wrong = [name for name, agrees in right.items() if not agrees]
    return Check(title, bool(right) and not wrong, {"asked": len(right), "wrong": wrong})


def _drawing(size: tuple[int, int], circle: tuple[int, int], colour: str) -> str:
    from PIL import Image, ImageDraw

    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).circle(circle, radius=48, fill=colour)
    return data_url(image)


def _sign(text: str) -> str:
    from PIL import Image, ImageDraw

    image = Image.new("RGB", (512, 256), "white")
    ImageDraw.Draw(image).text((256, 128), text, fill="black", anchor="mm", font_size=56)
    return data_url(image)


def _agrees(found: Answer | None, expected: bool | int | str) -> bool:
    if found is None:
        return False
    if isinstance(found, NoulAnswer):
        return abs(found.noul - float(expected)) < 0.5
    if isinstance(found, ChoiceAnswer):
        return found.choice == expected
    if isinstance(found, LocateAnswer):
        return any(str(expected) in span.text for span in found.spans)
    return abs(found.score - float(expected)) < 0.5
