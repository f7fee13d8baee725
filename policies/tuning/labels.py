"""Reads labels, and joins them to verdicts. Whatever finds no partner is counted."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from pydantic import BaseModel, Field

from model_runtime.answers import option_keys
from policies.asking import fits
from policies.conditions import Stored
from policies.distill.targets import from_labels
from policies.json.records import MAX_RECORD_BYTES, WITHHELD, id_text
from policies.masking import mask_id
from policies.policy import Outcome, Policy
from policies.tuning.redecide import Redecider
from policies.tuning.stored import Parser, StoredVerdict, place, printable
from streams.lines import parse_object, read_lines
from streams.messages import BadRecord, DeadLetter, Message

EXAMPLES = 5
EXCERPT_CHARS = 800
_EXCERPTS = ("title", "url", "summary", "text")


@dataclass(eq=False)
class Label:
    name: str
    values: dict[str, str] = field(default_factory=dict)
    """For each question, the right option."""
    group: str | None = None
    language: str | None = None
    excerpts: dict[str, str] = field(default_factory=dict)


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
    """Each line of the input is scored, unlabelled, repeated or a dead letter."""

    scored: int = 0
    groups: int = 0
    unlabelled: int = 0
    repeated: int = 0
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
            "Labels overruled by a later one for the same id": self.overruled_labels,
            f"Labels for questions that the policy lacks ({', '.join(list(self.unknown_questions)[:EXAMPLES])})": (
                self.unknown_questions.total()
            ),
            f"Models whose answers are pooled ({', '.join(self.models)})": len(self.models) * (len(self.models) > 1),
            "Verdicts of another policy, decided again under this one": self.redecided,
        }
        return [f"{text}: {count:,}" for text, count in counts.items() if count]


class LabelBook:
    def __init__(
        self,
        policy: Policy,
        label_fields: Sequence[str] = (),
        group_field: str | None = None,
        names: Path | None = None,
    ) -> None:
        """`label_fields` are QUESTION=FIELD pairs. `names` is a JSON object: for a label's spelling, its option."""
        self.policy = policy
        self.fields = dict(pair.partition("=")[::2] for pair in label_fields)
        if not all(self.fields.values()) or self.fields.keys() - policy.questions.keys():
            raise ValueError(f"--label-field: write QUESTION=FIELD, with one of {', '.join(policy.questions)}")
        self.coverage = Coverage()
        self._group_field = group_field
        try:
            self._names = parse_object(names.read_bytes()) if names else {}
        except BadRecord as problem:
            raise ValueError(f"{names}: {problem}") from None
        self._labels: dict[str, Label] = {}

    def read(self, paths: Iterable[str], in_records: bool = False) -> None:
        """Labels `in_records` belong to the verdict of their own line, and a broken line there is a dead letter."""
        absent = set(self.fields.values())
        for line in (line for path in paths for line in read_lines(path, MAX_RECORD_BYTES)):
            try:
                if isinstance(line, DeadLetter):
                    raise BadRecord(line.reasons[0])
                record = parse_object(line.value)
                key = repr(line.source) if in_records else id_text(record.get("id"))
                if not key:
                    raise BadRecord('a label needs an id, as in {"id": ID, "labels": {QUESTION: VALUE}}')
            except BadRecord as problem:
                if in_records:
                    continue
                raise ValueError(f"{place(line.source)}: {problem}") from None
            absent -= record.keys()
            self._add(key, record, place(line.source), in_records)
        if absent:
            raise ValueError(f"--label-field: no record has the field {', '.join(sorted(absent))}")
        if not self._labels:
            raise ValueError(
                f"found no label for a question of the policy ({', '.join(self.policy.questions)}): give --labels "
                'with lines such as {"id": ID, "labels": {QUESTION: VALUE}}, or --label-field QUESTION=FIELD'
            )

    def _add(self, key: str, record: dict[str, Any], where: str, in_records: bool) -> None:
        questions = self.policy.questions
        given = record.get("labels")
        if not isinstance(given, dict):
            given = {} if self.fields else {next(iter(questions)): record.get("label")}
        given = given | {name: record.get(source) for name, source in self.fields.items()}
        self.coverage.unknown_questions.update(name[:40] for name in given if name not in questions)
        known = {name: self._names.get(str(value), value) for name, value in given.items() if name in questions}
        try:
            targets = from_labels(where, {name: value for name, value in known.items() if value == value}, self.policy)
        except ValueError as error:
            raise ValueError(f"{error}. --label-names can translate it") from None
        if not targets:
            return
        label = self._labels.setdefault(key, Label(where if in_records else mask_id(key)))
        self._labels.setdefault(label.name, label)  # A verdict's id is masked.
        for name, target in targets.items():
            option = option_keys(questions[name])[target.argmax()]
            self.coverage.overruled_labels += label.values.get(name, option) != option
            label.values[name] = option
        label.group = group_of(record, self._group_field or "group") or label.group
        label.language = _text(record.get("language") or record.get("lang")) or label.language
        if self.policy.records == "json":
            shown = self.policy.fields or [name for name in record if name not in WITHHELD]
            label.excerpts = _excerpts(record, shown[:4]) or label.excerpts

    def join(self, verdicts: Iterable[Message | DeadLetter]) -> list[Case]:
        """The labelled verdicts. Raises if there is none, or if they answer other questions than the policy's."""
        parse, decide = Parser(self.policy.questions, self.policy.questions), Redecider(self.policy)
        coverage = self.coverage
        cases: dict[str, Case] = {}
        matched, failed = set(), set()
        for line in verdicts:
            label = None
            try:
                if isinstance(line, DeadLetter):
                    raise BadRecord(line.reasons[0])
                verdict, fields = parse(line)
                source = msgspec.json.decode(fields["source"]) if "source" in fields else None
                label = self._labels.get(repr(source)) or self._labels.get(str(verdict.id))
                if verdict.action == "error":
                    raise BadRecord("; ".join(verdict.reasons))
                if label is None:
                    coverage.unlabelled += 1
                elif str(verdict.id) in cases:
                    coverage.repeated += 1
                else:
                    outcome = decide(verdict, line.source)
                    cases[str(verdict.id)] = self._case(verdict, outcome, parse_object(line.value), label)
                matched.add(label)
            except BadRecord as problem:
                coverage.dead_letters += 1
                coverage.dead_letter_reasons[str(problem)[:120]] += 1
                failed.add(label)
        unmatched = [
            label for label in dict.fromkeys(self._labels.values()) if not (label in matched or label in failed)
        ]
        coverage.labelled_dead_letters = len(failed - {None})
        coverage.unmatched_labels = len(unmatched)
        coverage.unmatched_examples = [label.name[-60:] for label in unmatched[:EXAMPLES]]
        coverage.scored, coverage.groups = len(cases), len({case.group for case in cases.values()})
        if not cases:
            raise ValueError(printable(". ".join(["no label matches a verdict", *coverage.remarks()])))
        return list(cases.values())

    def _case(self, verdict: StoredVerdict, outcome: Outcome, whole: dict[str, Any], label: Label) -> Case:
        if seen := [name for name in self.fields.values() if name in (whole.get("shown") or ())]:
            raise ValueError(f"the model was shown the label in {seen[0]}: list the policy's fields, and run it again")
        group = label.group or group_of(whole, self._group_field or "session_id")
        if self._group_field and not group:
            raise ValueError(printable(f"--group-field: {label.name} has no {self._group_field} to group by"))
        self.coverage.models[verdict.model or "unknown"] += 1
        self.coverage.redecided += verdict.policy != self.policy.id
        questions = self.policy.questions
        return Case(
            id=str(verdict.id),
            labels=label.values,
            answers={name: each for name, each in (verdict.answers or {}).items() if fits(questions[name], each)},
            verdict=verdict,
            outcome=outcome,
            group=f"group {group}" if group else f"id {verdict.id}",
            language=_text(whole.get("language")) or label.language,
            excerpts=_excerpts(whole, _EXCERPTS) or label.excerpts,
        )


def group_of(record: Mapping[str, Any], name: str) -> str | None:
    """A field such as `owner/repo@commit:path` groups by what comes before the @."""
    value = record.get(name)
    return None if value in (None, "") or value != value else str(value).partition("@")[0] or str(value)


def _text(value: Any) -> str | None:
    return value[:40] if isinstance(value, str) else None


def _excerpts(record: Mapping[str, Any], names: Iterable[str]) -> dict[str, str]:
    return {name: text[:EXCERPT_CHARS] for name in names if isinstance(text := record.get(name), str) and text}
