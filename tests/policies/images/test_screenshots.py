import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageDraw

from policies.loading import PolicyError, builtin_path, load_policy
from policies.pages.cascade import Cascade
from policies.pages.screenshots import smaller_pages
from policies.pages.sorter import PageSorter
from streams.messages import Message
from streams.pages.fields import PageFormat, to_value
from streams.pages.records import Fetched, Page
from tamis import sort_pages
from tests.model_runtime.pictures import patchwork, saved
from tests.policies.images.seeing import RED, WHITE, Seer, encoded, picture
from tests.policies.pages.test_cascade import Student
from tests.policies.scripted import POLICY

HTML = "<p>The mill sifts its flour twice, so that the bread is lighter."
TALL = encoded(picture("red", (100, 3000)))
FAST = {"extractor": "resiliparse", "workers": 1}


def sort(model, *pages, policy=POLICY, **options):
    messages = [Message(json.dumps({"html": HTML} | page).encode(), {}) for page in pages]
    with PageSorter(policy, model, sight="read" if model.reads_images else "not_read", **FAST, **options) as sorter:
        return [json.loads(result.value) for result in sorter(messages)]


def outcomes(verdicts):
    return [(verdict["action"], verdict.get("facts", {}).get("screenshot")) for verdict in verdicts]


def crawl4ai_failure():
    notice = Image.new("RGB", (800, 600))
    ImageDraw.Draw(notice).text((10, 10), "Failed to take screenshot: Timeout", fill="white")
    return encoded(saved(notice, "JPEG"))


def test_an_image_in_a_crawlers_markdown_reaches_neither_the_model_nor_the_verdict():
    markdown = f"The mill sifts its flour twice. ![Mill](data:image/png;base64,{encoded(saved(patchwork(400, 400)))})"
    (verdict,) = sort(seer := Seer(), {"html": None, "markdown": markdown})
    assert verdict["text"] == seer.requests[0].state["text"] == "The mill sifts its flour twice. ![Mill]([IMAGE_DATA])"


def test_the_picture_shows_a_wall_and_a_bad_one_costs_only_itself(tmp_path):
    (path := tmp_path / "red.png").write_bytes(picture("red"))
    cases = [
        (RED, "retry", "read"),
        (f"data:image/png;base64,{WHITE}", "keep", "read"),
        (TALL, "retry", "cropped"),
        (encoded(picture("red", (100, 3000), "BMP")), "retry", "cropped"),
        (RED[:80], "keep", "unreadable"),
        ("é", "keep", "unreadable"),
        (crawl4ai_failure(), "keep", "unreadable"),
        (str(path), "keep", "no_data"),
        (path.as_uri(), "keep", "no_data"),
        ({"width": 1}, "keep", "no_data"),
        *((absent, "keep", None) for absent in (None, "", False)),
    ]
    verdicts = sort(Seer(), *({"screenshot": screenshot} for screenshot, *_ in cases))
    assert outcomes(verdicts) == [case[1:] for case in cases]
    assert "iVBOR" not in json.dumps(verdicts)
    for verdict in verdicts:
        assert POLICY.decide(verdict["answers"], verdict["facts"], verdict["gaps"]).action == verdict["action"]


def test_only_the_first_window_has_it():
    sort(model := Seer(), {"html": HTML * 700, "screenshot": WHITE})
    assert [len(request.images) for request in model.requests] == [1, 0, 0]


@pytest.mark.parametrize(
    ("options", "status"), [({"reads_images": False}, "not_read"), ({"refuses_images": True}, "refused")]
)
def test_an_unseen_screenshot_changes_nothing_but_its_fact(options, status):
    plain, pictured = sort(Seer(**options), {}, {"screenshot": RED})
    assert pictured["facts"].pop("screenshot") == status
    assert pictured == plain


def test_a_page_that_its_fetch_or_a_student_settles_says_that_it_went_unseen():
    pages = [{"status": 404}, {"html": "<p>0.99 For sale"}, {"html": "<p>0.01 A mill"}]
    cascade = Cascade(POLICY, Student(), 0.01, 0)
    verdicts = sort(Seer(), *(page | {"screenshot": RED} for page in pages), cascade=cascade)
    assert outcomes(verdicts) == [("drop", "not_read"), ("drop", "not_read"), ("retry", "read")]


def test_a_rule_can_test_the_fact(tmp_path):
    rule = "  unseen: {action: review, when: [{fact: screenshot, none_of: [read, cropped]}]}\n  gone:"
    (path := tmp_path / "policy.yaml").write_text(builtin_path("pages").read_text().replace("  gone:", rule))
    verdicts = sort(Seer(), {"screenshot": WHITE}, {"screenshot": RED[:80]}, {}, policy=load_policy(path))
    assert [verdict["action"] for verdict in verdicts] == ["keep", "review", "keep"]
    path.write_text(path.read_text().replace("[read,", "[seen,"))
    with pytest.raises(PolicyError, match="unknown status 'seen'; known: read, cropped"):
        load_policy(path)


@pytest.mark.filterwarnings("ignore:seer@1 cannot locate")
def test_every_kind_of_input_gives_it(seer, tmp_path):
    large = picture("red", (100, 5000), "BMP")  # Over the limit of a record without one.
    columns = {"binary": large, "struct": {"bytes": large, "path": "a.png"}, "text": encoded(large)}
    for name, cell in columns.items():
        pq.write_table(pa.table({"html": [HTML], "screenshot": [cell]}), tmp_path / f"{name}.parquet")
    with (tmp_path / "a.csv").open("w") as file:
        csv.writer(file).writerows([["html", "Screenshot"], [HTML, encoded(large)]])
    (tmp_path / "a.jsonl").write_text(json.dumps({"html": HTML, "screenshot": encoded(large)}))
    results = sort_pages([tmp_path, {"html": HTML, "screenshot": large}], max_page_bytes=150_000, **FAST)
    assert outcomes(map(vars, results)) == [("retry", "cropped")] * 6


def test_the_mapping_names_it_or_turns_it_off():
    page = {"screenshot": WHITE, "shots": [RED]}
    for path, outcome in {"shots.0": ("retry", "read"), "": ("keep", None)}.items():
        assert outcomes(sort(Seer(), page, page_format=PageFormat(fields={"screenshot": path}))) == [outcome]


def test_a_page_that_was_made_smaller_for_a_topic_shows_the_model_the_same():
    page = Page(html=HTML, screenshot=TALL)
    records = [json.loads(to_value(Fetched(version, {}))) for version in [page, *smaller_pages(page)]]
    verdicts = sort(model := Seer(), *records)
    assert outcomes(verdicts) == [("retry", "cropped"), ("retry", "cropped"), ("keep", "no_data")]
    assert model.requests[0].images == model.requests[1].images
