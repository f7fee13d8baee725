"""Model-written pages of the types on which trafilatura alone loses content."""

from streams.pages.extract import extract
from streams.pages.records import Page

MENU = "".join(f'<li><a href="/{number}">Department {number}</a></li>' for number in range(20))
FOOTER = (
    '<div class="footer"><p>Sign up for our letter, and hear of each new offer first.</p><p>© 2026 Gauges</p></div>'
)
STORY = "The river rises in the northern hills and reaches the sea after ninety winding miles of farmland. " * 4


def main_text(content):
    html = f'<body><div class="header"><ul class="menu">{MENU}</ul></div><main>{content}</main>{FOOTER}'
    text = extract(Page(html=html), "trafilatura").text
    assert "Department" not in text
    assert "Sign up" not in text
    return text


def test_each_post_of_a_thread_is_kept():
    posts = [
        f"My gauge number {n} reads low in wind, so I moved it behind the hedge and it got better." for n in range(6)
    ]
    thread = "".join(f'<div class="post"><div class="message"><div>{post}</div></div></div>' for post in posts)
    assert set(posts) <= set(main_text(f"<h1>Gauge reads low</h1><div>{thread}</div>").splitlines())


def test_short_items_and_headings_leave_no_holes():
    text = main_text(f"<article><p>{STORY}</p><h2>Kit</h2><ul><li>Jar<li>Ruler</ul><pre>ls</pre><p>So. {STORY}</p>")
    assert text.splitlines()[1:5] == ["Kit", "Jar", "Ruler", "ls"]


def test_a_hidden_paragraph_stays_out():
    assert "Secret" not in main_text(f'<article><p>{STORY}</p><p style="display:none">Secret. {STORY}</p></article>')


def test_text_that_only_the_pages_json_holds_is_found():
    script = f'<script type="application/ld+json">{{"@type": "Article", "articleBody": "{STORY}"}}</script>'
    assert extract(Page(html=f"<html><head>{script}</head><body><p>Loading"), "trafilatura").text == STORY.strip()
