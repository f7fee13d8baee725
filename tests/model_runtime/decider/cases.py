"""Requests that the Decider tests share."""

from model_runtime.decider.checkpoint import Checkpoint
from model_runtime.decider.load import load_decider
from model_runtime.protocol import NoulAnswer, Request
from tests.model_runtime.pictures import picture

QUESTIONS = {
    "spam": {"type": "noul", "instructions": "Is the page spam?"},
    "topic": {"type": "choice", "criteria": {"river": "Water", "museum": None, "other": "", "map": {"b": 1, "a": "é"}}},
    "quality": {"type": "score", "instructions": ["How", "useful?"], "criteria": ["useless", "thin", {"is": "good"}]},
    "safe": {"type": "noul", "criteria": {"true": "It is safe", "false": ""}},
}
STATES = [
    "The museum is by the river.",
    "",
    "\n\n leading and trailing space \n",
    {"z": [1, 2.5, None], "a": "Zoe\u0301 😀 住在东京 नमस्ते"},
    "The weather has a useful title, with an error in the text about the page. " * 9,
]
REQUESTS = [{"state": state, "questions": QUESTIONS} for state in STATES]
IMAGE_REQUESTS = [
    # At the model's own size; enlarged; two of different shapes, both rounded to whole tokens; two of one shape.
    {"state": STATES[0], "questions": QUESTIONS, "images": [picture(320, 224)]},
    {"state": STATES[2], "questions": QUESTIONS, "images": [picture(40, 90, "WEBP")]},
    {"state": STATES[3], "questions": QUESTIONS, "images": [picture(150, 500, "JPEG"), picture(700, 110)]},
    {"state": "", "questions": QUESTIONS, "images": [picture(300, 250, seed=1), picture(300, 250, seed=2)]},
]
LOCATE_STATES = [
    "The museum is by the river, and the weather is useful.",
    "\n Zoe\u0301 😀 vit à Lyon. 👩‍👩‍👧 e\u0301\u0323 ",
    "他住在东京都港区。電話は不明。",
    "x",
]


def load(folder, **options):
    return load_decider(Checkpoint(folder), **{"device": "cpu"} | options)


def ask(model, *requests):
    return model.decide([Request.model_validate(request) for request in requests])


def stored_bytes(cache):
    """Of the tensors' whole storage, so that a view into a pass's activations would show."""
    tensors = [tensor for state in cache._states.values() for tensor in state.tensors.values()]
    return sum(tensor.untyped_storage().nbytes() for tensor in tensors)


def probabilities(response):
    return {
        name: [1 - found.noul, found.noul] if isinstance(found, NoulAnswer) else list(found.probabilities.values())
        for name, found in response.answers.items()
    }


def distance(expected, actual):
    assert list(expected) == list(actual)
    return max(abs(a - b) for name in expected for a, b in zip(expected[name], actual[name], strict=True))
