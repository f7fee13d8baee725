import copy

import pytest

from model_runtime.cache import _key
from model_runtime.protocol import Noul, Request

A, B, C = (f"data:image/png;base64,private{letter}" for letter in "ABC")
QUESTIONS = {"q": {"type": "noul", "instructions": "Is it a wall?"}}


def part(url):
    return {"type": "image_url", "image_url": {"url": url, "detail": "high"}}


def asset(encoded):
    return {"type": "image", "format": "png", "data_base64": encoded}


def request(**fields):
    return Request.model_validate({"state": "s", "questions": QUESTIONS} | fields)


def test_parts_anywhere_follow_the_listed_images_and_leave_labels():
    body = {"state": ["Before", {"deep": [part(B)]}, {"type": "image_url", "image_url": C}], "images": [A]}
    untouched = copy.deepcopy(body)
    found = request(**body)
    assert (found.state, found.images) == (["Before", {"deep": ["[image 2]"]}, "[image 3]"], (A, B, C))
    assert body == untouched
    assert Request.model_validate_json(found.model_dump_json()) == found
    assert "private" not in repr(found) + str(found)


def test_a_part_in_a_question_is_an_image_and_not_text():
    for question in (
        {"type": "noul", "instructions": ["Like this?", part(A)]},
        Noul(instructions=["Like this?", part(A)]),
    ):
        found = request(questions={"q": question})
        assert (found.questions["q"].instructions, found.images) == (["Like this?", "[image 1]"], (A,))


def test_assets_are_numbered_as_they_are_first_mentioned():
    found = request(
        state={"pic": "See pic-2, pic and pic-2."},
        questions={"q": {"type": "choice", "instructions": "Is pic like ref?", "criteria": {"ref": "As ref"}}},
        assets={"spare": asset("D"), "ref": asset("C"), "pic": asset("B"), "pic-2": asset("A")},
    )
    assert found.state == {"pic": "See [image 1], [image 2] and [image 1]."}
    question = found.questions["q"]
    assert (question.instructions, question.criteria) == ("Is [image 2] like [image 3]?", {"ref": "As [image 3]"})
    assert [url[-1] for url in found.images] == list("ABCD")


def test_the_caches_key_ignores_a_placeholders_name_and_an_empty_list():
    one, other = (request(state=[name], assets={name: asset("A")}) for name in ("<image:1f>", "<image:2e>"))
    assert _key(one) == _key(other) != _key(request(state=["[image 1]"]))
    assert _key(request()) == _key(request(images=[], assets={})) == _key(request(images=None))
    assert list(request().model_dump()) == ["model", "state", "questions"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"images": [A] * 9}, "at most 8 images"),
        ({"images": [A] * 4, "state": [part(B)] * 4, "assets": {"x": asset("A")}}, "at most 8 images"),
        ({"images": A}, "must be a list"),
        ({"images": [A, "/private/a.png"]}, "image 2: not a base64 data URL"),
        ({"images": [{"url": A}]}, "image 1: not a base64 data URL"),
        ({"state": part("https://example.org/private.png")}, "addresses are not fetched"),
        ({"state": {"type": "image_url", "image_url": None}}, "not a base64 data URL"),
        ({"assets": ["private"]}, "assets must map"),
        ({"assets": {"": asset("private")}}, "assets must map"),
        ({"assets": {"private": {"type": "image", "part": "private"}}}, "needs data_base64"),
        ({"state": "a" * 10_001, "assets": {"a": asset("private")}}, "occur over 10,000 times"),
        ({"images": [A], "questions": {"q": {"type": "locate"}}}, "locate cannot be asked"),
        ({"images": [A], "questions": {}}, "at least 1"),
    ],
)
def test_a_bad_form_is_explained_and_not_quoted(fields, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        request(**fields)
    assert "private" not in str(caught.value)
