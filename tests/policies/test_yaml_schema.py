import json

import pytest

from policies.loading import load_policy
from policies.yaml_schema import read_nodes, scalar_value


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((word, word) for word in ("no", "yes", "on", "Off", "1:30", "2026-01-01", "1.2.3", "=", "Is it hard?")),
        *[("true", True), ("False", False), ("~", None), ("null", None), ("'5'", "5"), ("!!str 5", "5")],
        *[("010", 10), ("-08", -8), ("0o10", 8), ("0x1f", 31), ("24_000", 24_000)],
        *[("1e-3", 0.001), (".5", 0.5), ("1.", 1.0), ("-.inf", float("-inf"))],
    ],
)
def test_scalars_are_those_of_yaml_1_2(text, expected):
    [(_, node)] = read_nodes(f"{{key: {text}}}").value
    value = scalar_value(node)
    assert (value, type(value)) == (expected, type(expected))


def test_an_alias_means_the_latest_anchor_of_its_name():
    items = read_nodes("[&bar 1, *bar, &bar 2, *bar]").value
    assert list(map(scalar_value, items)) == [1, 1, 2, 2]


def test_a_policy_written_as_json_keeps_its_emoji(tmp_path):
    instructions = "Is it 😀, or the text \\ud83d\\ude00?"
    questions = {"glad": {"type": "noul", "instructions": instructions}}
    policy = {"version": 1, "name": "mood", "records": "json", "questions": questions, "otherwise": "keep"}
    (tmp_path / "mood.json").write_text(json.dumps(policy))
    assert load_policy(tmp_path / "mood.json").questions["glad"].instructions == instructions
