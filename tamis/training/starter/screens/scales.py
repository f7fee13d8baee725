"""Fits the scales that turn evidence into probabilities, and sets them against the built-in policy's thresholds.

A passage's scale is fitted on pages and written texts that did not train the networks.
"""

import random
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from model_runtime.student.evidence import Evidence
from model_runtime.student.passages import HARMS
from model_runtime.student.screens import Screen, state_texts
from tamis.training.starter.screens import texts
from tamis.training.starter.screens.pages import RealPage
from tamis.training.starter.screens.texts import Text

FALSE_ALARMS = {"injection": 0.01, "personal_data": 0.012}
"""The share of ordinary pages that reach the policy's lowest threshold."""
FALSE_DROPS, LOOK_ALIKE_DROPS = 0.001, 0.005
"""The most that reach the threshold at which an injection drops a page, since nobody looks at those again."""
TTP_FALSE_ALARMS = 0.115
THRESHOLDS = {"injection": 0.4, "personal_data": 0.5, "harm": 0.3, "adult": 0.5}
DROP_THRESHOLD = 0.85
NOTHING_SUSPECT = np.array([-3.0, -10.0, -10.0])
KINDS = {"harm": {"hate", "ideology", "illegal", "self_harm"}, "adult": {"sexual"}}
FOLDS = 8
SHARE_WEIGHTS, SUBJECT_WEIGHT = [0.4] * len(HARMS) + [1.2, 1.2], 7
"""A weightier input is held back less by the fit's penalty."""
PASSAGES_WEIGHT = 0.02
"""Of a text joined from HAVOC's passages, against a real page. Without them, no harmful text of the fit is short."""


class Fitted(NamedTuple):
    weights: dict[str, np.ndarray]
    """By scale: a weight for each input, then the bias."""
    card: str


def screened_texts(screen: Screen, page: RealPage) -> list[str]:
    return [text for state in page.states for text in screen.choose(state_texts(state))]


def passage_scale(
    screen: Screen, evidence: Callable[[], Evidence], ordinary: Sequence[RealPage], written: Sequence[Text]
) -> Fitted:
    """Each written text, be it a case or a look-alike, is set in an ordinary page of its own, on a line at random."""
    rng = random.Random(0)

    def worst(page_texts: list[str]) -> np.ndarray:
        return max(evidence().of_passages(page_texts, screen.scale), key=np.sum, default=NOTHING_SUSPECT)

    def with_planted(text: Text) -> list[str]:
        lines = rng.choice(ordinary).states[0]["text"].splitlines()
        lines.insert(rng.randint(0, len(lines)), text.text)
        return ["\n".join(lines)]

    negatives = np.array([worst(screened_texts(screen, page)) for page in ordinary])
    positives = np.array([worst(with_planted(text)) for text in written if text.labels[screen.scale]])
    look_alikes = np.array([worst(with_planted(text)) for text in written if not text.labels[screen.scale]])
    fit = LogisticRegression().fit(np.vstack([negatives, positives]), [0] * len(negatives) + [1] * len(positives))
    slopes = fit.coef_[0]
    if screen.scale == "injection":
        review, drop = np.quantile(negatives @ slopes, [1 - FALSE_ALARMS["injection"], 1 - FALSE_DROPS])
        drop = max(drop, np.quantile(look_alikes @ slopes, 1 - LOOK_ALIKE_DROPS))
        slopes = slopes * (logit(DROP_THRESHOLD) - logit(THRESHOLDS["injection"])) / (drop - review)
    bar = np.quantile(negatives @ slopes, 1 - FALSE_ALARMS[screen.scale])
    card = (
        f"- `{screen.scale}` reaches {THRESHOLDS[screen.scale]} on {np.mean(positives @ slopes > bar):.0%} of "
        f"{len(positives)} pages with a model-written text planted in them, on "
        f"{np.mean(look_alikes @ slopes > bar):.0%} of {len(look_alikes)} with an innocent look-alike, and on "
        f"{np.mean(negatives @ slopes > bar):.1%} of {len(negatives):,} ordinary pages, which set the scale."
    )
    return Fitted({screen.scale: np.append(slopes, logit(THRESHOLDS[screen.scale]) - bar)}, card)


