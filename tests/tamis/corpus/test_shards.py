import gzip
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

import tamis.commands.export
import tamis.commands.redecide
import tamis.commands.report
from model_runtime.protocol import ModelError
from policies.loading import BUILTIN
from streams.files.shards import ShardFolder, list_result_files, shard_name, take_inventory
from tests.broker import wait_until
from tests.tamis.commands import fake
from tests.tamis.corpus.crawls import jsonl, save, warc
from tests.tamis.evaluation.rig import run

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ROOT = Path(__file__).parents[3]


@pytest.fixture
def crawl(tmp_path):
    files = {"2024/part.warc.gz": warc("a", "b"), "2025/part.warc.gz": warc("c"), "feed.jsonl": jsonl("d", "e")}
    return save(tmp_path / "crawl", files)


@pytest.fixture
def out(tmp_path):
    return f"{tmp_path}/out/"


def stored_ids(folder):
    lines = [line for shard in list_result_files([folder]) for line in Path(shard).read_text().splitlines()]
    return sorted(str(json.loads(line)["id"]) for line in lines)


@pytest.mark.parametrize("output_format", ["jsonl", "jsonl.gz", "jsonl.zst", "parquet"])
def test_each_input_has_a_shard_with_the_verdicts_of_a_plain_run(sort, crawl, out, output_format):
    assert list(sort(crawl, out, output_format=output_format)) == sort(crawl)
    names = sorted(path.name for path in Path(out).iterdir())
    assert [name.partition(".")[0] for name in names] == ["", "feed", "part", "part"]
    assert all(name.endswith(f".{output_format}") for name in names[1:])


def test_a_second_run_reads_only_what_is_new_changed_or_missing(sort, crawl, out, monkeypatch):
    sort(crawl, out)
    monkeypatch.chdir(crawl)
    assert len(sort([".", "feed.jsonl", f"file://{crawl}/2024"], out, workers=3)) == 5
    assert sort.read == []

    save(crawl, {"new.jsonl": jsonl("f"), "feed.jsonl": jsonl("g", "h")})
    Path(out, shard_name(crawl / "2025/part.warc.gz", "jsonl")).unlink()
    assert [result.id for result in sort(crawl, out)] == list("ghfabc")
    assert sorted(sort.read) == list("cfgh")
    assert stored_ids(out) == list("abcfgh")

    save(crawl, {"feed.jsonl": b""})
    sort(crawl, out)
    assert stored_ids(out) == list("abcf")


@pytest.mark.parametrize("loss", ["deleted", "cut at a line"])
def test_a_lost_shard_is_named_by_the_commands_that_read_the_folder_and_is_written_again(
    sort, crawl, out, tmp_path, loss
):
    sort(crawl, out)
    shard = Path(out, shard_name(crawl / "feed.jsonl", "jsonl"))
    if loss == "deleted":
        shard.unlink()
    else:
        shard.write_bytes(shard.read_bytes().splitlines(keepends=True)[0])
    for command in "export", "redecide", "report":
        result = run(command, out, "-o", tmp_path / command, *["--workers=1"] if command != "report" else [])
        assert result.exit_code == 1
        assert f"outdated or altered: 1. The first is {crawl}/feed.jsonl." in result.stderr
    assert "1 input files (their shard is missing" in (tmp_path / "report").read_text()
    sort(crawl, out)
    assert (sort.read, stored_ids(out), take_inventory([out]).missing) == (list("de"), list("abcde"), {})


def test_a_folder_of_shards_inside_another_is_read_with_it(sort, crawl, out):
    sort(crawl / "2024", out)
    sort(crawl / "2025", f"{out}2025/")
    assert stored_ids(out) == list("abc")


@pytest.mark.parametrize("output_format", ["jsonl.gz", "jsonl.zst", "parquet"])
def test_a_flipped_bit_in_a_shard_is_named_and_changes_no_text_unnoticed(sort, crawl, out, tmp_path, output_format):
    texts = {result.text for result in sort(crawl, out, output_format=output_format)}
    shard, output = Path(out, shard_name(crawl / "feed.jsonl", output_format)), tmp_path / "export.jsonl"
    whole, noticed = shard.read_bytes(), 0
    for offset in range(20, min(len(whole), 2000), 61):
        shard.write_bytes(whole[:offset] + bytes([whole[offset] ^ 1]) + whole[offset + 1 :])
        summary = tamis.export_pages(out, output, dedup="none", workers=1)
        noticed += bool(summary.unreadable)
        assert summary.unreadable or {json.loads(line)["text"] for line in output.read_text().splitlines()} == texts
    assert noticed


def test_an_input_is_read_again_under_another_field_mapping(sort, tmp_path, out):
    feed = save(tmp_path / "crawl", {"feed.jsonl": jsonl("a").replace(b'"html"', b'"page"')})
    assert [result.action for result in sort(feed, out)] == ["error"]
    assert [result.action for result in sort(feed, out, field={"html": "page"})] == ["keep"]
    assert stored_ids(out) == ["a"]


