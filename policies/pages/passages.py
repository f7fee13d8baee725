"""The passages that stopped a page. They may be hidden text, which a verdict would otherwise not show."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from policies.asking import Answered
from policies.masking.patterns import Found
from policies.masking.text import Masked, apply_masks, find_personal
from policies.pages.prepare import Prepared
from policies.policy import Policy

PARTS = ("title", "full_title", "text", "visible_text", "other_text", "hidden_text")
CONTEXT_CHARS = 200
"""A passage is widened to whole lines, by this much at most on each side."""
LEAST_VALUE_CHARS = 4


class Stopping(NamedTuple):
    question: str
    part: str
    masked: Masked
    """By the patterns."""


def stopping_passages(policy: Policy, page: Prepared, answered: Answered) -> Iterator[Stopping]:
    """For each safety question that meets a rule's threshold: where a screen points, or else the worst window."""
    questions = policy.stopping_questions(answered.stored)
    if not questions:
        return
    whole_texts = page.states[0] | page.uncut_texts
    values = _masked_values(whole_texts["text"], policy.mask)
    for question in questions:
        window, pointer = answered.origins[question]
        state = answered.states[window]
        if pointer and pointer.field in PARTS:
            places = {pointer.field: _whole_lines(state[pointer.field], pointer.start, pointer.end)}
        else:
            has_one_window = len(page.states) == len(answered.states) == 1
            in_verdict = ("title", "full_title", "text") if has_one_window else ("title", "full_title")
            places = {part: (0, len(state[part])) for part in PARTS if part not in in_verdict and state.get(part)}
        for part, (start, end) in places.items():
            # Values are found in the whole text, since a cut could part one from what gives it away.
            whole = whole_texts.get("full_title", whole_texts["title"]) if part == "title" else whole_texts[part]
            offset = whole.index(state[part])
            found = within(find_personal(whole, policy.mask), offset + start, offset + end)
            found += within(list(_mentions(values, state[part])), start, end)
            yield Stopping(question, part, apply_masks(state[part][start:end], found))


def within(spans: Sequence[Found], start: int, end: int) -> list[Found]:
    """The parts of the spans that lie between two offsets, counted from the first."""
    clipped = (span._replace(start=max(span.start, start) - start, end=min(span.end, end) - start) for span in spans)
    return [span for span in clipped if span.start < span.end]


def _whole_lines(text: str, start: int, end: int) -> tuple[int, int]:
    start = max(text.rfind("\n", 0, start) + 1, start - CONTEXT_CHARS)
    return start, min(f"{text}\n".index("\n", max(start, end - 1)), end + CONTEXT_CHARS)


def _masked_values(main_text: str, types: Collection[str]) -> dict[str, Found]:
    """Each line of each value. Another part of the page may repeat one without the label that gave it away."""
    return {
        line: span
        for span in find_personal(main_text, types)
        for line in map(str.strip, main_text[span.start : span.end].splitlines())
        if len(line) >= LEAST_VALUE_CHARS
    }


def _mentions(values: dict[str, Found], text: str) -> Iterator[Found]:
    for value, span in values.items():
        start = text.find(value)
        while start >= 0:
            yield span._replace(start=start, end=start + len(value))
            start = text.find(value, start + len(value))
