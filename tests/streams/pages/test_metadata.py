import json

import pytest
from resiliparse.parse.html import HTMLTree

from streams.pages.metadata import read_metadata


def read(html, url="https://example.org/a/b?from=feed"):
    return read_metadata(HTMLTree.parse(html), url)


def json_ld(value):
    return f'<script type="application/ld+json">{json.dumps(value)}</script>'


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ('<link rel="Canonical" href=" https://example.com/c ">', "https://example.com/c"),
        ('<link rel="canonical" href="c">', "https://example.org/a/c"),
        ('<base href="/d/"><link rel="canonical" href="c">', "https://example.org/d/c"),
        ('<link rel="canonical" href="javascript:go()">', None),
        ('<link rel="canonical" href="http://[broken">', None),
        ('<link rel="alternate" href="/c">', None),
    ],
)
def test_canonical_url(html, expected):
    assert read(html).canonical_url == expected


@pytest.mark.parametrize(
    "html",
    [
        '<meta property="article:published_time" content="2024-03-01T23:30:00-08:00">',
        '<meta name="citation_publication_date" content="2024/3/1">',
        '<meta name="pubdate" content="20240301">',
        '<meta name="pubdate" content="Fri, 01 Mar 2024 10:00:00 GMT">',
        '<meta name="pubdate" content="soon"><time itemprop="datePublished" datetime="2024-03-01">Friday</time>',
        json_ld({"@graph": [{"@type": "WebSite"}, {"@type": "Article", "datePublished": "2024-03-01"}]}),
    ],
)
def test_a_declared_date_is_read(html):
    assert read(html).published_date == "2024-03-01"


@pytest.mark.parametrize(
    "html",
    [
        '<p>The fair opens on <time datetime="2024-03-01">1 March</time>.',
        '<meta property="article:modified_time" content="2024-03-01">',
        '<meta name="pubdate" content="2024-02-31">',
        '<meta name="pubdate" content="0001-01-01">',
        '<meta name="citation_date" content="2024">',
        '<meta name="citation_date" content="202411">',
        '<div itemprop="review"><meta itemprop="datePublished" content="2024-03-01"></div>',
        json_ld({"@type": "Product", "review": {"datePublished": "2024-03-01"}}),
        json_ld({"datePublished": ["x"], "@graph": 3}),
        '<script type="application/ld+json">{"datePublished": </script>',
    ],
)
def test_no_date_is_guessed(html):
    assert read(html).published_date is None


@pytest.mark.parametrize(
    "html",
    [
        json_ld({"@graph": [{"@type": "WebSite", "datePublished": "2009-01-01"}, {"datePublished": "2024-03-01"}]}),
        json_ld({"datePublished": "March 1, 2024"}),
        '<meta name="date" content="Fri, 01 Mar 2024 10:00:00 GMT">',
        '<meta name="date" content="2025-06-06">' + json_ld({"datePublished": "1 Mar 2024"}),
    ],
)
def test_the_day_is_the_pages_own(html):
    assert read(html).published_date == "2024-03-01"
