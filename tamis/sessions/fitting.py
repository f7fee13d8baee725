"""Fits steps into one request. Whatever is left out is marked in the text and counted."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from policies.windows import prompt_bytes
from tamis.sessions.steps import Rollout

LEFT_OUT = "evidence_left_out"
FRAME_BYTES = 150
"""A step's heading, and the note on the steps left out before it."""
PASSAGE_CHARS = 240
SIGNS_OF_FAILURE = ("Traceback", "Error", "error", "ERROR", "FAILED", "fatal", "denied", "not found")


@dataclass
class Fitted:
    rollout: Rollout
    texts: dict[int, str]
    """By position, in order."""
    shortened: list[int]
    captions: dict[int, str] = field(default_factory=dict)
    """By position: which of the request's images belong to the step."""

    def between(self, start: int, end: int) -> list[str]:
        """The steps from `start` up to `end`, with a note for each run that is missing."""
        lines = []
        for at in [*(at for at in self.texts if start <= at < end), end]:
            if at > start:
                lines.append(f"[{at - start:,} steps left out]")
            if at < end:
                lines.append(self.step(at))
            start = at + 1
        return lines

    def step(self, at: int) -> str:
        return f"{self.rollout.steps[at].heading}{self.captions.get(at, '')}: {self.texts[at]}"

    def holds(self, positions: Iterable[int]) -> bool:
        return all(at in self.texts and at not in self.shortened for at in positions)


def fit(
    rollout: Rollout, focus: Sequence[int], context: Iterable[int], budget: int, terms: Sequence[str] = SIGNS_OF_FAILURE
) -> Fitted:
    """All of `focus`, then as much of `context` as there is room for, in its order.

    A step that has to be shortened keeps its start, its end and the passages around `terms`.
    """
    steps = rollout.steps
    whole = {at: steps[at].size + FRAME_BYTES for at in focus}
    sizes = _shares(whole, budget * 3 // 4)
    room = left = budget - sum(sizes.values())
    wanted: dict[int, int] = {}
    for at in context:
        if at not in sizes and at not in wanted:
            left -= min(steps[at].size + FRAME_BYTES, room // 10 + FRAME_BYTES)
            if left < 0:
                break
            wanted[at] = steps[at].size + FRAME_BYTES
    sizes |= _shares(wanted, room)
    spare = budget - sum(sizes[at] for at in wanted)
    sizes |= _shares(whole, spare)
    shortened = sorted(at for at, size in sizes.items() if size < steps[at].size + FRAME_BYTES)
    texts = {at: steps[at].text for at in sorted(sizes)}
    texts |= {at: excerpt(texts[at], sizes[at] - FRAME_BYTES, terms) for at in shortened}
    return Fitted(rollout, texts, shortened)


def excerpt(text: str, budget: int, terms: Sequence[str] = SIGNS_OF_FAILURE) -> str:
    """At most `budget` bytes, or else only the note of what is missing."""
    if len(text) <= budget and prompt_bytes(text) <= budget:
        return text
    hits = [found for term in terms if (found := text.find(term)) >= 0]
    chars = max(0, min(budget, len(text) - 1))
    while (size := prompt_bytes(short := _passages(text, chars, hits))) > budget and chars:
        chars = max(0, min(chars * budget // size, chars * 19 // 20))
    return short


def _passages(text: str, chars: int, hits: list[int]) -> str:
    middle: list[tuple[int, int]] = []
    for hit in hits:
        is_new = not any(start <= hit < end - PASSAGE_CHARS // 4 for start, end in middle)
        if is_new and (len(middle) + 1) * PASSAGE_CHARS <= chars * 2 // 3:
            middle.append((max(0, hit - PASSAGE_CHARS // 2), hit + PASSAGE_CHARS // 2))
    edge = (chars - len(middle) * PASSAGE_CHARS) // 2
    parts, done = [], 0
    for start, end in sorted([(0, edge), *middle, (len(text) - edge, len(text))]):
        if start > done:
            parts.append(f"\n[{start - done:,} characters left out]\n")
        parts.append(text[max(start, done) : end])
        done = max(done, end)
    return "".join(parts)


def _shares(sizes: dict[int, int], room: int) -> dict[int, int]:
    """Small steps stay whole, and the others share what is left equally."""
    shares = {}
    for index, at in enumerate(sorted(sizes, key=sizes.__getitem__)):
        shares[at] = min(sizes[at], room // (len(sizes) - index))
        room -= shares[at]
    return shares
