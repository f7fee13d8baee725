import json
from unittest import mock

import pytest
from typer.testing import CliRunner

import tamis.commands.verify  # noqa: F401
from model_runtime.answers import answer, option_keys
from model_runtime.decider import verify
from model_runtime.decider.drift import check_fast_path
from model_runtime.decider.plain import Plain
from model_runtime.known_answers import KNOWN, check_known_answers
from model_runtime.protocol import Locate, LocateAnswer, ModelError, Response, Span
from tamis import cli
from tests.model_runtime.decider.cases import REQUESTS, load


class Scripted:
    """Knows the answers, or always takes the first option."""

    name = "scripted"

    def __init__(self, right):
        self.right = right

    def can_answer(self, question):
        return True

    def decide(self, requests):
        return [
            Response(model=self.name, answers={name: self.answer(*pair) for name, pair in known.questions.items()})
            for known in KNOWN
        ]

    def answer(self, question, expected):
        if isinstance(question, Locate):
            return LocateAnswer(spans=[Span(start=0, end=1, text=expected, score=1)] if self.right else [])
        keys = option_keys(question)
        pick = 0 if not self.right else keys.index(expected) if isinstance(expected, str) else int(expected)
        return answer(question, [float(n == pick) for n in range(len(keys))])


def run(*arguments):
    cli.group("unused", "Keeps typer from running a lone command without its name.")
    result = CliRunner().invoke(cli.app, ["verify", *map(str, arguments)])
    return result, {line["check"]: line for line in map(json.loads, result.stdout.splitlines())}


def test_known_answers_tell_a_working_model_from_a_stuck_one():
    assert check_known_answers(Scripted(right=True)).passed
    stuck = check_known_answers(Scripted(right=False))
    assert not stuck.passed
    assert {"1.bicycles", "1.city", "2.language", "3.mood"} <= set(stuck.details["wrong"])


def test_a_random_checkpoint_computes_rightly_and_knows_nothing(tiny_checkpoint, tmp_path):
    (tmp_path / "requests.jsonl").write_text(json.dumps(REQUESTS[0]))
    result, checks = run(
        "--model", tiny_checkpoint, "--device", "cpu", "--dtype", "bfloat16", tmp_path / "requests.jsonl"
    )
    assert result.exit_code == 1
    assert [name for name, check in checks.items() if not check["passed"]] == ["known_answers", "prefix_tokens"]
    assert checks["drift.bfloat16.batched"]["questions"] == 4
    assert 0 < checks["drift.bfloat16.batched"]["largest"] < 0.03


def test_a_model_that_knows_the_answers_passes():
    with mock.patch("tamis.models.open_model", return_value=Scripted(right=True)):
        result, checks = run("--model", "scripted")
    assert (result.exit_code, checks["known_answers"]["asked"]) == (0, 12)


def test_the_prefix_check_compares_all_43_ids(tiny_checkpoint):
    decider = load(tiny_checkpoint)
    ids = decider.prompter.context(*decider.prompter.encode_states([""]))[:-1]
    assert len(verify.RELEASED_PREFIX.split()) == 43
    with mock.patch.object(verify, "RELEASED_PREFIX", " ".join(map(str, ids))):
        assert verify.check_prefix(decider).passed


def test_the_start_up_check_refuses_a_path_that_is_wrong(tiny_checkpoint):
    class Backwards(Plain):
        def rotate(self, heads, weight, cos, sin):
            return super().rotate(heads, weight, cos, -sin)

    decider = load(tiny_checkpoint, precision="bfloat16")
    check_fast_path(decider)
    decider.runner.operations[False] = Backwards(decider.checkpoint.geometry, locate=False)
    with pytest.raises(ModelError, match="disagrees with the plain one"):
        check_fast_path(decider)
