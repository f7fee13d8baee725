"""A few counts that tell a page's shape. Their names are part of the prompt, so each must explain itself."""

import re

from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.html import ElementNode, HTMLTree

PARAGRAPH_BYTES = 200  # UTF-8 bytes, which measure Chinese and English more alike than characters do.
HEADLINE_BYTES, PROSE_BYTES = 30, 80
MAX_HEADINGS = 5
FULL_STOP = re.compile(r"""(?<!\.\.)[.!?。！？।]["')”»]?$""")  # A teaser trails off with dots.
OUTWARD_LINK = 'a[href]:not([href^="#"])'

COUNTED = {
    "links": "a[href]",
    "subheadings": "h2, h3, h4",
    "linked_headings": f":is(h2, h3, h4) > {OUTWARD_LINK}, {OUTWARD_LINK} > :is(h2, h3, h4)",
    "linked_images": "a[href] img",
    "articles": "article",
    "paragraphs": "p",
    "code_blocks": "pre",
    "code_and_terms": "code, tt, kbd, samp, var, dt",
    "forms": "form",
    "form_fields": "input:not([type=hidden], [type=submit], [type=button], [type=image], [type=search]), textarea",
    "text_fields": "input:is([type=text], [type=email], [type=password], [type=tel], :not([type]))",
    "tick_boxes": "input:is([type=checkbox], [type=radio])",
    "password_fields": "input[type=password]",
    "captchas": (
        ".g-recaptcha, .h-captcha, .cf-turnstile, #px-captcha, #challenge-form, "
        'iframe[src*="captcha" i], img[src*="captcha" i], input[name*="captcha" i], script[src*="captcha-delivery"]'
    ),
}


def select(tree: HTMLTree, selector: str) -> list[ElementNode]:
    # Resiliparse's lists are live: iterating over one runs the query again for every item.
    return tree.document.query_selector_all(selector).values() if tree.document else []


def count(tree: HTMLTree, selector: str) -> int:
    return len(tree.document.query_selector_all(selector)) if tree.document else 0


def shown_text(tree: HTMLTree, *skipped: str) -> str:
    """All the text of a tree, a block a line."""
    text = extract_plain_text(
        tree,
        list_bullets=False,
        alt_texts=False,
        form_fields=True,
        noscript=True,
        hidden_elements=True,
        skip_elements=["select", *skipped],
    )
    return "\n".join(filter(None, map(str.strip, text.splitlines())))


def layout(tree: HTMLTree, visible: str) -> dict[str, float]:
    """None of these depends on the extractor."""
    unlinked = shown_text(tree, "a")
    own = unlinked.splitlines()
    distinct = set(own)
    run = longest_run = headlines = 0
    for line in visible.splitlines():  # Teasers alternate with their links, where an article runs on.
        if line in distinct or (size := len(line.encode())) >= PARAGRAPH_BYTES:
            run += len(line)
            longest_run = max(longest_run, run)
        else:
            run = 0
            headlines += size >= HEADLINE_BYTES
    prose = (line for line in own if len(line.encode()) >= PROSE_BYTES and FULL_STOP.search(line[-4:]))
    headings = (" ".join((node.text or "").split()) for node in select(tree, "h1")[:MAX_HEADINGS])
    return {
        "visible_chars": len(visible),
        "chars_outside_links": len(unlinked),
        "prose_chars": sum(map(len, prose)),
        "longest_passage_chars": longest_run,
        "link_text_share": round(max(0, 1 - len(unlinked) / max(1, len(visible))), 2) if visible else 0,
        "headline_links": headlines,
        "main_heading_chars": max(map(len, headings), default=0),
        **{name: count(tree, selector) for name, selector in COUNTED.items()},
    }
