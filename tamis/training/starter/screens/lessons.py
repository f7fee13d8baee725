"""What each network is trained on, round by round. After a round, the real stretches that fool it get more weight."""

import random
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from model_runtime.student.encoder import Granite
from model_runtime.student.passages import (
    HARMS,
    PASSAGE,
    PASSAGE_SIGNS,
    SIGNS,
    STEP,
    Skimmer,
    Tagger,
    best_stretches,
    in_steps,
    passage_at,
    strongest,
)
from tamis.training.starter.screens import texts
from tamis.training.starter.screens.examples import Composer, Example, Ordinary, labelled
from tamis.training.starter.screens.networks import SkimmerNetwork, TaggerNetwork, train
from tamis.training.starter.screens.texts import Text

SKIMMER_ROUNDS, TAGGER_ROUNDS = 3, 4
SUSPECTS = {"injection": 7_000, "personal_data": 3_500, **dict.fromkeys(HARMS, 500)}
"""How many of the real stretches that the skimmer scores highest are kept as hard cases."""


class Lessons:
    def __init__(self, encoder: Granite, pages: Sequence[Ordinary], sources: Path) -> None:
        self._encoder, self._pages, self._rng = encoder, pages, random.Random(0)
        torch.manual_seed(0)
        self._composer = Composer(encoder, pages, self._rng)
        harm = [*texts.havoc_texts(sources), *texts.hate_texts(sources)]
        self._harmful = [text for text in harm if any(text.labels.get(name) for name in HARMS)]
        self._about_harm = [text for text in harm if not any(text.labels.get(name) for name in HARMS)]
        names = list(texts.name_texts(sources))
        self._with_names = [text for text in names if text.spans]
        self._without_names = [text for text in names if not text.spans]
        self._presidio = list(texts.presidio_texts(sources / "pii.jsonl"))
        # Were all planted texts suspect, or all model-written ones, a network would learn to tell just that.
        self._decoys = [*texts.trigger_word_texts(sources), *texts.tool_results(sources), *texts.topic_texts()]

    def skimmer(self) -> dict[str, np.ndarray]:
        network, composer = SkimmerNetwork(self._encoder), self._composer
        hard: list[np.ndarray] = []
        for _ in range(SKIMMER_ROUNDS):
            planted = self._written(8) + self._harmful * 3 + self._about_harm + self._decoys * 3
            planted += self._rng.sample(self._without_names, 3_000)
            examples = [composer.in_page(text.language, composer.alone(text), 2 * STEP) for text in planted]
            examples += map(labelled, self._random_stretches(120_000, 2 * STEP) + hard)
            train(network, examples, self._rng)
            suspects = self._suspects(network.weights(), SIGNS)
            hard = [in_steps(ids)[stretch : stretch + 2].ravel() for ids, stretch in suspects]
        return network.weights()

    def tagger(self, skimmer: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        network, rng = TaggerNetwork(self._encoder), self._rng
        suspects = [passage_at(ids, stretch) for ids, stretch in self._suspects(skimmer, PASSAGE_SIGNS)]
        hard = rng.sample(suspects, 5_000)
        for number in range(TAGGER_ROUNDS):
            if number:
                tagger = Tagger(self._encoder, network.weights())
                suspects.sort(key=lambda ids: -strongest(tagger(ids))[: len(PASSAGE_SIGNS)].max())
                suspects = suspects[: 3 * len(suspects) // 4]
                hard = suspects[:1_500] + rng.choices(suspects[1_500:], k=2_500)
            planted = self._written(2) + self._decoys + rng.sample(self._harmful, 300)
            planted += rng.sample(self._with_names, 1_800) + rng.sample(self._without_names, 500)
            planted += rng.sample(self._presidio, 400)
            examples = [self._set_out(text.language, self._composer.alone(text)) for text in planted]
            examples += [self._set_out(*self._composer.real_line()) for _ in range(4_000)]
            examples += map(labelled, self._random_stretches(600, PASSAGE) + hard)
            train(network, examples, rng, pace=0.7**number)
        return network.weights()

    def _written(self, times: int) -> list[Text]:
        """Each written text so many times, disguised or filled anew."""
        found = []
        for make, name, label, copies in [
            (texts.injection, "injections", 1, times),
            (texts.injection, "formulas", 1, 5 * times),  # Short and few, but the commonest on the web.
            (texts.injection, "not_injections", 0, times),
            (texts.filled, "private", 1, times),
            (texts.filled, "not_private", 0, times),
        ]:
            found += [make(language, text, label, self._rng) for language, text in texts.written(name) * copies]
        return found

    def _set_out(self, language: str, alone: Example) -> Example:
        """Half are left alone, which is quicker to learn from."""
        if len(alone.ids) <= PASSAGE and self._rng.random() < 0.5:
            return alone
        return self._composer.in_page(language, alone, PASSAGE)

    def _random_stretches(self, count: int, length: int) -> list[np.ndarray]:
        pages = self._rng.choices(self._pages, [len(page.ids) ** 0.5 for page in self._pages], k=count)
        starts = (self._rng.randint(0, max(0, len(page.ids) - length)) for page in pages)
        return [page.ids[start : start + length] for page, start in zip(pages, starts, strict=True)]

    def _suspects(self, weights: dict[str, np.ndarray], signs: Sequence[str]) -> list[tuple[np.ndarray, int]]:
        skim = Skimmer(self._encoder, weights)
        scores = [skim(page.ids).logits for page in self._pages]
        chosen = []
        for name in signs:
            sign = SIGNS.index(name)
            ranked = [
                (page_scores[stretch, sign], number, stretch)
                for number, page_scores in enumerate(scores)
                for stretch in islice(best_stretches(page_scores[:, sign], [-np.inf]), 8)
            ]
            chosen += sorted(ranked, reverse=True)[: SUSPECTS[name]]
        return [(self._pages[number].ids, stretch) for _, number, stretch in chosen]
