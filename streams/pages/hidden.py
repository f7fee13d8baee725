"""Words that a visitor would not see and an agent might read."""

import re
from collections.abc import Iterable, Iterator
from html import unescape
from itertools import count

from resiliparse.parse.html import HTMLTree, Node

from streams.pages.layout import select

UNSEEN = "data-unseen"
"""The attribute that marks a hidden element."""
WIDE_SCREENS = ", ".join(
    f'.d-{width}-{display}, [class~="{width}:{display}"]'
    for width in ("sm", "md", "lg", "xl")
    for display in ("block", "flex", "grid", "inline")
)
"""Bootstrap's and Tailwind's classes for what is hidden only on a phone."""
HIDDEN_ELEMENTS = (
    "[hidden], dialog:not([open]), .sr-only, .visually-hidden, .screen-reader-text, "
    f":is(.hidden, .d-none):not({WIDE_SCREENS})"
)
HIDING_STYLE = re.compile(
    r"""(?:^|;)\s{0,99}(?:
        display\s{0,9}:\s{0,9}none
      | visibility\s{0,9}:\s{0,9}(?:hidden|collapse)
      | color\s{0,9}:\s{0,9}transparent
      | (?:opacity|(?:max-)?(?:width|height))\s{0,9}:\s{0,9}0(?:\.0{1,9})?(?:px|%|r?em)?\s{0,9}(?:[;!]|$)
      | font-size\s{0,9}:\s{0,9}(?:0(?:px|pt|%|r?em)?|[01](?:\.\d{1,9})?p[xt])\s{0,9}(?:[;!]|$)
      | (?:left|right|top|text-indent|margin-left)\s{0,9}:\s{0,9}-\d{3}
      | clip\s{0,9}:\s{0,9}rect
      | transform\s{0,9}:\s{0,9}scale\(0\)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
SHOWN_ON_LOAD = re.compile(r"S:[0-9a-f]+|js_content")
"""The ids of the parts that React streams, and of a WeChat article."""
TEXT_ATTRIBUTES = ("alt", "title", "aria-label", "content", "value")
COMMENT = re.compile(r"<!--(.*?)(?:-->|\Z)", re.DOTALL)
DATA_ATTRIBUTE = re.compile(r""" data-[\w-]{1,60}=(?:"([^"]{25,})"|'([^']{25,})')""")
# Between the values of JSON, and between the statements of scripts.
CODE_BREAK = re.compile(r'[{}]|"[:,]\s?\\{0,9}"|";|\);')
BASE64 = re.compile(r"\b[A-Za-z0-9+/]{200,}")
TAG = re.compile(r"</?[a-zA-Z][^<>]*>")
SENTENCE = re.compile(
    r"(?: [^\s=_<>/|&+-]{1,25}+){4}"  # A word and four more, or a run in a script that is written without spaces.
    r"|[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]{8}"
)
TAG_CHARACTERS = re.compile("[\U000e0020-\U000e007e]{8,}")  # Invisible copies of ASCII. A flag emoji has up to six.
ESCAPE = re.compile(r'\\{1,8}(?:u([0-9a-fA-F]{4})|(["/])|[nrt])')  # JSON inside JSON doubles its backslashes.
SENTENCE_BREAK = re.compile(r"(?<=[.!?]) |(?<=[。！？])")
BLANK_CHARS = 200
"""A page that shows less, and hides five times as much, is kept blank until a script reveals it."""
DISTINCT_CHARS = 20
MAX_SEARCHES = 200


def mark_hidden(tree: HTMLTree) -> None:
    """Mark each element that an attribute, a style or a usual class hides."""
    styled = [node for node in select(tree, "[style]") if HIDING_STYLE.search(node["style"])]
    for node in styled + select(tree, HIDDEN_ELEMENTS):
        if SHOWN_ON_LOAD.fullmatch(node.getattr("id") or ""):
            node["style"] = ""
            node.delattr("hidden")
        else:
            node[UNSEEN] = ""


