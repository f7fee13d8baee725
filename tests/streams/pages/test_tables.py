import csv
import gzip
import io
from collections import Counter
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streams.files.csv_rows import CsvFile
from streams.files.inputs import FileFault
from streams.messages import DeadLetter
from streams.pages.fields import PageFormat, parse_page
from streams.pages.readers import read_pages

HTML = '<html>\r\n<p class="a;b">Crème, brûlée\t</p>\n</html>'
ROWS = [["url", "status", "html"], ["https://example.org/a", "200", HTML], ["https://example.org/b", "404", "<p>No"]]


def as_csv(rows=ROWS, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def as_parquet(columns, **options):
    pq.write_table(pa.table(columns), stored := io.BytesIO(), **options)
    return stored.getvalue()


@pytest.fixture
def read(tmp_path):
    def pages(content, name="pages.csv", **page_format):
        (tmp_path / name).write_bytes(content)
        page_format = PageFormat(**page_format)
        items = read_pages([tmp_path / name], page_format, Counter())
        return [item if isinstance(item, DeadLetter) else parse_page(item, page_format) for item in items]

    return pages


SAVED = {
    "plain": as_csv().encode(),
    "CSV UTF-8": as_csv().encode("utf-8-sig"),
    "semicolons": as_csv(delimiter=";").encode(),
    "sep line": ("sep=;\r\n" + as_csv(delimiter=";")).encode(),
    "Unicode text": as_csv(delimiter="\t").encode("utf-16"),
    "all quoted, with CR": as_csv(quoting=csv.QUOTE_ALL, lineterminator="\r").encode("utf-8-sig"),
    "title and empty rows": as_csv([["Crawl of May", "", ""], [], *ROWS, ["", "", ""]]).encode(),
    "typed header": as_csv([[" URL", "Status Code", "HTML "], *ROWS[1:]]).encode(),
    "spaces around cells": as_csv([[f" {url} ", f" {status}", html] for url, status, html in ROWS]).encode(),
    "pandas' index": as_csv([[number or "", *row] for number, row in enumerate(ROWS)]).encode(),
    "appended by Scrapy": (as_csv(ROWS[:2]) + as_csv([ROWS[0], ROWS[2]])).encode(),
    "compressed": gzip.compress(as_csv().rstrip().encode()),
}


@pytest.mark.parametrize("way", SAVED)
def test_csv_gives_the_same_pages_however_it_was_saved(read, way):
    assert [[page.url, str(page.status), page.html] for page in read(SAVED[way])] == ROWS[1:]


@settings(max_examples=50)
@given(st.lists(st.tuples(st.text(' a,;"\t\r\né'), st.text('ab",\n', min_size=1)), max_size=4), st.sampled_from(",;\t"))
def test_any_cells_come_back_as_they_were_written(rows, delimiter):
    rows = [[first, f"x{second}"] for first, second in rows]
    stream = io.BufferedReader(io.BytesIO(as_csv([["id", "text"], *rows], delimiter=delimiter).encode()))
    assert [list(row.cells.values()) for row in CsvFile(stream, "a.csv", ["text"]).rows()] == rows


def test_a_huge_cell_is_read_and_one_over_the_limit_costs_only_its_row(read):
    rows = [["html"], ["<p>" + "a b\n" * 100_000], ["<p>" + "a b " * 1_000_000], ["<p>Last"]]
    large, refused, last = read(as_csv(rows).encode(), max_page_bytes=500_000)
    assert (large.html, last.html) == (rows[1][0], "<p>Last")
    assert "over the limit" in refused.reasons[0]
    assert refused.source["line"] == 100_003


@pytest.mark.parametrize(
    ("row", "reason", "is_last"),
    [
        (b"b,Cr\xe8me\n", "CSV UTF-8", False),
        (b"b,Flour, water\n", "has 3 cells", False),
        (b'b,"Flour" and water\n', "inside a quoted cell", False),
        (b'b,"Flour\n', "never closed", True),
    ],
)
def test_a_bad_row_is_named(read, row, reason, is_last):
    first, bad, *rest = read(b"id,text\na,Salt\n" + row + b"c,Yeast\n")
    assert (first.id, bad.source["line"], isinstance(bad, FileFault)) == ("a", 3, is_last)
    assert reason in bad.reasons[0]
    assert [page.id for page in rest] == ([] if is_last else ["c"])


@pytest.mark.parametrize("cell", ['{"X-Robots-Tag": "noindex"}', "{b'X-Robots-Tag': [b'noindex']}"])
def test_the_mapping_looks_into_a_cell_of_json_or_python(read, cell):
    rows = [["response", "headers"], ["{'page': '<p>Flour'}", cell]]
    [page] = read(as_csv(rows).encode(), fields={"html": "response.page"})
    assert (page.html, page.robots) == ("<p>Flour", "noindex")


def test_parquet_has_the_same_mapping_with_its_own_types(read):
    headers = [("Content-Type", "text/html; charset=koi8-r"), ("X-Robots-Tag", "noindex"), ("X-Robots-Tag", "noai")]
    columns = {
        "id": [7],
        "response": [{"body": "<p>Мука".encode("koi8-r"), "status": 404}],
        "headers": pa.array([headers], pa.map_(pa.string(), pa.string())),
        "fetched_at": pa.array([1715997490_000000001], pa.timestamp("ns", "Europe/Paris")),
        "unmapped": [datetime(2024, 1, 1)],
    }
    [page] = read(as_parquet(columns), "part-0", fields={"html": "response.body"})
    assert (page.id, page.html, page.status) == ("7", "<p>Мука", 404)
    assert (page.robots, page.fetched_at) == ("noindex, noai", "2024-05-18T01:58:10Z")


def test_a_damaged_row_group_or_value_costs_only_its_own_rows(read):
    texts = pa.array([b"a", b"\xff", b"c", b"d", b"e", b"f"]).view(pa.string())
    content = bytearray(as_parquet({"text": texts}, row_group_size=2, use_dictionary=False, write_statistics=False))
    start = pq.ParquetFile(io.BytesIO(content)).metadata.row_group(1).column(0).data_page_offset
    content[start : start + 8] = b"\xff" * 8
    first, bad_value, bad_group, *rest = read(content, "pages.parquet")
    assert [page.text for page in [first, *rest]] == ["a", "e", "f"]
    assert (bad_value.source["record"], bad_group.source["record"]) == (2, 3)
    assert "rows 3 to 4" in bad_group.reasons[0]


def test_parquet_is_streamed(tmp_path):
    texts = [f"{number} " * 5000 for number in range(1000)]
    (tmp_path / "a.parquet").write_bytes(content := as_parquet({"text": texts}, row_group_size=50, compression="none"))
    sizes = []
    next(read_pages([tmp_path], PageFormat(), Counter(), sizes.append))
    assert sum(sizes) < len(content) / 4


def test_a_table_with_no_body_gives_one_message_and_labels_in_a_folder_are_skipped(tmp_path):
    (tmp_path / "a.html").write_text("<p>Flour")
    (tmp_path / "b.csv").write_text("url,page\n" + "https://example.org/,<p>Flour\n" * 5)
    (tmp_path / "c.parquet").write_bytes(as_parquet({"page": ["<p>Flour"] * 5}))
    (tmp_path / "labels.csv").write_text("id,kind\na,useful\n")
    skipped = Counter()
    _, *refused = read_pages([tmp_path], PageFormat(), skipped)
    assert ["--field html=PATH" in letter.reasons[0] for letter in refused] == [True, True]
    assert skipped.total() == 1


def test_parquet_columns_match_whatever_their_case_and_an_exact_name_comes_first(read):
    columns = {"ID": ["a"], "id": ["b"], "Status Code": [404], "HTML": [HTML]}
    [page] = read(as_parquet(columns), "pages.parquet")
    assert (page.id, page.status, page.html) == ("b", 404, HTML)
