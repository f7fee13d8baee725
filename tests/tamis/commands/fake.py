"""The `tamis` program with an instant model that finds every page useful.

While the file named by FAKE_STALL exists, the model never answers a request that holds the word STALL.
"""

import os
import time
from pathlib import Path

import tamis.models
from model_runtime.answers import answer, option_keys
from model_runtime.protocol import Locate, Refusal, Response
from tamis.cli import main


class FakeModel:
    name = "fake@1"
    reads_images = False

    def can_answer(self, question):
        return not isinstance(question, Locate)

    def decide(self, requests):
        return [self.respond(request) for request in requests]

    def respond(self, request):
        state = str(request.state)
        while "STALL" in state and (flag := os.environ.get("FAKE_STALL")) and Path(flag).exists():
            time.sleep(0.02)
        if "TOO LONG" in state:
            return Refusal(code="too_long", message="the request is too long")
        answers = {}
        for name, question in request.questions.items():
            keys = option_keys(question)
            best = next((key for key in keys if key in ("useful", "none", "false")), keys[-1])
            answers[name] = answer(question, [float(key == best) for key in keys])
        return Response(model=self.name, answers=answers)


def load_model(settings, service=False):
    return FakeModel()


if __name__ == "__main__":
    tamis.models.load_model = load_model
    main()
