import gzip
import json
import random
import subprocess
import sys
import zlib
from functools import partial
from pathlib import Path

import brotli
import pytest
import pyzstd
from hypothesis import given, settings
from hypothesis import strategies as st

from streams.messages import BadRecord
from streams.pages.http_bodies import decode_body
from tests.streams.pages.test_readers import chunked, response

LIMIT = 1 << 20
PAGE = b"<p>" + b" ".join(b"%d" % number for number in random.Random(0).choices(range(999), k=20_000))
CODINGS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "Deflate": partial(zlib.compress, wbits=-15),
    "br": partial(brotli.compress, quality=2),
    "zstd": pyzstd.compress,
}


def encode(body, names):
    for name in names:
        body = CODINGS[name](body)
    return body


@settings(max_examples=40)
@given(st.lists(st.sampled_from(list(CODINGS)), min_size=1, max_size=3), st.booleans(), st.floats(0, 1))
def test_a_body_is_whole_only_if_all_of_it_is_there(names, in_chunks, share):
    stored = encode(PAGE, names)
    if in_chunks:
        stored, names = b"a;note\r\n%s\r\n%s" % (stored[:10], chunked(stored[10:])), [*names, "chunked"]
    assert decode_body(stored, ", ".join(names), LIMIT) == (PAGE, False)
    start, truncated = decode_body(stored[: 8 + int(share * (len(stored) - 13))], ", ".join(names), LIMIT)
    assert truncated
    assert PAGE.startswith(start)


@pytest.mark.parametrize("name", CODINGS)
def test_a_cut_body_gives_what_it_holds(name):
    page = PAGE + PAGE[::-1] + PAGE.replace(b" ", b",")  # zstd gives only whole blocks of 128 KiB.
    stored = encode(page, [name])
    assert len(decode_body(stored[:-100], name, LIMIT).content) > len(page) // 2


@pytest.mark.parametrize("name", CODINGS)
@pytest.mark.parametrize("body", [b"", b"<p>", b"\n<html>", b"Not found", "<p>Grüße".encode("utf-16")])
def test_a_body_that_the_crawler_has_decoded_is_left_alone(name, body):
    assert decode_body(body, f"{name}, chunked", LIMIT) == (body, False)


@pytest.mark.parametrize("name", ["gzip", "zstd"])
def test_every_member_is_read_and_padding_is_not(name):
    assert decode_body(encode(b"<p>a", [name]) + encode(b"b", [name]) + b"\r\n", name, LIMIT) == (b"<p>ab", False)
    with pytest.raises(BadRecord, match="pieces"):
        decode_body(encode(b"", [name]) * 10_001, name, LIMIT)


def test_a_wrong_checksum_or_an_endless_stack_is_refused():
    with pytest.raises(BadRecord, match="damaged"):
        decode_body(gzip.compress(PAGE)[:-8] + bytes(8), "gzip", LIMIT)
    with pytest.raises(BadRecord, match="times over"):
        decode_body(encode(PAGE, ["gzip"] * 6), "gzip," * 6, LIMIT)


READ_UNDER_A_CAP = """
import json, resource, sys
from collections import Counter
from streams.pages.fields import PageFormat
from streams.pages.readers import read_pages

cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + (128 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
print(json.dumps([getattr(item, "reasons", None) for item in read_pages(sys.argv[1:], PageFormat(), Counter())]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_a_bomb_costs_one_dead_letter_under_a_memory_cap(tmp_path):
    def bomb(compress, finish):
        return b"".join(compress(bytes(1 << 20)) for _ in range(256)) + finish()

    compressors = {
        "gzip": zlib.compressobj(1, wbits=31),
        "deflate": zlib.compressobj(1),
        "zstd": pyzstd.ZstdCompressor(),
    }
    bombs = {name: bomb(compressor.compress, compressor.flush) for name, compressor in compressors.items()}
    compressor = brotli.Compressor(quality=2)
    bombs["br"] = bomb(compressor.process, compressor.finish)
    records = [response(body, f"Content-Encoding: {name}\r\n") for name, body in bombs.items()]
    for name, body in bombs.items():
        records += [
            response(body, f"Transfer-Encoding: {name}\r\n"),
            response(body, f"Content-Encoding: gzip, {name}\r\n"),
            response(encode(body, ["zstd", "br"]), f"Content-Encoding: {name}, zstd\r\nContent-Encoding: br\r\n"),
        ]
    (tmp_path / "bombs.warc").write_bytes(b"".join(record + response() for record in records))
    command = [sys.executable, "-c", READ_UNDER_A_CAP, tmp_path / "bombs.warc"]
    reasons = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[3]))
    assert reasons == [["the page is over the size limit of 10,485,760 bytes (--max-page-bytes)"], None] * len(records)
