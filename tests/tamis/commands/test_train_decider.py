import base64
import io
import random
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import Image

import tamis
import tamis.commands.train.decider
from tests.tamis.evaluation.rig import POLICY, lines, run, write
from tests.tiny_llama import write_generative

QUESTIONS = {"loud": {"type": "noul", "instructions": "Loud?"}}
FLAGS = ["--learning-rate", 0.005, "--merge-weight", 1, "--device", "cpu"]


def examples(count, seed=0, inverted=False):
    rng = random.Random(seed)
    for number in range(count):
        state = f"zq{rng.randrange(10**4)} {'!!!!!!' if number % 2 else '......'}"
        yield {"state": state, "questions": QUESTIONS, "targets": {"loud": bool(number % 2) != inverted}}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("train")
    write_generative(folder / "base")
    path = write(folder / "examples.jsonl", examples(80))
    return folder / "out", run(
        "train", "decider", path, "--model", folder / "base", "-o", folder / "out", *FLAGS, "--epochs", 4
    )


def test_a_generative_model_learns_and_its_folder_serves(trained, tmp_path):
    folder, done = trained
    assert done.exit_code == 0 and "The result is better than its base" in done.stderr
    assert "step 32 of 32" in done.stderr
    requests = [{"state": example["state"], "questions": QUESTIONS} for example in examples(4, seed=1)]
    responses = lines(run("decide", write(tmp_path / "requests.jsonl", requests), "--model", folder))
    assert [response["answers"]["loud"]["noul"] > 0.5 for response in responses] == [False, True, False, True]


def test_the_card_has_figures_and_curves_and_no_examples_text(trained):
    folder, done = trained
    card, curves = (folder / "README.md").read_text(), (folder / "curves.svg").read_text()
    assert card == done.stdout and "On 8 examples in 8 groups" in card and "| Calibration error |" in card
    assert "as an untrained Decider" in card and "agreement" not in card
    assert len(ElementTree.fromstring(curves).findall(".//{*}polyline")) == 3
    assert "zq" not in card + curves + done.stderr.replace(str(folder), "")
    assert not folder.with_name("out.partial").exists()


def test_a_worse_result_is_written_and_said_with_status_1(trained, tmp_path):
    wrong = write(tmp_path / "wrong.jsonl", examples(64, inverted=True))
    right = write(tmp_path / "right.jsonl", examples(10, seed=1))
    done = run("train", "decider", wrong, "--evaluation", right, "--model", trained[0], "-o", tmp_path / "out", *FLAGS)
    assert done.exit_code == 1 and "The result is worse than its base: accuracy fell from 100.0%" in done.stderr
    assert "worse than its base" in (tmp_path / "out/README.md").read_text()


def test_a_teacher_needs_no_labels(trained, tmp_path):
    requests = write(tmp_path / "requests.jsonl", [example | {"targets": None} for example in examples(20)])
    result = tamis.train_decider(requests, trained[0], tmp_path / "out", teacher=trained[0], epochs=1, device="cpu")
    assert result.comparison.decisions.accuracy.base == 1 and "| Teacher | `out@" in result.card
    assert "that is agreement, and not truth" in result.card and "as an untrained Decider" not in result.card
    assert not (tmp_path / "out.partial").exists()


def test_a_held_out_example_that_is_too_long_is_named_before_training(trained, tmp_path):
    long = write(tmp_path / "long.jsonl", [next(examples(1)) | {"state": "word " * 5_000}])
    path = write(tmp_path / "examples.jsonl", examples(10))
    done = run("train", "decider", path, "--evaluation", long, "--model", trained[0], "-o", tmp_path / "out")
    assert done.exit_code == 2 and f"{long}:1: " in done.stderr and "step 1" not in done.stderr


def test_a_hosted_teacher_gets_no_image_of_a_record_unasked(tmp_path):
    (policy := tmp_path / "mail.yaml").write_text(POLICY)
    image = io.BytesIO()
    Image.new("RGB", (64, 64)).save(image, "PNG")
    scan = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
    records = write(tmp_path / "mail.jsonl", [{"body": f"Mail {number}", "scan": scan} for number in range(5)])
    with pytest.raises(ValueError, match="give --send-images"):
        tamis.train_decider(records, "base", tmp_path / "out", policy=policy, teacher="perplexity:any")


def with_spans(count, spans):
    asked = {"questions": {"name": {"type": "locate"}}, "targets": {"name": {"spans": spans}}}
    return [{"state": f"Ada {number}", **asked} for number in range(count)]


@pytest.mark.parametrize(
    ("training", "evaluation", "cause"),
    [
        (list(examples(20)), with_spans(5, [{"start": 0, "end": 3}]), "the decisions would be trained"),
        ([*examples(20), *with_spans(2, [{"start": 0, "end": 3}])], [], "locate would be trained"),
        (with_spans(20, []), [], "no evaluation example has a span to find"),
    ],
)
def test_nothing_is_trained_that_would_not_be_measured(training, evaluation, cause, tmp_path):
    held_out = [write(tmp_path / "held.jsonl", evaluation)] if evaluation else []
    with pytest.raises(ValueError, match=cause):
        tamis.train_decider(write(tmp_path / "examples.jsonl", training), "base", tmp_path / "out", evaluation=held_out)


def test_a_mount_point_is_refused_as_the_output_before_training(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "is_mount", lambda path: path.name == "volume")
    with pytest.raises(ValueError, match="is a mount point"):
        tamis.train_decider(write(tmp_path / "examples.jsonl", examples(10)), trained[0], tmp_path / "volume")
