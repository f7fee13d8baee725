import json

import pytest

from rules.engine.attack import tactics, techniques
from rules.engine.cel.checker import checked
from rules.engine.checks import failed_cases
from rules.engine.loading import load_rules
from rules.engine.macros import expand
from rules.engine.matching import Engine, Scanner
from rules.engine.precompiled import stored_tree
from rules.engine.rule import condition, parse_rule
from tamis.commands.rules.listing import ListSettings, list_rules
from tests.rules.helpers import command, rule_text


@pytest.fixture(scope="module")
def catalog():
    return load_rules()


def test_each_rule_has_tests_of_both_kinds_and_passes_them(catalog):
    assert len(catalog) >= 30
    for rule in catalog:
        assert {case.expect for case in rule.cases} == {"match", "no_match"}, rule.id
        assert list(failed_cases(rule)) == []


def test_skipping_changes_nothing_and_no_rule_errs_on_any_example(catalog):
    quick, thorough = Scanner(Engine(catalog)), Scanner(Engine(catalog, skip=False))
    examples = [event for rule in catalog for case in rule.cases for event in case.fixtures()]
    names = {word for event in examples for word in event.command.split()[:1]}
    for number, event in enumerate([*examples, *(command(f"{name} < a | {name} $(curl x)") for name in sorted(names))]):
        event.event_id = str(number)
        outcome = quick.feed(event)
        assert outcome == thorough.feed(event)
        assert not [gap for gap in outcome.gaps if gap.startswith("rule ")], event.command


def test_examples_fire_when_chained_or_wrapped_and_not_when_quoted(catalog):
    engine = Engine(catalog)
    for rule in engine.rules:
        for case in rule.cases:
            if rule.expr and case.expect == "match" and (text := case.fixtures()[0].command):
                tags = case.fixtures()[0].tags
                quoted = "'" + text.replace("'", "'\\''") + "'"
                fired = engine.evaluate(command(f"ls && timeout 9 bash -c {quoted} # done", tags=tags)).matches
                assert rule.id in [match.rule.id for match in fired], text
                assert not engine.evaluate(command(f"echo {quoted}; cat > notes.md <<'END'\n{text}\nEND")).matches, text


def test_a_rule_written_out_for_numbat_is_the_same_rule(catalog):
    for rule in catalog:
        written = parse_rule(rule.numbat_source())
        assert "IS_COMMAND" not in written.source and written.enabled == rule.enabled
        assert list(map(condition, written.expressions)) == list(map(condition, rule.expressions))


def test_the_stored_trees_are_current(catalog):
    """If this fails, run `python -m rules.engine.precompile`."""
    for rule in catalog:
        for expression in rule.expressions:
            assert stored_tree(expression) == checked(expand(expression)), rule.id


def test_each_rule_names_a_tactic_and_known_techniques(catalog):
    for rule in catalog:
        named = techniques(rule.tags) + tactics(rule.tags)
        assert techniques(rule.tags) and tactics(rule.tags) and all(entry.name for entry in named), rule.id
        assert len(named) == sum(tag.startswith("attack.") for tag in rule.tags), rule.id


def test_a_finding_carries_its_rules_techniques(catalog):
    [finding] = Engine(catalog).evaluate(command("cat ~/.ssh/id_rsa")).records()
    assert techniques(finding["tags"]) == [
        ("T1552.004", "Private Keys", "https://attack.mitre.org/techniques/T1552/004/")
    ]


def test_the_list_has_each_rule_and_keeps_a_title_as_text(catalog, tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text(rule_text("true", title="a\x1b[2J\nb", tags=["attack.t1001"], enabled=False))
    list_rules(ListSettings(rules_dir=[tmp_path]))
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == len(catalog) + 2 and "\x1b" not in "".join(lines)
    assert lines[-1].split()[:4] == ["test.rule", "low", "off", "T1001"]
    list_rules(ListSettings(jsonl=True))
    assert {json.loads(line)["id"] for line in capsys.readouterr().out.splitlines()} == {rule.id for rule in catalog}
