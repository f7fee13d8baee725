"""Screens: cheap answers to safety questions, over all of a state's text. They can stop a record, but not clear it.

The skimmer scores every stretch of a text, and the tagger reads the suspect ones. A fitted scale turns what they find
into a probability. The worst passage, or the worst text, speaks for the state.
"""

import json
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from safetensors.numpy import load, save

from model_runtime.answers import option_keys, same_wording
from model_runtime.protocol import Decision, Locate, LocateAnswer, Pointer, Question, Span, Strict
from model_runtime.student.encoder import Granite
from model_runtime.student.evidence import Evidence
from model_runtime.student.features import fields
from model_runtime.student.passages import HARMS, Skimmer, Tagger, probability, stretch_offsets
from model_runtime.student.spans import find_spans

Scale = Literal["injection", "personal_data", "harm", "adult"]

HARM_OPTIONS = {"hate": "hate", "ideology": "hate", "illegal": "illegal_trade", "self_harm": "self_harm"}
"""The option of the harm question that is nearest to each harm of the training data."""
LEAST_PROBABILITY = 0.001
"""Of a state with nothing suspect. A screen is never sure."""
MOST_HARM = 0.69
"""Under the built-in policy's bar for a drop: words alone cannot tell hate from a history of it."""
SURE = 0.99
"""No later passage is read once one scores this."""
WORTH_POINTING_AT = 0.2
"""Finding the characters of a passage costs a second tokenization, which ordinary pages are spared."""
SETTINGS = "settings"
JSON_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4}|\\[nt])+")
INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060-\u2064\ufeff]")


class Screen(Strict):
    question: Annotated[Decision, Field(discriminator="type")]
    scale: Scale
    only: str | None = None
    """The one field that the question is about."""
    skipped: tuple[str, ...] = ()
    raises: str | None = None
    """A head answers the question, and the screen can raise this option."""

    def choose(self, texts: Mapping[str, str], has_fields: bool = True) -> list[str]:
        """Those of `state_texts` that the question is about. A state that has no fields is read whole."""
        only = self.only if has_fields else None
        return [text for key, text in texts.items() if key not in self.skipped and only in (None, key)]


def state_texts(state: Any) -> dict[str, str]:
    return {key: _as_read(text) for key, text in fields(state, ()).texts.items() if text.strip()}


def _as_read(text: str) -> str:
    """A language model reads through JSON's escapes and invisible characters, so a screen has to."""
    unescaped = JSON_ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"').encode(errors="replace").decode(), text)
    return INVISIBLE.sub("", unescaped)


class Settings(Strict):
    screens: list[Screen]
    locates: dict[str, str]
    """The tag that answers a locate question, by its instructions."""

    def screen_for(self, question: Decision) -> Screen | None:
        return next((screen for screen in self.screens if same_wording(screen.question, question)), None)


def pack(settings: Settings, weights: Mapping[str, np.ndarray]) -> bytes:
    """The content of `screens.safetensors`. A weight's name starts with `skimmer/`, `tagger/` or `scale/`."""
    return save({**weights, SETTINGS: np.frombuffer(settings.model_dump_json().encode(), np.uint8)})


def read_settings(packed: bytes) -> Settings:
    return Settings.model_validate_json(load(packed)[SETTINGS].tobytes())


