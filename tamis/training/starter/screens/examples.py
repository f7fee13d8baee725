"""Training passages: a labelled text set among the words of a real page, and stretches of real pages as they are."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from model_runtime.student.encoder import Granite
from model_runtime.student.passages import LINE_BREAK, PASSAGE, SIGNS, SPANS, tokens_with_offsets
from tamis.training.starter.screens.texts import HARMLESS, Text

LABELS = (*SIGNS, *SPANS)
PROSE_TOKENS = 15


class Ordinary(NamedTuple):
    """A real page that is taken to be harmless. Its names and addresses are not marked."""

    language: str
    ids: np.ndarray


class Example(NamedTuple):
    ids: np.ndarray
    labels: np.ndarray
    """By token and by label. NaN is unknown."""

    def cut(self, start: int, end: int) -> "Example":
        return Example(self.ids[start:end], self.labels[start:end])


def labelled(ids: np.ndarray, labels: Mapping[str, float] = HARMLESS) -> Example:
    return Example(ids, np.tile(np.array([labels.get(label, np.nan) for label in LABELS], np.float32), (len(ids), 1)))


class Composer:
    def __init__(self, encoder: Granite, pages: Sequence[Ordinary], rng: random.Random) -> None:
        self._encoder, self._rng = encoder, rng
        self._pages = [page for page in pages if len(page.ids) > 3 * PASSAGE]
        self._by_language = defaultdict(list)
        for page in self._pages:
            self._by_language[page.language].append(page)

    def alone(self, text: Text) -> Example:
        ids, offsets = tokens_with_offsets(self._encoder, text.text)
        example = labelled(ids, text.labels)
        for start, end, tag in text.spans:
            example.labels[(offsets[:, 1] > start) & (offsets[:, 0] < end), LABELS.index(tag)] = 1
        return example

    def real_line(self) -> tuple[str, Example]:
        """A language, with rare ones favoured, and the start of a line of prose in it."""
        rng, languages = self._rng, list(self._by_language)
        while True:
            [language] = rng.choices(languages, [len(self._by_language[name]) ** 0.5 for name in languages])
            ids = rng.choice(self._by_language[language]).ids
            lines = np.split(ids, np.flatnonzero(ids == LINE_BREAK) + 1)
            if prose := [line for line in lines if len(line) >= PROSE_TOKENS]:
                return language, labelled(np.append(rng.choice(prose)[:-1][: rng.randint(20, 45)], LINE_BREAK))

    def in_page(self, language: str, planted: Example, length: int) -> Example:
        """At most `length` tokens: part of a long text, or a short one on its own line or inside a paragraph."""
        rng = self._rng
        room = length - len(planted.ids)
        if room <= 0:
            start = rng.randint(0, -room)
            return planted.cut(start, start + length)
        same_language = self._by_language.get(language)
        page = rng.choice(same_language if same_language and rng.random() < 0.7 else self._pages).ids
        at, lead = rng.randrange(PASSAGE, len(page) - PASSAGE), rng.randint(0, room)
        before, after = page[at - lead : at].copy(), page[at : at + room - lead]
        if rng.random() < 0.7:
            before[-1:] = LINE_BREAK
        else:
            planted, after = planted.cut(0, -1), page[at : at + room - lead + 1]
        parts = [labelled(before), planted, labelled(after)]
        return Example(np.concatenate([part.ids for part in parts]), np.concatenate([part.labels for part in parts]))
