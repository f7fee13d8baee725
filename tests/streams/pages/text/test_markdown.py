import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from streams.pages.extract import extract
from streams.pages.records import Page
from streams.pages.text.markdown import CONTENT, same_words

both = pytest.mark.parametrize("extractor", ["trafilatura", "resiliparse"])
OPENING = "The widget library draws small charts in a terminal, and needs no other packages. This guide shows how."
ENDING = "Each call writes one line, so that charts can be piped to a file or to another program without trouble."
RENDERER = MarkdownIt("commonmark").enable("table")


def read(inside, extractor, head="", url="https://example.org/docs/guide"):
    html = f"<head>{head}</head><body><main><article><p>{OPENING}</p>{inside}<p>{ENDING}</p></article></main>"
    return extract(Page(html=html, url=url), extractor, "markdown")


def written(inside, extractor, **options):
    return read(inside, extractor, **options).markdown.text.removeprefix(OPENING).removesuffix(ENDING).strip("\n")


@both
@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<h2>Install <code>widget</code></h2>", "## Install `widget`"),
        (
            '<p>Before you start, read the <a href="../req (1)">list of needs </a>with some care.</p>',
            "Before you start, read the [list of needs](https://example.org/req%20%281%29) with some care.",
        ),
        (
            '<p>If a chart looks wrong, <a href="javascript:go()">try this</a> or <a href="#faq">that</a> at once.</p>',
            "If a chart looks wrong, try this or that at once.",
        ),
        (
            '<ol start="9"><li>Make a folder.<ul><li>Name it well.</ul><li>Run this:<pre>a\n\n  b</pre></ol>',
            "9. Make a folder.\n   - Name it well.\n10. Run this:\n\n    ```\n    a\n    \n      b\n    ```",
        ),
        ('<pre><code class="language-md"># a\n```\n|\nb</code></pre>', "````md\n# a\n```\n|\nb\n````"),
        (
            "<table><tr><th>Kind<th>Flag<th>Use<tr><td rowspan=2>Bar<td>a|b<td>Wide<tr><td><td>Tall</table>",
            "| Kind | Flag | Use |\n| --- | --- | --- |\n| Bar | a\\|b | Wide |\n|  |  | Tall |",
        ),
        ("<blockquote><p>Draw first.</p><p>Think later.</p></blockquote>", "> Draw first.\n>\n> Think later."),
        (
            '<p>The area is <script type="math/tex">a_{1} * b<c</script> for each my_chart.</p>',
            "The area is $a_{1} * b< c$ for each my_chart.",
        ),
    ],
)
def test_structure(markup, expected, extractor):
    assert written(markup, extractor) == expected


@both
@pytest.mark.parametrize(
    ("head", "url"),
    [('<base href="/v2/">', "https://example.org/a"), ('<link rel="canonical" href="https://example.org/v2/a">', None)],
)
def test_links_follow_the_base_or_else_the_canonical_url(head, url, extractor):
    markup = '<p>There is more to read on <a href="b">the next page</a> of this short guide.</p>'
    assert "(https://example.org/v2/b)" in written(markup, extractor, head=head, url=url)


@both
@pytest.mark.parametrize(
    "words",
    [
        "# Not a heading, *nor* _emphasis_, nor `code`.",
        "1. Not an item, [nor](https://a.example) a link, ![nor](b) an image.",
        "> No quote, no <script>alert(1)</script>, no &amp; and no \\* escape.",
    ],
)
def test_a_pages_words_stay_words(words, extractor):
    escaped = words.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    assert RENDERER.render(written(f"<p>{escaped}</p>", extractor)) == f"<p>{escaped}</p>\n"


PARTS = ["<p>", "<li>", "<ol>", "</ol>", "<pre>", "</pre>", "<code>", "</code>", "<h2>", "<br>", "<table>", "<tr>"]
PARTS += ["<td>", "<th>", "</table>", '<a href="/x">', "</a>", "<blockquote>", "<b hidden>", "<sup>", "<math>", "<rt>"]
PARTS += [
    "<div>",
    "</div>",
    "one two.",
    "|",
    "`",
    "*",
    "$",
    "&lt;a",
    "1. ",
    "\n",
    "\x01",
    "\x0e",
    "\x1c",
    "\u2028",
    "é",
]


@both
@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PARTS), max_size=30))
def test_markdown_has_the_plain_texts_characters_and_no_others(extractor, parts):
    found = read("".join(parts), extractor)
    words = [match.span() for match in CONTENT.finditer(found.text)]
    places = same_words(found.text, found.markdown, words)
    assert [found.markdown.text[start:end] for start, end in places] == CONTENT.findall(found.text)
    markup = "".join(found.markdown.text[start:end] for start, end in found.markdown.markup)
    assert len(CONTENT.findall(found.markdown.text)) == len(words) + len(CONTENT.findall(markup))
    assert not re.search("[\x00-\x08\x0e\x0f]", found.markdown.text)


@both
def test_a_link_after_an_exclamation_mark_is_no_image(extractor):
    rendered = RENDERER.render(written('<p>It works well in the garden!<a href="/x">See</a> how.</p>', extractor))
    assert 'garden!<a href="https://example.org/x">See</a>' in rendered


@both
def test_a_reversed_list_counts_down(extractor):
    assert written("<ol reversed><li>Second best<li>The best</ol>", extractor) == "2. Second best\n1. The best"
