"""Records that carry the probability which the model will give them, and the commands run in this process."""

import json
from pathlib import Path

from typer.testing import CliRunner

import tamis.commands.calibrate
import tamis.commands.decide
import tamis.commands.eval
import tamis.commands.redecide  # noqa: F401
from model_runtime.answers import answer, option_keys
from model_runtime.protocol import Locate, Response
from tamis.cli import app

EXAMPLES = Path(__file__).parents[3] / "examples" / "policies"
POLICY = """\
# Sorts mail. Café.
version: 1
name: mail
questions:
  spam: {type: noul, instructions: "Is it spam?"}
rules:
  spam:
    action: block
    when: [{question: spam, at_least: 0.5}]  # 0.5 was a guess
otherwise: pass
"""


class Echo:
    """Gives the last option the state's `p`, and the first the rest. A state with no `p` gets no answer."""

    name = "echo@1"
    reads_images = False

    def __init__(self):
        self.states = []

    def can_answer(self, question):
        return not isinstance(question, Locate)

    def decide(self, requests):
        self.states += [request.state for request in requests]
        return [Response(model=self.name, answers=self._answers(request)) for request in requests]

    def _answers(self, request):
        if (p := request.state.get("p")) is None:
            return {}
        return {
            name: answer(question, [1 - p, *[0] * (len(option_keys(question)) - 2), p])
            for name, question in request.questions.items()
        }


def run(*arguments, **options):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)


def write(path, records):
    path.write_text("".join((each if isinstance(each, str) else json.dumps(each)) + "\n" for each in records))
    return path


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def mail(ham, spam):
    pairs = [(p, False) for p in ham] + [(p, True) for p in spam]
    return [{"id": f"m{number}", "p": p, "labels": {"spam": label}} for number, (p, label) in enumerate(pairs)]
