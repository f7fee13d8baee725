"""A few counts that tell a page's shape. Their names are part of the prompt, so each must explain itself."""

from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.html import ElementNode, HTMLTree

PARAGRAPH_BYTES = 150  # UTF-8 bytes, which measure Chinese and English more alike than characters do.

COUNTED = {
    "links": "a[href]",
    "linked_headings": "h2 > a, h3 > a, h4 > a, a > h2, a > h3, a > h4",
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


def layout(tree: HTMLTree, visible: str) -> dict[str, float]:
    unlinked = shown_text(tree, "a")
    blocks = [len(block) for block in unlinked.encode().splitlines()]
    return {
        "visible_chars": len(visible),
        "link_text_share": round(max(0, 1 - len(unlinked) / len(visible)), 2) if visible else 0,
        "paragraphs": sum(size >= PARAGRAPH_BYTES for size in blocks),
        **{name: len(select(tree, selector)) for name, selector in COUNTED.items()},
    }
