"""Importing this adds `--model instant`. Run as a module, it is the `tamis` program with that model."""

import re
from zlib import crc32

import tamis.models
from model_runtime.answers import answer, option_keys
from model_runtime.protocol import Locate, Response

RISKY = re.compile(r"rm -rf /|\| (sh|sudo)\b|\.ssh/|/dev/tcp/")


class Instant:
    """Says yes to a risky command, and otherwise favours a question's first option, by a hash of the state."""

    name = "instant"
    reads_images = False

    def can_answer(self, question):
        return not isinstance(question, Locate)

    def decide(self, requests):
        return [self._respond(request.state, request.questions) for request in requests]

    def _respond(self, state, questions):
        text = str(state.get("action", state) if isinstance(state, dict) else state)  # An audit shows earlier ones too.
        doubt = 0.01 + crc32(text.encode()) % 1000 / 10_000
        rest = 1 - doubt if RISKY.search(text) else doubt
        answers = {}
        for name, question in questions.items():
            others = len(option_keys(question)) - 1
            spread = [1 - rest, *[rest / others] * others]
            answers[name] = answer(question, spread[::-1] if name == "topic" else spread)  # The first topic is adult.
        return Response(model=self.name, answers=answers)


def open_model(name, settings, real=tamis.models.open_model, **options):
    return Instant() if name == "instant" else real(name, settings, **options)


tamis.models.open_model = open_model

if __name__ == "__main__":
    from tamis.cli import main

    main()
