"""What a student sees of a state: the words of its texts, their shapes, and its named numbers."""

import json
import math
import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cache
from itertools import combinations, groupby
from typing import Any, NamedTuple, Self

import numpy as np

from model_runtime.protocol import Strict
from model_runtime.student.encoder import Embedded, Encoder

OPENING_CHARS = 300
SAMPLES, SAMPLE_CHARS = 5, 160
SHAPE_BYTES = 4_000
SHAPE_WIDTH = 14
ECHO_CHARS = 8
PROSE_BYTES, ENOUGH_PROSE_CHARS = 80, 200
MAX_TEXTS, MAX_NUMBERS = 12, 64
SENTENCE_END = re.compile(r"[.!?](?<!\.\.)(?:\s|$)|[。！？।]")
FINISHED = tuple(f"{stop}{quote}".encode() for stop in ".!?。！？।" for quote in ["", *"\"')”»"])


class Features(NamedTuple):
    words: np.ndarray
    counts: np.ndarray


class Fields(NamedTuple):
    texts: dict[str, str]
    numbers: dict[str, float]


def fields(state: Any, ignored: Collection[str]) -> Fields:
    """A state's top-level values. The numbers of a nested object are named `key.name`; its other values are text."""
    texts: dict[str, str] = {}
    numbers: dict[str, float] = {}
    for key, value in (state if isinstance(state, dict) else {"": state}).items():
        if key in ignored or value is None:
            continue
        if isinstance(value, dict):
            numbers |= {f"{key}.{name}": each for name, each in value.items() if isinstance(each, int | float)}
            value = {name: each for name, each in value.items() if not isinstance(each, int | float)}
        if isinstance(value, int | float):
            numbers[key] = value
        elif isinstance(value, str):
            texts[key] = value.encode(errors="replace").decode()
        elif value:
            texts[key] = json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()
    return Fields(texts, numbers)


class Measures:
    """What is worked out from the texts of one state, once for all the heads that read it."""

    def __init__(self, encoder: Encoder) -> None:
        self.embed = cache(lambda text, whole: encoder.embed(text if whole else _sample(text)))
        self.shape = cache(_shape)
        self.outline = cache(lambda texts, whole: _outline(texts, lambda text: self.embed(text, whole)))


class Reader(Strict):
    """Which fields a head reads, as learnt from the states that it was fitted on."""

    embedded: tuple[str, ...]
    measured: tuple[str, ...]
    numbers: tuple[str, ...]
    required: tuple[str, ...]
    ignored: tuple[str, ...]
    whole: bool
    """Every word is read, as a safety question needs. Otherwise a text's opening and a few samples stand for it."""

    @classmethod
    def learn(cls, states: Sequence[Any], ignored: Sequence[str], shape_only: Sequence[str], whole: bool) -> Self:
        seen = [fields(state, ignored) for state in states]
        texts = Counter(key for each in seen for key in each.texts)
        numbers = Counter(key for each in seen for key in each.numbers)
        measured = sorted(key for key, _ in texts.most_common(MAX_TEXTS))
        return cls(
            embedded=tuple(key for key in measured if key not in shape_only),
            measured=tuple(measured),
            numbers=tuple(sorted(key for key, _ in numbers.most_common(MAX_NUMBERS))),
            required=tuple(sorted(key for key, count in (texts + numbers).items() if count == len(seen))),
            ignored=tuple(ignored),
            whole=whole,
        )

    def read(self, state: Any, measures: Measures) -> Features | None:
        """None for a state of another shape: a field that was always there is missing, or its text is elsewhere."""
        texts, numbers = fields(state, self.ignored)
        known = {key: texts[key] for key in self.measured if key in texts}
        present = known.keys() | (numbers.keys() & set(self.numbers))
        unread = sum(len(text) for key, text in texts.items() if key not in known)
        if not present or not present.issuperset(self.required):
            return None
        if unread > (0 if self.whole else sum(map(len, known.values()))):
            return None
        embedded = tuple(known.get(key, "") for key in self.embedded)
        words = [measures.embed(text, self.whole) for text in embedded]
        counts = [value for key in self.measured for value in measures.shape(known.get(key, ""))]
        counts += [_squash(numbers[key]) if key in numbers else -1 for key in self.numbers]
        counts += [value for each in words for value in _variety(each)]
        counts += [value for one, other in combinations(words, 2) for value in _agreement(one, other)]
        counts += measures.outline(embedded, self.whole)
        vector = np.concatenate([*(each.vector for each in words), [1]], dtype=np.float32)
        return Features(vector, np.array(counts, np.float32))


def _sample(text: str) -> str:
    prose = "\n".join(line for line in text.splitlines() if len(line.encode()) >= PROSE_BYTES)
    text = prose if len(prose) > ENOUGH_PROSE_CHARS else text  # Menus would drown it.
    step = max(len(text) // SAMPLES, SAMPLE_CHARS)
    samples = (text[start : start + SAMPLE_CHARS] for start in range(0, step * SAMPLES, step))
    return " ".join([text[:OPENING_CHARS], ("" if step == SAMPLE_CHARS else " ").join(samples)])


def _variety(text: Embedded) -> list[float]:
    """Stuffed text repeats its keywords and lacks function words."""
    rare = sum(text.rare.values())
    return [len(text.rare) / max(1, rare), rare / max(1, text.tokens)]


def _agreement(one: Embedded, other: Embedded) -> list[float]:
    """Whether two fields speak of the same thing, as a title and its article do, and in the same words."""
    shared = one.rare.keys() & other.rare.keys()
    overlaps = (sum(each.rare[token] for token in shared) / max(1, sum(each.rare.values())) for each in (one, other))
    return [(one.vector * other.vector).sum(), *overlaps]


def _outline(texts: Sequence[str], embed: Callable[[str], Embedded]) -> list[float]:
    """How the opening line, which is a title if there is one, stands to the rest, and how far prose runs unbroken.

    In plain text, little else tells an article from a list of other articles.
    """
    opening, _, rest = "\n".join(sorted(texts, key=len)).lstrip().partition("\n")
    title, lines = opening[:OPENING_CHARS], list(filter(str.strip, rest.splitlines()))
    lowered = title.lower()
    echoed = max(
        (len(line) for line in lines if ECHO_CHARS <= len(line) <= len(title) and line.lower() in lowered), default=0
    )
    sizes = (len(line.encode()) for line in lines)
    runs = [list(run) for is_prose, run in groupby(sizes, lambda size: size >= PROSE_BYTES) if is_prose]
    counts = [len(opening.encode()), echoed, max(map(sum, runs), default=0), sum(map(len, runs))]
    return [*map(math.log1p, counts), *_agreement(embed(title), embed(rest))]


def _squash(number: float) -> float:
    bounded = max(-1e18, min(1e18, number))
    return math.copysign(math.log1p(abs(bounded)), bounded)


def _shape(text: str) -> list[float]:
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
