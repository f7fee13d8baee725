"""What extraction says of a page besides its text: opt-outs, shells, paywalls and language."""

from collections import Counter

import pytest

from streams.pages.extract import extract
from streams.pages.fields import PageFormat
from streams.pages.language import guess_language
from streams.pages.readers import read_pages
from streams.pages.records import Page

SENTENCE = "The river rises in the northern hills and reaches the sea after {} winding miles of open farmland"
SCRIPT = '<script src="/app.js"></script>'
NOT_FREE = '<script type="application/ld+json">{"@type": "NewsArticle", "isAccessibleForFree": false}</script>'
both = pytest.mark.parametrize("extractor", ["trafilatura", "resiliparse"])


def read(html, extractor="resiliparse", **fields):
    return extract(Page(html=f"<html><body>{html}</body></html>", **fields), extractor)


def article(paragraphs, end="."):
    body = ".</p><p>".join(SENTENCE.format(miles) for miles in range(paragraphs))
    return f"<article><p>{body}{end}</p></article>"


@pytest.mark.parametrize(
    ("markup", "headers", "expected"),
    [
        ('<meta name="ROBOTS" content="index, NoAI">', {}, ["noai"]),
        ('<meta name="robots" content="noimageai, max-image-preview:none">', {}, []),
        ('<meta name="googlebot-news" content="noindex">', {}, []),
        ('<meta name="robots" content="index">', {"robots": "noai, noindex"}, ["noindex", "noai"]),
        ('<meta name="tdm-reservation" content=" 1 ">', {"tdm_reservation": "0"}, ["tdm_reserved"]),
        ('<meta name="tdm-reservation" content="0">', {"tdm_reservation": "1"}, []),
        ('<meta name="tdm-reservation" content="yes">', {"tdm_reservation": "1"}, ["tdm_reserved"]),
        ("", {"tdm_reservation": "10"}, []),
        ("<code>&lt;meta name=robots content=noindex&gt;</code><!-- <meta name=robots content=noai> -->", {}, []),
    ],
)
def test_opt_outs(markup, headers, expected):
    found = read(markup + article(1), **headers).opt_outs
    assert [name for name, holds in found._asdict().items() if holds] == expected


def test_a_warc_record_brings_its_opt_out_headers(tmp_path):
    block = "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\ntdm-reservation: 1\r\nX-Robots-Tag: noai\r\n\r\n<p>Tea"
    head = f"WARC/1.1\r\nWARC-Type: response\r\nContent-Type: application/http\r\nContent-Length: {len(block)}"
    (tmp_path / "a.warc").write_bytes(f"{head}\r\n\r\n{block}\r\n\r\n".encode())
    (fetched,) = read_pages([tmp_path / "a.warc"], PageFormat(), Counter())
    assert extract(fetched.page, "resiliparse").opt_outs == (False, True, True)


@both
@pytest.mark.parametrize(
    ("html", "expected"),
    [
        (f'<nav><a href="/">Shop</a></nav><div id="root"></div><footer>© Oak Ltd</footer>{SCRIPT}', True),
        (f"<noscript>Bitte aktivieren Sie JavaScript.</noscript><div></div>{SCRIPT}", True),
        (f'<div id="app">Loading…</div>{SCRIPT}', True),
        (SCRIPT, True),
        ('<div id="root"></div>', False),
        (f"<h1>Not found</h1>{SCRIPT}", False),
        (f'<img src="/photo.jpg">{SCRIPT}', False),
        (f"<p>JavaScript has one number type, a double.</p>{SCRIPT}", False),
        (f'{article(1)}<noscript>Enable JavaScript to see comments.</noscript><div id="app"></div>{SCRIPT}', False),
        (f'<div id="root" hidden>{article(20)}</div>{SCRIPT}', False),
    ],
)
def test_shells(html, expected, extractor):
    assert read(html, extractor).needs_browser is expected


@both
@pytest.mark.parametrize(
    ("html", "expected"),
    [
        (f"{article(2)}<p>Sign in to read the full story.</p>", True),
        (f"{article(2)}<p>La suite est réservée aux abonnés.</p>", True),
        (f"{article(20, ' and…')}<p>Already a subscriber?</p>", True),
        (f"{NOT_FREE}{article(20)}<p>This article is for subscribers only.</p>", True),
        (NOT_FREE + article(3, " and ..."), True),
        (NOT_FREE + article(3), False),
        (f"{NOT_FREE}{article(30)}<p>Subscribe to continue reading</p>", False),
        (f"{article(3)}<p>Subscribe for $1 a week. Already a subscriber?</p>", False),
        (f"{article(3)}<p>Subscribe now to keep reading and get access to the full archive.</p>", False),
        (f"{article(3, '...')}<p>Subscribe to our newsletter</p>", False),
        (f"{article(3)}<p hidden>Subscribe to continue reading</p>", False),
    ],
)
def test_paywalls(html, expected, extractor):
    assert read(html, extractor).paywalled is expected


def test_english_is_not_pidgin_and_pidgin_is():
    assert (
        guess_language("Oct 22nd, 2012\nOct 18th, 2012\nOct 15th, 2012\nPost an ad in Lagos, Nigeria").language == "en"
    )
    assert guess_language("Di goment don tok say dem go pay all di workers wey dey strike.").language == "pcm"


def test_a_table_in_the_middle_does_not_decide_the_language():
    prose = "Der Fluss entspringt in den nördlichen Hügeln und erreicht nach neunzig Meilen das Meer. " * 12
    assert guess_language(prose + "1.49410383 | 2.39148041\n" * 40 + prose).language == "de"


def test_a_few_words_have_no_language():
    assert guess_language("Not found") == (None, None)
