"""Joins labels to verdicts. Whatever finds no partner is counted."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
from pydantic import BaseModel, Field

from policies.asking import fits
from policies.conditions import Stored
from policies.labels import Label, LabelBook, excerpts_of, group_of, language_of
from policies.policy import Outcome
from streams.files.lines import parse_line
from streams.messages import BadRecord, DeadLetter, Message
from streams.terminal import printable
from tamis.evaluation.redecide import Redecider
from tamis.evaluation.stored import Parser, StoredVerdict
from tamis.evaluation.training_records import TrainingRecords

EXAMPLES = 5
_EXCERPTS = ("title", "url", "summary", "text")


class Case(NamedTuple):
    """A verdict with its label."""

    id: str
    labels: dict[str, str]
    answers: dict[str, Stored]
    verdict: StoredVerdict
    outcome: Outcome
    """Under the policy that is being scored, which need not be the verdict's own."""
    group: str
    language: str | None
    excerpts: dict[str, str]


class Coverage(BaseModel):
    """Each line of the input is scored, unlabelled, repeated, a training record or a dead letter."""

    scored: int = 0
    groups: int = 0
    unlabelled: int = 0
    repeated: int = 0
    training_records: int = 0
    unchecked_student: int = 0
    """Scored verdicts of a student whose training records are not known."""
    dead_letters: int = 0
    labelled_dead_letters: int = 0
    unmatched_labels: int = 0
    overruled_labels: int = 0
    unknown_questions: Counter[str] = Field(default_factory=Counter)
    redecided: int = 0
    models: Counter[str] = Field(default_factory=Counter)
    unmatched_examples: list[str] = []
    dead_letter_reasons: Counter[str] = Field(default_factory=Counter)

    def remarks(self) -> list[str]:
        causes = "; ".join(reason for reason, _ in self.dead_letter_reasons.most_common(3))
        counts = {
            "Records with no label, left out": self.unlabelled,
            f"Labels that match no record (such as {', '.join(self.unmatched_examples)})": self.unmatched_labels,
            f"Dead letters, left out ({self.labelled_dead_letters:,} of them labelled; {causes})": self.dead_letters,
            "Records that repeat an earlier id, left out": self.repeated,
            "Records that the student was fitted on, left out": self.training_records,
            "Verdicts of an older student, which may have been fitted on their records": self.unchecked_student,
            "Labels overruled by a later one for the same id": self.overruled_labels,
            f"Labels for questions that the policy lacks ({', '.join(list(self.unknown_questions)[:EXAMPLES])})": (
                self.unknown_questions.total()
            ),
            f"Models whose answers are pooled ({', '.join(self.models)})": len(self.models) * (len(self.models) > 1),
            "Verdicts of another policy, decided again under this one": self.redecided,
        }
        return [f"{text}: {count:,}" for text, count in counts.items() if count]


def join(
    book: LabelBook, verdicts: Iterable[Message | DeadLetter], fitted_on: TrainingRecords
) -> tuple[list[Case], Coverage]:
    """The labelled verdicts. Raises if there is none, or if they answer other questions than the policy's."""
    policy = book.policy
    parse, decide = Parser(policy.questions, policy.questions), Redecider(policy)
    coverage = Coverage(overruled_labels=book.overruled, unknown_questions=book.unknown_questions)
    cases: dict[str, Case] = {}
    matched, failed = set(), set()
    for line in verdicts:
        label = None
        try:
            verdict, fields = parse(line)
            label = book.find(str(verdict.id), msgspec.json.decode(fields["source"]) if "source" in fields else None)
            if verdict.action == "error":
                raise BadRecord("; ".join(verdict.reasons))
            if label is None:
                coverage.unlabelled += 1
            elif str(verdict.id) in cases:
                coverage.repeated += 1
            elif fitted_on.holds(whole := parse_line(line)):
                coverage.training_records += 1
            else:
                cases[str(verdict.id)] = _case(book, label, verdict, decide(verdict, line.source), whole)
                coverage.unchecked_student += fitted_on.is_unknown(verdict.model or "")
                coverage.models[verdict.model or "unknown"] += 1
                coverage.redecided += verdict.policy != policy.id
            matched.add(label)
        except BadRecord as problem:
            coverage.dead_letters += 1
            coverage.dead_letter_reasons[str(problem)[:120]] += 1
            failed.add(label)
    unmatched = [label.name[-60:] for label in book.labels.values() if not (label in matched or label in failed)]
    coverage.unmatched_labels, coverage.unmatched_examples = len(unmatched), unmatched[:EXAMPLES]
    coverage.labelled_dead_letters = len(failed - {None})
    coverage.scored, coverage.groups = len(cases), len({case.group for case in cases.values()})
    if not cases:
        cause = "no record is left to score" if coverage.training_records else "no label matches a verdict"
        raise ValueError(printable(". ".join([cause, *coverage.remarks()])))
    return list(cases.values()), coverage


def _case(book: LabelBook, label: Label, verdict: StoredVerdict, outcome: Outcome, whole: dict[str, Any]) -> Case:
    if seen := [name for name in book.fields.values() if name in (whole.get("shown") or ())]:
        raise ValueError(f"the model was shown the label in {seen[0]}: list the policy's fields, and run it again")
    group = label.group or group_of((verdict.facts or {}) | whole, book.group_field or "session_id")
    if not group and book.group_field in ("host", "domain") and book.group_field in (verdict.facts or {}):
        group = "(no URL)"  # Such pages may all be of one site.
    if book.group_field and not group:
        raise ValueError(printable(f"{label.name} has no {book.group_field} to group by"))
    questions = book.policy.questions
    return Case(
        id=str(verdict.id),
        labels=label.values,
        answers={name: each for name, each in (verdict.answers or {}).items() if fits(questions[name], each)},
        verdict=verdict,
        outcome=outcome,
        group=f"group {group}" if group else f"id {verdict.id}",
        language=language_of(whole) or label.language,
        excerpts=excerpts_of(whole, _EXCERPTS) or label.excerpts,
    )
