"""A model that is alarmed by red, and pictures to show it."""

import base64
import io

from PIL import Image

from model_runtime.answers import answer, option_keys
from model_runtime.protocol import Locate, Refusal, Response
from tests.model_runtime.pictures import saved

ALARMS = {"kind": "captcha", "injection": "true", "misread": "true", "overlap": "true"}
CALM = {"topic": "travel", "supported": "true"}


def picture(colour="white", size=(96, 64), kind="PNG"):
    return saved(Image.new("RGB", size, colour), kind)


def encoded(data):
    return base64.b64encode(data).decode()


def opened(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB")


RED, WHITE = encoded(picture("red")), encoded(picture())


class Seer:
    name = "seer@1"

    def __init__(self, reads_images=True, refuses_images=False):
        self.reads_images, self.refuses_images, self.requests = reads_images, refuses_images, []

    @property
    def images(self):
        return [opened(url) for request in self.requests for url in request.images]

    def can_answer(self, question):
        return not isinstance(question, Locate)

    def decide(self, requests):
        self.requests += requests
        return [self._respond(request) for request in requests]

    def _respond(self, request):
        assert len(request.images) <= (8 if self.reads_images else 0)
        if request.images and self.refuses_images:
            return Refusal(code="too_long", message="the request is too long")
        corners = [opened(url).getpixel((0, 0)) for url in request.images]
        wanted = CALM | ALARMS if any(red > 200 > green for red, green, _ in corners) else CALM
        if "kind" in request.questions:  # A red page is only a wall.
            wanted = wanted | {"injection": "false"}
        answers = {}
        for name, question in request.questions.items():
            keys = option_keys(question)
            answers[name] = answer(question, [float(key == wanted.get(name, keys[0])) for key in keys])
        return Response(model=self.name, answers=answers)
