import pytest

from rules.engine.checks import failed_cases
from rules.engine.loading import load_rules
from rules.engine.matching import Engine, Scanner
from rules.engine.rule import condition, parse_rule
from tests.rules.helpers import command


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
