"""A page's text, title, language and layout."""

from typing import Literal, NamedTuple

from resiliparse.parse.html import HTMLTree

from streams.pages.hidden import BLANK_CHARS, asides, hidden_text, mark_hidden, sentences, take_hidden
from streams.pages.language import guess_language
from streams.pages.layout import count, layout, shown_text
from streams.pages.metadata import read_metadata
from streams.pages.opt_outs import opt_outs
from streams.pages.paywalls import is_teaser
from streams.pages.records import Extracted, Page
from streams.pages.shells import is_shell
from streams.pages.text.blocks import Block, parse_body, read_outline
from streams.pages.text.by_resiliparse import resiliparse_text
from streams.pages.text.markdown import write_markdown
from streams.pages.text.normalise import normalise

Extractor = Literal["trafilatura", "resiliparse"]
TextFormat = Literal["plain", "markdown"]

# Near depth 256 lxml's parser drops text without a word, and Resiliparse takes time quadratic in the depth.
TOO_DEEP = ">".join("*" * 200)
GARBLED_SHARE = 1 / 3
"""Of replacement characters. Chinese or Japanese read as UTF-8 gives about half, since some pairs of bytes decode."""


class MainText(NamedTuple):
    text: str
    blocks: list[Block]
    """Those that the text may be from, if Markdown is to be written."""


def extract(
    page: Page, extractor: Extractor, text_format: TextFormat = "plain", *, with_hidden: bool = True
) -> Extracted:
    if not page.html:
        return _from_text(page, with_hidden)
    tree = HTMLTree.parse(page.html)
    title = " ".join((tree.title or "").split())
    wishes = opt_outs(page, tree)
    metadata = read_metadata(tree, page.url)
    passages = asides(page.html, tree) if with_hidden else []
    mark_hidden(tree)
    main, blocks = MainText("", [])
    is_readable = tree.body is not None and not count(tree, TOO_DEEP)  # A frameset has no body.
    if is_readable:
        passages += sentences(normalise(tree))
    if is_readable and extractor == "trafilatura":
        main, blocks = _by_trafilatura(tree)

    hidden = take_hidden(tree)
    visible = shown_text(tree)
    counts = layout(tree, visible)
    looks_like_shell = is_shell(tree, visible)
    if is_readable and extractor == "resiliparse":
        main, blocks = _by_resiliparse(tree, page.html, text_format)
    concealed = ""
    if hidden and tree.body is not None:
        tree.body.replace_children(*hidden)
        concealed = shown_text(tree)
    if len(visible) < BLANK_CHARS and len(concealed) > 5 * BLANK_CHARS:  # Kept blank until a script reveals it.
        visible = f"{visible}\n{concealed}".strip()
        counts, looks_like_shell = layout(tree, visible), False
        main = main if len(main) >= BLANK_CHARS else visible
    if extractor == "trafilatura" and len(main) < BLANK_CHARS:
        main = _embedded_text(page.html, visible) or main
    main = main or visible
    language, confidence = guess_language(main)
    return Extracted(
        title=title,
        text=main,
        markdown=write_markdown(main, blocks, metadata.base_url) if text_format == "markdown" else None,
        visible_text=visible,
        hidden_text=hidden_text(concealed.splitlines() + passages, f"{title}\n{visible}") if with_hidden else "",
        language=language,
        language_confidence=confidence,
        opt_outs=wishes,
        needs_browser=looks_like_shell and len(main) < len(visible) + BLANK_CHARS,  # Or its JSON held the text.
        paywalled=is_teaser(main, visible, page.html),
        bad_encoding=_is_garbled(main) or _is_garbled(visible),
        canonical_url=metadata.canonical_url,
        published_date=metadata.published_date,
        layout=counts,
    )


def _from_text(page: Page, with_hidden: bool) -> Extracted:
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
        bad_encoding=_is_garbled(text),
    )


def _by_resiliparse(tree: HTMLTree, html: str, text_format: TextFormat) -> MainText:
    blocks = read_outline(parse_body(tree)).blocks if text_format == "markdown" else []
    return MainText(resiliparse_text(tree, html), blocks)


def _by_trafilatura(tree: HTMLTree) -> MainText:
    from streams.pages.text.choosing import main_blocks  # trafilatura is slow to import, and not everyone uses it.

    body = parse_body(tree)
    blocks = main_blocks(body, read_outline(body))
    return MainText("\n".join(block.text for block in blocks), blocks)


def _embedded_text(html: str, visible: str) -> str:
    """The text that trafilatura finds in a page's JSON, schema.org's or a Discourse forum's, if it is not shown."""
    if "ld+json" not in html and "data-preloaded" not in html:
        return ""
    import trafilatura

    _, text, _ = trafilatura.baseline(html)
    is_shown = "".join(text[:BLANK_CHARS].partition("\n")[0].split()) in "".join(visible.split())
    return "" if len(text) < BLANK_CHARS or is_shown else text


def _is_garbled(text: str) -> bool:
    replaced = text.count("\ufffd")
    return replaced > 0 and replaced > GARBLED_SHARE * len("".join(text.split()))
