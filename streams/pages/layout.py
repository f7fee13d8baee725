"""A few counts that tell a page's shape. Their names are part of the prompt, so each must explain itself."""

from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.html import ElementNode, HTMLTree

PARAGRAPH_BYTES = 200  # UTF-8 bytes, which measure Chinese and English more alike than characters do.
OUTWARD_LINK = 'a[href]:not([href^="#"])'

COUNTED = {
    "links": "a[href]",
    "linked_headings": f":is(h2, h3, h4) > {OUTWARD_LINK}, {OUTWARD_LINK} > :is(h2, h3, h4)",
    "form_fields": "input:not([type=hidden], [type=submit], [type=button], [type=image], [type=search]), textarea",
    "password_fields": "input[type=password]",
    "captchas": (
        ".g-recaptcha, .h-captcha, .cf-turnstile, #px-captcha, #challenge-form, "
        'iframe[src*="captcha" i], img[src*="captcha" i], input[name*="captcha" i], script[src*="captcha-delivery"]'
    ),
}


def select(tree: HTMLTree, selector: str) -> list[ElementNode]:
    # Resiliparse's lists are live: iterating over one runs the query again for every item.
    return tree.document.query_selector_all(selector).values() if tree.document else []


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


def layout(tree: HTMLTree, main: str, visible: str) -> dict[str, float]:
    unlinked = shown_text(tree, "a")
    linked = set(visible.splitlines()).difference(unlinked.splitlines())
    run = longest_run = 0
    for line in visible.splitlines():  # Teasers alternate with their links, where an article runs on.
        run = 0 if _is_link(line, linked) else run + len(line)
        longest_run = max(longest_run, run)
    main_links = sum(len(line) for line in main.splitlines() if _is_link(line.strip("-| "), linked))
    return {
        "main_text_chars": len(main),
        "visible_chars": len(visible),
        "chars_outside_links": len(unlinked),
        "longest_passage_chars": longest_run,
        "link_text_share": round(max(0, 1 - len(unlinked) / max(1, len(visible))), 2) if visible else 0,
        "main_link_share": round(main_links / max(1, len(main)), 2),
        **{name: len(select(tree, selector)) for name, selector in COUNTED.items()},
    }


def _is_link(line: str, linked: set[str]) -> bool:
    return line in linked and len(line.encode()) < PARAGRAPH_BYTES
