"""What the model is shown of a page."""

from itertools import islice
from typing import Any

from policies.masking.text import mask_secrets
from policies.policy import Policy
from policies.windows import prefix, windows
from streams.pages.records import Extracted, Page

SHORT_TEXT_CHARS = 1_000
HEADER_BYTES = 400
"""The most of the URL, and of the title, that each window repeats."""

_DISTINCT_LINE_CHARS = 20
_LOOKAHEAD_CHARS = 4_000


def page_states(page: Page, extracted: Extracted, policy: Policy) -> list[dict[str, Any]]:
    """One state for each window of the page. More than `policy.reading.max_windows` of them means an unread tail.

    Each has `url`, `status`, `title` and `text`, and the first has `layout`. After the main text come, where there is
    any, `visible_text` (all of it, if the main text is short: extraction hides walls) or `other_text` (what the main
    text leaves out), and `hidden_text`.
    """
    url = page.url and prefix(mask_secrets(page.url), HEADER_BYTES)
    title = prefix(extracted.title, HEADER_BYTES)
    head = {"url": url, "status": page.status, "title": title}
    first, *rest = islice(windows(page_texts(extracted), policy.reading), policy.reading.max_windows + 1)
    return [{**head, "layout": extracted.layout, "text": "", **first}, *({**head, "text": "", **w} for w in rest)]


def page_texts(extracted: Extracted) -> dict[str, str]:
    """The texts that are packed into windows, by their keys in the state."""
    texts = {"text": extracted.text}
    if len(extracted.text) >= SHORT_TEXT_CHARS:
        texts["other_text"] = _left_out(extracted.visible_text, extracted.text)
    elif extracted.visible_text != extracted.text:
        texts["visible_text"] = extracted.visible_text
    texts["hidden_text"] = extracted.hidden_text
    if prefix(extracted.title, HEADER_BYTES) != extracted.title:
        texts["full_title"] = extracted.title
    return texts


def _left_out(visible: str, main: str) -> str:
    """The visible lines that are not in the main text, white space aside.

    Short lines all stay: dropping them would hide a message that is set one common word to a line.
    """
    ends: dict[str, int] = {}
    lines = ["".join(line.split()) for line in main.splitlines()]
    cursor = 0
    for line in lines:
        cursor += len(line)
        ends.setdefault(line, cursor)
    squeezed = "".join(lines)

    kept = []
    cursor = 0
    for line in visible.splitlines():
        key = "".join(line.split())
        if len(key) >= _DISTINCT_LINE_CHARS:
            if key in ends:
                cursor = ends[key]
                continue
            # Both texts run in the page's order, so a search near the last match is enough, and keeps the time linear.
            found = squeezed.find(key, cursor, cursor + len(key) + _LOOKAHEAD_CHARS)
            if found >= 0:
                cursor = found + len(key)
                continue
        if key:
            kept.append(line.strip())
    return "\n".join(kept)
