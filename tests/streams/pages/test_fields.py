import base64
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streams.messages import BadRecord, DeadLetter, Message
from streams.pages.crawlers import DEFAULT
from streams.pages.fields import PageFormat, parse_page, record_id, to_value
from streams.pages.records import Fetched, Page

URL = "https://example.org/a"
HTML = "<html><body><p>Привет, мир</p></body></html>"
LEGACY = base64.b64encode(HTML.encode("cp1251")).decode()
TYPE = "text/html; charset=windows-1251"


def message(record):
    return Message(json.dumps(record).encode(), {})


def parse(record, **options):
    return parse_page(message(record), PageFormat(**options))


@pytest.mark.parametrize(
    ("options", "record"),
    [
        ({}, {"url": URL, "status": 404, "html": HTML}),
        ({"crawler": "scrapy-cluster"}, {"url": "x", "response_url": URL, "status_code": 404, "body": HTML}),
        (
            {"crawler": "scrapy-cluster", "base64": True},
            {"url": URL, "status_code": 404, "body": LEGACY, "encoding": "cp1251"},
        ),
        (
            {"crawler": "ache"},
            {"url": URL, "status": 404, "content": LEGACY, "response_headers": {"Content-Type": [TYPE]}},
        ),
        (
            {"crawler": "stormcrawler", "base64": True},
            {"url": URL, "content": LEGACY, "metadata": {"fetch.statusCode": ["404"], "content-type": [TYPE]}},
        ),
        ({"crawler": "crawl4ai"}, {"url": URL, "redirected_url": None, "status_code": 404, "cleaned_html": HTML}),
        (
            {"crawler": "firecrawl"},
            {"rawHtml": HTML, "html": "<p>less</p>", "metadata": {"sourceURL": URL, "statusCode": 404}},
        ),
        ({}, {"url": "x", "redirected_url": URL, "status_code": 301, "redirected_status_code": 404, "html": HTML}),
        ({}, {"url": URL, "response": {"status": 404}, "text": HTML}),
        ({}, {"raw_html": HTML, "metadata": {"source_url": URL, "status_code": 404}}),
        (
            {"fields": {"html": "got.0.body", "status": "code", "url": "a.b"}},
            {"a": {"b": URL}, "code": 404, "got": [{"body": HTML}], "html_base64": LEGACY},
        ),
    ],
)
def test_each_crawler_gives_the_same_page(options, record):
    page = parse(record, **options)
    assert (page.url, page.status, page.html) == (URL, 404, HTML)


@pytest.mark.parametrize("status", [404, "404", " 404 ", 404.0, "404 Not Found", ["404"], "HTTP/1.1 404 Not Found"])
def test_spellings_of_a_status(status):
    assert parse({"html": HTML, "status": status}).status == 404


def test_identifiers_headers_and_flags_pass_through():
    record = {"id": 7, "body": HTML, "crawlid": "c1", "attrs": {"k": [1]}, "truncated": "true"}
    page = parse(record | {"response_headers": {"X-Robots-Tag": ["noindex", "nofollow"]}}, crawler="scrapy-cluster")
    assert (page.id, page.producer) == ("7", {"crawlid": "c1", "attrs": {"k": [1]}})
    assert (page.robots, page.truncated) == ("noindex, nofollow", True)


@pytest.mark.parametrize(
    "headers",
    [
        [["X-Robots-Tag", "noindex"], ["Content-Type", TYPE]],
        [{"name": "x-robots-tag", "value": "noindex"}, {"name": "content-type", "value": TYPE}],
        f"HTTP/1.1 200 OK\r\nContent-Type: {TYPE}\r\nX-Robots-Tag: noindex\r\n",
    ],
)
def test_spellings_of_headers(headers):
    page = parse({"html": HTML, "headers": headers})
    assert (page.robots, page.content_type) == ("noindex", TYPE)


def test_a_redirect_counts_only_if_it_was_not_followed():
    record = {"url": URL, "status_code": 301, "html": HTML}
    statuses = [parse(record | {"redirected_url": target}).status for target in (None, URL, f"{URL}/b")]
    assert statuses == [301, 301, None]


def test_a_status_may_be_null_or_left_unread():
    assert parse({"html": HTML, "code": None}, fields={"status": "code"}).status is None
    assert parse({"html": HTML, "status": "fetched"}, fields={"status": ""}).status is None
    assert parse({"html": '{"a": 1}', "content_type": "application/json", "status": 404}).status == 404


def test_pages_without_html():
    assert parse({"text": "Words"}).text == "Words"
    assert parse({"html": ""}).html is None
    assert parse({"url": URL, "status": 503}).status == 503
    assert parse({"url": URL, "success": False}).fetch_failed
    assert parse({"url": URL, "status": 0}).fetch_failed


