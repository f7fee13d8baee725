import pytest

from policies.labels import LabelBook
from tests.policies.scripted import POLICY

CLEAN = 'id,kind,injection,quality,group,notes\n007,useful,no,3,a.org,"Short, but\nreal"\np2,spam,,,b.org,\n'


def read(tmp_path, content, name="labels.csv"):
    (tmp_path / name).write_bytes(content)
    book = LabelBook(POLICY)
    book.read([str(tmp_path / name)])
    return {key: (label.values, label.group) for key, label in book.labels.items()}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").replace("no,3", "FALSE,3.0").encode("utf-8-sig"),
        b"sep=;\r\nID; Kind ;Injection;Quality;Group;;\r\n007;Useful;0;3,0;a.org;;\r\np2;spam;;;b.org;;\r\n;;;;;;\r\n",
        b"id, kind, injection, quality, group\n007, useful, no, 3, a.org \np2, spam, , , b.org\n",
        CLEAN.replace(",", "\t").encode("utf-16"),
    ],
)
def test_labels_as_spreadsheets_save_them(tmp_path, content):
    assert read(tmp_path, content) == {
        "007": ({"kind": "useful", "injection": "false", "quality": "3"}, "a.org"),
        "p2": ({"kind": "spam"}, "b.org"),
    }


def test_a_lone_label_column_is_for_the_first_question(tmp_path):
    assert read(tmp_path, b"event_id\tlabel\np1\tparked\n", "labels.TSV") == {"p1": ({"kind": "parked"}, None)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"url,kind\nhttp://a.org,useful\n", "need a column id"),
        (b"id,verdict\np1,useful\n", "found no label"),
        (b"id,kind\np1,useful\n,spam\n", "csv:3: a label needs an id"),
        (b"id,kind\np1,usefull\n", "csv:2: kind: the label is not one of"),
        (b"id,kind\n1.23457E+17,useful\n", "rounded the id"),
        (b"id,kind\ncaf\xe9,useful\n", "csv:2: .*CSV UTF-8"),
    ],
)
def test_a_mistake_is_named(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content)
