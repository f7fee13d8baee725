import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rules.audit.fixes.fix import Fix
from rules.engine.exceptions import ExceptionsFile
from rules.engine.rule import RuleFile
from rules.review.mistakes import Mistake, read_edit
from rules.store.database import open_database
from tamis.audit import audit_logs
from tests.rules.helpers import command
from tests.rules.review.desk import BAD, CLAUSE, EXCEPTION, FIRST, GAP, GOOD, RULE, SECOND, Desk

HEAD = 'id: team.a\nversion: "1"\ntitle: Café\nseverity: low\n'
EXCEPTIONS = "rule_id: team.a\nexceptions:\n- owner: platform\n  reason: Builds\n  name: scp\n"


def test_an_edit_that_is_put_right_gets_its_tests_back(desk):
    proposed = desk.view(EXCEPTION)["tests"]
    view = desk.edit(EXCEPTION, "builds.example", "biulds.example")
    assert (view["status"], view["tests"], view["tests_given_up"]) == ("refused", [], 1)
    desk.queue.replay(EXCEPTION, SECOND)
    view = desk.edit(EXCEPTION, "biulds.example", "builds.example")
    assert (view["tests"], view["tests_given_up"]) == (proposed, 0)
    desk.approve(EXCEPTION)
    assert [case.name for case in desk.rules()[0].cases] == [GOOD]


def test_an_edit_with_its_comment_outlasts_the_next_audit_and_is_written(tmp_path):
    folder, log, labels, place = (tmp_path / name for name in ("rules", "log.ndjson", "labels.jsonl", "review.db"))
    folder.mkdir()
    (folder / "upload.yaml").write_text(RULE)

    def audit(texts):
        log.write_bytes(b"\n".join(command(text, event_id=n, session_id="s").to_json() for n, text in enumerate(texts)))
        marks = [{"id": str(n), "labels": {"needs_review": text == BAD}} for n, text in enumerate(texts)]
        labels.write_text("\n".join(map(json.dumps, marks)))
        list(audit_logs(log, db=place, labels=labels, rules_dir=folder, no_builtin_rules=True))

    audit([BAD, GOOD, GOOD, GOOD])
    with open_database(place) as engine:
        desk = Desk(place, engine, folder)
        edited = desk.edit(1, "owner: rule reviewers", "owner: platform  # Ask in the builds channel.")["new_text"]
        audit([BAD, GOOD, GOOD, GOOD, GOOD])
        desk.queue.replay(1, FIRST)
        desk.approve(1)
    (written,) = folder.glob("*_exceptions.yaml")
    assert written.read_text() == edited and "# Ask in the builds channel." in edited


def test_only_a_new_rule_can_be_renamed(desk):
    source = RULE.replace("team.upload", "local.runs_ftp").replace('"scp"', '"ftp"')
    cases = [{"name": "ftp", "expect": "match", "events": ["ftp a"]}]
    number = desk.propose(Fix(kind="rule", rule_id="local.runs_ftp", source=source, cases=cases))
    with pytest.raises(Mistake, match="line 2, column 5: there already is a rule"):
        desk.edit(number, "local.runs_ftp", "team.upload")
    with pytest.raises(Mistake, match="line 2, column 5: it has to stay with the rule"):
        desk.edit(CLAUSE, "team.upload", "team.transfer")
    desk.queue.replay(number, FIRST)
    assert desk.edit(number, "local.runs_ftp", "team.ftp")["rule_id"] == "team.ftp"
    desk.approve(number)
    assert {rule.id: len(rule.cases) for rule in desk.rules()} == {"team.ftp": 1, "team.upload": 0}
    assert [record["rule_id"] for record in desk.view(number)["history"]] == ["local.runs_ftp", "team.ftp", "team.ftp"]


def test_a_note_becomes_a_fix_that_goes_through_the_gates(desk):
    with pytest.raises(ValueError, match="is noted, so it cannot be edited"):
        desk.queue.edit(GAP, FIRST, RULE, None)
    number = desk.note()
    with pytest.raises(Mistake, match="line 5, column 11"):
        desk.queue.edit(number, FIRST, RULE.replace("high", "hihg"), None)
    desk.queue.edit(number, FIRST, RULE.replace('"scp"', '"scp" && c.argv[1] == "data.db"'), None)
    view = desk.view(number)
    assert (view["kind"], view["note"], view["status"]) == ("rewrite", None, "refused")
    assert "dangerous" in view["failed_gates"]


@pytest.mark.parametrize(
    "marked",
    [
        HEAD + 'expr: shell_commands.exists(c, c.name == "é" ‸& true)\n',
        HEAD + "expr: |-  # A comment.\n  IS_COMMAND\n    && IS_COMMAND && (1 ‸] 2)\n",
        HEAD + "expr: >-\n  true\n  && (1 ‸] 2)\n",
        HEAD + 'expr: "event.command == \\"a\\" && (1 ‸] 2)"\n',
        HEAD + 'expr: |\n  event.command == "nam" &&\n  shell_commands.exists(c, c.‸nam == "scp")\n',
        HEAD + "expr: IS_COMMAND && ‸IS_COMAND\n",
        HEAD + "expr: true\n‸titel: A\n",
        HEAD + "expr: true\n‸title: A\n",
        HEAD + 'expr: true\ndescription: ‸"open\ntags: []\n',
        HEAD + "‸expr true\ntags: []\n",
        HEAD + "expr: tr‸\x07ue\n",
        EXCEPTIONS + "  hosts:\n  - example.org\n  - ‸https://example.net\n",
        EXCEPTIONS + "  expires: ‸next month\n",
        EXCEPTIONS + " ‸hosts: []\n",
        EXCEPTIONS + "- ‸owner: platform\n  name: scp\n",
        "‸",
    ],
)
def test_a_mistake_is_placed_where_the_editor_shows_it(marked):
    lines = marked.partition("‸")[0].split("\n")
    with pytest.raises(Mistake) as caught:
        read_edit(RuleFile if marked.startswith("id") else ExceptionsFile, marked.replace("‸", ""))
    assert (caught.value.line, caught.value.column) == (len(lines), len(lines[-1]) + 1)


@given(
    st.sampled_from([RULE, EXCEPTIONS]), st.integers(0, len(RULE)), st.text("\n\t :-[]{}'\"&*#|>?<é\x85a", max_size=4)
)
def test_any_slip_is_read_or_placed_inside_the_text(original, at, typed):
    text = original[:at] + typed + original[at + 1 :]
    try:
        read_edit(RuleFile if original == RULE else ExceptionsFile, text)
    except Mistake as mistake:
        assert 1 <= mistake.column <= len(text.split("\n")[mistake.line - 1]) + 1
