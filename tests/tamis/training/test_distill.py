import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

import tamis.commands.distill
import tamis.commands.pages  # noqa: F401  (With one command alone, typer would not take its name.)
from model_runtime.protocol import ModelError, Request
from model_runtime.student.folder import attach_screens, read_student
from model_runtime.student.model import Student
from model_runtime.student.screens import Settings, pack
from policies.labels import LabelBook
from policies.loading import builtin_path, load_policy
from streams.messages import Message
from tamis.training.students.records import TEXT_ONLY, Collector
from tamis.training.students.targets import read_verdicts
from tests.tamis.evaluation.rig import lines, run, write

CALM, URGENT = ["later", "thanks", "maybe", "notes"], ["fires", "outage", "crash", "alarm"]
POLICY = """
version: 1
name: NAME
questions:
  urgent: {type: noul, instructions: Is this NAME urgent?}
  lucky: {type: noul, instructions: Is it lucky?}
rules:
  hurry: {action: page, when: [{question: urgent, at_least: 0.5}]}
otherwise: queue
"""


def tickets(count=60):
    rng = random.Random(0)
    for number in range(count):
        urgent = number % 2 == 1
        body = " ".join(rng.choices(URGENT if urgent else CALM, k=rng.randint(5, 9)))
        yield {
            "id": number,
            "body": body,
            "team": f"team{number % 3}@{number}",
            "hot": urgent,
            "coin": rng.random() < 0.5,
        }


@pytest.fixture
def distill(tmp_path):
    (encoder := tmp_path / "encoder").mkdir()
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(["?", *CALM, *URGENT])}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(encoder / "tokenizer.json"))
    table = np.random.default_rng(0).normal(size=(9, 16)).astype(np.float32)
    save_file({"embeddings.word_embeddings.weight": table}, encoder / "model.safetensors")

    def distill(*flags, name="ticket", records=None):
        (tmp_path / "policy.yaml").write_text(POLICY.replace("NAME", name))
        data = write(tmp_path / "records.jsonl", records or tickets())
        common = ["--policy", tmp_path / "policy.yaml", "--encoder", encoder, "-o", tmp_path / "student"]
        return run("distill", data, *common, "--group-field", "team", *flags)

    return distill


def ask(folder, words):
    questions = load_policy(folder / "policy.yaml").questions
    state = {"body": " ".join(words), "coin": True}
    return Student(folder / "student").decide([Request(state=state, questions=questions)])[0]


def test_only_a_question_that_beats_the_baseline_ships(distill, tmp_path):
    result = distill("--label-field", "urgent=hot", "--label-field", "lucky=coin")
    assert result.exit_code == 0, result.output
    questions = load_policy(tmp_path / "policy.yaml").questions
    urgent, calm = ask(tmp_path, URGENT), ask(tmp_path, CALM)
    assert calm.answers["urgent"].noul < 0.2 < 0.8 < urgent.answers["urgent"].noul
    assert urgent.unanswered == ["lucky"]
    assert "| `urgent` | yes | 100.0% (60/60" in (tmp_path / "student/CARD.md").read_text()

    assert distill("--label-field", "urgent=hot", name="mail").exit_code == 0
    assert Student(tmp_path / "student").can_answer(questions["urgent"])  # The first policy's head is still there.

    manifest = tmp_path / "student/student.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 3}))
    with pytest.raises(ModelError, match="upgrade"):
        Student(tmp_path / "student")


def test_screens_are_part_of_the_name_and_outlast_a_new_fit(distill, tmp_path):
    folder = tmp_path / "student"
    distill("--label-field", "urgent=hot")
    name = Student(folder).name
    weights = pack(Settings(screens=[], locates={}), {})
    attach_screens(folder, weights, ["They screen for nothing."])
    assert f"student@{read_student(folder)[0].digest}" != name
    assert distill("--label-field", "urgent=hot", name="mail").exit_code == 0
    assert read_student(folder)[1].screens.weights == weights
    assert (folder / "CARD.md").read_text().endswith("## Screens\n\nThey screen for nothing.\n")
    (folder / "screens.safetensors").write_bytes(b"others")
    with pytest.raises(ModelError, match=r"screens\.safetensors is damaged"):
        read_student(folder)


