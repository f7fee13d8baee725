import errno
import gzip
import io
import json
import sys
from collections import Counter
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3fs

import tamis.models
from model_runtime.protocol import ModelError
from streams.files import remote
from streams.files.folders import list_files
from streams.files.inputs import open_input
from streams.files.shards import list_result_files
from streams.pages.fields import PageFormat, parse_page
from streams.pages.readers import read_pages
from tamis.commands.decide import DecideSettings, decide
from tests.tamis.commands import fake
from tests.tamis.corpus.crawls import html, jsonl, save, warc

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NAMES = [f"p{number}" for number in range(40)]


def ids(*inputs):
    return [parse_page(item, PageFormat()).id for item in read_pages(inputs, PageFormat(), Counter())]


def large(name):
    if name.endswith(".warc.gz"):
        return warc(*NAMES, noise_bytes=10_000)
    rows = [{"id": page, "html": html(page, 10_000)} for page in NAMES]
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(rows), stored := io.BytesIO(), row_group_size=7)
        return stored.getvalue()
    if name.endswith(".csv"):
        return "".join(["id,html\n", *(f"{row['id']},{row['html']}\n" for row in rows)]).encode()
    return gzip.compress("\n".join(map(json.dumps, rows)).encode())


@pytest.mark.parametrize("name", ["a.warc.gz", "a.jsonl.gz", "a.parquet", "a.csv"])
def test_dropped_connections_lose_and_repeat_no_page(bucket, name):
    url = bucket.put(name, large(name))
    bucket.proxy.cut("HEAD ", after_bytes=0, times=2)
    bucket.proxy.cut("GET ", after_bytes=80_000)
    assert ids(url) == NAMES
    assert bucket.proxy.cuts >= 4


@pytest.mark.parametrize("name", ["a.warc.gz", "a.jsonl.gz", "a.parquet", "a.csv"])
def test_an_outage_midway_is_not_taken_for_a_damaged_file(bucket, monkeypatch, name):
    url = bucket.put(name, large(name))
    monkeypatch.setattr(remote, "BLOCK_BYTES", 50_000)
    bucket.proxy.cut(r"GET .*bytes=[23]\d{5}-", after_bytes=0)
    with pytest.raises(OSError) as raised:
        ids(url)
    assert (raised.value.errno, raised.value.filename) == (errno.EIO, url)


def test_an_object_that_is_replaced_while_it_is_read_is_an_error(bucket, monkeypatch):
    monkeypatch.setattr(remote, "BLOCK_BYTES", 10)
    with open_input(bucket.put("a", b"a" * 100)) as stored:
        stored.read(10)
        bucket.put("a", b"b" * 100)
        with pytest.raises(OSError, match="replaced while it was being read"):
            stored.read()


@pytest.mark.parametrize("pattern", ["", "/", "/*", "/**", "/**/*.gz", "/?/*.gz", "/[az].jsonl", "/z[1].jsonl"])
def test_a_bucket_is_listed_as_a_disk_is(bucket, tmp_path, pattern):
    names = ["z.jsonl", "z[1].jsonl", "a/b.gz", "a/c/d.gz", "a-b/e f.gz", ".git/f.gz", "a/.g.gz"]
    save(tmp_path / "crawl", dict.fromkeys(names, b"{}"))
    for name in names:
        bucket.put(f"crawl/{name}", b"{}")
    bucket.put("crawl-2/h.gz", b"{}")
    on_disk = [path.removeprefix(str(tmp_path)) for path in list_files([f"{tmp_path}/crawl{pattern}"])]
    assert [url.removeprefix(bucket.url) for url in list_files([f"{bucket.url}/crawl{pattern}"])] == on_disk
    assert on_disk and all((tmp_path / path[1:]).is_file() and "/." not in path for path in on_disk)


def test_shards_go_from_a_listing_to_a_bucket_through_dropped_connections(sort, bucket):
    bucket.put("crawl/1/part.warc.gz", warc("a", "b"))
    bucket.put("crawl/2/part.warc.gz", warc("c"))
    listing = bucket.put("warc.paths.gz", gzip.compress(b"crawl/1/part.warc.gz\ncrawl/2/part.warc.gz\n"))
    job = {"prefix": bucket.url, "output_format": "parquet", "report": f"{bucket.url}/out/report.html"}
    bucket.proxy.cut(r"PUT \S+\.parquet", after_bytes=3000, times=2)
    bucket.proxy.cut(r"GET \S+/2/part", after_bytes=0)
    with pytest.warns(UserWarning, match=f"Not finished: {bucket.url}/crawl/2/part.warc.gz"):
        assert [result.action for result in sort(listing, f"{bucket.url}/out/", **job)] == ["keep", "keep", "error"]
    assert len(list_result_files([f"{bucket.url}/out"])) == 1

    bucket.proxy.reset()
    results = sort(listing, f"{bucket.url}/out", **job)
    assert ([result.id for result in results], sort.read) == (["a", "b", "c"], ["c"])
    assert results[2].source["path"] == f"{bucket.url}/crawl/2/part.warc.gz"
    assert b"Page a" in bucket.get("out/report.html")
    assert len(bucket.keys()) == 3 + 2 + 1 + 3  # The inputs, the shards, the report and the bookkeeping.

    bucket.put("crawl/2/part.warc.gz", warc("d"))
    assert [result.id for result in sort(f"{bucket.url}/crawl", f"{bucket.url}/out", output_format="parquet")][2] == "d"
    assert sort.read == ["d"]