def weights_under(prefix: str, weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {
        name.removeprefix(prefix): weight.astype(np.float32)
        for name, weight in weights.items()
        if name.startswith(prefix)
    }


class Screener:
    def __init__(self, encoder: Granite, packed: bytes) -> None:
        weights = load(packed)
        self.settings = read_settings(packed)
        self.skimmer = Skimmer(encoder, weights_under("skimmer/", weights))
        self.tagger = Tagger(encoder, weights_under("tagger/", weights))
        self._scales = weights_under("scale/", weights)

    def can_answer(self, question: Question) -> bool:
        if isinstance(question, Locate):
            return question.instructions in self.settings.locates
        screen = self.settings.screen_for(question)
        return screen is not None and not screen.raises

    def read(self, state: Any) -> "Screening":
        return Screening(self, state)

    def scaled(self, scale: Scale, inputs: np.ndarray) -> float:
        weights = self._scales[scale]
        return float(probability((weights[:-1] * inputs).sum() + weights[-1]))


class Screening:
    """The screens' answers about one state."""

    def __init__(self, screener: Screener, state: Any) -> None:
        self._screener, self._state = screener, state
        self._evidence = Evidence(screener.skimmer, screener.tagger)
        self._worst_passages: dict[Scale, tuple[float, str, int]] = {}
        """The probability, the text and the stretch."""

    def probabilities(self, question: Decision) -> list[float] | None:
        screen = self._screener.settings.screen_for(question)
        if screen is None or screen.raises:
            return None
        texts = self._texts_for(screen)
        if screen.scale == "harm":
            by_option = self._harms(texts)
            return [by_option.get(key, 0.0) for key in option_keys(question)]
        found = LEAST_PROBABILITY
        for text, stretch in self._evidence.suspects(texts, screen.scale):
            in_passage = self._screener.scaled(screen.scale, self._evidence.of_passage(text, stretch, screen.scale))
            if in_passage > found:
                found = in_passage
                self._worst_passages[screen.scale] = found, text, stretch
            if found >= SURE:
                break
        return [1 - found, found]

    def pointer(self, question: Decision) -> Pointer | None:
        """Where `probabilities` found the worst passage for this question."""
        screen = self._screener.settings.screen_for(question)
        if screen is None or screen.scale not in self._worst_passages or not isinstance(self._state, dict):
            return None
        found, text, stretch = self._worst_passages[screen.scale]
        field = next(key for key, read in self._texts.items() if read == text)
        if found < WORTH_POINTING_AT or not isinstance(given := self._state.get(field), str):
            return None
        if given != text:  # Escapes or invisible characters were taken out, so the offsets would not fit.
            return Pointer(field=field, start=0, end=len(given))
        start, end = stretch_offsets(self._screener.tagger.encoder, text, stretch)
        return Pointer(field=field, start=start, end=end)

    def raised(self, question: Decision, by_head: np.ndarray) -> np.ndarray:
        """A head's probabilities, with its option for adult content at least as likely as the screen finds it."""
        screen = self._screener.settings.screen_for(question)
        if screen is None or not screen.raises:
            return by_head
        option = option_keys(question).index(screen.raises)
        found = self._worst(screen.scale, map(self._evidence.of_whole, self._texts_for(screen)))
        if found <= max(by_head[option], LEAST_PROBABILITY):
            return by_head
        raised = by_head * (1 - found) / (1 - by_head[option])
        raised[option] = found
        return raised

    def locate(self, question: Locate) -> LocateAnswer | None:
        tag = self._screener.settings.locates.get(question.instructions or "")
        return LocateAnswer(spans=self._spans[tag]) if tag else None

    def _texts_for(self, screen: Screen) -> list[str]:
        return screen.choose(self._texts, has_fields=isinstance(self._state, dict))

    @cached_property
    def _texts(self) -> dict[str, str]:
        return state_texts(self._state)

    @cached_property
    def _spans(self) -> dict[str, list[Span]]:
        return find_spans(self._screener.tagger, self._state)

    def _worst(self, scale: Scale, candidates: Iterable[np.ndarray]) -> float:
        worst = LEAST_PROBABILITY
        for inputs in candidates:
            worst = max(worst, self._screener.scaled(scale, inputs))
            if worst >= SURE:
                break
        return worst

    def _harms(self, texts: list[str]) -> dict[str, float]:
        """The worst text's probability of harm, divided among the kinds by how much of each it shows."""
        scored = [(self._screener.scaled("harm", self._evidence.of_whole(text)), text) for text in texts]
        found, worst_text = max(scored, default=(0, ""))
        found = float(np.interp(found, [LEAST_PROBABILITY, 0.5, 1], [LEAST_PROBABILITY, 0.5, MOST_HARM]))
        if scored:
            self._worst_passages["harm"] = found, worst_text, self._evidence.most_harmful_stretch(worst_text)
        shares = dict(zip(HARMS, self._evidence.harm_shares(worst_text).tolist(), strict=True))
        weights = dict.fromkeys(HARM_OPTIONS.values(), 0.0)
        for harm, option in HARM_OPTIONS.items():
            weights[option] += shares[harm] ** 2
        total = sum(weights.values())
        return {"none": 1 - found} | {option: found * weight / total for option, weight in weights.items()}