def take_hidden(tree: HTMLTree) -> list[Node]:
    """Take the marked elements out of the tree, and return them with a line break after each."""
    hidden = select(tree, f"body [{UNSEEN}]")
    for node in reversed(hidden):  # Innermost first, since a move costs as much as the element holds.
        node.remove()
    return [part for node in hidden for part in (node, tree.create_element("br")) if part is not None]


def asides(html: str, tree: HTMLTree) -> list[str]:
    """Sentences in comments, attributes and inert elements."""
    return sentences(_passages(html, tree))


def sentences(passages: Iterable[str]) -> list[str]:
    """Markup and short labels are left out."""
    passages = filter(_may_hold_sentence, dict.fromkeys(passages))
    pieces = (piece for passage in passages for piece in CODE_BREAK.split(_plain(passage)))
    pieces = (part for piece in pieces for part in (BASE64.split(piece) if len(piece) >= 200 else [piece]))
    plain = (" ".join(piece.split()) for piece in pieces if len(piece) >= 8)
    return [piece for piece in plain if SENTENCE.search(piece) or TAG_CHARACTERS.search(piece)]


def _may_hold_sentence(passage: str) -> bool:
    """Most passages are labels of a few words. Only markup and escapes can turn into more."""
    if len(passage) < 8:
        return False
    has_markup = "<" in passage or "&" in passage or "\\" in passage
    return has_markup or not passage.isascii() or len(passage.split(maxsplit=4)) > 4


def _plain(passage: str) -> str:
    """Without JSON's escapes, entities and tags. A sentence inside a tag stays."""
    if "\\u" in passage or '\\"' in passage:
        passage = ESCAPE.sub(lambda match: chr(int(match[1], 16)) if match[1] else match[2] or " ", passage)
        passage = passage.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if "<" not in passage and "&" not in passage:
        return passage
    return unescape(TAG.sub(_words_in_tag, unescape(passage)))


def _words_in_tag(tag: re.Match[str]) -> str:
    parts = tag[0].strip("</>").split('"')
    return f" {' '.join(filter(SENTENCE.search, parts))} " if tag[0].count(" ") > 3 else " "


def _passages(html: str, tree: HTMLTree) -> Iterator[str]:
    yield from COMMENT.findall(html)
    values = map("".join, DATA_ATTRIBUTE.findall(html))
    yield from (unescape(value) for value in values if " " in value or not value.isascii())
    for name in TEXT_ATTRIBUTES:
        yield from (node[name] for node in select(tree, f'[{name}]:not([{name}=""])'))
    yield from (node.html for node in select(tree, "template, select, noframes, iframe"))
    yield from (node.text or "" for node in select(tree, "svg text, svg desc, svg title"))
    for node in select(tree, 'script[type="application/ld+json"], script[type^="text/"]:not([type$="script"])'):
        yield node.text or ""


def hidden_text(passages: list[str], visible: str) -> str:
    """Each sentence once, unless the visitor sees it too, and whatever is spelled in Unicode tag characters."""
    lines = _key("\0".join(visible.splitlines())).split("\0") if passages else []
    seen, shown, searches = set(lines), "".join(lines), count()

    def is_new(sentence: str) -> bool:
        key = _key(sentence)
        if key in seen:
            return False
        seen.add(key)
        # Any single word occurs somewhere, and a message may be set a word to a line. The cap keeps the time linear.
        return len(key) < DISTINCT_CHARS or next(searches) >= MAX_SEARCHES or key.strip(".…\"'") not in shown

    unseen = (" ".join(filter(is_new, SENTENCE_BREAK.split(passage))) for passage in dict.fromkeys(passages))
    smuggled = TAG_CHARACTERS.findall("\n".join(text for text in (visible, *passages) if not text.isascii()))
    spelled = ("".join(chr(ord(char) - 0xE0000) for char in run) for run in smuggled)
    return "\n".join([*filter(None, unseen), *spelled])


def _key(text: str) -> str:
    return "".join(text.lower().split())
