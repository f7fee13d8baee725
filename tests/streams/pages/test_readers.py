import gzip
import os
from collections import Counter

import pytest
import pyzstd

from streams.messages import DeadLetter, Message
from streams.pages.fields import PageFormat
from streams.pages.readers import read_pages

HTML = "<html><body><p>Grüße aus Köln</p></body></html>"
BODY = HTML.encode()


def record(kind, block, content_type="application/http; msgtype=response", extra=""):
    head = (
        f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Record-ID: <urn:uuid:1>\r\nWARC-Target-URI: <https://example.org/>\r\n"
        f"{extra}Content-Type: {content_type}\r\nContent-Length: {len(block)}\r\n\r\n"
    )
    return head.encode() + block + b"\r\n\r\n"


def response(body=BODY, headers="", content_type="text/html", extra=""):
    head = f"HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\n{headers}\r\n"
    return record("response", head.encode() + body, extra=extra)


def chunked(body):
    return b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)


@pytest.fixture
def read(tmp_path):
    def read(content, skipped=None, **options):
        (tmp_path / "input").write_bytes(content)
        return list(read_pages([tmp_path / "input"], PageFormat(**options), Counter() if skipped is None else skipped))

    return read


@pytest.mark.parametrize("pack", [bytes, gzip.compress, pyzstd.compress])
def test_a_warc_gives_its_pages_and_counts_the_rest(read, pack):
    members = [
        pack(record("request", b"GET / HTTP/1.1\r\n\r\n")),
        pack(response(headers="X-Robots-Tag: noindex\r\n")),
        pack(response(b"GIF89a", content_type="image/gif")),
        pack(record("resource", BODY, "text/html")),
        pack(record("conversion", "Grüße".encode(), "text/plain")),
    ]
    skipped = Counter()
    fetched, resource, wet = read(b"".join(members), skipped)
    page = fetched.page
    assert (page.id, page.url, page.status, page.robots) == ("urn:uuid:1", "https://example.org/", 200, "noindex")
    assert (page.html, resource.page.html, wet.page.text) == (HTML, HTML, "Grüße")
    assert fetched.source["offset"] == len(members[0])
    assert skipped == {"WARC records (request)": 1, "WARC records (not HTML)": 1}


@pytest.mark.parametrize("body", [BODY, chunked(BODY), gzip.compress(BODY), chunked(gzip.compress(BODY))], ids=len)
def test_a_body_is_read_whatever_its_headers_claim(read, body):
    items = read(response(body, "Transfer-Encoding: chunked\r\nContent-Encoding: gzip\r\n") + response())
    assert [item.page.html for item in items] == [HTML, HTML]


def test_legacy_charsets(read):
    assert read(response(HTML.encode("cp1252"), content_type="text/html; charset=latin1"))[0].page.html == HTML
    html = '<html><meta charset="shift_jis"><p>日本語</p>'
    assert read(html.encode("shift_jis"))[0].page.html == html


@pytest.mark.parametrize(
    "content",
    [
        response(extra="WARC-Truncated: length\r\n"),
        response(headers="Content-Length: 9000\r\n"),
        response(b"ffff\r\n" + BODY, "Transfer-Encoding: chunked\r\n"),
    ],
    ids=["flagged", "shorter than promised", "unfinished chunk"],
)
def test_a_partial_body_is_marked(read, content):
    [item] = read(content)
    assert (item.page.html, item.page.truncated) == (HTML, True)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cut_anywhere_in_a_record_is_a_dead_letter(read, pack):
    whole = pack(response())
    for length in range(1, len(whole) - 14):
        first, cut = read(whole + whole[:length])
        assert first.page.html == HTML
        assert "cut short" in cut.reasons[0]


def test_reading_goes_on_after_damage(read):
    first, damage, second = read(response() + b"not a record\r\n" + response())
    assert first.page.html == second.page.html == HTML
    assert "damaged" in damage.reasons[0]


def test_a_page_over_the_limit_is_refused_even_when_it_is_small_in_the_archive(read):
    bomb = response(gzip.compress(b" " * 5_000_000), "Content-Encoding: gzip\r\n")
    large, small, after = read(response(b" " * 20_000) + bomb + response(), max_page_bytes=10_000)
    assert large.reasons == small.reasons == ["the page is over the size limit of 10,000 bytes (--max-page-bytes)"]
    assert after.page.html == HTML


def test_a_folder_is_read_in_order_and_other_files_are_counted(tmp_path):
    (tmp_path / "b").mkdir()
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    (tmp_path / "b again").symlink_to(tmp_path / "b")
    (tmp_path / "itself.html").symlink_to("itself.html")
    files = {
        "a.HTML.gz": gzip.compress(BODY),
        "b/index.php?p=1": BODY,
        "c.jsonl": b"{}\n",
        os.fsdecode(b"d\xff.html"): BODY,
        "logo.png": b"\x89PNG",
        ".hidden.html": BODY,
        "out.jsonl.0123456789abcdef.partial": b'{"id": 1}\n',
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    skipped = Counter()
    items = list(read_pages([tmp_path], PageFormat(), skipped))
    names = [item.source["path"].removeprefix(f"{tmp_path}/") for item in items]
    assert names == ["a.HTML.gz", "c.jsonl", "d\\xff.html", "b/index.php?p=1"]
    assert items[0].page.html == HTML
    assert isinstance(items[1], Message)
    assert skipped.total() == 1


def test_a_named_file_is_never_skipped(read, tmp_path):
    [item] = read(b"url,html\n")
    assert isinstance(item, DeadLetter)
    with pytest.raises(FileNotFoundError, match="absent"):
        read_pages([tmp_path / "input", tmp_path / "absent"], PageFormat(), Counter())


def test_the_fetch_time_is_the_warc_date(read):
    dated, undated = read(response(extra="WARC-Date: 2024-05-18T01:58:10Z\r\n") + response(extra="WARC-Date: ?\r\n"))
    assert (dated.page.fetched_at, undated.page.fetched_at) == ("2024-05-18T01:58:10Z", None)
