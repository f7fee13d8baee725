"""Scores the masking of personal data against labelled spans."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from model_runtime.protocol import Model
from policies.intervals import Estimate, group_codes, proportion
from policies.json.records import id_text
from policies.labels import group_of
from policies.masking.locating import locate
from policies.masking.patterns import Found
from policies.masking.text import find_personal, mask_id
from policies.policy import Policy
from streams.files.lines import parse_line
from streams.messages import BadRecord, DeadLetter, Message, place

PRESIDIO_TYPES = {
    "person": "name",
    "street_address": "address",
    "phone_number": "phone",
    "email_address": "email",
    "credit_card": "card",
    "iban_code": "iban",
    "us_ssn": "ssn",
    "us_driver_license": "id_number",
}
NOT_PERSONAL = {"gpe", "organization", "date_time", "title", "age", "nrp", "domain_name"}
"""On their own."""
ALL = "all"
MISTAKES_OF_A_TYPE = 3


class Text(NamedTuple):
    id: str
    text: str
    spans: list[Found]
    group: str


class SpanRates(BaseModel):
    labelled: int
    found: int
    precision: Estimate | None
    recall: Estimate | None
    f1: Estimate | None
    masked: Estimate | None
    """Labelled spans of which no letter or digit is left, under a mask of any type."""


class SpanEvaluation(BaseModel):
    schema_version: Literal[1] = Field(default=1, serialization_alias="schema")
    finder: str
    texts: int
    groups: int
    unread: int
    """Texts that locate failed on. Only the patterns' spans count for them."""
    not_scored: Counter[str]
    types: dict[str, SpanRates]
    mistakes: list = Field(exclude=True)


def read_texts(lines: Iterable[Message | DeadLetter], group_field: str | None) -> list[Text]:
    """A score on part of the labels would mislead, so a bad line raises."""
    texts = []
    for line in lines:
        where = place(line.source)
        try:
            record = parse_line(line)
            if not isinstance(record.get("text"), str) or not isinstance(record.get("spans"), list):
                raise BadRecord("a record needs a text, and a list of spans")
            group = group_of(record, group_field or "group")
            if group_field and not group:
                raise BadRecord(f"the record has no {group_field} to group by")
            spans = [_span(each, record["text"]) for each in record["spans"]]
            name = mask_id(id_text(record.get("id"))) or where
            texts.append(Text(name, record["text"], spans, group or repr(line.source)))
        except BadRecord as problem:
            raise ValueError(f"{where}: {problem}") from None
    return texts


def _span(given: Any, text: str) -> Found:
    try:
        span = Found(int(given["start"]), int(given["end"]), given["type"].lower())
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise BadRecord("a span needs a start, an end and a type") from None
    if not 0 <= span.start < span.end <= len(text) or given.get("text") not in (None, text[span.start : span.end]):
        raise BadRecord("a span is not where its offsets say: count code points, and leave the end out")
    return span._replace(type=PRESIDIO_TYPES.get(span.type, span.type))


def evaluate_masking(texts: Sequence[Text], policy: Policy, model: Model) -> SpanEvaluation:
    """The patterns, and then locate if the model has it. Locate reads every text, whatever the policy's `when`."""
    questions = policy.locate.questions if policy.locate else {}
    found = [find_personal(each.text, policy.mask) for each in texts]
    if not questions or not all(map(model.can_answer, questions.values())):
        return score_spans(f"patterns alone: {model.name} does not locate", texts, found)
    located = locate(model, questions, [each.text for each in texts])
    found = [patterns + (spans or []) for patterns, spans in zip(found, located, strict=True)]
    return score_spans(f"patterns and {model.name}", texts, found, located.count(None))


def score_spans(finder: str, texts: Sequence[Text], found: Sequence[list[Found]], unread: int = 0) -> SpanEvaluation:
    # For each type, a row for each pair or lone span: whether it was labelled, found and masked, and its group.
    rows: dict[str, list[tuple[bool, bool, bool, str]]] = defaultdict(list)
    mistakes: dict[tuple[str, str], list[tuple[str, Found]]] = defaultdict(list)
    for each, spans in zip(texts, found, strict=True):
        truths = [span for span in each.spans if span.type not in NOT_PERSONAL]
        matches, free = match_spans(truths, spans)
        hidden = {at for span in spans for at in range(span.start, span.end)}
        for truth, match in zip(truths, matches, strict=True):
            masked = all(at in hidden for at in range(truth.start, truth.end) if each.text[at].isalnum())
            rows[truth.type].append((True, match is not None, masked, each.group))
            if not masked:
                mistakes["Left readable", truth.type].append((each.id, truth))
        for span in free:
            rows[span.type].append((False, True, False, each.group))
            mistakes["Matches no label", span.type].append((each.id, span))
    ordered = dict(sorted(rows.items(), key=lambda row: -sum(each[0] for each in row[1])))
    every = [row for each in rows.values() for row in each]
    return SpanEvaluation(
        finder=finder,
        texts=len(texts),
        groups=len({each.group for each in texts}),
        unread=unread,
        not_scored=Counter(span.type for each in texts for span in each.spans if span.type in NOT_PERSONAL),
        types={name: _rates(each) for name, each in ({ALL: every} | ordered).items()},
        mistakes=[(kind, *pair) for (kind, _), each in sorted(mistakes.items()) for pair in each[:MISTAKES_OF_A_TYPE]],
    )


def match_spans(truths: Sequence[Found], found: list[Found]) -> tuple[list[Found | None], list[Found]]:
    """The span that matches each label, and those that match none.

    A span is right if it has the label's type and the two share at least half of what they cover together.
    """
    free, matches = _merged(found), []
    for truth in truths:
        match = next((span for span in free if span.type == truth.type and _overlap(span, truth) >= 0.5), None)
        matches.append(match)
        if match:
            free.remove(match)
    return matches, free


def _merged(spans: list[Found]) -> list[Found]:
    """As masking joins them: spans that overlap become one, of the type of the first."""
    merged: list[Found] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end, -span.score)):
        if merged and span.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return merged


def _overlap(a: Found, b: Found) -> float:
    return (min(a.end, b.end) - max(a.start, b.start)) / (max(a.end, b.end) - min(a.start, b.start))


def _rates(rows: list[tuple[bool, bool, bool, str]]) -> SpanRates:
    def share(pairs: list[tuple[bool, str]]) -> Estimate | None:
        return proportion([flag for flag, _ in pairs], group_codes([group for _, group in pairs]))

    # F1 is 2J / (1 + J) of the Jaccard index, which is a plain share of the rows.
    f1 = share([(labelled and found, group) for labelled, found, _, group in rows])
    if f1:
        f1.value, f1.low, f1.high = (2 * each / (1 + each) for each in (f1.value, f1.low, f1.high))
    return SpanRates(
        labelled=sum(row[0] for row in rows),
        found=sum(row[1] for row in rows),
        precision=share([(labelled, group) for labelled, found, _, group in rows if found]),
        recall=share([(found, group) for labelled, found, _, group in rows if labelled]),
        f1=f1,
        masked=share([(masked, group) for labelled, _, masked, group in rows if labelled]),
    )
