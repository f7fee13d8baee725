"""The passages that stopped a page. They may be hidden text, which a verdict would otherwise not show."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from policies.asking import Answered
from policies.masking.patterns import Found
from policies.masking.text import apply_masks, find_personal
from policies.policy import Policy

PARTS = ("title", "full_title", "text", "visible_text", "other_text", "hidden_text")
CONTEXT_CHARS = 200
"""A passage is widened to whole lines, by this much at most on each side."""


class Stopping(NamedTuple):
    question: str
    part: str
    text: str
    """Masked by the patterns."""


def stopping_passages(policy: Policy, states: Sequence[Mapping[str, Any]], answered: Answered) -> Iterator[Stopping]:
    """For each safety question that meets a rule's threshold: where a screen points, or else the worst window."""
    for question in policy.stopping_questions(answered.stored):
        window, pointer = answered.origins[question]
        state = states[window]
        if pointer and pointer.field in PARTS:
            text = _masked_lines(state[pointer.field], pointer.start, pointer.end, policy.mask)
            yield Stopping(question, pointer.field, text)
            continue
        in_verdict = ("title", "full_title", "text") if len(states) == 1 else ("title", "full_title")
        for part in PARTS:
            if part not in in_verdict and (text := state.get(part, "")):
                yield Stopping(question, part, _masked_lines(text, 0, len(text), policy.mask))


def within(spans: Sequence[Found], start: int, end: int) -> list[Found]:
    """The parts of the spans that lie between two offsets, counted from the first."""
    clipped = (span._replace(start=max(span.start, start) - start, end=min(span.end, end) - start) for span in spans)
    return [span for span in clipped if span.start < span.end]


def _masked_lines(text: str, start: int, end: int, types: Collection[str]) -> str:
    """Values are found in the whole text, since a cut could part one from what gives it away."""
    start = max(text.rfind("\n", 0, start) + 1, start - CONTEXT_CHARS)
    end = min(f"{text}\n".index("\n", max(start, end - 1)), end + CONTEXT_CHARS)
    return apply_masks(text[start:end], within(find_personal(text, types), start, end)).text