@pytest.mark.parametrize(
    ("record", "options", "cause"),
    [
        ({"url": URL, "page": HTML}, {}, "--field html=PATH"),
        ({"url": URL, "status_code": 403, "body": HTML}, {}, "--crawler"),
        ({"text": "", "content": HTML}, {}, "--crawler"),
        ({"html": None, "page": HTML}, {}, "--crawler"),
        ({"body": LEGACY}, {"crawler": "scrapy-cluster"}, "--base64"),
        ({"html": HTML}, {"base64": True}, "not valid base64"),
        ({"html": {"a": 1}}, {}, "html is not a string"),
        ({"html": HTML, "status": "fetched"}, {}, "not an HTTP status"),
        ({"html": HTML, "code": 404}, {"fields": {"status": "cod"}}, "no field cod"),
        ({"html": str(HTML.encode())}, {}, "bytes literal"),
        ({"html": '{"a": 1}', "content_type": "application/ld+json"}, {}, "JSON"),
        ({"schema": 1, "action": "drop", "reasons": [], "text": "Words"}, {}, "is a verdict"),
        ({"html": "%PDF-1.7\n1 0 obj"}, {}, "PDF"),
        ({"html": "<html><head></head><body><p>%PDF-1.4 1 0 obj"}, {}, "PDF"),
        ({"html_base64": base64.b64encode(random.Random(0).randbytes(3000)).decode()}, {}, "binary"),
        ({"html": "é" * 51}, {"max_page_bytes": 100}, "size limit of 100"),
        ({"html": HTML, "spider": json.loads("[" * 400 + "]" * 400)}, {}, "producer .* too deep"),
        ({"tamis_page": 2, "html": HTML}, {}, "newer Tamis"),
    ],
)
def test_bad_records_name_their_cause_and_keep_their_id(record, options, cause):
    with pytest.raises(BadRecord, match=cause):
        parse(record | {"id": "p1"}, **options)
    assert record_id(message(record | {"id": "p1"}), PageFormat(**options)) == "p1"


def test_a_page_about_pdf_and_half_an_emoji_are_read():
    assert parse({"html": "<h1>Headers</h1><pre>%PDF-1.7</pre>"}).html
    assert parse({"html": "<p>cut \ud83d</p>"}).html == "<p>cut ?</p>"


def test_the_default_id_follows_the_url_and_the_body():
    records = [{"html": HTML}, {"html": HTML, "url": URL}, {"html": "<p>b", "url": URL}, {"html": HTML, "status": 200}]
    first, second, third, fourth = (parse(record).id for record in records)
    assert len({first, second, third}) == 3
    assert first == fourth


def test_a_submitted_item_is_the_same_under_any_mapping():
    page_format = PageFormat("ache", {"id": "other"}, base64=True)
    item = Fetched(Page(url=URL, status=200, html=HTML, robots="noindex", truncated=True), {})
    assert parse_page(Message(to_value(item), {}), page_format) == parse_page(item, page_format)
    refused = Message(to_value(DeadLetter(id="p1", reasons=["cut short"], source={})), {})
    with pytest.raises(BadRecord, match=r"^cut short$"):
        parse_page(refused, page_format)
    assert record_id(refused, page_format) == "p1"


KEYS = st.sampled_from([paths[0] for paths in DEFAULT.values()] + ["html", "metadata", "content-type", "tamis_page"])
SCALARS = st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from(["", "x", "\ud800", HTML, LEGACY])


@settings(max_examples=150)
@given(st.dictionaries(KEYS, SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(KEYS, SCALARS, max_size=2)))
def test_any_record_is_a_page_or_a_bad_record(record):
    try:
        page = parse(record)
    except BadRecord:
        return
    assert page.id
    assert page.model_dump_json()


@pytest.mark.parametrize(
    ("options", "record"),
    [
        ({}, {"fetched_at": "2024-05-18T03:58:10.25+02:00"}),
        ({}, {"fetched_at": "20240518015810"}),
        ({}, {"crawled_at": 1715997490.5}),
        ({}, {"crawled_at": {"$date": "2024-05-18T01:58:10Z"}}),
        ({"crawler": "scrapy-cluster"}, {"timestamp": "2024-05-18T01:58:10.123456"}),
        ({"crawler": "ache"}, {"fetch_time": 1715997490000}),
        ({"crawler": "stormcrawler"}, {"metadata": {"protocol._request.time_": ["1715997490000"]}}),
        ({"crawler": "crawl4ai"}, {"response_headers": {"date": "Sat, 18 May 2024 01:58:10 GMT"}}),
        ({"crawler": "firecrawl"}, {"metadata": {"cachedAt": "2024-05-18T01:58:10.000Z"}}),
        ({"fields": {"fetched_at": "seen.at"}}, {"seen": {"at": "2024-05-18 01:58:10"}}),
    ],
)
def test_the_fetch_time_is_read_and_survives_submitting(options, record):
    page = parse(record | {"text": "Flour"}, **options)
    submitted = parse_page(Message(to_value(Fetched(page, {})), {}), PageFormat())
    assert page.fetched_at == submitted.fetched_at == "2024-05-18T01:58:10Z"


@pytest.mark.parametrize(
    "value",
    ["soon", "01/02/2024", "Sat, never", "0001-01-01T00:00:00+02:00", "9" * 14, "\ud800", 0, 1e99, True, [1, 2]],
)
def test_a_fetch_time_that_is_no_time_does_not_cost_the_page(value):
    for record in ({}, {"tamis_page": 1}):
        page = parse(record | {"html": HTML, "fetched_at": value})
        assert (page.html, page.fetched_at) == (HTML, None)
