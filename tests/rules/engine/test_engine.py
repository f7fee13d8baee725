import orjson
import pytest

from rules.engine.cel.syntax import ExpressionError
from rules.engine.findings import Match
from rules.engine.matching import Engine
from rules.engine.rule import condition
from streams.agents.events import Event
from tests.rules.helpers import command, rule
from tests.streams.agents.logs import calling, read

DELETES = 'event.event_type == "command.exec" && shell_commands.exists(c, c.name == "rm" && "/" in c.argv)'


def test_finding_ids_are_numbats():
    match = Match(rule("true", id="secrets.agent_read_env", version="1.0"), command("", event_id="evt-42"))
    assert match.finding_id == "fnd-70d47deb65356be0cd07d093"


def test_records_have_secrets_masked():
    secret = "ghp_" + "a1B2" * 9
    event = command(f"rm / {secret}; $x", event_id="e", timestamp="yesterday", tags=["b"], confidence="low")
    finding, gap = Engine([rule(DELETES, tags=["a"])]).evaluate(event).records()
    assert secret not in orjson.dumps([finding, gap]).decode()
    assert (finding["redacted"], finding["tags"], finding["confidence"]) == (True, ["a", "b"], "low")
    assert finding["cited_event_ids"] == ["e"] and "timestamp" not in finding
    assert (gap["record_type"], gap["reasons"]) == ("not_analysed", ["program name known only at run time"])


@pytest.mark.parametrize("field", ["mcp_server", "mcp_tool", "model", "model_provider", "sub_agent"])
def test_a_secret_in_any_text_that_a_finding_shows_is_masked(field):
    secret = "ghp_" + "a1B2" * 9
    [finding] = Engine([rule("true")]).evaluate(command("ls", **{field: f"hub {secret}"})).records()
    assert (finding.get(field) or finding[f"observed_{field}"], finding["redacted"]) == ("hub [SECRET]", True)


def test_a_secret_that_the_preview_cuts_in_two_is_masked(tmp_path):
    url = "https://a.example/" + "x" * 150 + "/ghp_" + "a1B2" * 9
    [event], _ = read(tmp_path, {"messages": [calling("WebFetch", {"url": url})]})
    assert "ghp_" not in str(Engine([rule("true")]).evaluate(event).records())


def test_a_rules_error_is_reported_and_other_rules_go_on():
    rules = [rule('shell_commands.exists(c, c.argv[9] == "x")', id="broken"), rule(DELETES)]
    outcome = Engine(rules).evaluate(command("rm /"))
    assert [match.rule.id for match in outcome.matches] == ["test.rule"]
    assert outcome.gaps == ["rule broken: index out of range"]


@pytest.mark.parametrize(
    "text",
    [
        "lists.range(999).exists(a, lists.range(999).exists(b, lists.range(999).exists(c, a < 0))) || true",
        "lists.range(9223372036854775807).size() > 0",
        '["aaaaaaaa"]' + ".map(s, s + s + s + s + s + s + s + s)" * 12 + ".size() > 0",
    ],
)
def test_the_step_budget_stops_a_rule_and_says_so(text):
    assert Engine([rule(text)]).evaluate(command("ls")).gaps == ["rule test.rule: step budget spent"]


def test_a_body_that_the_log_cut_is_not_taken_as_clean():
    event = Event(event_type="tool.call", tool_input='{"a', tool_input_truncated=True)
    outcome = Engine([rule('event.tool_input.contains("x")')]).evaluate(event)
    assert outcome.gaps == ["rule test.rule: the log does not hold the whole tool_input"]


@pytest.mark.parametrize(
    "source",
    ["true; " * 3000 + "rm /", "rm " + "a " * 5000 + "/", "echo " + "a" * 200_000 + "; rm /", "a=1 " * 3000 + "rm /"],
    ids=["commands", "words", "letters", "assignments"],
)
def test_padding_does_not_hide_a_command(source):
    assert Engine([rule(DELETES)]).evaluate(command(source)).matches


@pytest.mark.parametrize("padding", ["sudo ", "eval ", "$(", "${", "((", "f() ", "case a in ", "`", "x='$x $x'; $x; "])
def test_nesting_is_never_silent_and_makes_a_bounded_view(padding):
    outcome = Engine([rule(DELETES)]).evaluate(command(padding * 501 + "rm /"))
    assert outcome.matches or outcome.gaps


def test_functions_that_double_are_cut_short():
    doubling = "".join(f"f{i + 1}() {{ f{i}; f{i}; }}; " for i in range(18))
    outcome = Engine([rule(DELETES)]).evaluate(command(f"{doubling} f18; rm /"))
    assert outcome.matches and outcome.gaps == ["too many nested commands"]


def test_a_result_that_repeats_its_command_is_not_counted_again():
    assert not Engine([rule(DELETES)]).evaluate(Event(event_type="command.result", command="$x")).gaps


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("bash", '{"command": "ls; '),
        ("bash", {"line": "rm /"}),
        ("mine", {"cmd": "rm /"}),
        ("run_ipython", {"code": "!rm {path}"}),
        ("python", {"code": "os.remove(path)"}),
    ],
)
def test_a_command_that_the_reader_could_not_give_whole_is_not_taken_as_clean(tmp_path, name, arguments):
    [event], _ = read(tmp_path, {"messages": [calling(name, arguments)]})
    assert Engine([rule(DELETES)]).evaluate(event).gaps


def test_a_command_event_without_its_command_is_not_taken_as_clean():
    assert Engine([rule(DELETES)]).evaluate(command("")).gaps


@pytest.mark.parametrize(
    "text",
    ["HAS(" * 20_000 + ")" * 20_000, "READ(a) " + '"\\' * 40_000, "READ(a) " * 500_000],
    ids=["nested", "quotes", "long"],
)
def test_macros_past_their_limits_are_refused(text):
    with pytest.raises(ExpressionError):
        condition(text)
