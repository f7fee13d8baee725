import bz2
import errno
import gzip
import io
import lzma
import os
import random
import zipfile
from collections import Counter

import pytest
import pyzstd

from streams.messages import DeadLetter, Message
from streams.pages.fields import PageFormat
from streams.pages.readers import read_pages
from streams.pages.records import Fetched
from streams.pages.warc import read_warc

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


@pytest.mark.parametrize("pack", [bytes, gzip.compress, pyzstd.compress])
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


def test_a_named_file_is_never_skipped(tmp_path):
    (tmp_path / "list").write_bytes(b"Flour and water\n")
    (tmp_path / "input").write_bytes(BODY)
    refused, fetched = read_pages([tmp_path / "list", tmp_path / "input"], PageFormat(), Counter())
    assert (refused.reasons, fetched.page.html) == (
        ["the file is not WARC, WACZ, JSON Lines, Parquet, CSV or HTML"],
        HTML,
    )
    with pytest.raises(FileNotFoundError, match="absent"):
        read_pages([tmp_path / "input", tmp_path / "absent"], PageFormat(), Counter())


def test_the_fetch_time_is_the_warc_date(read):
    dated, undated = read(response(extra="WARC-Date: 2024-05-18T01:58:10Z\r\n") + response(extra="WARC-Date: ?\r\n"))
    assert (dated.page.fetched_at, undated.page.fetched_at) == ("2024-05-18T01:58:10Z", None)


def checked_zstd(content):
    return pyzstd.compress(content, {pyzstd.CParameter.checksumFlag: 1})


def zipped(members, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as package:
        for name, content in members.items():
            package.writestr(zipfile.ZipInfo(name), content, compression)
    return file.getvalue()


def wacz(warc, compression=zipfile.ZIP_STORED):
    members = {"pages/pages.jsonl": '{"url": "x"}', "archive/data.warc.gz": warc, "datapackage.json": "{}"}
    return zipped(members, compression)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, checked_zstd])
def test_a_damaged_record_is_never_whole_and_the_one_before_it_is(read, pack):
    chance = random.Random(0)
    body = b"<p>" + chance.randbytes(80_000).hex().encode()
    first, second = pack(response()), pack(response(body))
    for place in chance.sample(range(20, len(second) - 20), 15):
        flipped = second[:place] + bytes([second[place] ^ 1]) + second[place + 1 :]
        for damaged in [second[:place]] if pack is bytes else [second[:place], flipped]:
            whole, *rest = read(first + damaged + second)
            assert (whole.page.html, whole.page.truncated) == (HTML, False)
            assert any(isinstance(item, DeadLetter) for item in rest)
            assert all(item.page.truncated or item.page.html == body.decode() for item in rest if type(item) is Fetched)


def test_a_failing_disk_is_not_a_damaged_file():
    class FailingDisk(io.BytesIO):
        def read1(self, size):
            if self.tell():
                raise OSError(errno.EIO, "Input/output error")
            return super().read1(size)

    with pytest.raises(OSError, match="Input/output error"):
        list(read_warc(FailingDisk(response() * 1000), "a.warc", PageFormat(), Counter()))


@pytest.mark.parametrize(("suffix", "pack"), [(".bz2", bz2.compress), (".xz", lzma.compress)])
def test_bz2_and_xz_are_read_in_one_stream_or_several(tmp_path, suffix, pack):
    (tmp_path / f"a.warc{suffix}").write_bytes(pack(response()) + bytes(4) + pack(response() * 2))
    (tmp_path / f"b.html{suffix}").write_bytes(pack(b"<p>Flour"))
    (tmp_path / f"c.jsonl{suffix}").write_bytes(pack(b"{}\n"))
    *pages, line = read_pages([tmp_path], PageFormat(), Counter())
    assert [item.page.html for item in pages] == [HTML, HTML, HTML, "<p>Flour"]
    assert line.value == b"{}"


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress])
@pytest.mark.parametrize("content", [response(), b'{"text": "Flour"}\n'], ids=["warc", "json"])
def test_a_cut_or_damaged_later_stream_is_a_dead_letter(read, pack, content):
    stream = pack(content)
    for later in (stream[:1], stream[:-5], stream[:30] + b"damage" + stream[36:]):
        first, *_, last = read(stream + later)
        assert not isinstance(first, DeadLetter)
        assert "cut short" in last.reasons[0]


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress])
def test_a_record_before_a_damaged_stream_is_whole(read, pack):
    stream = pack(response())
    first, last = read(stream + b"damage" + stream[6:])
    assert (first.page.html, first.page.truncated) == (HTML, False)
    assert isinstance(last, DeadLetter)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_wacz_gives_the_pages_of_its_warc_files(read, tmp_path, compression):
    member = gzip.compress(response())
    first, second = read(wacz(member * 2, compression))
    assert first.page.html == second.page.html == HTML
    assert second.source == {"path": f"{tmp_path}/input/archive/data.warc.gz", "offset": len(member)}
    [nested] = read(zipped({"datapackage.json": "{}", "one.wacz": wacz(member)}, compression))
    assert nested.page.html == HTML


