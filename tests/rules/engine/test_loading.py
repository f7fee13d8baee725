import pytest

from rules.engine.checks import failed_cases
from rules.engine.documents import RuleError
from rules.engine.loading import load_rules
from rules.engine.matching import Engine
from tests.rules.helpers import command, rule_text

HISTORY = "tampering.history"
GOOD = rule_text("true")
ALIASES = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


def load(folder, files, **options):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return {rule.id: rule for rule in load_rules([folder], **options)}


def test_an_operators_rule_replaces_the_built_in_one_and_its_tests(tmp_path):
    rule = load(tmp_path, {"sub/mine.yml": rule_text("false", id=HISTORY)})[HISTORY]
    assert (rule.expr, rule.builtin, rule.cases) == ("false", False, ())


def test_built_in_rules_are_switched_and_excepted_without_a_copy(tmp_path):
    files = {
        "on.yaml": "id: administration.restart\nenabled: true",
        "off.yaml": "id: destruction.disk_wipe\nenabled: false",
        "h_exceptions.yaml": f"rule_id: {HISTORY}\nexceptions: [{{owner: ops, reason: a, name: history, args: [-c]}}]",
    }
    engine = Engine(load(tmp_path, files, tests=False).values())
    outcome = engine.evaluate(command("history -c; mkfs /dev/sda; reboot"))
    assert [match.rule.id for match in outcome.matches] == ["administration.restart"]


def test_links_back_into_a_folder_load_each_rule_once_and_a_broken_link_is_an_error(tmp_path):
    for name in "xy":
        (tmp_path / name).symlink_to(".")
    assert list(load(tmp_path, {"a.yaml": GOOD}, builtin=False)) == ["test.rule"]
    (tmp_path / "b.yaml").symlink_to("gone.yaml")
    with pytest.raises(FileNotFoundError):
        load(tmp_path, {})


def test_files_as_people_save_them(tmp_path):
    text = "\ufeff# Mine\r\nid: a\r\nversion: 1.10\r\ntitle: 2026-01-01\r\nseverity: low\r\ntags:\r\nexpr: true\r\n"
    rule = load(tmp_path, {"a.yaml": text, ".#a.yaml": "an editor's copy"}, builtin=False)["a"]
    assert (rule.version, rule.title, rule.expr) == ("1.10", "2026-01-01", "true")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "holds no .yaml"),
        ({"a.yaml": ""}, "a.yaml: must be a mapping"),
        ({"a.yaml": GOOD, "b.yaml": GOOD}, "b.yaml: the id test.rule is also in"),
        ({"a.yaml": GOOD + "exprs: x"}, "exprs: unknown key"),
        ({"a.yaml": GOOD + "title: again"}, "a.yaml:6: a key appears twice"),
        ({"a.yaml": GOOD + "---\n" + GOOD}, "not valid YAML"),
        ({"a.yaml": GOOD, "a_tests.yaml": ALIASES}, "a_tests.yaml: larger than 4 MiB with its aliases"),
        ({"a.yaml": GOOD + "schema: 2"}, "reads version 1, not 2"),
        ({"a.yaml": rule_text()}, "either expr or sequence"),
        ({"a.yaml": rule_text("event.x", enabled=False)}, "no field x"),
        ({"a.yaml": rule_text(sequence={"steps": [{"expr": "true"}] * 2})}, "give within"),
        ({"a.yaml": rule_text(sequence={"steps": [{"expr": "true"}] * 2, "within": "1d"})}, "a duration"),
        ({"a.yaml": GOOD, "a_tests.yaml": "rule_id: other\nmatch: [ls]"}, "there is no rule other"),
        ({"a.yaml": GOOD, "a_tests.yaml": "rule_id: test.rule"}, "no cases"),
        ({"a.yaml": GOOD, "a_tests.yaml": "rule_id: test.rule\nmatch: [{comand: ls}]"}, "no field comand"),
        ({"a.yaml": GOOD, "a_exceptions.yaml": "rule_id: test.rule\nexceptions: [{name: ls}]"}, "owner"),
    ],
)
def test_one_bad_file_fails_the_load_and_is_named(tmp_path, files, message):
    with pytest.raises(RuleError, match=message):
        load(tmp_path, files, builtin=False)


def test_cases_fail_on_a_wrong_verdict_and_on_a_gap(tmp_path):
    tests = """
rule_id: test.rule
cases:
  - {name: right, expect: match, events: [{event_type: command.exec, command: ls, exit_code: 0}]}
  - {name: missed, expect: match, events: [{event_type: command.exec, command: pwd}]}
no_match: [ls, $x, pwd]
"""
    files = {"a.yaml": rule_text('shell_commands.exists(c, c.name == "ls")'), "a_tests.yaml": tests}
    failures = failed_cases(load(tmp_path, files, builtin=False)["test.rule"])
    assert [failure.case for failure in failures] == ["missed", "no_match 1", "no_match 2"]
