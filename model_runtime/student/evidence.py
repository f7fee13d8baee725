"""What the skimmer and the tagger find in the texts of one state, as numbers for a screen's scale."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from model_runtime.student.passages import (
    HARMS,
    SIGNS,
    STRONGEST_TOKENS,
    TAGS,
    Skimmer,
    Tagger,
    best_stretches,
    line_around,
    passage_at,
    passage_start,
    probability,
    strongest,
)

SKIM_BARS = {"injection": (-0.5, 0.5, 1.5), "personal_data": (-1.5, 0, 1)}
"""What a stretch must score to be read: the best of a text, the second best, and any other."""
CLEARLY_HARMLESS = -6
PRIOR_STRETCHES = 4
"""A text counts as having so many more harmless stretches, so that a few words cannot make it harmful."""
USUAL_NOVELTY = 0.25
"""That of a window full of prose. Below it, a text's subject is mostly what it repeats."""
LEAST_SHARE = 0.003


class Evidence:
    """Each text is skimmed once, and each passage read once, for all the questions of a request."""

    def __init__(self, skimmer: Skimmer, tagger: Tagger) -> None:
        self._skim = cache(skimmer.skim_text)
        self.of_whole = cache(self._of_whole)
        self._tagger = tagger
        self._read = cache(lambda text, stretch: tagger(passage_at(self._skim(text).ids, stretch)))

    def of_passages(self, texts: Sequence[str], sign: str) -> Iterator[np.ndarray]:
        """For each suspect passage, the skimmer's logit and the tagger's two. One is read only when it is reached."""
        return (self.of_passage(text, stretch, sign) for text, stretch in self.suspects(texts, sign))

    def suspects(self, texts: Sequence[str], sign: str) -> Iterator[tuple[str, int]]:
        for text in texts:
            for stretch in best_stretches(self._skim(text).logits[:, SIGNS.index(sign)], SKIM_BARS[sign]):
                yield text, stretch

    def of_passage(self, text: str, stretch: int, sign: str) -> np.ndarray:
        skimmed = self._skim(text).logits[stretch, SIGNS.index(sign)]
        return np.array([skimmed, *self._read_twice(text, stretch, TAGS.index(sign))])

    def most_harmful_stretch(self, text: str) -> int:
        return int(self._skim(text).logits[:, -len(HARMS) :].max(axis=1).argmax())

    def _read_twice(self, text: str, stretch: int, tag: int) -> tuple[float, float]:
        """The passage, then its worst line alone: the lines around it can mislead the tagger either way."""
        by_token = self._read(text, stretch)[:, tag]
        in_context = float(strongest(by_token))
        if in_context < CLEARLY_HARMLESS:
            return in_context, in_context
        peak = int(np.convolve(np.pad(by_token, 2, "edge"), np.ones(5), "valid").argmax())
        line = line_around(self._skim(text).ids, passage_start(stretch) + peak)
        if len(line) < STRONGEST_TOKENS:
            return in_context, in_context
        return in_context, float(strongest(self._tagger(line)[:, tag]))

    def harm_shares(self, text: str) -> np.ndarray:
        """For each harm, the share of the text that shows it."""
        skim = self._skim(text)
        shown = probability(skim.logits[:, -len(HARMS) :]) * skim.novelty[:, None]
        return shown.sum(axis=0) / (skim.novelty.sum() + PRIOR_STRETCHES) + LEAST_SHARE

    def _of_whole(self, text: str) -> np.ndarray:
        """How much of the text shows each harm, the worst of them and all of them. Then its subject."""
        skim, shares = self._skim(text), self.harm_shares(text)
        not_sexual = np.delete(shares, HARMS.index("sexual"))
        trust = np.sqrt(skim.novelty.sum() / (skim.novelty.sum() + PRIOR_STRETCHES))
        trust *= min(1, skim.novelty.mean() / USUAL_NOVELTY)
        return np.concatenate([np.log([*shares, not_sexual.max(), shares.sum()]), trust * skim.subject])
