import codecs
import gzip
import json
import tracemalloc

import pytest
import pyzstd
from hypothesis import given, settings
from hypothesis import strategies as st

from streams.agents.values import loads
from streams.files import lines
from streams.files.lines import parse_object, read_lines
from streams.messages import BadRecord, DeadLetter

RECORDS = [{"id": n, "text": f'é {n} \\"]}},[{{ \\', "nested": [{"a": []}]} for n in range(5)]
CLEAN = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS).encode()


@pytest.fixture
def read(tmp_path):
    def read(content, max_bytes=1000):
        (tmp_path / "in").write_bytes(content)
        return list(read_lines(tmp_path / "in", max_bytes))

    return read


FORMS = {
    "plain": CLEAN,
    "no last newline": CLEAN.rstrip(),
    "mark": codecs.BOM_UTF8 + CLEAN,
    "joined files with marks": b"".join(codecs.BOM_UTF8 + line for line in CLEAN.splitlines(keepends=True)),
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "cr": CLEAN.replace(b"\n", b"\r"),
    "blank lines": b"\n \n" + CLEAN.replace(b"\n", b"\n\t\n"),
    "gzip members": gzip.compress(CLEAN[:50]) + gzip.compress(CLEAN[50:]),
    "zstd frames": pyzstd.compress(CLEAN[:50]) + pyzstd.compress(CLEAN[50:]),
    "array": json.dumps(RECORDS).encode(),
    "indented array": codecs.BOM_UTF8 + json.dumps(RECORDS, indent=2).replace("\n", "\r\n").encode(),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_records(read, form):
    assert [parse_object(item.value) for item in read(FORMS[form])] == RECORDS


@pytest.mark.parametrize("content", [b"", b"\n\n", b"[]", b"[\n]\n"])
def test_no_records(read, content):
    assert read(content) == []


def test_sources_count_lines_and_array_elements(read):
    assert [item.source["line"] for item in read(b"\n{}\n\n{}\n")] == [2, 4]
    assert [(item.source["line"], item.source["record"]) for item in read(b"[{},\n null, {}]")] == [
        (1, 1),
        (2, 2),
        (2, 3),
    ]


@pytest.mark.parametrize("first", [b'{"html": "<p>cut', b"{", b'{"a": 1,', b"[INFO] starting"])
def test_a_broken_first_line_loses_no_other(read, first):
    items = read(first + b"\n" + CLEAN)
    assert [parse_object(item.value) for item in items[1:]] == RECORDS


def test_a_long_line_is_refused_without_being_held(tmp_path):
    path = tmp_path / "in"
    path.write_bytes(b'{"a": "' + b"x" * 40_000_000 + b'"}\n{"b": 1}\n')
    tracemalloc.start()
    refused, after = read_lines(path, 1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "over the limit of 1,000" in refused.reasons[0]
    assert (after.value, after.source["line"]) == (b'{"b": 1}', 2)
    assert peak < 10_000_000


@pytest.mark.parametrize("compress", [gzip.compress, pyzstd.compress])
def test_a_cut_archive_keeps_what_came_before(read, compress):
    *whole, last = read(compress(CLEAN) + compress(CLEAN)[:14])
    assert [parse_object(item.value) for item in whole] == RECORDS
    assert "cut short" in last.reasons[0]


@pytest.mark.parametrize("cut", [1, 10])
def test_a_cut_array_is_reported(read, cut):
    items = read(json.dumps(RECORDS).encode()[:-cut])
    assert [parse_object(item.value) for item in items[:4]] == RECORDS[:4]
    assert isinstance(items[-1], DeadLetter)


@pytest.mark.parametrize("parse", [parse_object, loads])
def test_another_encoding_is_refused_with_the_one_to_use(read, parse):
    first, *_ = read(CLEAN.decode().encode("utf-16"))
    with pytest.raises(BadRecord, match="UTF-8"):
        parse(first.value)


@pytest.mark.parametrize("value", [b'{"secret', b'["secret"]', b'{"secret": "\xe9"}', b"[" * 100_000])
def test_parse_errors_quote_nothing(value):
    with pytest.raises(BadRecord) as error:
        parse_object(value)
    assert "secret" not in str(error.value)


TEXT = st.text('\\"{}[],\n é', max_size=8)
VALUES = st.recursive(TEXT | st.integers(), lambda v: st.lists(v) | st.dictionaries(TEXT, v), max_leaves=5)


@settings(max_examples=80)
@given(st.lists(st.dictionaries(TEXT, VALUES, max_size=3), max_size=3), st.sampled_from([None, 1]), st.integers(4, 12))
def test_an_array_splits_the_same_wherever_its_pieces_end(tmp_path_factory, records, indent, piece):
    path = tmp_path_factory.getbasetemp() / "array.json"
    path.write_text(json.dumps(records, indent=indent))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "BUFFER_BYTES", piece)
        assert [json.loads(item.value) for item in read_lines(path, 10**6)] == records
