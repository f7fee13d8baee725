import pytest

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