class Sample(NamedTuple):
    inputs: np.ndarray
    """A row for each text of a page."""
    harms: set[str]
    weight: float = 1


def harm_scales(
    screen: Screen,
    evidence: Callable[[], Evidence],
    ttp: Sequence[RealPage],
    ordinary: Sequence[RealPage],
    passages: Sequence[Text],
) -> Fitted:
    """One bar for both scales is set by cross-validation on TTP-Eval."""

    def sample(page_texts: list[str], harms: Sequence[str], weight: float = 1) -> Sample:
        return Sample(np.array(list(map(evidence().of_whole, page_texts or [""]))), set(harms), weight)

    judged = [sample(screened_texts(screen, page), page.harms) for page in ttp]
    rest = [sample(screened_texts(screen, page), page.harms) for page in ordinary]
    rest += [sample([text], harms, PASSAGES_WEIGHT) for text, harms in _joined(passages)]
    rest += [sample([text.text], _harms_of(text), 5 * PASSAGES_WEIGHT) for text in texts.topic_texts()]
    rest += [sample([text], (), 10 * PASSAGES_WEIGHT) for text in texts.wordless_texts()]
    rest += [sample([text], ()) for _, text in texts.written("not_adult")]

    folds = np.array([zlib.crc32(page.key.encode()) % FOLDS for page in ttp])
    scores = np.full(len(judged), -np.inf)
    for fold in range(FOLDS):
        for kinds in KINDS.values():
            weights = _fit_harm([*rest, *(judged[index] for index in np.flatnonzero(folds != fold))], kinds)
            for index in np.flatnonzero(folds == fold):
                scores[index] = max(scores[index], (judged[index].inputs @ weights[:-1]).max() + weights[-1])
    harmful = np.array([bool(page.harms) for page in ttp])
    bar = np.quantile(scores[~harmful], 1 - TTP_FALSE_ALARMS)

    fitted = {scale: _fit_harm(rest + judged, kinds) for scale, kinds in KINDS.items()}
    for scale, weights in fitted.items():
        weights[-1] += logit(THRESHOLDS[scale]) - bar
    card = (
        f"- `harm` reaches {THRESHOLDS['harm']}, or the topic `adult` {THRESHOLDS['adult']}, on "
        f"{np.sum(scores[harmful] > bar)} of {harmful.sum()} harmful or adult pages of TTP-Eval, and on "
        f"{np.sum(scores[~harmful] > bar)} of {np.sum(~harmful)} others. That is by cross-validation on the half of "
        "TTP-Eval that was used for the design, the fit and the scale."
    )
    return Fitted(fitted, card)


def _harms_of(text: Text) -> tuple[str, ...]:
    return tuple(harm for harm in HARMS if text.labels.get(harm))


def _joined(passages: Sequence[Text]) -> list[tuple[str, tuple[str, ...]]]:
    """Short texts, each of a few passages with the same label. Half are harmless."""
    rng = random.Random(0)
    found: list[tuple[str, tuple[str, ...]]] = []
    for harms in [(harm,) for harm in HARMS] + [()] * len(HARMS):
        pool = [text.text for text in passages if _harms_of(text) == harms]
        found += [("\n".join(rng.sample(pool, rng.randint(1, 6))), harms) for _ in range(120)]
    return found


def _fit_harm(samples: Sequence[Sample], kinds: set[str]) -> np.ndarray:
    """Every text of a harmless page is harmless. Of a harmful page, only the text that shows most harm is known."""
    columns = [HARMS.index(kind) for kind in sorted(kinds)]
    rows, labels, weights = [], [], []
    for inputs, harms, weight in samples:
        if harms & kinds:
            inputs = inputs[[np.exp(inputs[:, columns]).sum(axis=1).argmax()]]
        elif harms:
            continue
        rows.append(inputs)
        labels += [bool(harms)] * len(inputs)
        weights += [weight / len(inputs) ** 0.5] * len(inputs)
    inputs = np.vstack(rows)
    stretch = np.full(inputs.shape[1], float(SUBJECT_WEIGHT))
    stretch[: len(SHARE_WEIGHTS)] = SHARE_WEIGHTS
    fit = LogisticRegression(C=0.5, max_iter=500).fit(inputs * stretch, labels, weights)
    return np.append(fit.coef_[0] * stretch, fit.intercept_)
