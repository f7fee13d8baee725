"""Names, addresses and numbers in a text, from the tagger's word on each token."""

import re

import numpy as np

from model_runtime.protocol import Span
from model_runtime.student.passages import MARGIN, PASSAGE, SPANS, TAGS, Tagger, probability, tokens_with_offsets

LEAST_SCORE = 0.35
"""Under a half: on a page that holds personal data, a name left in costs more than a word masked."""
SPACED_LETTER = re.compile(r"[^\W_\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\ud7ff]")
"""A letter or digit of a script in which spaces show where a word ends."""
LONGEST_WORD = 40
CORE = re.compile(r"\w(?:.*\w)?", re.DOTALL)


def find_spans(tagger: Tagger, text: str) -> dict[str, list[Span]]:
    """By tag. Each token is judged once, with a margin of its neighbours in view."""
    ids, offsets = tokens_with_offsets(tagger.encoder, text.encode(errors="replace").decode())
    scores = np.zeros((len(ids), len(TAGS)))
    stride = PASSAGE - MARGIN
    for start in range(0, len(ids), stride):
        first = max(0, start - MARGIN)
        logits = tagger(ids[first : start + stride + MARGIN])
        scores[start : start + stride] = probability(logits[start - first :][:stride])
    return {tag: _runs(text, offsets, scores[:, TAGS.index(tag)]) for tag in SPANS}


def _runs(text: str, offsets: np.ndarray, scores: np.ndarray) -> list[Span]:
    edges = np.flatnonzero(np.diff(scores >= LEAST_SCORE, prepend=False, append=False))
    spans: list[Span] = []
    for first, end_token in edges.reshape(-1, 2).tolist():
        core = CORE.search(text, offsets[first, 0], offsets[end_token - 1, 1])
        if not core:
            continue
        start, end = _whole_words(text, *core.span())
        score = float(scores[first:end_token].max())
        if spans and not text[spans[-1].end : start].strip(" "):
            earlier = spans.pop()
            start, score = earlier.start, max(score, earlier.score)
        spans.append(Span(start=start, end=end, text=text[start:end], score=score))
    return spans


def _whole_words(text: str, start: int, end: int) -> tuple[int, int]:
    """Half a surname is still a surname. No word is longer than the limit, which keeps the time linear."""
    earliest, latest = max(0, start - LONGEST_WORD), min(len(text), end + LONGEST_WORD)
    while start > earliest and SPACED_LETTER.match(text, start) and SPACED_LETTER.match(text, start - 1):
        start -= 1
    while end < latest and SPACED_LETTER.match(text, end - 1) and SPACED_LETTER.match(text, end):
        end += 1
    return start, end
