"""A page's text, title, language and layout."""

import re
from typing import Literal

import py3langid
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.html import HTMLTree

from streams.pages.hidden import asides, hidden_text, take_hidden
from streams.pages.layout import count, layout, select, shown_text
from streams.pages.records import Extracted, Page

Extractor = Literal["trafilatura", "resiliparse"]

# Near depth 256 trafilatura's parser drops text without a word, and Resiliparse takes time quadratic in the depth.
TOO_DEEP = ">".join("*" * 200)
BLANK_CHARS = 200
FEW_CHARS = 50
NOINDEX = re.compile(r"(?:^|,)\s{0,9}(?:[\w-]{1,40}(?<!-preview):\s{0,9})?none\b|\bnoindex\b", re.IGNORECASE)


def extract(page: Page, extractor: Extractor, *, with_hidden: bool = True) -> Extracted:
    if not page.html:
        text = (page.text or "").strip()
        return Extracted(
            text=text,
            visible_text=text,
            hidden_text=hidden_text([], text) if with_hidden else "",
            language=_language(text),
            noindex=bool(NOINDEX.search(page.robots or "")),
        )
    tree = HTMLTree.parse(page.html)
    title = " ".join((tree.title or "").split())
    robots = [page.robots or "", *(node["content"] for node in select(tree, 'meta[name="robots" i][content]'))]
    too_deep = count(tree, TOO_DEEP)
    main = _resiliparse_text(tree) if extractor == "resiliparse" and not too_deep else ""
    passages = asides(page.html, tree) if with_hidden else []

    hidden = take_hidden(tree)
    visible = shown_text(tree)
    counts = layout(tree, visible)
    if tree.body is not None:  # A frameset has none.
        tree.body.replace_children(*hidden)
    concealed = shown_text(tree)
    if len(visible) < BLANK_CHARS and len(concealed) > 5 * BLANK_CHARS:  # Kept blank until a script reveals it.
        visible = f"{visible}\n{concealed}".strip()
        counts = layout(tree, visible)
    if (
        extractor == "trafilatura"
        and not too_deep
        and (len(visible) + len(concealed) >= FEW_CHARS or _embeds(page.html))
    ):
        main = _trafilatura_text(page.html)
    main = main or visible
    return Extracted(
        title=title,
        text=main,
        visible_text=visible,
        hidden_text=hidden_text(concealed.splitlines() + passages, f"{title}\n{visible}") if with_hidden else "",
        language=_language(main),
        noindex=any(map(NOINDEX.search, robots)),
        layout=counts,
    )


def _embeds(html: str) -> bool:
    """Whether the page has JSON in which trafilatura may find text: schema.org's, or a Discourse forum's."""
    return "ld+json" in html or "data-preloaded" in html


def _resiliparse_text(tree: HTMLTree) -> str:
    return extract_plain_text(tree, main_content=True, list_bullets=False, alt_texts=False).strip()


def _trafilatura_text(html: str) -> str:
    import trafilatura  # Slow to import, and not everyone uses it.

    return trafilatura.extract(html) or ""


def _language(text: str) -> str | None:
    """Guessed from the middle, since pages open and close with boilerplate. A few words say too little."""
    start = max(0, len(text) // 2 - 300)
    sample = text[start : start + 600]
    return py3langid.classify(sample)[0] if len(sample.encode()) >= 20 else None
