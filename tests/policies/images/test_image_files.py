import json
from pathlib import Path

import lxml.html
import pytest

import tamis
from policies.loading import load_policy
from tests.policies.images.seeing import RED, WHITE, opened, picture

EXAMPLES = Path(__file__).parents[3] / "examples/images"
POLICY = EXAMPLES / "visual-check.yaml"


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "shots").mkdir()
    files = {
        "a <b>.PNG": picture("red", (1280, 800)),
        "b.jpg": picture(kind="JPEG"),
        "c.webp": picture(size=(50, 2000), kind="WEBP"),
        "d": picture(size=(50, 9000)),
        "e.png": picture()[:70],
        "f.gif": picture(kind="GIF"),
        "g.png": b"",
        "notes.txt": b"Not an image",
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def test_each_image_in_a_folder_gets_one_result_and_a_thumbnail(run, seer, folder, tmp_path):
    done = run("decide", "shots", "--policy", POLICY, "--report", "report.html", status=1)
    assert [(line["id"], line["action"], line["reasons"]) for line in done.lines] == [
        ("shots/a <b>.PNG", "fail", ["overlap"]),
        ("shots/b.jpg", "pass", []),
        ("shots/c.webp", "pass", []),
        ("shots/d", "review", ["image_not_read"]),
        ("shots/e.png", "error", ["the image is damaged or cut short"]),
        ("shots/f.gif", "error", ["not a PNG, JPEG or WebP image"]),
        ("shots/g.png", "error", ["the image is empty"]),
    ]
    assert "Skipped 1 files that are not images" in done.said
    assert "shots" not in json.dumps([request.state for request in seer.requests])
    report = lxml.html.parse(tmp_path / "report.html")
    thumbnails = {image.get("alt"): opened(image.get("src")) for image in report.iter("img")}
    assert thumbnails.keys() == set(done.ids[:4])
    assert thumbnails[done.ids[0]].size == (640, 400) and thumbnails[done.ids[0]].getpixel((0, 0))[1] < 9
    assert "a <b>.PNG" in [heading.text_content() for heading in report.iter("h3")]


def test_python_does_the_same(run, seer, folder, tmp_path, capsys):
    with pytest.warns(UserWarning, match="Skipped 1 files"):
        results = tamis.apply_policy(POLICY, "shots", output=tmp_path / "out.parquet")
    assert capsys.readouterr() == ("", "")
    lines = run("decide", "shots", "--policy", POLICY, status=1).lines
    assert [result.model_dump(mode="json") for result in results] == lines
    assert run("redecide", "out.parquet", "--policy", POLICY, status=1).lines[3]["action"] == "review"


def test_an_image_that_the_model_refuses_is_a_dead_letter(run, seer, folder):
    seer.refuses_images = True
    (letter,) = run("decide", "shots/b.jpg", "--policy", POLICY, status=1).lines
    assert letter["reasons"] == ["the model refused it: the request is too long"]


def test_a_run_that_cannot_work_says_why(run, seer, folder, tmp_path):
    (tmp_path / "empty").mkdir()
    route = EXAMPLES.parent / "policies/route.yaml"
    for arguments, cause in [
        (["shots"], "need --policy"),
        (["shots/b.jpg"], "need --policy"),
        (["empty", "--policy", POLICY], "no image file was found"),
        (["shots", "shots/notes.txt", "--policy", POLICY], "notes.txt is not an image"),
        (["shots", "--policy", route], "the field query, which an image file does not have"),
        (["shots", "--policy", POLICY, "--report", "shots/b.jpg"], "b.jpg"),
    ]:
        assert cause in run("decide", *arguments, status=2).said
    seer.reads_images = False
    assert "seer@1 cannot see images" in run("decide", "shots", "--policy", POLICY, status=2).said


def test_a_json_record_may_hold_images_and_a_path_in_it_is_text(run, seer, folder):
    records = [
        {"goal": "Buy", "page": f"data:image/png;base64,{RED}"},
        {"pair": [WHITE, RED]},
        {"image": "shots/b.jpg"},
    ]
    done = run("decide", *records, "--policy", POLICY, "--report", "report.html")
    assert [line["action"] for line in done.lines] == ["fail", "fail", "pass"]
    assert [(request.state, len(request.images)) for request in seer.requests] == [
        ({"goal": "Buy", "page": "[image]"}, 1),
        ({"pair": ["[image]", "[image]"]}, 2),
        (records[2], 0),
    ]
    seer.reads_images = False
    assert run("decide", records[0], "--policy", POLICY).lines[0]["reasons"] == ["image_not_read"]


def test_a_json_record_that_only_links_to_its_image_does_not_pass(run, seer):
    record = {"content": [{"type": "image_url", "image_url": {"url": "https://example.org/a.png"}}]}
    (verdict,) = run("decide", record, "--policy", POLICY).lines
    assert (verdict["action"], verdict["facts"]["images"]) == ("review", "no_data")


def test_a_file_with_no_suffix_is_told_by_its_bytes(run, seer, tmp_path):
    (tmp_path / "mixed").mkdir()
    (tmp_path / "mixed/shot").write_bytes(picture(kind="WEBP"))
    (tmp_path / "mixed/sound").write_bytes(b"RIFF\0\0\0\0WAVEfmt ")
    assert run("decide", "mixed", "--policy", POLICY).ids == ["mixed/shot"]


@pytest.mark.parametrize("name", ["visual-check", "browsing-step"])
def test_an_example_runs_on_decider_and_is_scored(run, seer, tmp_path, tiny_checkpoint, name):
    (tmp_path / "examples").symlink_to(EXAMPLES.parent)
    folder, model = f"examples/images/{name}", ["--model", tiny_checkpoint]
    run("decide", folder, "--policy", f"{folder}.yaml", *model, "-o", "out.jsonl")
    verdicts = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    labels = [json.loads(line) for line in (EXAMPLES / f"{name}.labels.jsonl").read_text().splitlines()]
    assert sorted(label["id"] for label in labels) == [verdict["id"] for verdict in verdicts]
    assert all(
        verdict["answers"].keys() == load_policy(EXAMPLES / f"{name}.yaml").questions.keys() for verdict in verdicts
    )
    assert len({json.dumps(verdict["answers"]) for verdict in verdicts}) == len(verdicts)
    run("eval", "out.jsonl", "--policy", f"{folder}.yaml", "--labels", f"{folder}.labels.jsonl", "-o", "scores.json")