def test_a_student_learns_the_probabilities_in_verdicts(distill, tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY.replace("NAME", "ticket"))
    asked = load_policy(tmp_path / "policy.yaml").digests
    answers = [{"urgent": {"type": "noul", "noul": 0.7 if row["hot"] else 0.1}} for row in tickets()]
    common = {"schema": 1, "action": "page", "reasons": [], "facts": {}, "gaps": [], "asked": asked}
    verdicts = [common | {"id": str(n), "answers": each} for n, each in enumerate(answers)]
    path = write(tmp_path / "verdicts.jsonl", verdicts)
    assert distill("--verdicts", path, records=[row | {"hot": None} for row in tickets()]).exit_code == 0
    assert ask(tmp_path, URGENT * 2).answers["urgent"].noul == pytest.approx(0.7, abs=0.08)
    assert ask(tmp_path, CALM * 2).answers["urgent"].noul == pytest.approx(0.1, abs=0.08)
    assert "another wording" in distill("--verdicts", path, name="mail").output


def test_label_files_outrank_fields_and_name_groups_and_spellings(distill, tmp_path):
    (names := tmp_path / "names.json").write_text('{"hot": true, "cold": false}')
    labels = [{"id": row["id"], "label": "cold" if row["hot"] else "hot", "group": row["id"] % 4} for row in tickets()]
    flags = "--labels", write(tmp_path / "labels.jsonl", labels), "--label-names", names
    assert "| 4 |" in distill("--label-field", "urgent=hot", *flags).output
    assert ask(tmp_path, CALM).answers["urgent"].noul > 0.8


def test_labels_in_the_records_need_no_flag_and_a_misspelt_field_is_named(distill, tmp_path):
    assert "something to learn" in distill().output
    assert (
        "no record has the field coins" in distill("--label-field", "urgent=hot", "--label-field", "lucky=coins").output
    )
    records = [row | {"hot": None, "labels": {"urgent": "Yes" if row["hot"] else 0.0}} for row in tickets()]
    assert distill(records=records).exit_code == 0
    assert ask(tmp_path, URGENT).answers["urgent"].noul > 0.8


def test_events_are_studied_as_the_handler_shows_them():
    event = {"event_id": "e1", "session_id": "s1", "event_type": "command.exec", "command": "rm -rf /"}
    line = Message(json.dumps({"record_type": "event", **event}).encode(), {"path": "events.jsonl", "line": 1})
    collector = Collector(
        LabelBook(load_policy(builtin_path("agent-actions"))), targets={"e1": {"needs_review": [0, 1]}}
    )
    [record] = collector.collect([line], True, 10)
    assert (record.group, record.viewed.views) == ("s1", {"record": {"event": "command.exec", "command": "rm -rf /"}})


def test_an_html_only_example_is_not_learnt_as_plain_text():
    policy, page = load_policy(builtin_path("pages")), {"html": "<p>Tea is a drink.", "labels": {"kind": "useful"}}
    messages = [
        Message(json.dumps(page | {"html_only": only}).encode(), {"path": "e", "line": 1}) for only in (False, True)
    ]
    both, html = Collector(LabelBook(policy)).collect(messages, False, 10)
    assert both.viewed.views.keys() - html.viewed.views.keys() == {TEXT_ONLY}


def test_examples_never_qualify_a_question(distill, tmp_path):
    examples = write(tmp_path / "examples.jsonl", ({**row, "labels": {"urgent": row["hot"]}} for row in tickets()))
    result = distill("--label-field", "urgent=hot", "--examples", examples, records=list(tickets(10)))
    assert result.exit_code == 1
    assert not (tmp_path / "student").exists()


