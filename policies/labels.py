"""The one reader of labels: `{"id": RECORD_ID, "labels": {QUESTION: VALUE}}` on each line, or a table."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from model_runtime.answers import option_keys
from model_runtime.protocol import Decision, Noul
from policies.json.records import MAX_RECORD_BYTES, WITHHELD, id_text
from policies.label_tables import is_table, label_rows
from policies.masking.text import mask_id
from policies.policy import Policy
from streams.files.lines import parse_line, read_lines
from streams.messages import BadRecord, Source, place

EXCERPT_CHARS = 800
FORM = '{"id": ID, "labels": {QUESTION: VALUE}}'
_YES_OR_NO = {"yes": "true", "y": "true", "1": "true", "no": "false", "n": "false", "0": "false"}


class BadLabel(ValueError):
    """Labels are missing or misspelt, which other `fields` or `names` may cure."""


@dataclass(eq=False)
class Label:
    name: str
    """The record's masked id, or its place."""
    values: dict[str, str] = field(default_factory=dict)
    """For each question, the right option. A noul's is `true` or `false`."""
    group: str | None = None
    language: str | None = None
    excerpts: dict[str, str] = field(default_factory=dict)


@dataclass
class LabelBook:
    """A later label outranks an earlier one. Labels for questions that the policy lacks are counted and passed over."""

    policy: Policy
    fields: Mapping[str, str] = field(default_factory=dict)
    """For a question, the field of a record that holds its label."""
    names: Mapping[str, Any] = field(default_factory=dict)
    """For a label's spelling, its option."""
    group_field: str | None = None

    labels: dict[str, Label] = field(default_factory=dict, init=False)
    """By the record's id as it was written, or by its place."""
    overruled: int = field(default=0, init=False)
    unknown_questions: Counter[str] = field(default_factory=Counter, init=False)
    _masked: dict[str, Label] = field(default_factory=dict, init=False)
    _fields_seen: set[str] = field(default_factory=set, init=False)

    def read(self, paths: Iterable[str], in_records: bool = False) -> None:
        """Labels `in_records` belong to the verdict of their own line, and a broken line there is a dead letter."""
        found, path = False, ""
        for path in paths:
            for record, source in self._records(path, in_records):
                key = repr(source) if in_records else _id_of(record, source)
                if values := self.values_in(record, source):
                    self._add(key, place(source) if in_records else mask_id(key), values, record)
                    found = True
        if not found:
            self.check_fields()
            questions = ", ".join(self.policy.questions)
            advice = "name a column for one" if is_table(path) else f"write {FORM}"
            raise BadLabel(f"{path}: found no label for a question of the policy ({questions}): {advice}")

    def _records(self, path: str, in_records: bool) -> Iterator[tuple[dict[str, Any], Source]]:
        if is_table(path):
            fields = [*self.fields.values(), *filter(None, [self.group_field])]
            yield from label_rows(path, self.policy.questions, fields, in_records)
            return
        for line in read_lines(path, MAX_RECORD_BYTES):
            try:
                yield parse_line(line), line.source
            except BadRecord as problem:
                if not in_records:
                    raise ValueError(f"{place(line.source)}: {problem}") from None

    def check_fields(self) -> None:
        """Once everything has been read: a misspelt field would silently leave its question without labels."""
        if absent := set(self.fields.values()) - self._fields_seen:
            raise BadLabel(f"no record has the field {', '.join(sorted(absent))}")

    def find(self, identifier: str, source: Source | None = None) -> Label | None:
        """The label of a record, or of a verdict, whose id is masked."""
        identifier = identifier.strip()
        return self.labels.get(repr(source)) or self.labels.get(identifier) or self._masked.get(identifier)

    def values_in(self, record: Mapping[str, Any], source: Source) -> dict[str, str]:
        """What one record says. With no `labels` and no `fields`, its `label` is for the policy's first question."""
        questions = self.policy.questions
        given = record.get("labels")
        if not isinstance(given, dict):
            given = {} if self.fields else {next(iter(questions)): record.get("label")}
        given = given | {name: record.get(holder) for name, holder in self.fields.items()}
        self._fields_seen |= record.keys() & self.fields.values()
        self.unknown_questions.update(name[:40] for name in given if name not in questions)
        values = {}
        for name in filter(questions.__contains__, given):
            value = self.names.get(str(given[name]), given[name])
            if not _is_blank(value):
                values[name] = option_of(questions[name], value, f"{place(source)}: {name}")
        return values

    def _add(self, key: str, name: str, values: dict[str, str], record: dict[str, Any]) -> None:
        label = self._masked[name] = self.labels.setdefault(key, Label(name))
        self.overruled += sum(label.values.get(question, value) != value for question, value in values.items())
        label.values |= values
        label.group = group_of(record, self.group_field or "group") or label.group
        label.language = language_of(record) or label.language
        if self.policy.records == "json":
            shown = self.policy.fields or [name for name in record if name not in WITHHELD]
            label.excerpts = excerpts_of(record, shown[:4]) or label.excerpts


def _id_of(record: Mapping[str, Any], source: Source) -> str:
    try:
        if identifier := id_text(record.get("id")).strip():
            return identifier
        raise BadRecord(f"a label needs an id, as in {FORM}")
    except BadRecord as problem:
        raise ValueError(f"{place(source)}: {problem}") from None


def group_of(record: Mapping[str, Any], name: str) -> str | None:
    """A field such as `owner/repo@commit:path` groups by what comes before the @."""
    if _is_blank(record.get(name)):
        return None
    value = str(record[name]).strip()
    return value.partition("@")[0] or value


def language_of(record: Mapping[str, Any]) -> str | None:
    language = record.get("language") or record.get("lang")
    return language[:40] if isinstance(language, str) else None


def excerpts_of(record: Mapping[str, Any], names: Iterable[str]) -> dict[str, str]:
    return {name: text[:EXCERPT_CHARS] for name in names if isinstance(text := record.get(name), str) and text}


def _is_blank(value: Any) -> bool:
    """pandas writes a blank as NaN."""
    return value is None or value != value or not str(value).strip()


def option_of(question: Decision, value: Any, where: str) -> str:
    keys = option_keys(question)
    if value in keys:
        return value
    spelled = str(value).strip().removesuffix(".0").removesuffix(",0").lower()
    if isinstance(question, Noul):
        spelled = _YES_OR_NO.get(spelled, spelled)
    matches = [key for key in keys if key.lower() == spelled]
    if len(matches) != 1:
        raise BadLabel(f"{where}: the label is not one of {', '.join(keys)}")
    return matches[0]
