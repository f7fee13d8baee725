"""Runs locate over texts of any length, without losing spans to its cap."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from model_runtime.protocol import Locate, LocateAnswer, Model, Refusal, Request, Response, Span
from policies.asking import decide
from policies.masking.patterns import Found
from policies.windows import cuts

# Locate pairs only its 128 best starts and 128 best ends, and near misses compete for those places. So a window that
# returns half that many is read again in smaller ones. The last size has under 128 tokens in any script, and so
# cannot lose a span. Each size is (bytes, overlap in characters); the first overlap holds a long postal address.
SIZES = ((3_000, 200), (600, 100), (120, 40))
CROWDED = 64


def locate(model: Model, questions: Mapping[str, Locate], texts: Sequence[str]) -> list[list[Found] | None]:
    """For each text, its spans, typed by their question's name. None if the model did not read all of it."""
    found: list[list[Found]] = [[] for _ in texts]
    failed = set()
    unread = [(index, 0, text) for index, text in enumerate(texts)]
    for budget, overlap in SIZES:
        windows = [
            (index, offset + start, part)
            for index, offset, text in unread
            for start, part in cuts(text, budget, overlap)
            if part.strip() and index not in failed
        ]
        requests = [Request.model_construct(state=part, questions=dict(questions)) for _, _, part in windows]
        unread = []
        for (index, offset, part), reply in zip(windows, decide(model, requests), strict=True):
            answers = _spans(reply, questions, part)
            if answers is None:
                failed.add(index)
                continue
            for name, spans in answers.items():
                kept = _without_bridges(spans)
                found[index] += [Found(offset + span.start, offset + span.end, name, span.score) for span in kept]
            if any(map(_is_crowded, answers.values())):
                unread.append((index, offset, part))
    return [None if index in failed else spans for index, spans in enumerate(found)]


def _spans(reply: Response | Refusal, questions: Mapping[str, Locate], state: str) -> dict[str, list[Span]] | None:
    """None unless each question has an answer whose offsets are right: a wrong one would mask the wrong words."""
    answers = reply.answers if isinstance(reply, Response) else {}
    spans = {name: answer.spans for name in questions if isinstance(answer := answers.get(name), LocateAnswer)}
    right = all(
        0 <= span.start < span.end <= len(state) and state[span.start : span.end] == span.text
        for each in spans.values()
        for span in each
    )
    return spans if right and len(spans) == len(questions) else None


def _without_bridges(spans: list[Span]) -> list[Span]:
    """Locate pairs starts with ends, so it may join two mentions of a value, as in a title and the heading after it.

    Both mentions stay. Masking the span that joins them would only erase the text between.
    """
    by_start = defaultdict(list)
    for span in spans:
        by_start[span.start].append(span)
    endings = {(span.text, span.end) for span in spans}
    return [
        span
        for span in spans
        if not any(
            2 * len(first.text) < len(span.text) and (first.text, span.end) in endings for first in by_start[span.start]
        )
    ]


def _is_crowded(spans: list[Span]) -> bool:
    return max(len({span.start for span in spans}), len({span.end for span in spans})) >= CROWDED