@pytest.mark.parametrize("change", ["policy", "model", "text-format", "output-format"])
def test_a_folder_never_mixes_two_jobs(sort, crawl, out, tmp_path, monkeypatch, change):
    sort(crawl, out)
    before = {path: path.read_bytes() for path in Path(out).rglob("*") if path.is_file()}
    settings = {"text-format": {"text_format": "markdown"}, "output-format": {"output_format": "parquet"}}.get(
        change, {}
    )
    if change == "model":
        monkeypatch.setattr(fake.FakeModel, "name", "fake@2")
    if change == "policy":
        settings = {"policy": tmp_path / "own.yaml"}
        settings["policy"].write_text((BUILTIN / "pages.yaml").read_text().replace("name: pages", "name: own"))
    with pytest.raises(ValueError, match=rf"were made with {change} \S+ \(now \S+\): .* --overwrite"):
        sort(crawl / "feed.jsonl", out, **settings)
    assert {path: path.read_bytes() for path in Path(out).rglob("*") if path.is_file()} == before

    Path(out, "notes.jsonl").write_text("{}")
    sort(crawl / "feed.jsonl", out, overwrite=True, **settings)
    assert [Path(shard).name.partition(".")[0] for shard in list_result_files([out])] == ["feed"]
    assert len(ShardFolder(out).records()) == 1
    assert Path(out, "notes.jsonl").exists()


def test_bookkeeping_that_is_lost_damaged_or_newer_is_named(sort, crawl, out):
    sort(crawl, out)
    job = Path(out, ".tamis/job")
    for content, message in [('{"version": 2}', "newer Tamis"), ("[", "is damaged")]:
        job.write_text(content)
        with pytest.raises(ValueError, match=message):
            list_result_files([out])
    job.unlink()
    assert stored_ids(out) == list("abcde")
    with pytest.raises(ValueError, match="lost their bookkeeping"):
        sort(crawl, out)


