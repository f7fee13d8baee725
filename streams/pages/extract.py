"""A page's text, title, language and layout."""

from typing import Literal

from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.html import HTMLTree

from streams.pages.hidden import asides, hidden_text, take_hidden
from streams.pages.language import guess_language
from streams.pages.layout import count, layout, shown_text
from streams.pages.opt_outs import opt_outs
from streams.pages.paywalls import is_teaser
from streams.pages.records import Extracted, Page
from streams.pages.shells import is_shell

Extractor = Literal["trafilatura", "resiliparse"]

# Near depth 256 trafilatura's parser drops text without a word, and Resiliparse takes time quadratic in the depth.
TOO_DEEP = ">".join("*" * 200)
BLANK_CHARS = 200
FEW_CHARS = 50


def extract(page: Page, extractor: Extractor, *, with_hidden: bool = True) -> Extracted:
    if not page.html:
        text = (page.text or "").strip()
        language, confidence = guess_language(text)
        return Extracted(
            text=text,
            visible_text=text,
            hidden_text=hidden_text([], text) if with_hidden else "",
            language=language,
            language_confidence=confidence,
            opt_outs=opt_outs(page),
            paywalled=is_teaser(text, text),
        )
    tree = HTMLTree.parse(page.html)
    title = " ".join((tree.title or "").split())
    wishes = opt_outs(page, tree)
    too_deep = count(tree, TOO_DEEP)
    main = _resiliparse_text(tree) if extractor == "resiliparse" and not too_deep else ""
    passages = asides(page.html, tree) if with_hidden else []

    hidden = take_hidden(tree)
    visible = shown_text(tree)
    counts = layout(tree, visible)
    looks_like_shell = is_shell(tree, visible)
    if tree.body is not None:  # A frameset has none.
        tree.body.replace_children(*hidden)
    concealed = shown_text(tree)
    if len(visible) < BLANK_CHARS and len(concealed) > 5 * BLANK_CHARS:  # Kept blank until a script reveals it.
        visible = f"{visible}\n{concealed}".strip()
        counts, looks_like_shell = layout(tree, visible), False
    has_words = len(visible) + len(concealed) >= FEW_CHARS
    if extractor == "trafilatura" and not too_deep and (has_words or _embeds(page.html)):
        main = _trafilatura_text(page.html)
    main = main or visible
    language, confidence = guess_language(main)
    return Extracted(
        title=title,
        text=main,
        visible_text=visible,
        hidden_text=hidden_text(concealed.splitlines() + passages, f"{title}\n{visible}") if with_hidden else "",
        language=language,
        language_confidence=confidence,
        opt_outs=wishes,
        needs_browser=looks_like_shell and len(main) < len(visible) + BLANK_CHARS,  # Or its JSON held the text.
        paywalled=is_teaser(main, visible, page.html),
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
