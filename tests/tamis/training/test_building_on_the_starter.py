"""A user for whom match reports are filler teaches that to a student, which keeps all else that the starter knows."""

import random
import shutil

import numpy as np
import pytest

import tamis.commands.distill
import tamis.commands.pages  # noqa: F401
from model_runtime.student.folder import read_student
from model_runtime.student.model import STARTER, Student
from model_runtime.student.network import corrected
from policies.pages.cascade import Cascade
from tests.model_runtime.student.test_starter import POLICY, request
from tests.tamis.evaluation.rig import lines, run, write

CLUBS = ["Rovers", "United", "Wanderers", "Athletic", "City", "Albion"]
FOODS = ["leeks", "lentils", "carrots", "beans", "onions", "parsnips"]
SOFT_404 = "Hmm, nothing here", "The page you asked for could not be found. It may have been removed."


def page(number):
    rng = random.Random(number)
    if number % 2:
        home, away = rng.sample(CLUBS, 2)
        title = f"{home} beat {away}"
        return title, f"{title} in the league on Saturday. The striker scored the winning goal after {number} minutes."
    one, other = rng.sample(FOODS, 2)
    return (
        f"Soup of {one}",
        f"Chop the {one} and {other}, fry them in butter, add stock and simmer for {number} minutes.",
    )


def record(number):
    title, body = page(number)
    body += " More follows next week." * (number % 7)  # Or length alone would tell the labels.
    html = f"<title>{title}</title><main><h1>{title}</h1><p>{body}</p></main>"
    return {"id": f"p{number}", "html": html, "labels": {"kind": "seo_filler" if number % 2 else "useful"}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    result = run("distill", write(folder / "pages.jsonl", map(record, range(60))), "-o", folder / "student")
    assert result.exit_code == 0, result.output
    return folder / "student"


def test_it_learns_the_users_labels_and_keeps_the_rest(folder):
    requests = [request(*page(77)), request(*page(78)), request(*SOFT_404)]
    ours, theirs = Student(folder).decide(requests), Student(STARTER).decide(requests)
    assert [reply.answers["kind"].choice for reply in theirs] == ["useful", "useful", "error_page"]
    assert [reply.answers["kind"].choice for reply in ours] == ["seo_filler", "useful", "error_page"]
    for own, inherited in zip(ours, theirs, strict=True):
        assert own.answers | {"kind": None} == inherited.answers | {"kind": None}
    assert read_student(folder)[1].screens == read_student(STARTER)[1].screens
    assert "CC BY 4.0" in (folder / "CARD.md").read_text()


def test_from_scratch_it_answers_only_what_it_was_taught(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "student")
    assert run("distill", folder.parent / "pages.jsonl", "--from-scratch", "-o", copy).exit_code == 0
    assert [name for name in ("kind", "topic") if Student(copy).can_answer(POLICY.questions[name])] == ["kind"]


def test_a_cascade_is_bounded_on_the_users_records(folder):
    with pytest.raises(ValueError, match="has 30 held-out pages"):
        Cascade(POLICY, Student(folder), 0.01, 0)
    assert Cascade(POLICY, Student(folder), 0.1, 0).name.startswith("student@")


def test_eval_knows_a_training_page_under_another_id_and_a_new_page_under_a_used_one(folder, tmp_path):
    pages = write(tmp_path / "pages.jsonl", [record(1) | {"id": "copy"}, record(2), record(90) | {"id": "p3"}])
    [figures] = lines(run("eval", pages, "--model", folder, "--workers", 1, "--flips", 0))
    assert (figures["coverage"]["scored"], figures["coverage"]["training_records"]) == (1, 2)


def test_a_correction_moves_only_the_options_that_it_learnt():
    rng = np.random.default_rng(0)
    for _ in range(50):
        base, learnt = rng.dirichlet(np.ones(6)), np.append(rng.random(5) < 0.5, True)
        moved = corrected(base, rng.normal(0, 5, 6), learnt)
        assert moved.sum() == pytest.approx(1)
        assert (moved[~learnt] == base[~learnt]).all()
        assert corrected(base, np.zeros(6), learnt) == pytest.approx(base, abs=1e-4)