def test_a_damaged_wacz_costs_only_itself(tmp_path):
    whole = wacz(gzip.compress(response(), mtime=0))
    (tmp_path / "b.html").write_bytes(BODY)
    for place in range(len(whole)):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :]):
            (tmp_path / "a.wacz").write_bytes(damaged)
            *items, after = read_pages([tmp_path], PageFormat(), Counter())
            assert after.page.html == HTML
            assert items
            assert all(item.page.truncated or item.page.html == HTML for item in items if type(item) is Fetched)


UNREAD = {
    "ARC": ("old.arc.gz", gzip.compress(b"filedesc://old.arc 0.0.0.0 20080430204825 text/plain 77\n")),
    "MHTML": ("saved", b"From: <Saved by Blink>\r\nSubject: A\r\n b\r\nContent-Type: multipart/related;\r\n\r\n<html>"),
    "HAR": ("tab.har", b'{\n "log": {\n  "version": "1.2"}}'),
    "WAT": ("a.warc.wat.gz", gzip.compress(record("metadata", b"{}", "application/json"))),
    "ZIP": ("site.zip", zipped({"index.html": HTML})),
    "Excel": ("pages.xlsx", zipped({"xl/workbook.xml": ""})),
    "tar": ("site.tar.xz", lzma.compress(b"index.html".ljust(257, b"\0") + b"ustar\0" + bytes(300) + BODY)),
    "XML": ("feed", b'<?xml version="1.0" encoding="utf-8"?>\n<items>\n<item><html>&lt;p&gt;Flour</html></item>'),
    "UTF-16 JSON": ("pages.txt", '{"text": "Flour"}'.encode("utf-16")),
}


@pytest.mark.parametrize("format_name", UNREAD)
def test_a_format_that_is_not_read_is_named(tmp_path, format_name):
    name, content = UNREAD[format_name]
    message = f"{format_name}, which Tamis does not read"
    (tmp_path / name).write_bytes(content)
    for given in (tmp_path, tmp_path / name):
        with pytest.raises(ValueError, match=f"no input could be read: the file is {message}"):
            next(read_pages([given], PageFormat(), Counter()))
    (tmp_path / "z.html").write_bytes(BODY)
    skipped = Counter()
    refused, fetched = read_pages([tmp_path / name, tmp_path], PageFormat(), skipped)
    assert message in refused.reasons[0]
    assert fetched.page.html == HTML
    assert [(message in reason, count) for reason, count in skipped.items()] == [(True, 1)]


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"logo.png": b"\x89PNG", "a.jsonl": b""},
        {"a.warc": b""},
        {"a.warc": b"Access denied", "b.jsonl.gz": gzip.compress(b'{"text": "Flour"}\n')[:20]},
        {"a.wacz": wacz(b"")[:50], "b.warc.bz2": bz2.compress(response())[:-20]},
    ],
)
def test_inputs_of_which_none_can_be_read_are_refused_before_any_result(tmp_path, files):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match="no input could be read"):
        next(read_pages([tmp_path], PageFormat(), Counter()))


def test_a_file_that_is_read_may_hold_no_page(read):
    skipped = Counter()
    assert read(b"", skipped) == read(record("request", b"GET / HTTP/1.1\r\n\r\n"), skipped) == []
    assert skipped == {"files (empty)": 1, "WARC records (request)": 1}


@pytest.mark.parametrize("pack", [bytes, gzip.compress, pyzstd.compress, bz2.compress, lzma.compress])
def test_a_warc_is_read_from_a_pipe(pack):
    reading, writing = os.pipe()
    os.write(writing, pack(response()) * 2)
    os.close(writing)
    items = list(read_pages([f"/dev/fd/{reading}"], PageFormat(), Counter()))
    os.close(reading)
    assert [item.page.html for item in items] == [HTML, HTML]