def test_a_label_that_only_tells_the_group_does_not_qualify(distill):
    words = [*CALM, *URGENT]
    rows = [{"id": n, "body": f"{words[n % 8]} {n}", "team": n % 8, "hot": n % 2 == 0} for n in range(80)]
    assert distill("--label-field", "urgent=hot", records=rows).exit_code == 1


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ({"id": 1, "labels": {"urgent": "secret"}}, "labels.jsonl:1: urgent: the label is not one of false, true"),
        ({"id": 1, "labels": {"secret": True}}, "found no label for a question"),
        ({"labels": {"urgent": True}}, "labels.jsonl:1: a label needs an id"),
    ],
)
def test_a_bad_label_is_named_by_its_place(distill, tmp_path, label, message):
    result = distill("--labels", write(tmp_path / "labels.jsonl", [label]))
    assert result.exit_code == 2
    assert message in result.output
    assert "secret" not in result.output


def test_a_folder_of_other_files_is_left_alone(distill, tmp_path):
    (tmp_path / "student").mkdir()
    (tmp_path / "student/CARD.md").write_text("mine")
    assert "is not a student" in distill("--label-field", "urgent=hot").output


def test_a_screens_answer_is_no_target(tmp_path):
    policy = load_policy(builtin_path("pages"))
    answers = {name: {"type": "noul", "noul": 0.01} for name in ("injection", "personal_data")}
    common = {"schema": 1, "action": "keep_unchecked", "reasons": [], "facts": {}, "asked": policy.digests}
    verdict = common | {"id": "p", "answers": answers, "gaps": ["screened:injection"]}
    assert read_verdicts(policy, [write(tmp_path / "verdicts.jsonl", [verdict])])["p"].keys() == {"personal_data"}


def test_a_fit_is_the_same_every_time(distill, tmp_path):
    names = []
    for _ in range(2):
        distill("--label-field", "urgent=hot")
        names.append(Student(tmp_path / "student").name)
    assert names[0] == names[1]


def test_a_student_of_format_1_keeps_its_encoder_and_its_answers_beside_new_heads(distill, tmp_path):
    stored = Path(__file__).parents[1] / "stored_by_0_1_0"
    folder = shutil.copytree(stored / "student", tmp_path / "student")
    questions = load_policy(stored / "tickets.yaml").questions
    state = json.loads((stored / "tickets.jsonl").read_text().splitlines()[0])
    request = Request(state={key: state[key] for key in state.keys() - {"id", "labels"}}, questions=questions)
    encoder, before = read_student(folder)[1].encoder, Student(folder).decide([request])[0]
    assert "has another encoder" in distill("--label-field", "urgent=hot", name="mail").output
    flags = "--policy", tmp_path / "policy.yaml", "--label-field", "urgent=hot", "-o", folder
    assert run("distill", tmp_path / "records.jsonl", *flags).exit_code == 0
    assert read_student(folder)[1].encoder == encoder
    assert before.answers
    assert Student(folder).decide([request])[0].answers == before.answers


@pytest.mark.parametrize("stored", [False, True])
def test_eval_and_calibrate_leave_out_the_records_of_the_fit(distill, tmp_path, stored):
    distill("--label-field", "urgent=hot")
    records = [{**row, "labels": {"urgent": row.pop("hot")}} for row in tickets(70)]
    data = labels = write(tmp_path / "more.jsonl", [{k: v for k, v in row.items() if k != "hot"} for row in records])
    policy, model = ("--policy", tmp_path / "policy.yaml"), ("--model", tmp_path / "student")
    if stored:
        data = tmp_path / "verdicts.jsonl"
        run("decide", labels, *policy, *model, "-o", data)
        assert "give its folder with --model" in run("eval", data, "--labels", labels, *policy).output
    [figures] = lines(run("eval", data, "--labels", labels, *policy, *model))
    assert (figures["coverage"]["scored"], figures["coverage"]["training_records"]) == (10, 60)
    few = write(tmp_path / "few.jsonl", records[:60])
    result = run("calibrate", data, "--labels", few, *policy, *model, "--lose-cost", 1, "--miss-cost", 1)
    assert result.exit_code == 2
    assert "Records that the student was fitted on, left out: 60" in result.output
