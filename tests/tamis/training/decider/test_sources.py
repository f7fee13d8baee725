"""Examples from records and from a review database are the requests that a model gets when it serves them."""

import base64
import json
from pathlib import Path

import pytest

import tamis
from model_runtime.answers import answer, option_keys
from model_runtime.protocol import Refusal, Response
from rules.audit.measuring.questions import KNOWN
from tamis.training.decider.examples import Splits, parse_example
from tamis.training.decider.settings import TrainSettings
from tamis.training.decider.sources import gather
from tamis.training.decider.teacher import teach
from tamis.training.stored_answers import StoredAnswers
from tests.tamis.evaluation.rig import POLICY, Echo, write

EXAMPLES = Path(__file__).parents[4] / "examples"


class Recorder(Echo):
    """It keeps its requests, and is right about the audit's known actions."""

    reads_images = True

    def __init__(self):
        self.prompts = []

    def decide(self, requests):
        self.prompts += map(prompt, requests)
        return [Response(model=self.name, answers=self._answers(request)) for request in requests]

    def _answers(self, request):
        p = 0.75 if (request.state, True) in KNOWN else 0.25
        return {
            name: answer(question, [1 - p, *[0] * (len(option_keys(question)) - 2), p])
            for name, question in request.questions.items()
        }


def prompt(request):
    return json.dumps(request.model_dump())


@pytest.fixture
def recorder(monkeypatch):
    model = Recorder()
    monkeypatch.setattr("tamis.models.open_model", lambda *_, **__: model)
    return model


def gathered(*inputs, **flags):
    said = []
    splits, _ = gather(list(map(str, inputs)), TrainSettings(model="base", output="out", **flags), said.append)
    return [example for split in splits for example in split], said


def test_records_with_verdicts_and_labels(tmp_path, recorder):
    (policy := tmp_path / "mail.yaml").write_text(POLICY)
    image = base64.b64encode((EXAMPLES / "images/browsing-step/sign-in.png").read_bytes()).decode()
    mail = [{"id": number, "body": f"Mail {number}"} for number in range(6)]
    mail[1]["scan"] = f"data:image/png;base64,{image}"
    records = write(tmp_path / "mail.jsonl", [*mail, "{broken"])
    tamis.apply_policy(policy, records, verdicts := tmp_path / "verdicts.jsonl", model="any")
    labels = write(tmp_path / "labels.jsonl", [{"id": 0, "labels": {"spam": True}}])

    examples, said = gathered(records, policy=policy, verdicts=[verdicts], labels=[labels])
    assert sorted(prompt(example.request) for example in examples) == sorted(recorder.prompts)
    assert sum(len(example.request.images) for example in examples) == 1
    targets = {example.place.rpartition(":")[2]: example.distributions["spam"][1] for example in examples}
    assert targets == {"1": 1, **dict.fromkeys("23456", 0.25)}
    assert len(said) == 1 and "broken JSON" in said[0] and said[0].endswith("mail.jsonl:7.")


def test_pages_are_grouped_by_site_and_a_long_one_loses_its_safety_labels(tmp_path, recorder):
    pages = [
        {"id": number, "url": f"https://site{number // 2}.example/{number}", "html": f"<p>Page {number} is here"}
        for number in range(6)
    ]
    pages[5]["html"] = "".join(f"<p>Line {number} of a long page." for number in range(1_000))
    records = write(tmp_path / "pages.jsonl", pages)
    list(tamis.sort_pages(records, model="any", extractor="resiliparse", workers=1))
    labels = [{"id": number, "labels": {"kind": "useful", "harm": "none"}} for number in range(6)]

    examples, said = gathered(records, labels=[write(tmp_path / "labels.jsonl", labels)], extractor="resiliparse")
    assert {prompt(example.request) for example in examples} <= set(recorder.prompts)
    assert {example.group for example in examples} == {f"site{number}.example" for number in range(3)}
    assert sorted(len(example.distributions) for example in examples) == [1, 2, 2, 2, 2, 2]
    assert "several windows" in said[0] and "pages.jsonl:6" in said[0]


def test_the_labels_of_a_review_database(tmp_path, recorder):
    lines = (EXAMPLES / "audit/events.jsonl").read_text().splitlines()
    events, database = write(tmp_path / "events.jsonl", lines[:40]), tmp_path / "review.db"
    tamis.audit_logs(events, db=str(database), model="any", no_builtin_rules=True, rules_dir=[EXAMPLES / "audit/rules"])
    with pytest.raises(ValueError, match="--db holds no label"):
        gathered(db=database)

    calls = [event["event_id"] for event in map(json.loads, lines[:40]) if event["event_type"] == "command.exec"]
    labels = write(tmp_path / "labels.jsonl", [{"id": id, "labels": {"needs_review": id == calls[0]}} for id in calls])
    tamis.audit_logs(events, db=str(database), model="any", labels=[labels], rules_dir=[EXAMPLES / "audit/rules"])
    examples, _ = gathered(db=database)
    assert len(examples) > len(calls) / 2 and all(example.request.state["task"] for example in examples)
    assert {prompt(example.request) for example in examples} <= set(recorder.prompts)
    assert sum(example.distributions["needs_review"][1] for example in examples) == 1


def request(p, **targets):
    record = {"state": {"p": p}, "questions": {"spam": {"type": "noul"}}, "targets": targets}
    return parse_example(record, f"line {p}", unlabelled=True)


def test_a_teacher_replaces_training_labels_spares_held_out_ones_and_is_asked_once(tmp_path):
    splits = Splits([request(0.1, spam=True), request(None, spam=True)], [request(0.2)], [request(0.3, spam=True)])
    teacher = Echo()
    for _ in range(2):
        taught = teach(splits, StoredAnswers(teacher, tmp_path))
        assert [[example.distributions["spam"][1] for example in split] for split in taught] == [[0.1, 1], [0.2], [1]]
    assert len(teacher.states) == 3


def test_what_a_teacher_leaves_without_a_target_is_named():
    class Wary(Echo):
        def decide(self, requests):
            screened = super().decide(requests)[0].model_copy(update={"screened": ["spam"]})
            return [screened, Refusal(code="too_long", message="too long")]

    with pytest.raises(
        ValueError, match=r"line 0.1: it has no targets.*\n.*line 0.2: the teacher refused it: too long"
    ):
        teach(Splits([request(0.1), request(0.2)], [], []), Wary())


def test_what_overlaps_the_evaluation_is_left_out_by_line(tmp_path):
    def line(state):
        return {"state": state, "questions": {"spam": {"type": "noul"}}, "targets": {"spam": True}}

    training = write(tmp_path / "training.jsonl", map(line, "abcdef"))
    evaluation = write(tmp_path / "evaluation.jsonl", [line("B")])
    examples, said = gathered(training, evaluation=[evaluation], development=[write(tmp_path / "d", [line("z")])])
    assert sorted(example.request.state for example in examples) == list("Bacdefz")
    assert said == [f"Left out 1: the training example overlaps a held-out one. At {training}:2."]
