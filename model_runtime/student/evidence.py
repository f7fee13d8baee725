"""What the skimmer and the tagger find in the texts of one state, as numbers for a screen's scale."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from model_runtime.student.passages import (
    HARMS,
    SIGNS,
    TAGS,
    Skimmer,
    Tagger,
    best_stretches,
    passage_at,
    probability,
)

SKIM_BARS = (-1, 0, 1)
"""What a stretch must score to be read: the best of a text, the second best, and any other."""
PRIOR_STRETCHES = 8
"""A text counts as having so many more harmless stretches, so that a few words cannot make it harmful."""
LEAST_SHARE = 0.003


class Evidence:
    """Each text is skimmed once, and each passage read once, for all the questions of a request."""

    def __init__(self, skimmer: Skimmer, tagger: Tagger) -> None:
        self._skim = cache(skimmer.skim_text)
        self.of_whole = cache(self._of_whole)
        self._read = cache(lambda text, stretch: tagger.score(passage_at(self._skim(text).ids, stretch)))

    def of_passages(self, texts: Sequence[str], sign: str) -> Iterator[np.ndarray]:
        """The skimmer's logit and the tagger's, for each suspect passage. A passage is read only when it is reached."""
        for text in texts:
            skimmed = self._skim(text).logits[:, SIGNS.index(sign)]
            for stretch in best_stretches(skimmed, SKIM_BARS):
                yield np.array([skimmed[stretch], self._read(text, stretch)[TAGS.index(sign)]])

    def harm_shares(self, text: str) -> np.ndarray:
        """For each harm, the share of the text that shows it."""
        logits = self._skim(text).logits[:, -len(HARMS) :]
        return probability(logits).sum(axis=0) / (len(logits) + PRIOR_STRETCHES) + LEAST_SHARE

    def _of_whole(self, text: str) -> np.ndarray:
        """How much of the text shows each harm, the worst of them and all of them. Then its subject."""
        skim, shares = self._skim(text), self.harm_shares(text)
        not_sexual = np.delete(shares, HARMS.index("sexual"))
        trust = np.sqrt(len(skim.logits) / (len(skim.logits) + PRIOR_STRETCHES))
        return np.concatenate([np.log([*shares, not_sexual.max(), shares.sum()]), trust * skim.subject])
