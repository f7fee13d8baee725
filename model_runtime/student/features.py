"""What a student sees of a state: the words of its texts, their shapes, and its named numbers."""

import json
import math
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np

from model_runtime.protocol import Strict
from model_runtime.student import shapes
from model_runtime.student.encoder import Encoder
from model_runtime.student.shapes import OPENING_CHARS, PROSE_BYTES

SAMPLES, SAMPLE_CHARS = 5, 160
ENOUGH_PROSE_CHARS = 200
PASSAGE_HEADING_CHARS, PASSAGE_CHARS, PASSAGE_SEARCH_CHARS = 120, 400, 8_000
MAX_TEXTS, MAX_NUMBERS = 12, 64


class Features(NamedTuple):
    words: np.ndarray
    counts: np.ndarray
    passage: str = ""
    """What the encoder's layers read, if a head is unsure. Empty for a state that is not worth their time."""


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
            numbers |= {f"{key}.{name}": inner for name, inner in value.items() if isinstance(inner, int | float)}
            value = {name: inner for name, inner in value.items() if not isinstance(inner, int | float)}
        if isinstance(value, int | float):
            numbers[key] = value
        elif isinstance(value, str):
            texts[key] = value.encode(errors="replace").decode()
        elif value:
            texts[key] = json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()
    return Fields(texts, numbers)


class Reader(Strict):
    """Which fields a head reads, as learnt from the states that it was fitted on."""

    embedded: tuple[str, ...]
    measured: tuple[str, ...]
    numbers: tuple[str, ...]
    required: tuple[str, ...]
    ignored: tuple[str, ...]
    whole: bool
    """Every word is read, as a safety question needs. Otherwise a text's opening and a few samples stand for it."""
    detailed: bool = False
    """Off in format 1. On, the heading and the body's texture are read too, and there is a passage."""
    prose_only: bool = False
    """A state with no line of prose has no passage."""

    @property
    def shape_width(self) -> int:
        """So many of a detailed reader's counts, the first, tell the texts' shapes."""
        return len(self.measured) * shapes.SHAPE_WIDTH + shapes.TEXTURE_WIDTH

    @classmethod
    def learn(
        cls,
        states: Sequence[Any],
        ignored: Sequence[str],
        shape_only: Sequence[str],
        whole: bool,
        prose_only: bool = False,
    ) -> Self:
        texts: Counter[str] = Counter()
        numbers: Counter[str] = Counter()
        for state in states:
            found = fields(state, ignored)
            texts.update(found.texts.keys())
            numbers.update(found.numbers.keys())
        measured = sorted(key for key, _ in texts.most_common(MAX_TEXTS))
        return cls(
            embedded=tuple(key for key in measured if key not in shape_only),
            measured=tuple(measured),
            numbers=tuple(sorted(key for key, _ in numbers.most_common(MAX_NUMBERS))),
            required=tuple(sorted(key for key, count in (texts + numbers).items() if count == len(states))),
            ignored=tuple(ignored),
            whole=whole,
            detailed=True,
            prose_only=prose_only,
        )


class Measures:
    """What is worked out from one state, once for all the heads that read it."""

    def __init__(self, encoder: Encoder, state: Any) -> None:
        self.gist = cache(encoder.gist)
        self._state = state
        self._embed = cache(lambda text, whole: encoder.embed(text if whole else _sample(text)))
        self._shape = cache(shapes.shape)
        self._texture = cache(shapes.texture)
        self._outline = cache(lambda texts, whole: shapes.outline(texts, lambda text: self._embed(text, whole)))
        self._features: dict[Reader, Features | None] = {}

    def read(self, reader: Reader) -> Features | None:
        """None for a state of another shape: a field that was always there is missing, or its text is elsewhere."""
        if reader not in self._features:
            self._features[reader] = self._read(reader)
        return self._features[reader]

    def _read(self, reader: Reader) -> Features | None:
        texts, numbers = fields(self._state, reader.ignored)
        known = {key: texts[key] for key in reader.measured if key in texts}
        present = known.keys() | (numbers.keys() & set(reader.numbers))
        unread = sum(len(text) for key, text in texts.items() if key not in known)
        if not present or not present.issuperset(reader.required):
            return None
        if unread > (0 if reader.whole else sum(map(len, known.values()))):
            return None
        shape_counts = [value for key in reader.measured for value in self._shape(known.get(key, ""))]
        named = [_squash(numbers[key]) if key in numbers else -1 for key in reader.numbers]
        embedded = tuple(known.get(key, "") for key in reader.embedded)
        outline = self._outline(embedded, reader.whole)
        if not reader.detailed:
            words = [self._embed(text, reader.whole) for text in embedded]
            counts = shape_counts + named + [value for text in words for value in shapes.variety(text)]
            counts += [value for pair in combinations(words, 2) for value in shapes.agreement(*pair)]
            vector = np.concatenate([*(text.vector for text in words), [1]], dtype=np.float32)
            return Features(vector, np.array(counts + outline, np.float32))

        heading, body = shapes.heading_and_body(embedded)
        heading = heading[:OPENING_CHARS]
        # In plain text, the first line stands in for a title.
        parts = [text or heading for text in embedded] if len(embedded) > 1 else [heading, *embedded]
        words = [self._embed(text, reader.whole) for text in parts]
        counts = shape_counts + self._texture(body) + named + outline
        counts += [value for text in words for value in shapes.variety(text)]
        vector = np.concatenate([text.vector for text in words], dtype=np.float32)
        return Features(vector, np.array(counts, np.float32), _passage(heading, body, reader.prose_only))


def _passage(heading: str, body: str, prose_only: bool) -> str:
    prose = " ".join(line for line in body[:PASSAGE_SEARCH_CHARS].splitlines() if len(line.encode()) >= PROSE_BYTES)
    if prose_only and not prose:
        return ""
    return f"{heading[:PASSAGE_HEADING_CHARS]}\n{(prose or body)[:PASSAGE_CHARS]}"


def _sample(text: str) -> str:
    prose = "\n".join(line for line in text.splitlines() if len(line.encode()) >= PROSE_BYTES)
    text = prose if len(prose) > ENOUGH_PROSE_CHARS else text  # Menus would drown it.
    step = max(len(text) // SAMPLES, SAMPLE_CHARS)
    samples = (text[start : start + SAMPLE_CHARS] for start in range(0, step * SAMPLES, step))
    return " ".join([text[:OPENING_CHARS], ("" if step == SAMPLE_CHARS else " ").join(samples)])


def _squash(number: float) -> float:
    bounded = max(-1e18, min(1e18, number))
    return math.copysign(math.log1p(abs(bounded)), bounded)
