"""Numbers that describe a text in any language: its lines, its punctuation, and how its parts agree."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import groupby, pairwise

import numpy as np

from model_runtime.student.encoder import Embedded

OPENING_CHARS = 300
SHAPE_BYTES = 4_000
SHAPE_WIDTH, TEXTURE_WIDTH = 14, 18
ECHO_CHARS = 8
PROSE_BYTES = 80
SENTENCE_END = re.compile(r"[.!?](?<!\.\.)(?:\s|$)|[。！？।]")
FINISHED = tuple(f"{stop}{quote}".encode() for stop in ".!?。！？।" for quote in ["", *"\"')”»"])
DATE = re.compile(r"\d(?:[-./年]\d\d?[-./月]\d|:\d\d|(?<=\b[12])[09]\d\d\b)")
PRICE = re.compile(r"[$€£¥₽元円]|руб|zł")
NUMBERED = re.compile(r"\n(?:\d{1,3}|[A-Z])\.[\d.]{0,12}\s")
PUNCTUATION = (b"(){}[]=_;<>", b",", b":", b"|", b"!?")
LINE_SIZES = (0, 16, 40, 80, 150, 400)


def variety(text: Embedded) -> list[float]:
    """Stuffed text repeats its keywords and lacks function words."""
    rare = sum(text.rare.values())
    return [len(text.rare) / max(1, rare), rare / max(1, text.tokens)]


def agreement(one: Embedded, other: Embedded) -> list[float]:
    """Whether two fields speak of the same thing, as a title and its article do, and in the same words."""
    shared = one.rare.keys() & other.rare.keys()
    overlaps = (sum(text.rare[token] for token in shared) / max(1, sum(text.rare.values())) for text in (one, other))
    return [(one.vector * other.vector).sum(), *overlaps]


def heading_and_body(texts: Sequence[str]) -> tuple[str, str]:
    """The heading is the first line of the shortest text, which is a title if there is one."""
    heading, _, body = "\n".join(sorted(texts, key=len)).lstrip().partition("\n")
    return heading, body


def outline(texts: Sequence[str], embed: Callable[[str], Embedded]) -> list[float]:
    """How the heading stands to the rest, and how far prose runs unbroken.

    In plain text, little else tells an article from a list of other articles.
    """
    opening, rest = heading_and_body(texts)
    title, lines = opening[:OPENING_CHARS], list(filter(str.strip, rest.splitlines()))
    lowered = title.lower()
    echoed = max(
        (len(line) for line in lines if ECHO_CHARS <= len(line) <= len(title) and line.lower() in lowered), default=0
    )
    sizes = (len(line.encode()) for line in lines)
    runs = [list(run) for is_prose, run in groupby(sizes, lambda size: size >= PROSE_BYTES) if is_prose]
    counts = [len(opening.encode()), echoed, max(map(sum, runs), default=0), sum(map(len, runs))]
    return [*map(math.log1p, counts), *agreement(embed(title), embed(rest))]


def shape(text: str) -> list[float]:
    """Sizes are in UTF-8 bytes, which measure Chinese and English more alike than characters do."""
    encoded = text.encode()
    filled = list(filter(None, encoded.splitlines()))
    lines = np.array(list(map(len, filled)))
    if not lines.size:
        return [0] * SHAPE_WIDTH
    head, opening, long = encoded[:SHAPE_BYTES], text[:SHAPE_BYTES], lines[lines >= 150]
    finished = sum(len(line) for line in filled if line.endswith(FINISHED) and not line.endswith(b"..."))
    counts = [len(encoded), finished, lines.size, lines.max(), np.sort(lines)[lines.size // 2], long.size]
    counts += [len(SENTENCE_END.findall(opening)), opening.count("...") + opening.count("…")]
    return [
        *map(math.log1p, counts),
        finished / len(encoded),
        len(set(filled)) / lines.size,
        long.sum() / len(encoded),
        lines[lines < 40].sum() / len(encoded),
        len(zlib.compress(head, 1)) / (len(head) + 20),
        1 - len(head.translate(None, b"0123456789")) / len(head),
    ]


def texture(text: str) -> list[float]:
    """What sets apart code, a form, a table of contents, a list of products and a list of articles."""
    lines = list(filter(None, text.encode().splitlines()))
    if not lines:
        return [0] * TEXTURE_WIDTH
    sizes = np.array(list(map(len, lines)))
    is_prose = sizes >= PROSE_BYTES
    opening = text[:SHAPE_BYTES]
    encoded, opening_lines = opening.encode(), opening.count("\n") + 1
    repeats = [count for line, count in Counter(lines).items() if len(line) > 3]
    return [
        *(sizes[(sizes >= least) & (sizes < most)].sum() / sizes.sum() for least, most in pairwise(LINE_SIZES)),
        *(math.sqrt(1 - len(encoded.translate(None, marks)) / len(encoded)) for marks in PUNCTUATION),
        math.log1p(sizes[: is_prose.argmax()].sum() if is_prose.any() else sizes.sum()),
        np.diff(is_prose).sum() / len(lines),
        math.log1p(sizes.std() / sizes.mean()),
        math.log(max(repeats, default=1)),
        math.log1p(len(DATE.findall(opening))),
        math.log1p(len(PRICE.findall(opening))),
        len(NUMBERED.findall(opening)) / opening_lines,
        sum(line.endswith((b":", b"*")) for line in lines) / len(lines),
    ]
