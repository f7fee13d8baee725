import json
from unittest import mock

import pytest
import torch
from typer.testing import CliRunner

import tamis.commands.verify  # noqa: F401
from model_runtime.answers import answer, option_keys
from model_runtime.decider import verify
from model_runtime.known_answers import KNOWN, check_known_answers, check_known_images, known_images
from model_runtime.protocol import Locate, LocateAnswer, ModelError, Response, Span
from tamis import cli
from tests.model_runtime.decider.cases import REQUESTS, load
from tests.model_runtime.decider.faults import Sound, stand_in
from tests.tiny_llama import write_llama_checkpoint


class Scripted:
    """Knows the answers, or always takes the first option."""

    name = "scripted"
    reads_images = True

    def __init__(self, right):
        self.right = right

    def can_answer(self, question):
        return True

    def decide(self, requests):
        return [
            Response(model=self.name, answers={name: self.answer(*pair) for name, pair in known.questions.items()})
            for known in (known_images() if requests[0].images else KNOWN)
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
    assert check_known_images(Scripted(right=True)).passed
    assert {"1.corner", "2.colour", "3.first"} <= set(check_known_images(Scripted(right=False)).details["wrong"])


def test_a_random_checkpoint_computes_rightly_and_knows_nothing(tiny_checkpoint, tmp_path):
    (tmp_path / "requests.jsonl").write_text(json.dumps(REQUESTS[0]))
    result, checks = run(
        "--model", tiny_checkpoint, "--device", "cpu", "--dtype", "bfloat16", tmp_path / "requests.jsonl"
    )
    assert result.exit_code == 1
    failed = [name for name, check in checks.items() if not check["passed"]]
    assert failed == ["known_answers", "known_images", "prefix_tokens"]
    assert checks["drift.bfloat16.images"]["questions"] == 10
    assert checks["drift.bfloat16.batched"]["questions"] == 4
    assert 0 < checks["drift.bfloat16.batched"]["largest"] < 0.03


def test_a_trained_checkpoint_is_judged_by_its_arithmetic_and_its_tokenizer(tmp_path):
    folder = write_llama_checkpoint(tmp_path / "mine", cached=True)
    (tmp_path / "requests.jsonl").write_text(json.dumps(REQUESTS[0]))
    flags = "--model", folder, "--device", "cpu", "--dtype", "bfloat16", tmp_path / "requests.jsonl"
    result, checks = run(*flags)
    assert result.exit_code == 0
    assert [name for name, check in checks.items() if not check["passed"]] == ["known_answers"]
    assert checks["drift.bfloat16.alone"]["questions"] == 4
    assert "The known answers do not count" in result.stderr and "no vision tower" in result.stderr

    decision = json.loads((folder / "decision_config.json").read_text())
    (folder / "decision_config.json").write_text(json.dumps(decision | {"token_ids": decision["token_ids"][::-1]}))
    result, _ = run(*flags)
    assert result.exit_code == 1
    assert "Failed: option_codes." in result.stderr


def test_a_model_that_knows_the_answers_passes():
    with mock.patch("tamis.models.open_model", return_value=Scripted(right=True)):
        result, checks = run("--model", "scripted")
    assert (result.exit_code, checks["known_answers"]["asked"], checks["known_images"]["asked"]) == (0, 12, 7)


def test_a_model_that_cannot_see_passes_and_is_told_so():
    with mock.patch("tamis.models.open_model", return_value=Scripted(right=True)) as opened:
        opened.return_value.reads_images = False
        result, checks = run("--model", "scripted")
    assert (result.exit_code, list(checks)) == (0, ["known_answers"])
    assert "Not measured: scripted cannot read images" in result.stderr


def test_the_prefix_check_compares_all_43_ids(tiny_checkpoint):
    decider = load(tiny_checkpoint)
    ids = decider.prompter.context(*decider.prompter.encode_states([""]))[:-1]
    assert len(verify.RELEASED_PREFIX.split()) == 43
    with mock.patch.object(verify, "RELEASED_PREFIX", " ".join(map(str, ids))):
        assert verify.check_prefix(decider).passed


@pytest.fixture
def verify_on_ada(tiny_checkpoint, tmp_path):
    """Runs the command as if on an L4, with the CPU's stand-in for the kernels. Also gives the precisions loaded."""
    (tmp_path / "requests.jsonl").write_text(json.dumps(REQUESTS[0]))
    decider = load(tiny_checkpoint)

    def verify_on_ada(torch_version, *flags, fp8_error=None):
        loaded = []

        def open_model(name, settings, check):
            loaded.append(settings.dtype or "bfloat16")
            if fp8_error and settings.dtype == "fp8":
                raise fp8_error
            return stand_in(decider, loaded[-1], Sound)

        with (
            mock.patch("tamis.models.open_model", open_model),
            mock.patch("model_runtime.decider.load.find_device", return_value=torch.device("cuda")),
            mock.patch("torch.cuda.get_device_capability", return_value=(8, 9)),
            mock.patch("torch.__version__", torch_version),
        ):
            return *run("--model", tiny_checkpoint, *flags, tmp_path / "requests.jsonl"), loaded

    return verify_on_ada


def test_fp8_is_not_tried_where_it_can_hang(verify_on_ada):
    result, checks, loaded = verify_on_ada("2.11.0+cu130")
    assert loaded == ["bfloat16"]
    assert checks["drift.bfloat16.operations"]["passed"]
    assert "Not measured: fp8 can hang an Ada GPU" in result.stderr

    result, _, loaded = verify_on_ada("2.11.0+cu130", "--dtype", "fp8")
    assert (result.exit_code, loaded) == (2, ["bfloat16"])
    assert "upgrade to torch 2.12" in result.stderr


def test_fp8_is_measured_against_the_unrounded_weights_where_it_runs(verify_on_ada):
    _, checks, _ = verify_on_ada("2.12.0")
    assert checks["drift.fp8.operations"]["passed"] and checks["drift.fp8.batched"]["passed"]
    assert checks["drift.fp8.images"]["passed"]
    assert checks["cost.fp8"]["largest"] > checks["drift.bfloat16.batched"]["largest"]


@pytest.mark.parametrize(("flags", "binds"), [([], False), (["--dtype", "fp8"], True)])
def test_fp8_that_cannot_load_fails_only_those_who_chose_it(verify_on_ada, flags, binds):
    result, checks, _ = verify_on_ada("2.12.0", *flags, fp8_error=ModelError("no memory"))
    assert checks["runs.fp8"] == {"check": "runs.fp8", "passed": False, "error": "no memory"}
    assert ("runs.fp8" in result.stderr) == binds
