import json

import pytest

from policies.intervals import Estimate
from tamis.sessions.curate.case import Case
from tamis.sessions.curate.schemas import Toolbox
from tamis.sessions.curate.summary import difference
from tamis.sessions.curate.tool_errors import blame_for
from tamis.sessions.steps import Call, Rollout, Step
from tests.tamis.sessions.scripted import SEARCH


def hint(schema, arguments, name="f", error=""):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return Toolbox([{"name": "f", "input_schema": schema}]).hint(Call("c", name, text), error)


def taking(schema):
    return {"properties": {"x": schema}, "$defs": {"unit": {"enum": ["C", "F"]}}}


@pytest.mark.parametrize(
    ("schema", "arguments", "words"),
    [
        (SEARCH, "", "`query` was missing; it is required."),
        (SEARCH, {"query": "a", "when": 1}, "`when` is not an argument; it takes `query` or `recency_filter`."),
        (SEARCH, {"query": 5}, "`query` was 5; the type must be string."),
        (SEARCH, '{"query": ', "were not valid JSON"),
        (taking({"items": {"maximum": 3}}), {"x": [1, 9]}, "`x[1]` was 9; it must be at most 3."),
        (taking({"anyOf": [{"$ref": "#/$defs/unit"}, {"type": "null"}]}), {"x": "K"}, 'it allows "C" or "F".'),
        (taking({"enum": list(range(500))}), {"x": "a" * 900}, "10 or one of 489 others in the definition."),
        (taking({"not": {"const": 1}}), {"x": 1}, "breaks the schema's `not`"),
    ],
)
def test_a_hint_says_what_the_schema_allows(schema, arguments, words):
    assert words in (text := hint(schema, arguments)) and len(text) < 250


@pytest.mark.parametrize("schema", [taking({"type": "dict"}), taking({"$ref": "#/nowhere"}), {"$schema": 4}, {}])
def test_a_schema_that_cannot_be_used_accuses_nobody(schema):
    assert hint(schema, {"x": 1}) == ""


def test_a_reference_outside_the_schema_is_not_opened(tmp_path):
    (tmp_path / "x.json").write_text('{"type": "string"}')
    assert hint(taking({"$ref": (tmp_path / "x.json").as_uri()}), {"x": 1}) == ""


def test_a_tool_is_unknown_only_if_its_error_says_so():
    assert hint(SEARCH, {}, "g", "Error: unknown tool g") == "There is no tool `g`; use `f`."
    assert hint(SEARCH, {}, "g", "Error: no seats") == ""


@pytest.mark.parametrize(
    ("blame", "text", "code"),
    [
        ("infrastructure", "Error: HTTP 502", None),
        ("infrastructure", '{"error": "Rate limit exceeded"}', None),
        ("infrastructure", '{"error": "timeout"}', None),
        ("infrastructure", "Traceback\n" + "frame\n" * 900 + "ConnectionResetError", 1),
        ("infrastructure", "The sandbox has crashed", None),
        ("infrastructure", "", 137),
        ("infrastructure", "HTTPError: 401 Client Error: Unauthorized for url", 1),
        ("infrastructure", "ERROR: Cannot execute multiple commands at once.", None),
        ("infrastructure", "bash: ./setup.sh: Permission denied", 126),
        ("infrastructure", "Cannot connect to the Docker daemon", 1),
        ("agent", "Error: order 401 not found", None),
        ("agent", "Error: order 503 not found", None),
        ("agent", "Error: timeout must be a number", None),
        ("agent", "HTTP 404", 8),
        ("agent", "SyntaxError: bad", 1),
        (None, "", 1),
        (None, "Password:", -1),
        (None, "The user doesn't want to proceed with this tool use", None),
    ],
)
def test_infrastructure_faults_are_not_the_agents(blame, text, code):
    assert blame_for(Step("tool", 0, text, failed=True, exit_code=code)) == blame


def test_the_interval_of_a_difference_joins_those_of_its_rates():
    new, old = Estimate(value=0.5, low=0.2, high=0.55, n=9), Estimate(value=0.2, low=0.08, high=0.6, n=9)
    assert difference(new, old) == pytest.approx((0.3, -0.2, 0.43))


@pytest.mark.parametrize(("text", "treatment"), [("HTTP 502", "imitate"), ("401 Unauthorized", "context")])
def test_a_refused_call_is_no_error_and_is_not_imitated(text, treatment):
    steps = [Step("assistant", 0, calls=[Call("c", "f", "{}", result=1)]), Step("tool", 1, text, failed=True)]
    case = Case(Rollout("s", "s", {}, steps, {}), outcome="success")
    assert (case.mistakes, case.treatment(0)) == ({}, treatment)
