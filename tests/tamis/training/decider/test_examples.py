import json

import pytest

from tamis.training.decider.examples import read_examples
from tests.tamis.evaluation.rig import write

QUESTIONS = {
    "spam": {"type": "noul"},
    "team": {"type": "choice", "criteria": {"billing": None, "sales": None, "legal": None}},
    "tone": {"type": "score", "criteria": ["calm", "cross"]},
    "name": {"type": "locate"},
}
STATE = "😀 SECRET Ada Byron wrote"


def example(**targets):
    return {"state": STATE, "questions": QUESTIONS, "targets": targets}


def read(tmp_path, *records, **options):
    return read_examples([write(tmp_path / "examples.jsonl", records)], **options)


@pytest.mark.parametrize(
    ("name", "target", "expected"),
    [
        ("spam", True, [0, 1]),
        ("spam", "No", [1, 0]),
        ("spam", {"probabilities": {"true": 0.25, "false": 0.75}}, [0.75, 0.25]),
        ("team", "Sales ", [0, 1, 0]),
        ("team", {"probabilities": {"legal": 1}}, [0, 0, 1]),
        ("team", {"probabilities": {"legal": 0.33, "sales": 0.33, "billing": 0.33}}, [1 / 3] * 3),
        ("tone", 1.0, [0, 1]),
    ],
)
def test_a_target_becomes_a_distribution_in_the_options_order(tmp_path, name, target, expected):
    [found] = read(tmp_path, example(**{name: target}))
    assert found.distributions.keys() == {name} and found.request.questions.keys() == QUESTIONS.keys()
    assert found.distributions[name].tolist() == pytest.approx(expected)


def test_spans_count_code_points_and_are_trimmed(tmp_path):
    spans = [{"start": 8, "end": 19}, {"start": 9.0, "end": 18.0, "text": "Ada Byron"}]
    found, empty = read(tmp_path, example(name={"spans": spans}), example(name={"spans": []}))
    assert (found.spans, empty.spans) == ({"name": ((9, 18),)}, {"name": ()})


def test_every_bad_line_is_named_and_none_is_quoted(tmp_path):
    bad = [
        ('{"state": "SECRET', "broken JSON"),
        (example(), "has no targets"),
        (example(team="SECRET"), "targets.team: the label is not one of billing, sales, legal"),
        (example(other=True), "targets.other: the request has no such question"),
        (example(team=["sales"]), "write a label"),
        (example(team={"probabilities": {"sales": 0.5}}), "add up to 0.5"),
        (example(team={"probabilities": {"sales": 2, "legal": -1}}), "from 0 to 1"),
        (example(team={"probabilities": {"sales": float("nan")}}), "from 0 to 1"),
        (example(name="SECRET"), 'write {"spans"'),
        (example(name={"spans": [{"start": 1.5, "end": 4}]}), 'write {"spans"'),
        (example(name={"spans": [{"start": 9, "end": 99}]}), "not where its offsets say"),
        (example(name={"spans": [{"start": 10, "end": 13, "text": "Ada"}]}), "not where its offsets say"),
        (example(name={"spans": [{"start": 1, "end": 2}]}), "only white space"),
        (example(spam=True) | {"images": ["SECRET"]}, "image"),
        ({"id": 1, "text": "SECRET"}, "give --policy"),
    ]
    with pytest.raises(ValueError, match=f"^{len(bad)} bad examples") as raised:
        read(tmp_path, example(spam=True), *(record for record, _ in bad))
    for number, (line, (_, cause)) in enumerate(zip(str(raised.value).splitlines()[1:], bad, strict=True), 2):
        assert f"examples.jsonl:{number}: " in line and cause in line
    assert "SECRET" not in str(raised.value)


def test_copies_of_a_state_are_one_group_unless_a_group_is_named(tmp_path):
    one = example(spam=True)
    first, copy, other, named = read(tmp_path, one, example(tone=0), one | {"state": "b"}, one | {"group": 7})
    assert first.group == copy.group != other.group and named.group == "7"
    assert read(tmp_path, one | {"site": "a"}, group_field="site")[0].group == "a"
    with pytest.raises(ValueError, match="no site to group by"):
        read(tmp_path, one, group_field="site")


def test_an_indented_array_with_a_byte_order_mark_is_read(tmp_path):
    (path := tmp_path / "examples.json").write_text(json.dumps([example(spam=True)] * 2, indent=2), "utf-8-sig")
    assert len(read_examples([path])) == 2