def test_one_output_in_a_bucket_appears_whole_and_its_run_resumes(sort, bucket, monkeypatch):
    url = bucket.put("in.jsonl", jsonl(*(f"p{number}" for number in range(70))))
    decide_all = fake.FakeModel.decide

    def fail_late(model, requests):
        if any("p69" in str(request.state) for request in requests):
            raise ModelError("outage")
        return decide_all(model, requests)

    monkeypatch.setattr("streams.batches.LINGER_S", 60)
    monkeypatch.setattr(fake.FakeModel, "decide", fail_late)
    with pytest.raises(ModelError):
        sort(url, f"{bucket.url}/out.jsonl.gz")
    assert bucket.keys() == ["in.jsonl"]
    monkeypatch.setattr(fake.FakeModel, "decide", decide_all)
    sort(url, f"{bucket.url}/out.jsonl.gz")
    assert len(sort.read) == 6
    assert gzip.decompress(bucket.get("out.jsonl.gz")).count(b"\n") == 70
    with pytest.raises(ValueError, match="both an input and an output"):
        sort(bucket.url, url)
    with pytest.raises(ValueError, match="was left as it is"):
        sort(bucket.put("empty.jsonl", b""), f"{bucket.url}/out.jsonl.gz")


def test_decide_reads_and_writes_urls(bucket, monkeypatch):
    monkeypatch.setattr(tamis.models, "load_model", fake.load_model)
    request = {"state": "Flour", "questions": {"food": {"type": "noul", "instructions": "Is it food?"}}}
    url = bucket.put("requests.jsonl", json.dumps(request).encode())
    assert decide(DecideSettings(output=f"{bucket.url}/out.jsonl"), [url]) == 0
    assert list(json.loads(bucket.get("out.jsonl"))["answers"]) == ["food"]
    with pytest.raises(ValueError, match="is a folder: an output needs a file name"):
        decide(DecideSettings(output=f"{bucket.url}/answers/"), [url])


def test_a_signature_reaches_no_result_shard_or_error(sort, bucket, tmp_path):
    url = bucket.put("a.warc.gz", warc("a"))
    signer = s3fs.S3FileSystem(config_kwargs={"signature_version": "s3v4"})
    bucket.proxy.cut("GET ", after_bytes=0, times=3)
    for expires in (1000, 2000):
        [result] = sort(signer.url(url, expires), f"{tmp_path}/out/")
        assert result.source["path"] == f"{bucket.proxy.url}/{bucket.name}/a.warc.gz"
    assert sort.read == []
    assert not any(b"X-Amz" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())

    signed = signer.url(url, 1000)
    with_password = signed.partition("?")[0].replace("://", "://me:plum@")
    for refused in (f"{signed}plum", with_password, f"s3://me:pl/plum@{bucket.name}/a.warc.gz"):
        with pytest.raises((OSError, ValueError), match=r"status 40\d|go in the environment") as raised:
            sort(refused)
        assert "plum" not in str(raised.value) and "X-Amz" not in str(raised.value)


def test_a_wrong_url_or_key_is_named_before_any_work(sort, bucket, monkeypatch):
    url = bucket.put("a.jsonl", jsonl("a"))
    for missing in (f"{bucket.url}/b.jsonl", f"{bucket.url}/*.warc", "s3://no-such-bucket/a/"):
        with pytest.raises(FileNotFoundError, match="no such file or folder"):
            sort(missing)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "plum")
    s3fs.S3FileSystem.clear_instance_cache()
    with pytest.raises(PermissionError, match=url):
        sort(url)
    with pytest.raises((PermissionError, ValueError), match="permission denied"):
        sort({"text": "Flour"}, f"{bucket.url}/out.jsonl")
    assert sort.read == []


def test_a_missing_filesystem_is_named_with_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    with pytest.raises(ValueError, match=r"gs:// needs the package gcsfs\. Install it with: pip install gcsfs"):
        ids("gs://bucket/a.jsonl")
    with pytest.raises(ValueError, match="no filesystem called s4"):
        ids("s4://bucket/a.jsonl")


def test_any_filesystem_of_fsspec_serves(sort):
    fsspec.filesystem("memory").pipe_file("/crawl/a.jsonl", jsonl("a"))
    for _ in range(2):
        assert [result.id for result in sort(Path("memory://crawl"), "memory://verdicts/")] == ["a"]
    assert sort.read == []
    fsspec.filesystem("memory").rm(["/crawl", "/verdicts"], recursive=True)


def test_signs_in_a_key_are_only_its_name(bucket):
    names = ["File::Temp", "a#b", "a%20b", "a+b", "a?b=1", "a@b"]
    for name in names:
        bucket.put(f"{name}.jsonl", jsonl(name))
    assert ids(bucket.url) == names