BAD_FILES = {
    "cut.warc.gz": warc("x", "y", noise_bytes=2000)[:-1000],
    "cut.jsonl.gz": gzip.compress(jsonl("x", "y"))[:-10],
    "cut.jsonl": jsonl("x", "y")[:-20],
    "cut.csv": b'id,text\nx,Flour\ny,"Wat',
    "denied.warc": b"Access denied",
    "cut.parquet": b"PAR1\x15\x04",
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_stops_no_other_and_is_not_finished(sort, crawl, out, name):
    save(crawl, {name: BAD_FILES[name]})
    for _ in range(2):
        with pytest.warns(UserWarning, match=f"Not finished: {crawl / name}: "):
            results = list(sort(crawl, out))
    assert set(sort.read) <= {"x", "y", ""}
    assert results == sort(crawl)
    save(crawl, {name: warc("x", "y")})
    sort(crawl, out)
    assert stored_ids(out) == list("abcdexy")


def test_a_listed_file_that_is_missing_has_no_shard_until_it_arrives(sort, crawl, out, tmp_path):
    listing = tmp_path / "warc.paths.gz"
    listing.write_bytes(gzip.compress(b"\xef\xbb\xbf2024/part.warc.gz\r\n\r\nlate.warc.gz\r\n"))
    with pytest.raises(ValueError, match="--prefix"):
        sort(listing, out)
    with pytest.raises(FileNotFoundError, match=r"wrong/2024/part\.warc\.gz"):
        sort(listing, out, prefix="wrong")
    with pytest.warns(UserWarning, match=r"Not finished: .*late\.warc\.gz: No such file"):
        assert [result.action for result in sort(listing, out, prefix=crawl)] == ["keep", "keep", "error"]
    assert stored_ids(out) == ["a", "b"]
    assert list(take_inventory([out]).missing) == [f"{crawl}/late.warc.gz"]
    save(crawl, {"late.warc.gz": warc("z")})
    sort(listing, out, prefix=crawl)
    assert (sort.read, stored_ids(out)) == (["z"], ["a", "b", "z"])


@pytest.mark.parametrize("inner", ["verdicts/", "./"])
def test_the_output_may_lie_in_the_input_folder(sort, crawl, inner):
    for _ in range(2):
        results = sort(crawl, f"{crawl}/{inner}", report=f"{crawl}/{inner}report.html")
        assert [result.id for result in results] == list("deabc")


def test_the_report_covers_finished_shards_and_what_they_skipped(sort, crawl, out, tmp_path):
    save(crawl, {"logo.png": b"\x89PNG"})
    sort(crawl, report=tmp_path / "plain.html")
    sort(crawl / "2024", out)
    sort(crawl, out, report=tmp_path / "sharded.html")
    assert (tmp_path / "sharded.html").read_text() == (tmp_path / "plain.html").read_text()
    assert sorted(take_inventory([out, tmp_path]).skipped.values()) == [1, 3]


def test_a_new_folder_whose_name_reads_as_a_glob_leaves_its_matches_alone(sort, crawl, tmp_path):
    sort(crawl, f"{tmp_path}/run1/")
    sort(crawl, f"{tmp_path}/run[1]/")
    sort(crawl, f"{tmp_path}/run1/")
    assert sort.read == []


def test_small_files_share_batches(sort, tmp_path, out, monkeypatch):
    crawl = save(tmp_path / "crawl", {f"{number}.jsonl": jsonl(f"p{number}") for number in range(40)})
    batches, decide = [], fake.FakeModel.decide
    monkeypatch.setattr("streams.batches.LINGER_S", 60)
    monkeypatch.setattr(fake.FakeModel, "decide", lambda model, batch: batches.append(batch) or decide(model, batch))
    assert len(sort(crawl, out)) == len(list_result_files([out])) == 40
    assert sorted(map(len, filter(None, batches))) == [8, 32]


def test_a_model_outage_ends_the_run_and_leaves_no_part_of_a_shard(sort, crawl, out, monkeypatch):
    def fail(*_):
        raise ModelError("outage")

    monkeypatch.setattr(fake.FakeModel, "decide", fail)
    with pytest.raises(ModelError):
        sort(crawl, out)
    assert ShardFolder(out).files() == []


def test_the_shard_of_a_changed_input_is_outdated_until_a_run_has_replaced_it(sort, crawl, out, monkeypatch):
    sort(crawl, out)
    save(crawl, {"feed.jsonl": jsonl("f")})
    with monkeypatch.context() as outage, pytest.raises(ModelError):
        outage.setattr(fake.FakeModel, "decide", Mock(side_effect=ModelError("outage")))
        sort(crawl, out)
    assert list(take_inventory([out]).missing) == [f"{crawl}/feed.jsonl"]
    sort(crawl / "feed.jsonl", out)
    assert not take_inventory([out]).missing


@pytest.mark.parametrize(
    ("inputs", "output", "settings", "message"),
    [
        ("-", "out/", {}, "a pipe cannot be read again"),
        ({"text": "Flour"}, "out/", {}, "give files"),
        ("crawl", "out.jsonl", {"output_format": "parquet"}, "give -o FOLDER/"),
        ("crawl", None, {"ray": "local"}, "give -o FOLDER/"),
        ("crawl", "out/", {"ray_actors": 2}, "needs --ray"),
        ("crawl", "crawl/feed.jsonl/", {}, "not a writable folder"),
        ("crawl/feed.jsonl", "out/", {"prefix": "crawl"}, "is not a listing"),
        ("images", "out/", {}, "no input could be read"),
    ],
)
def test_what_cannot_be_sharded_is_refused(sort, crawl, monkeypatch, inputs, output, settings, message):
    monkeypatch.chdir(save(crawl.parent, {"images/logo.png": b"\x89PNG"}))
    with pytest.raises(ValueError, match=message):
        sort(inputs, output, **settings)


def test_a_killed_run_leaves_whole_shards_and_the_next_writes_the_rest(tmp_path, out):
    first, second = [f"a{number}" for number in range(70)], [*(f"b{number}" for number in range(130)), "STALL"]
    crawl = save(tmp_path / "crawl", {"a.jsonl": jsonl(*first), "b.jsonl": jsonl(*second), "c.warc": b"Denied"})
    command = [sys.executable, "-m", "tests.tamis.commands.fake", "pages", crawl, "-o", out, "--workers=1"]
    command.append("--extractor=resiliparse")
    (stall := tmp_path / "stall").touch()
    options = {"cwd": ROOT, "env": os.environ | {"FAKE_STALL": str(stall)}, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as killed:
        wait_until(lambda: killed.poll() is not None or list(Path(out).glob(".tamis/*.done")))
        killed.send_signal(signal.SIGKILL)
    assert stored_ids(out) == sorted(first)
    assert list(take_inventory([out]).missing) == [f"{crawl}/b.jsonl", f"{crawl}/c.warc"]

    stall.unlink()
    Path(out, f".{shard_name(crawl / 'b.jsonl', 'jsonl')}.0123456789abcdef.partial").write_text("{")
    again = subprocess.run(command, **options)
    assert again.returncode == 1, again.stderr
    assert "202 pages" in again.stderr
    assert "1 finished now, 1 skipped as already finished, 1 not finished." in again.stderr
    assert f"Not finished: {crawl}/c.warc: the WARC file is empty, cut short or damaged" in again.stderr
    assert stored_ids(out) == sorted([*first, *second, f"{crawl}/c.warc"])
    assert not [*Path(out).rglob("*.partial"), *Path(out).rglob("*.todo")]
