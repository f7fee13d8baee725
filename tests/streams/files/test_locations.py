from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streams.files.locations import location, path_text, without_credentials
from streams.files.shards import shard_name


@pytest.mark.parametrize(
    ("given_as", "shown"),
    [
        ("crawl/a?b@c.html", "crawl/a?b@c.html"),
        ("file:///data/a%20b.warc", "/data/a b.warc"),
        ("file://localhost/data/a", "/data/a"),
        ("file://data/a", "data/a"),
        (Path("file:///data/a"), "/data/a"),
        (Path("s3://bucket/a"), "s3://bucket/a"),
        ("s3://bucket/me@example.org/a?.warc", "s3://bucket/me@example.org/a?.warc"),
        ("hf://datasets/owner/name@main/a.parquet", "hf://datasets/owner/name@main/a.parquet"),
        ("http://example.org:8080/me@a.warc", "http://example.org:8080/me@a.warc"),
        ("https://token@example.org/a.warc?sig=plum&x=a b", "https://example.org/a.warc"),
        ("https://me:plum?plum@example.org/a.warc", "https://example.org/a.warc"),
        ("sftp://me:p@ss@example.org/a.warc", "sftp://example.org/a.warc"),
    ],
)
def test_a_location_is_shown_without_credentials(given_as, shown):
    assert path_text(given_as) == shown
    assert location(location(given_as)) == location(given_as)


@given(st.text("a1/+=:%", max_size=12))
def test_no_secret_stays_in_a_message(secret):
    message = f"GET s3://key:plum{secret}@bucket/a and https://example.org/a?sig=plum{secret} failed"
    assert without_credentials(message) == "GET s3://bucket/a and https://example.org/a failed"


def test_a_shard_is_named_for_its_input_and_told_apart_by_its_location():
    urls = ["s3://a/_x y.warc.gz", "s3://b/_x y.warc.gz", "https://a/x y?sid=1", "https://a/x y?sid=2"]
    names = [shard_name(url, "parquet") for url in urls]
    assert len(set(names)) == 4
    assert {name.split(".")[0] for name in names} == {"x-y"}
    assert shard_name("https://a/x y?sid=1&X-Amz-Signature=plum&sv=2", "parquet") == names[2]
