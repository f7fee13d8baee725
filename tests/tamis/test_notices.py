"""A run says first which questions its model cannot answer."""

import json

import pytest
from structlog.testing import capture_logs

import tamis.commands.pages  # noqa: F401
from policies.answerable import notices
from tamis import sort_pages
from tamis.pages import PageSettings, open_sorter
from tests.policies.scripted import POLICY, Scripted
from tests.tamis.evaluation.rig import POLICY as MAIL
from tests.tamis.evaluation.rig import Echo, lines, run, write

PAGE = {"text": "Prune the oak in winter."}


@pytest.fixture
def use(monkeypatch):
    return lambda model: monkeypatch.setattr("tamis.models.load_model", lambda *_, **__: model)


def test_a_question_that_a_rule_needs_stops_the_run_before_any_output(tmp_path, use):
    use(Scripted(cannot=["kind"]))
    result = run("pages", write(tmp_path / "in.jsonl", [PAGE]), "-o", tmp_path / "out.jsonl")
    assert result.exit_code == 2
    for part in ("the question kind", "the rules wall, junk, maybe_junk", "review", "--model", "optional: true"):
        assert part in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.jsonl"]
    with pytest.raises(ValueError, match="cannot answer the question kind"):
        sort_pages([PAGE])


def test_other_questions_get_a_line_and_the_run_goes_on(tmp_path, use):
    use(Scripted(cannot=["topic", "harm"]))
    result = run("pages", write(tmp_path / "in.jsonl", [PAGE]), "--workers", 1, "--extractor", "resiliparse")
    assert (result.exit_code, lines(result)[0]["action"]) == (0, "keep_unchecked")
    assert "safety question harm, so a record that passes is keep_unchecked, never keep" in result.stderr
    assert "question topic, so the run will store no answer, and will skip the rule adult" in result.stderr


def test_python_gets_a_warning(use):
    use(Scripted(cannot=["quality"]))
    with pytest.warns(UserWarning, match="cannot answer the question quality"):
        sort_pages([PAGE], workers=1, extractor="resiliparse")


def test_a_service_logs_it_and_a_server_for_decisions_still_starts(use):
    use(Scripted(cannot=["kind"]))
    with capture_logs() as logged, open_sorter(PageSettings(workers=1), service=True, refuse=False):
        assert "cannot answer the question kind" in logged[0]["detail"]
    with pytest.raises(ValueError, match="kind"), open_sorter(PageSettings(workers=1), service=True):
        pass


def test_a_model_that_cannot_locate_is_named_only_if_a_page_could_need_it():
    assert notices(POLICY, Scripted()) == []
    (line,) = notices(POLICY, Scripted(cannot=["locate"]))
    assert "cannot locate name, address" in line
    assert "locate" not in " ".join(notices(POLICY, Scripted(cannot=["locate", "personal_data"])))


@pytest.mark.parametrize(("optional", "status"), [(False, 2), (True, 0)])
def test_json_records_run_once_the_rule_is_optional(tmp_path, use, optional, status):
    class Partial(Echo):
        def can_answer(self, question):
            return question.instructions == "Is it spam?"

        def _answers(self, request):
            return {"spam": super()._answers(request)["spam"]}

    use(Partial())
    rule = json.dumps({"action": "hold", "optional": optional, "when": [{"question": "rude", "at_least": 0.5}]})
    policy = MAIL.replace("rules:\n", f"  rude: {{type: noul, instructions: Rude}}\nrules:\n  rude: {rule}\n")
    (tmp_path / "mail.yaml").write_text(policy)
    result = run("decide", write(tmp_path / "in.jsonl", [{"p": 0.1}]), "--policy", tmp_path / "mail.yaml")
    assert (result.exit_code, [each["action"] for each in lines(result)]) == (status, ["pass"] if optional else [])
    assert "cannot answer the question rude" in result.stderr
